"""A toolkit that builds work against: nvcc, a compiler that it accepts, and cuDNN, in one CUDA_HOME."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from provision.layout import CUDA_PROFILE, ROOT, cuda_home, cudnn_path
from provision.planner import network
from provision.planner.environments import CUDA_LICENCE
from provision.planner.linux.steps import InstallCudnn, LinkToolkit, WriteFile
from provision.planner.linux.transaction import Wanted
from provision.planner.target import Plan, Target
from provision.shell import resource
from provision.snapshot import Snapshot
from provision.snapshot.model import CudaHome
from provision.solver import Environment, Toolkit
from provision.solver.lock.moves import wanted_toolkit
from provision.solver.toolkits import toolkit_is_only_adopted
from provision.versions import Dotted

_CUDNN_SPACE = 4 * 10**9
_SEPARATE_HEADERS_FROM = Dotted("9.10")


class Compiler(NamedTuple):
    package: str
    path: str


class Compilers(ABC):
    default_compiler: str  # the package that has the commands gcc and g++

    @abstractmethod
    def python_headers(self, target: Target, environment: Environment) -> str: ...

    @abstractmethod
    def opencv_libraries(self, target: Target) -> list[str]:
        """The packages with libGL and GLib, which OpenCV's wheels link to."""

    @abstractmethod
    def gcc(self, target: Target, version: int) -> Compiler: ...

    @abstractmethod
    def clang(self, version: int) -> Compiler: ...


def is_present(target: Target, compiler: Compiler) -> bool:
    program = compiler.path.removeprefix("/usr/bin/")
    return program in target.snapshot.programs or target.snapshot.installed(compiler.package)


def gathered(target: Target) -> Toolkit | None:
    """The toolkit that gets a CUDA_HOME. A whole one on a host that is only adopted stays as it is."""
    toolkit = wanted_toolkit(target.request, target.stack)
    if toolkit is None or target.request.host_compiler(toolkit.cuda) is None:
        return None
    is_foreign = (
        toolkit.cudnn_library
        and "/provision/" not in toolkit.cudnn_library
        and CUDA_PROFILE not in target.snapshot.files
    )
    builds = any(environment.from_source for environment in target.stack.environments)
    return None if is_foreign and not builds and toolkit_is_only_adopted(target.request, toolkit) else toolkit


def host_compiler(target: Target, toolkit: Toolkit, compilers: Compilers) -> Compiler:
    version = target.request.host_compiler(toolkit.cuda)
    assert version, "a toolkit without a compiler gets no CUDA_HOME"
    return compilers.gcc(target, version)


def home_should_be(snapshot: Snapshot, step: LinkToolkit) -> CudaHome | None:
    """None while the toolkit or its cuDNN is still to come."""
    real = next((found.home for found in snapshot.toolkits if found.version == step.cuda), None)
    libraries = [
        c.library for c in snapshot.cudnns if step.cudnn and c.version.agrees(step.cudnn) and c.has_headers
    ]
    libraries.sort(key=lambda library: f"-cuda{step.cuda[0]}/" not in library)
    return CudaHome(f"{real}/bin/nvcc", step.compiler, next(iter(libraries), "")) if real else None


def cudnn_packages(target: Target) -> list[str]:
    """Empty where the archive has to serve."""
    toolkit, system = target.stack.toolkit, target.request.system
    if not (
        toolkit
        and toolkit.cudnn
        and toolkit.cudnn[0] == 9
        and len(toolkit.cudnn) == 4
        and system.cudnn_packages
    ):
        return []
    development = "-devel" if system.family == "el" else "-dev"
    kinds = ["", development, *(["-headers"] if toolkit.cudnn >= _SEPARATE_HEADERS_FROM else [])]
    packages = [f"libcudnn9{kind}-cuda-{toolkit.cuda[0]}={toolkit.cudnn}*" for kind in kinds]
    return [] if target.unavailable.intersection(packages) else packages


def _cudnn_is_missing(target: Target) -> bool:
    toolkit, snapshot = target.stack.toolkit, target.snapshot
    if toolkit is None or toolkit.cudnn is None or toolkit.cudnn_library:
        return False
    packages = cudnn_packages(target)
    return not (
        snapshot.has_cudnn_under(cudnn_path(toolkit.cudnn, toolkit.cuda))
        or (packages and all(map(snapshot.has, packages)))
    )


def _takes_cudnn_packages(target: Target) -> bool:
    """Not beside an archive of provision's, which the dynamic linker would find first."""
    return bool(cudnn_packages(target)) and not any(
        "/provision/" in c.library for c in target.snapshot.cudnns
    )


