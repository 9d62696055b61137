"""Diagnosis rules for the packages beside a framework. They read only names and versions."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from provision.catalog import Catalog
from provision.doctor.findings import Finding, finding
from provision.doctor.framework_rules import Installation
from provision.snapshot import Snapshot
from provision.snapshot.model import PythonEnvironment
from provision.text import listed
from provision.versions import Dotted


def mismatches(catalog: Catalog, found: Installation) -> Iterator[Finding]:
    """These may be harmless, so they count only where the GPU job has not passed."""
    yield from mixed_wheels(found.environment)
    for name, version in found.environment.packages.items():
        # A nightly or a vendor's build pairs with others than the release that it is named after.
        if catalog.framework_of(name) != found.framework or found.version.is_prerelease:
            continue
        known = (one for one in catalog.package_releases.get(name, ()) if str(one.version) == version.public)
        release, builds = next(known, None), (version.local or "", found.version.local or "")
        if release and not release.requires.contains(found.version.base_version, prereleases=True):
            evidence = (
                f"{name} {version} is built for {found.row.title}{release.requires}, and not for {found}."
            )
            yield finding("extension-built-for-other-torch", evidence)
        elif all(re.fullmatch(r"cpu|cu\d+", one) for one in builds) and builds[0][:4] != builds[1][:4]:
            yield finding(
                "extension-built-for-other-torch", f"{name} {version} is not the build for {found}."
            )


def mixed_wheels(environment: PythonEnvironment) -> Iterator[Finding]:
    builds = defaultdict(list)
    for name in environment.packages:
        if found := re.fullmatch(r"(nvidia-.+)-cu\d\d", name):
            builds[found[1]].append(name)
    # The others have the major version of CUDA in their files' names, and do no harm side by side.
    for library in ("nvidia-nccl", "nvidia-cudnn"):
        if len(builds[library]) > 1:
            yield finding("cuda-wheels-mixed", f"The environment has both {listed(sorted(builds[library]))}.")


def too_new_numpy(catalog: Catalog, found: Installation) -> Iterator[Finding]:
    numpy = found.environment.packages.get("numpy")
    notes = (note for note in catalog.notes if note.framework == found.framework and "numpy<2" in note.pins)
    if numpy and numpy.major >= 2 and any(found.version.base_version in note.versions for note in notes):
        yield finding("numpy-too-new", f"{found} is compiled for NumPy 1, and has NumPy {numpy} beside it.")


def other_toolkit(found: Installation, toolkits: Iterable[Dotted]) -> Iterator[Finding]:
    cuda, versions = found.environment.torch_cuda, sorted(toolkits)
    if found.row.builds_extensions and cuda and versions and all(one[0] != cuda[0] for one in versions):
        yield finding(
            "toolkit-framework-mismatch",
            f"{found} uses CUDA {cuda}, and nvcc is from CUDA {listed(versions)}.",
        )


def despite_a_job(snapshot: Snapshot, catalog: Catalog, found: Installation) -> Iterator[Finding]:
    """Faults that the doctor's GPU job passes with."""
    yield from too_new_numpy(catalog, found)
    if found.is_own:
        yield from _for_triton(snapshot, found)
        if damage := found.environment.damage:
            yield finding("environment-damaged", f"{damage}.")


def notes(snapshot: Snapshot, installed: Iterable[Installation]) -> Iterator[str]:
    """Faults that a user's own environment may never meet."""
    for found in (found for found in installed if not found.is_own):
        for one in _for_triton(snapshot, found):
            yield f"For torch.compile only ({one.cause}): {one.evidence[0]}"
        for one in other_toolkit(found, (toolkit.version for toolkit in snapshot.toolkits)):
            yield f"For building extensions only ({one.cause}): {one.evidence[0]}"


def _for_triton(snapshot: Snapshot, found: Installation) -> Iterator[Finding]:
    environment = found.environment
    has_triton = found.row.builds_extensions and any("triton" in name for name in environment.packages)
    # Earlier releases saved snapshots that do not list the headers.
    if snapshot.windows or not has_triton or snapshot.symptoms.shared_memory is None:
        return
    if "gcc" not in snapshot.programs:
        yield finding("c-compiler-missing", f"{found} has Triton, and the host has no gcc.")
    is_the_systems = environment.python in snapshot.pythons and environment.executable.startswith("/usr/")
    if is_the_systems and environment.python not in snapshot.pythons_with_headers:
        yield finding(
            "python-headers-missing",
            f"{found} has Triton, and Python.h is not installed for Python {environment.python}.",
        )
