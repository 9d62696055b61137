"""Windows: NVIDIA's installers, and the runtime that the frameworks link to."""

import base64
import hashlib
import re
from collections.abc import Iterator

from provision.catalog.processors import Processor
from provision.catalog.schema import System
from provision.layout import WINDOWS_ROOT, cudnn_path, uv_path
from provision.planner import environments, network, updates
from provision.planner.environments import CUDA_LICENCE
from provision.planner.steps import Reboot, Step
from provision.planner.target import Plan, Planner, Target
from provision.planner.windows import libraries, releases, rollback, uninstall
from provision.planner.windows.reboots import with_pending_reboot
from provision.planner.windows.releases import NVIDIA
from provision.planner.windows.steps import (
    Delivery,
    ExtendPath,
    InstallDriver,
    InstallPython,
    InstallRuntime,
    InstallToolkit,
    Payload,
    TrustAuthority,
    UnpackCudnn,
)
from provision.snapshot import Snapshot, model
from provision.snapshot.rollback import RestorePoint, RollbackRecord
from provision.solver import Toolkit
from provision.solver.frameworks import PREFERRED_PYTHON
from provision.solver.lock.moves import wanted_toolkit
from provision.spec import Host, WinRM
from provision.text import listed
from provision.versions import Dotted, branch_of

GB = 10**9
# Windows' own account without privileges, by the name that is the same in every language.
LOCAL_SERVICE = "S-1-5-19"
_MICROSOFT = "Microsoft Corporation"
# Programs built with Visual Studio 2022 17.10 or later are widely reported to crash on an older one.
_OLDEST_RUNTIME = Dotted("14.40")
# The names of devices, and any with a dot at its end.
_NO_FOLDER_NAME = r"(con|prn|aux|nul|com[1-9]|lpt[1-9])(\..*)?|.*\."


class Refused(Exception):
    """One part of the stack cannot be planned. The other parts still are."""


def authorities(spec: Host) -> dict[str, str]:
    """The certificates of the spec's private authority, in base64, by thumbprint."""
    found = re.findall(r"CERTIFICATE-----([^-]+)-----END", spec.mirrors.certificate_authority or "")
    return {hashlib.sha1(base64.b64decode(text)).hexdigest().upper(): "".join(text.split()) for text in found}


def has_runtime(snapshot: Snapshot) -> bool:
    version = snapshot.windows.vc_runtime if snapshot.windows else None
    return version is not None and version >= _OLDEST_RUNTIME


class Windows(Planner):
    why_toolkits_stay = "NVIDIA's installer made it; uninstall it in Windows"
    has_case_sensitive_variables = False

    def __init__(self, can_install: bool) -> None:
        self.can_install = can_install

    def default_job_user(self, snapshot: Snapshot) -> str:
        return LOCAL_SERVICE

    def gpu_addresses(self, snapshot: Snapshot) -> list[str]:
        # Windows' own names for the cards say nothing of their addresses.
        reported = [gpu.address for gpu in snapshot.gpus]
        return reported + [card.address for card in snapshot.cards[len(reported) :]]

    def startup_arguments(self, target: Target, toolkit: Toolkit) -> tuple[object, ...]:
        snapshot = target.snapshot
        return libraries.toolkit_home(snapshot, toolkit.cuda), libraries.dll_folders(snapshot, toolkit)

    def replaces_driver(self, target: Target) -> bool:
        return releases.replaces_driver(target)

    def is_driver_sound(self, target: Target) -> bool:
        return target.without_gpu

    def paths_in_use(self, target: Target, record: RollbackRecord) -> Iterator[str]:
        yield from libraries.own_cudnns_in_use(target.snapshot, record.environments, bool(record.toolkit))

    def newer_release(self, target: Target) -> str | None:
        newer = releases.newer_release(target)
        return str(newer) if newer else None

    def update_notice(self, target: Target, newer: str) -> str:
        return releases.update_notice(target, Dotted(newer))

    def why_no_upgrade(self, target: Target) -> str:
        return releases.why_no_upgrade(target)

    def add_rollback_steps(self, target: Target, plan: Plan, point: RestorePoint) -> None:
        plan.steps += rollback.path_steps(target, point)
        if point.driver and not target.request.driver_fixed_by:
            rollback.add_driver(target, plan, point.driver)

    def add_uninstall_steps(self, target: Target, plan: Plan, with_driver: bool) -> None:
        uninstall.add_steps(target.snapshot, plan, with_driver)

    def fresh_install(self, system: System, processor: Processor) -> Snapshot:
        return Snapshot(windows=model.Windows())

    def add_system_steps(self, target: Target, plan: Plan) -> None:
        state, steps = target.snapshot.windows or model.Windows(), list[Step]()
        for layer in (_driver, _runtime, _toolkit, _cudnn, _path, _python):
            try:
                steps += layer(target)
            except Refused as refusal:
                plan.conflicts.append(str(refusal))
        if steps and isinstance(steps[0], InstallDriver):
            steps[:0] = rollback.keeping(target, plan)
        elif target.upgrades_driver and not releases.replaces_driver(target):
            plan.lasting_warnings.append(updates.why_no_upgrade(target))
        downloads = any(
            isinstance(step, Delivery | InstallPython) for step in steps
        ) or environments.to_build(target)
        if downloads and (certificates := authorities(target.request.spec)).keys() - state.trusted:
            plan.steps.append(
                TrustAuthority(
                    certificates=certificates, reason="Windows checks downloads against its own store"
                )
            )
        steps = with_pending_reboot(steps, state)
        plan.steps += steps
        if state.installer_asks_reboot and not any(isinstance(step, Reboot) for step in steps):
            plan.steps.append(Reboot(reason="an installer has requested a reboot"))
        plan.conflicts += [*_not_on_windows(target), *_unusable_names(target)]
        plan.warnings += _cautions(target, state, steps)


