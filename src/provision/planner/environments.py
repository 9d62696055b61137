"""Steps for the frameworks' environments, alike on every system."""

from collections.abc import Iterator
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from provision.catalog.frameworks import FRAMEWORKS
from provision.layout import ROOT, WINDOWS_ROOT, uv_path
from provision.planner import network
from provision.planner.steps import BuildEnvironment, InstallUv
from provision.planner.target import Plan, Target
from provision.snapshot import Snapshot
from provision.snapshot.model import PythonEnvironment
from provision.solver import Environment
from provision.solver.packages.entries import OLDEST_DOWNLOADABLE_PYTHON
from provision.solver.packages.index import name_of, uv_variables
from provision.solver.stack import built_from_source
from provision.text import listed

GB = 10**9
CUDA_LICENCE = "NVIDIA's licences for CUDA and cuDNN"
_SIZE_WITHOUT_CUDA = 2 * GB
_NETWORK_DISKS = ("nfs", "cifs", "smb2", "lustre", "gpfs", "ceph")
_ROOTS = {"linux": ROOT, "windows": WINDOWS_ROOT}


def differences(wanted: Environment, found: PythonEnvironment | None) -> Iterator[str]:
    """How the environment on the host differs from the wanted one."""
    if found is None:
        yield "it does not exist yet"
    elif not found.runs:
        yield "its Python is gone"
    else:
        if found.python != wanted.python:
            yield f"it has Python {found.python}"
        version = found.version_of(wanted.framework)
        if version and version.public == str(wanted.version) and version.local != wanted.variant:
            yield f"it has the build {version}"
        for requirement in wanted.requirements:
            if not (found.satisfies(requirement) or name_of(requirement) in wanted.left_out):
                parsed = Requirement(requirement)
                yield f"it lacks {parsed.name}{parsed.specifier}"
        for address in wanted.addresses:
            if not found.addresses.issuperset(filter(None, (address.declared, address.pinned))):
                yield f"it lacks {address.pinned or address.declared}"
        for name in sorted(found.built_with - found.packages.keys()):
            yield f"{name} is missing from it"
        for pin in wanted.pins:
            if (has := found.packages.get(canonicalize_name(pin.name))) != Version(pin.version):
                yield f"the lock has {pin}, and the host {has or 'lacks it'}"
        if found.damage:
            yield str(found.damage)


def to_build(target: Target) -> dict[Environment, str]:
    """Each environment that must be built, with the first reason."""
    reasons = {
        environment: why_build(environment, target.snapshot, _startup(target, environment))
        for environment in target.stack.environments
        if not environment.adopted
    }
    return {environment: reason for environment, reason in reasons.items() if reason}


def why_build(environment: Environment, snapshot: Snapshot, startup: str) -> str | None:
    found = snapshot.environments.get(environment.interpreter)
    if reason := next(differences(environment, found), None):
        return reason
    # Only on Windows does that line name libraries, and only there does the snapshot have it.
    is_outdated = snapshot.windows and found and found.startup.strip() != startup
    return "it is set up for other DLLs" if is_outdated else None


def uses_triton(target: Target, environment: Environment) -> bool:
    """Whether torch.compile works in it. Some builds of PyTorch come without Triton."""
    found = target.snapshot.environments.get(environment.interpreter)
    if environment.adopted or not environment.has_triton:
        return False
    if environment.pins:
        return any("triton" in pin.name for pin in environment.pins)
    stays = found and found.satisfies(environment.requirements[0])
    return any("triton" in name for name in found.packages) if found and stays else True


