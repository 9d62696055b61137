"""Diagnosis rules for the CUDA toolkit, cuDNN and the frameworks. They read only the snapshot."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from provision.catalog import Card, Catalog
from provision.catalog.builds import Candidate
from provision.catalog.frameworks import FRAMEWORKS, FrameworkRow
from provision.catalog.schema import FrameworkName, Platform
from provision.doctor.findings import Finding, finding
from provision.layout import ROOT, WINDOWS_ROOT
from provision.snapshot import Snapshot
from provision.snapshot.model import PythonEnvironment
from provision.solver.observe import cards_of, installed_driver
from provision.text import listed
from provision.versions import Dotted


@dataclass(frozen=True)
class Installation:
    environment: PythonEnvironment
    framework: FrameworkName
    version: Version

    @property
    def row(self) -> FrameworkRow:
        return FRAMEWORKS[self.framework]

    @property
    def is_own(self) -> bool:
        return is_own(self.environment.interpreter)

    def __str__(self) -> str:
        place = self.environment.interpreter
        return f"{self.row.title} {self.version}" + (f" of {place}" if place else "")


def is_own(interpreter: str) -> bool:
    """Whether provision has built the environment, and so may repair it."""
    return interpreter.startswith((ROOT, WINDOWS_ROOT))


def installations(snapshot: Snapshot) -> Iterator[Installation]:
    for environment in snapshot.environments.values():
        yield from installations_in(environment)


def installations_in(environment: PythonEnvironment) -> Iterator[Installation]:
    for row in FRAMEWORKS.values():
        if version := environment.first_of((*row.distributions, *row.cpu_distributions)):
            yield Installation(environment, row.name, version)


def toolkit_findings(snapshot: Snapshot, catalog: Catalog) -> Iterator[Finding]:
    symptoms = snapshot.symptoms
    for found in snapshot.cudnns:
        if found.lacks_zlib:
            yield finding(
                "zlibwapi-missing",
                f"{found.library} is cuDNN {found.version}, and no zlibwapi.dll is on the PATH.",
            )
    # Only the newest, since older ones are often left lying. Distributions give their own nvcc a compiler.
    toolkit = max(snapshot.toolkits, key=lambda toolkit: toolkit.version, default=None)
    if (
        toolkit is None
        or snapshot.cuda_homes
        or "symptoms" not in snapshot.sections
        or toolkit.home == "/usr"
    ):
        return
    if not toolkit.has_nvvm:
        yield finding("libdevice-missing", f"{toolkit.home}/nvvm/libdevice is absent.")
    yield from too_old_toolkit(toolkit.version, cards_of(snapshot, catalog))
    if not symptoms.compiler_chosen:
        yield from too_new_compiler(catalog, toolkit.version, symptoms.gcc)


def shadowing(snapshot: Snapshot, found: Installation) -> Iterator[Finding]:
    own = {
        "libnvJitLink": found.environment.newest(r"nvidia-nvjitlink(-cu\d+)?"),
        "libcudnn": found.environment.cudnn,
    }
    for path in snapshot.symptoms.on_path:
        name, _, ending = path.rpartition("/")[2].partition(".so.")
        version, wanted = Dotted.search(ending), own.get(name)
        if version and wanted and version[0] == wanted[0] and version[:2] < wanted[:2]:
            yield finding(
                "library-path-shadowing",
                f"LD_LIBRARY_PATH has {path}, which is searched before the {wanted} of {found}.",
            )


def framework_findings(snapshot: Snapshot, catalog: Catalog, found: Installation) -> Iterator[Finding]:
    environment, row = found.environment, found.row
    if not environment.runs:
        yield finding(
            "environment-python-gone",
            f"{environment.interpreter} points to a Python {environment.python or ''} that no longer exists.",
        )
    elif (
        snapshot.windows
        and row.windows_cause
        and SpecifierSet(row.windows_cause_versions).contains(found.version, prereleases=True)
    ):
        yield finding(row.windows_cause, f"The host has {found}.")
    elif snapshot.windows and snapshot.windows.vc_runtime is None and environment.kind != "conda":
        yield finding("vc-runtime-missing", f"The host has {found}, and no Visual C++ Redistributable.")
    elif not catalog.candidates(row.name, "linux"):
        evidence = f"{found} is for {snapshot.machine}, where it has no CUDA build."
        yield Finding("cpu-only-build", (evidence,), out_of_reach=True)
    elif not environment.is_gpu_build(row.name):
        yield finding("cpu-only-build", f"{found} has no CUDA {'plugin' if row.gpu_plugins else 'in it'}.")
    elif build := build_of(found, catalog, "windows" if snapshot.windows else "linux"):
        driver = installed_driver(snapshot, without_gpu=False)
        yield from against_driver(catalog, str(found), build.cuda, driver.version if driver else None)
        yield from against_cards(str(found), build, cards_of(snapshot, catalog))
        # conda's CUDA libraries are not Python packages, so the snapshot does not show them.
        if environment.kind != "conda":
            yield from _libraries(snapshot, found, build)


def build_of(found: Installation, catalog: Catalog, platform: Platform) -> Candidate | None:
    cuda = found.environment.cuda_of(found.framework)
    # The runtime wheel may be of a later minor version than the build.
    parts = 1 if found.row.cuda_from == "runtime-wheel" else 2
    candidates = catalog.candidates(found.framework, platform)
    same = [
        c
        for c in candidates
        if c.version == Version(found.version.public) and (not cuda or c.cuda[:parts] == cuda[:parts])
    ]
    if len(same) > 1:
        same = [c for c in same if c.package in found.environment.packages]
    return same[0] if len(same) == 1 else None


def against_driver(catalog: Catalog, subject: str, cuda: Dotted, driver: Dotted | None) -> Iterator[Finding]:
    row = catalog.cudas.get(cuda)
    if driver and row and driver < row.driver_floor:
        yield finding(
            "driver-too-old",
            f"{subject} uses CUDA {cuda}, which needs driver {row.driver_floor}; the host has {driver}.",
        )


def against_cards(subject: str, build: Candidate, cards: Iterable[Card]) -> Iterator[Finding]:
    for card in (card for card in cards if not build.has_code_for(card.capability)):
        yield finding(
            build_cause(card, build.capabilities),
            f"{subject} is compiled for {listed(build.capabilities)}, but the card is a {card}.",
        )


def build_cause(card: Card, built_for: Iterable[Dotted]) -> str:
    return "gpu-too-new-for-build" if card.capability > max(built_for) else "gpu-too-old-for-build"


def too_old_toolkit(toolkit: Dotted, cards: Iterable[Card]) -> Iterator[Finding]:
    for card in (card for card in cards if toolkit < card.first_cuda):
        yield finding(
            "toolkit-too-old-for-gpu", f"nvcc is from CUDA {toolkit}, and the {card} needs {card.first_cuda}."
        )


def too_new_compiler(catalog: Catalog, toolkit: Dotted, gcc: int | None) -> Iterator[Finding]:
    limits = catalog.cudas.get(toolkit)
    if limits and gcc and gcc > limits.max_gcc:
        yield finding(
            "gcc-too-new", f"gcc is {gcc}, but the nvcc of CUDA {toolkit} accepts {limits.max_gcc} at most."
        )


def _libraries(snapshot: Snapshot, found: Installation, build: Candidate) -> Iterator[Finding]:
    environment, symptoms = found.environment, snapshot.symptoms
    has_wheels = any(name.startswith("nvidia-") for name in environment.packages)
    if found.row.may_bundle_cuda and not has_wheels:
        return
    runtimes = [
        v for path in (*symptoms.linked, *symptoms.on_path) for v in re.findall(r"libcudart\.so\.(\d+)", path)
    ]
    majors = {*map(int, runtimes), *(toolkit.version[0] for toolkit in snapshot.toolkits)}
    # cudart64_110.dll is of CUDA 11, and cudart64_12.dll of CUDA 12.
    majors |= {int(major) for major in re.findall(r"cudart64_(1\d|\d)", " ".join(symptoms.on_path))}
    if not environment.cuda_runtime and build.cuda[0] not in majors:
        yield finding(
            "cuda-libs-missing",
            f"{found} needs CUDA {build.cuda[0]}, which is neither in its wheels nor on the system.",
        )
        return
    on_path = (
        Dotted.search(path.rpartition("libcudnn.so.")[2]) for path in symptoms.on_path if "libcudnn" in path
    )
    present = (
        [environment.cudnn]
        if environment.cudnn
        else [*filter(None, on_path), *(c.version for c in snapshot.cudnns)]
    )
    wanted = build.cudnn or min(
        filter(None, (Dotted.search(clause.version) for clause in build.cudnn_range or ())), default=None
    )
    same_major = [version for version in present if wanted and version[0] == wanted[0]]
    dll = f"cudnn64_{wanted[0]}.dll" if wanted and snapshot.windows else None
    if wanted and not (same_major or dll in symptoms.on_path):
        needed = f"cuDNN {wanted[0]}" + (f" ({dll})" if dll else "")
        yield finding("cudnn-missing", f"{found} needs {needed}; what it can find is {listed(present)}.")
    elif wanted and same_major and max(same_major)[:2] < wanted[:2]:
        yield finding(
            "cudnn-version-mismatch", f"{found} was built with cuDNN {wanted}, but finds {max(same_major)}."
        )
    has_libdevice = (
        environment.newest(r"nvidia-(cuda-nvcc|nvvm)(-cu\d+)?")
        or symptoms.has_xla_cuda_dir
        or environment.built_with
    )
    if (
        found.row.needs_libdevice
        and build.cuda[0] >= 11
        and not (has_libdevice or symptoms.with_libdevice or snapshot.windows)
    ):
        yield finding(
            "libdevice-missing",
            f"{found} finds nvvm/libdevice neither in its wheels nor under /usr/local/cuda.",
        )