def _not_on_windows(target: Target) -> Iterator[str]:
    spec = target.request.spec
    if spec.containers or any(environment.from_source for environment in target.stack.environments):
        yield "The inventory asks for containers or a source build, but on Windows those belong in WSL 2."
    logins = {
        target.snapshot.login,
        (spec.connection.user or "") if isinstance(spec.connection, WinRM) else "",
    }
    if spec.user and spec.user.lower() not in {login.lower() for login in logins}:
        yield (
            f"The inventory runs the GPU job as {spec.user!r}, "
            "but on Windows only the WinRM login can be named."
        )


def _unusable_names(target: Target) -> Iterator[str]:
    seen: dict[str, str] = {}
    for name in (environment.name for environment in target.stack.environments if not environment.adopted):
        if re.fullmatch(_NO_FOLDER_NAME, name, re.IGNORECASE):
            yield f"Windows allows no folder called {name!r}. Give the environment another name."
        if (other := seen.setdefault(name.lower(), name)) != name:
            yield f"The environments {other!r} and {name!r} would share a folder on Windows. Rename one."


def _cautions(target: Target, state: model.Windows, steps: list[Step]) -> Iterator[str]:
    if state.smart_app_control and target.stack.environments:
        yield "Smart App Control is on, and may block the frameworks' unsigned DLLs. provision leaves it on."
    if target.stack.toolkit and not state.compilers:
        yield "nvcc needs Visual Studio's C++ tools, which the host lacks. So nvcc is not tested."
    for cuda, lacks in state.partial_toolkits.items():
        if any(isinstance(step, InstallToolkit) and step.cuda == cuda for step in steps):
            yield (
                f"CUDA toolkit {cuda} lacks {listed(lacks)}, so its installer runs again. "
                "If that fails, uninstall the toolkit in Windows, and apply again."
            )
    if target.without_gpu and target.request.installed.driver is None:
        yield "NVIDIA's installer needs its card, so the driver is left to the first apply with one."


def _payload(target: Target, role: str, known: Payload | None, lack: str, signer: str | None) -> Payload:
    """The inventory's file, or else the catalog's. One with the catalog's name must have its hash."""
    if origin := target.request.spec.installers.get(role):
        named = Payload(origin, signer=signer)
        return Payload(origin, known.sha256) if known and known.sha256 and known.name == named.name else named
    if known is None:
        raise Refused(
            f"The stack needs {lack}, but the catalog has no download of it. "
            f'Get it from NVIDIA, and name the file on this machine with installers={{"{role}": ...}}.'
        )
    return known


def _driver(target: Target) -> Iterator[Step]:
    request, driver, state = target.request, target.stack.driver, target.snapshot.windows
    # After an installer has asked for a reboot, the version that Windows reports may still be the old one.
    if not releases.replaces_driver(target) or (state and state.installer_asks_reboot):
        return
    if conflict := releases.why_pin_cannot_be_met(target):
        raise Refused(conflict)
    kind, known = request.windows_driver_kind, releases.catalog_installer(target, driver.branch)
    payload = _payload(target, "driver", known, f"the {kind} driver of branch {driver.branch}", NVIDIA)
    named = releases.version_in_name(payload)
    if named and (branch := branch_of(named)) != driver.branch:
        offered = sorted(offer.branch for offer in request.system.driver)
        raise Refused(
            f"The stack needs driver {driver.branch}, but {payload.name} is of branch {branch}. "
            + (f"Pin driver={branch}." if branch in offered else f"Name one of {listed(offered, 'or')}.")
        )
    old = request.installed.driver
    yield InstallDriver(
        branch=driver.branch,
        replaces_loaded_driver=request.installed.driver_works,
        newer_than=old.version if old and target.upgrades_driver else None,
        payload=payload,
        variables=network.variables(target),
        reason=(
            f"it replaces {old.version}{updates.why_replaced(target)}"
            if old
            else f"the {listed(c.name for c in request.cards)} has no driver"
        )
        + f". The installer is {payload.name}",
        space={WINDOWS_ROOT: 5 * GB},
        licence="NVIDIA's driver licence",
    )
    yield Reboot(reason="only if the driver's installer asks for it", is_fallback=True)