def needs_cudnn_archive(target: Target) -> bool:
    return _cudnn_is_missing(target) and not _takes_cudnn_packages(target)


def add_packages(target: Target, wanted: Wanted, compilers: Compilers) -> None:
    toolkit, snapshot = target.stack.toolkit, target.snapshot
    if toolkit is None:
        return
    found = [one for one in snapshot.toolkits if one.version == toolkit.cuda]
    is_absent = not (toolkit.home or found)
    # One that was installed in pieces is completed from NVIDIA's packages, which share its folder.
    is_partial = gathered(target) and found and not any(one.has_nvvm for one in found)
    source = toolkit.source if is_absent else "nvidia" if is_partial else None
    offers = target.request.system.toolkit
    if offer := next((o for o in offers if o.source == source and toolkit.cuda in o.versions), None):
        # Unlike `cuda` and `cuda-X-Y`, this one brings no driver.
        names = offer.packages or [f"cuda-toolkit-{toolkit.cuda[0]}-{toolkit.cuda[1]}"]
        if is_absent or not all(map(snapshot.installed, names)):
            wanted.add(f"{'' if is_absent else 'the rest of '}CUDA toolkit {toolkit.cuda}", names)
            wanted.needs_components, wanted.licence = True, wanted.licence or CUDA_LICENCE
            wanted.repositories.update(["nvidia"] if source == "nvidia" else [])
    if _cudnn_is_missing(target) and _takes_cudnn_packages(target):
        wanted.add(f"cuDNN {toolkit.cudnn}", cudnn_packages(target))
        wanted.repositories.add("nvidia")
        wanted.licence = wanted.licence or CUDA_LICENCE
    if gathered(target) and not is_present(target, compiler := host_compiler(target, toolkit, compilers)):
        wanted.add("a compiler for nvcc", [compiler.package], protection=toolkit.home is not None)


def add_steps(target: Target, plan: Plan, compilers: Compilers) -> None:
    if needs_cudnn_archive(target):
        _add_cudnn_archive(target, plan)
    toolkit, snapshot = gathered(target), target.snapshot
    if toolkit is None:
        return
    home, compiler = cuda_home(toolkit.cuda), host_compiler(target, toolkit, compilers)
    # The GPU job can do without it on a host that has everything else.
    protection = toolkit.home is not None and not _cudnn_is_missing(target)
    step = LinkToolkit(
        home=home,
        cuda=toolkit.cuda,
        compiler=compiler.path,
        cudnn=toolkit.cudnn,
        reason=f"builds expect bin, lib64, include and nvvm in one folder; its nvcc uses {compiler.path}",
        protection=protection,
    )
    found = snapshot.cuda_homes.get(home)
    if found is None or found != home_should_be(snapshot, step) or _cudnn_is_missing(target):
        plan.steps.append(step)
    profile = resource("planner/linux/files/profile.sh").replace("@HOME@", home)
    if not snapshot.has_file(CUDA_PROFILE, profile):
        title, reason = "Set CUDA_HOME at login", f"it points to {home}, and puts its nvcc on the PATH"
        plan.steps.append(
            WriteFile(
                title=title,
                path=CUDA_PROFILE,
                content=profile,
                on_rollback="restore",
                reason=reason,
                protection=protection,
            )
        )


def _add_cudnn_archive(target: Target, plan: Plan) -> None:
    toolkit = target.stack.toolkit
    assert toolkit and toolkit.cudnn
    rows = (
        r
        for r in target.request.catalog.cudnns
        if r.version == toolkit.cudnn and any(map(toolkit.cuda.within, r.cuda))
    )
    archive = next((row.linux for row in rows), None)
    if archive is None:
        plan.conflicts.append(
            f"The stack needs cuDNN {toolkit.cudnn}, but the catalog has no hashed archive of it."
        )
        return
    plan.steps.append(
        InstallCudnn(
            version=toolkit.cudnn,
            path=cudnn_path(toolkit.cudnn, toolkit.cuda),
            url=f"{network.address_of(target, 'cudnn')}/{archive[0]}",
            sha256=archive[1],
            variables=network.variables(target),
            reason=(
                f"it goes with CUDA toolkit {toolkit.cuda}, and comes from NVIDIA's archive, "
                "checked by its hash"
            ),
            space={ROOT: _CUDNN_SPACE},
            licence=CUDA_LICENCE,
        )
    )