def uv_step(target: Target) -> Iterator[InstallUv]:
    request, platform = target.request, target.request.system.platform
    uv, processor = request.catalog.tools["uv"], request.processor
    wheel_platform = processor.uv_windows if platform == "windows" else f"{processor.uv_linux_prefix}17"
    if uv_path(uv.version, platform) not in target.snapshot.tools:
        yield InstallUv(
            version=uv.version,
            path=uv_path(uv.version, platform),
            platform=wheel_platform,
            sha256=uv.sha256[wheel_platform],
            index=request.spec.mirrors.python_index,
            authority=request.spec.mirrors.certificate_authority,
            reason="it builds the environments, with no pip or Python needed on the host",
            space={_ROOTS[platform]: GB // 10},
        )


def add_steps(target: Target, plan: Plan) -> None:
    wanted = to_build(target)
    for environment in () if target.planner.can_install else target.stack.environments:
        if lacking := target.planner.missing_tools(target, environment):
            lack = f"{listed(lacking)}, which provision cannot install on {target.request.system.name}"
            if environment.builds_packages and environment in wanted:
                plan.conflicts.append(f"Building the packages of {environment.name} needs {lack}.")
            else:
                plan.lasting_warnings.append(
                    f"Compiling in {environment.name}, as torch.compile does, needs {lack}."
                )
    if not wanted:
        return
    request, snapshot, platform = target.request, target.snapshot, target.request.system.platform
    if ROOT in snapshot.disks and snapshot.disks[ROOT].kind in _NETWORK_DISKS:
        plan.conflicts.append(
            f"Environments belong on a local disk, but {ROOT} is on {snapshot.disks[ROOT].kind}."
        )
    plan.steps += uv_step(target)
    for environment, reason in wanted.items():
        python = environment.python
        if python and python < OLDEST_DOWNLOADABLE_PYTHON and python not in snapshot.pythons:
            where = "for all users" if platform == "windows" else f"as /usr/local/bin/python{python}"
            plan.conflicts.append(
                f"{environment.title} needs Python {python}, which uv cannot download. "
                f"Install it {where}, or adopt an environment that has it."
            )
        if not all(pin.has_wheel for pin in environment.pins):
            plan.warnings.append(built_from_source(environment.pins))
        found = snapshot.environments.get(environment.interpreter)
        # The cache already holds the large wheels of a release that stays.
        stays = found is not None and found.satisfies(environment.requirements[0])
        plan.lasting_warnings += _notes_on_added_packages(environment, found)
        brings_cuda = not (environment.system_libraries or environment.from_source)
        plan.steps.append(
            BuildEnvironment(
                environment=_keeping_versions(environment, found),
                uv=uv_path(request.catalog.tools["uv"].version, platform),
                variables=uv_variables(request, environment.name, environment) | network.variables(target),
                user=target.job_user,
                declared_by=request.spec.name,
                gpus=0 if target.without_gpu else len(target.gpu_addresses),
                startup=_startup(target, environment),
                cuda_variables=target.planner.cuda_variables(target, environment),
                reason=f"{reason}. It gets {environment}",
                space={
                    _ROOTS[platform]: FRAMEWORKS[environment.framework].gigabytes * GB
                    if brings_cuda and not stays
                    else _SIZE_WITHOUT_CUDA
                },
                licence=CUDA_LICENCE if brings_cuda else None,
            )
        )


def _keeping_versions(environment: Environment, found: PythonEnvironment | None) -> Environment:
    """A repair installs the same releases again, also where no lock names them."""
    if not (found and found.damage) or environment.pins or environment.preferred:
        return environment
    built = sorted(found.built_with & found.packages.keys())
    return replace(environment, preferred=tuple(f"{name}=={found.packages[name]}" for name in built))


def to_carry_over(found: PythonEnvironment | None) -> list[str]:
    """The packages that users added from the index. One from a folder or git must not be fetched by name."""
    return (
        [f"{n}=={v}" for n, v in sorted(found.added.items()) if n not in found.not_from_index]
        if found
        else []
    )


def _notes_on_added_packages(environment: Environment, found: PythonEnvironment | None) -> Iterator[str]:
    if found and (carried := to_carry_over(found)):
        yield (
            f"These were added to {environment.name} by hand, "
            f"and are installed again where the index has the same wheel: {listed(carried)}."
        )
    if found and (left := sorted(found.added.keys() & found.not_from_index)):
        yield (
            f"These were added to {environment.name} from files or repositories, "
            f"and stay only in {found.prefix}: {listed(left)}."
        )


def _startup(target: Target, environment: Environment) -> str:
    """The line that the environment's Python runs at each start.

    It is ASCII, since Python reads a .pth file in the host's own code page.
    """
    toolkit = target.stack.toolkit if environment.system_libraries else None
    arguments = target.planner.startup_arguments(target, toolkit) if toolkit else ("",)
    return f"import _provision_startup; _provision_startup.pin({', '.join(map(ascii, arguments))})"