def _runtime(target: Target) -> Iterator[Step]:
    builds = any(not environment.adopted for environment in target.stack.environments)
    if (builds or _lacks_toolkit(target)) and not has_runtime(target.snapshot):
        known = Payload(f"{network.address_of(target, 'vc_runtime')}/vc_redist.x64.exe", signer=_MICROSOFT)
        yield InstallRuntime(
            payload=_payload(target, "vc_runtime", known, "", _MICROSOFT),
            variables=network.variables(target),
            reason="the frameworks' DLLs do not load without a recent one",
            licence="Microsoft's licence for the Visual C++ runtime",
        )


def _lacks_toolkit(target: Target) -> bool:
    toolkit = target.stack.toolkit
    return toolkit is not None and all(found.version != toolkit.cuda for found in target.snapshot.toolkits)


def _toolkit(target: Target) -> Iterator[Step]:
    toolkit, catalog = target.stack.toolkit, target.request.catalog
    if toolkit is None or not _lacks_toolkit(target):
        return
    row = catalog.windows_cudas.get(toolkit.cuda)
    known = Payload(f"{network.address_of(target, 'windows_cuda')}/{row.path}", row.sha256) if row else None
    payload = _payload(target, "cuda", known, f"CUDA toolkit {toolkit.cuda}", NVIDIA)
    named = re.search(r"cuda[_-](\d{1,2}\.\d)(?!\d)", payload.name, re.IGNORECASE)
    if named and (cuda := Dotted(named[1])) != toolkit.cuda:
        is_offered = any(cuda in offer.versions for offer in target.request.system.toolkit)
        raise Refused(
            f"The stack needs CUDA toolkit {toolkit.cuda}, but {payload.name} installs {cuda}. "
            + (f'Pin cuda="{cuda}".' if is_offered else f"Name the installer of {toolkit.cuda}.")
        )
    yield InstallToolkit(
        cuda=toolkit.cuda,
        is_repair=toolkit.cuda in (target.snapshot.windows or model.Windows()).partial_toolkits,
        subpackages=tuple(
            f"{name}_{toolkit.cuda}" for name in (*catalog.cuda_subpackages, *(row.more if row else ()))
        ),
        new_on_path=tuple(
            libraries.not_on_path(target.snapshot, libraries.dll_folders(target.snapshot, toolkit))
        ),
        payload=payload,
        variables=network.variables(target),
        reason="without its bundled driver, and beside any other toolkit, which stays the default",
        space={WINDOWS_ROOT: 12 * GB},
        licence=CUDA_LICENCE,
    )


def _cudnn(target: Target) -> Iterator[Step]:
    toolkit = target.stack.toolkit
    if toolkit is None or toolkit.cudnn is None or toolkit.cudnn_library:
        return
    path = cudnn_path(toolkit.cudnn, toolkit.cuda, "windows")
    if libraries.has_cudnn(target.snapshot, path, toolkit.cudnn):
        return
    rows = (
        r
        for r in target.request.catalog.cudnns
        if r.version == toolkit.cudnn and any(map(toolkit.cuda.within, r.cuda))
    )
    archive = next((row.windows for row in rows), None)
    known = Payload(f"{network.address_of(target, 'cudnn')}/{archive[0]}", archive[1]) if archive else None
    yield UnpackCudnn(
        version=toolkit.cudnn,
        path=path,
        payload=_payload(target, "cudnn", known, f"cuDNN {toolkit.cudnn} for CUDA {toolkit.cuda}", None),
        variables=network.variables(target),
        reason=f"it goes with CUDA toolkit {toolkit.cuda}",
        space={WINDOWS_ROOT: 4 * GB},
        licence=CUDA_LICENCE,
    )


def _path(target: Target) -> Iterator[Step]:
    toolkit = wanted_toolkit(target.request, target.stack)
    if toolkit is None or (toolkit.cudnn_library and WINDOWS_ROOT not in toolkit.cudnn_library):
        return
    folders = libraries.dll_folders(target.snapshot, toolkit)
    if missing := libraries.not_on_path(target.snapshot, folders):
        yield ExtendPath(
            folders=folders,
            new_on_path=tuple(missing),
            reason="programs outside the environments find them there",
        )


def _python(target: Target) -> Iterator[Step]:
    if not (target.snapshot.pythons or target.stack.environments):
        yield from environments.uv_step(target)
        builds = target.request.spec.mirrors.python_builds
        yield InstallPython(
            version=PREFERRED_PYTHON,
            uv=uv_path(target.request.catalog.tools["uv"].version, "windows"),
            variables=network.variables(target) | ({"UV_PYTHON_INSTALL_MIRROR": builds} if builds else {}),
            reason="the GPU job needs one",
        )
