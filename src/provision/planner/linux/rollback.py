"""Rollback on Linux: keeping a driver's package files, and restoring the stack from them."""

import re
from collections.abc import Iterator
from dataclasses import replace

from provision.planner import network, planning
from provision.planner.linux import repairs
from provision.planner.linux.kernels import is_required
from provision.planner.linux.package_manager import PackageManager
from provision.planner.linux.steps import (
    BuildModule,
    InstallPackages,
    KeepDriver,
    RestoreCudaHome,
    RestoreDriver,
    WriteFile,
)
from provision.planner.rollback_record import AS_BEFORE
from provision.planner.steps import Reboot, Step
from provision.planner.target import Plan, Target
from provision.snapshot.packages import MODULE_SOURCE, RPM_FOR_ONE_KERNEL, has_module_for, is_driver_part
from provision.snapshot.rollback import OldDriver, RestorePoint
from provision.text import listed, size
from provision.versions import Dotted

# For the unpacked libraries, and for the module's build.
_RESTORE_SPACE = 5 * 10**8


def keeping(target: Target, plan: Plan, step: InstallPackages) -> Iterator[Step]:
    """The step that saves the present driver's packages, before the transaction `step` replaces them."""
    simulation, snapshot, old = target.simulation, target.snapshot, target.request.installed.driver
    if not (simulation and simulation.is_current and old and old.version) or plan.conflicts:
        return
    displaced = {*simulation.installs, *simulation.removes, *step.swap.old_pinning}
    displaced |= {package.partition("=")[0] for package in step.swap.old_driver}
    lost = [
        package
        for package in snapshot.driver.published
        if package.partition("=")[0] in displaced and package not in simulation.keepable
    ]
    if lost or old.source == "existing" or snapshot.rollback.is_unreadable:
        why = (
            "neither the host nor its package sources still have "
            f"{listed(lost[:3])}{' and more' * (len(lost) > 3)}"
            if lost
            else "no package owns it"
            if old.source == "existing"
            else "the host's record is damaged, or was written by a newer version of provision"
        )
        plan.lasting_warnings.append(f"A rollback cannot restore driver {old.version}: {why}.")
    elif not snapshot.rollback.kept_packages.issuperset(simulation.keepable):
        total = sum(simulation.keepable.values())
        yield KeepDriver(
            version=old.version,
            packages=tuple(simulation.keepable),
            manager=step.manager,
            variables=step.variables,
            reason=f"--rollback needs them, and mirrors drop old releases ({size(total)})",
            space={"/var": total},
        )


def add_steps(target: Target, result: Plan, point: RestorePoint, manager: PackageManager | None) -> None:
    result.steps += _files(target, point)
    if point.driver and not target.request.driver_fixed_by:
        _add_driver(target, result, point.driver, manager)
    _add_cuda_homes(target, result, point)


def _files(target: Target, point: RestorePoint) -> Iterator[Step]:
    for path, content in point.files.items():
        if not target.snapshot.has_file(path, content):
            title = f"{'Remove' if content is None else 'Restore'} {path.rpartition('/')[2]}"
            yield WriteFile(title=title, path=path, content=content, reason=AS_BEFORE)


def _add_driver(target: Target, result: Plan, old: OldDriver, manager: PackageManager | None) -> None:
    snapshot, installed = target.snapshot, target.request.installed.driver
    kept = snapshot.rollback.kept_packages
    is_in_place = installed and (str(installed.version), installed.source) == (old.version, old.source)
    # Prebuilt modules come and go with kernels, while the driver stays the same.
    staying = (p for p in old.packages if not p.startswith("linux-") and _has_its_kernel(target, p))
    missing = [package for package in staying if not snapshot.has(package)]
    if missing and kept.issuperset(missing) and manager:
        _add_restoration(target, result, old, manager)
    elif is_in_place and not (missing and installed and installed.flavor != old.flavor):
        _add_repeated_steps(target, result)
    else:
        result.conflicts.append(
            f"A rollback cannot restore driver {old.version}: its packages were not kept."
        )


def _add_restoration(target: Target, result: Plan, old: OldDriver, manager: PackageManager) -> None:
    """Plans nothing that the package manager has not found possible."""
    snapshot, simulation = target.snapshot, target.simulation
    step = _with_builds(target, result, _restoration(target, old, manager), manager)
    kept = {package.partition("=")[0]: package for package in step.packages}
    restored = [name for name, package in kept.items() if not snapshot.has(package)]
    result.conflicts += manager.hold_conflicts(target, [*step.removes, *restored])
    # A host that has lost its driver is better off with the old one, even if apt then reports another fault.
    if target.planner.is_driver_sound(target):
        result.conflicts += repairs.broken_packages(target)
    if simulation is None:
        result.simulate = manager.query("check-restore", step.packages, step.settings)
    elif simulation.error:
        result.conflicts.append(
            f"A rollback cannot restore driver {old.version}, so the present one stays: {simulation.error}"
        )
    elif others := [name for name in simulation.removes if name not in step.removes]:
        result.conflicts.append(
            f"A rollback cannot restore driver {old.version} without removing {listed(others)}. "
            "Remove that first."
        )
    elif fetched := [name for name in simulation.installs if name not in kept]:
        step = replace(step, reason=f"{step.reason}; it needs {listed(fetched[:5])} from the package sources")
    result.steps.append(step)
    if step.replaces_loaded_driver:
        result.steps.append(Reboot(reason=f"module {snapshot.loaded_version} is loaded", is_fallback=True))


def _restoration(target: Target, old: OldDriver, manager: PackageManager) -> RestoreDriver:
    snapshot, installed = target.snapshot, target.request.installed.driver
    present = snapshot.driver
    packages = tuple(sorted(p for p in snapshot.rollback.kept_packages if _has_its_kernel(target, p)))
    staying = {package.partition("=")[0] for package in packages}
    staying |= {package.partition("=")[0] for package in old.packages if snapshot.has(package)}
    newer = (
        p
        for p in snapshot.packages.values()
        if is_driver_part(p.name, p.upstream) and p.upstream != Dotted(old.version)
    )
    parts = (
        present.parts
        if present.version != Dotted(old.version) or present.builder != "akmods"
        else (present.module,)
    )
    going = (*newer, *parts, *present.prebuilt, *present.prebuilt_pieces, *present.pinning, *present.fabric)
    is_other = (str(snapshot.loaded_version), snapshot.loaded_flavor) != (old.version, old.flavor)
    return RestoreDriver(
        version=old.version,
        packages=packages,
        removes=tuple(dict.fromkeys(p.name for p in going if p and p.name not in staying)),
        manager=manager.name,
        replaces_loaded_driver=bool(snapshot.loaded_version) and is_other and not target.is_image,
        changes_source=installed is not None and installed.source != old.source,
        variables=network.variables(target),
        space={"/usr": _RESTORE_SPACE, "/var": _RESTORE_SPACE, "/boot": snapshot.initramfs_size},
        reason="from the packages that were kept on the host"
        + (f", in place of {installed}" if installed else ""),
    )


def _has_its_kernel(target: Target, package: str) -> bool:
    """False for a prebuilt module whose kernel has been removed. Its version begins with the kernel's."""
    if RPM_FOR_ONE_KERNEL.fullmatch(name := package.partition("=")[0]):
        return any(has_module_for(name, kernel.release) for kernel in target.snapshot.kernels)
    found = re.match(r"linux-(?:modules|objects|signatures)-nvidia-\S+=(\d+\.\d+\.\d+-\d+)", package)
    return found is None or any(k.release.startswith(f"{found[1]}-") for k in target.snapshot.kernels)


def _with_builds(target: Target, result: Plan, step: RestoreDriver, manager: PackageManager) -> RestoreDriver:
    """The running kernel and the next to boot must each get the old module."""
    names, point = [package.partition("=")[0] for package in step.packages], target.snapshot.rollback.previous
    building = [
        kernel
        for kernel in target.snapshot.kernels
        if is_required(target, kernel) and not any(has_module_for(name, kernel.release) for name in names)
    ]
    later = [kernel.release for kernel in building if point and kernel.release not in point.kernels]
    if building and not any(MODULE_SOURCE.fullmatch(name) for name in names):
        result.conflicts.append(
            f"Driver {step.version} has no module for kernel {building[0].release}, and cannot build one. "
            "Boot a kernel that it had, make that the default, and roll back then."
        )
    elif later and not manager.builds_on_trial:
        result.warnings.append(
            f"Kernel {listed(later)} came after driver {step.version}, which may not build for it. "
            "If it does not, --upgrade-driver installs the newer driver again."
        )
    headers = (manager.headers_of(k.release) for k in building if k.headers != "installed")
    return replace(step, headers=tuple(headers), trial_kernels=tuple(later))


def _add_repeated_steps(target: Target, result: Plan) -> None:
    """The steps of an ordinary plan that finish a restored driver, such as building and loading it."""
    # A kernel that came with the change may lack its headers, which would take the network.
    bare = {kernel.release: kernel for kernel in target.snapshot.kernels if kernel.headers != "installed"}
    may_reboot = True
    for step in (step for step in planning.plan(target).steps if step.effects.undo.is_repeated):
        if isinstance(step, BuildModule) and step.kernel in bare:
            may_reboot &= not bare[step.kernel].boots_next
            result.warnings.append(
                f"Kernel {step.kernel} has no module of this driver. Apply before you boot it."
            )
        elif may_reboot or not step.effects.reboots:
            result.steps.append(step)


def _add_cuda_homes(target: Target, result: Plan, point: RestorePoint) -> None:
    for home, parts in point.cuda_homes.items():
        found = target.snapshot.cuda_homes.get(home)
        if found and (found.nvcc, found.compiler, found.cudnn_library) == parts:
            continue
        # provision's own cuDNN folders stay side by side, but a package's files are replaced.
        cudnns = [cudnn.library for cudnn in target.snapshot.cudnns]
        if parts[-1] and "/provision/" not in parts[-1] and parts[-1] not in cudnns:
            result.warnings.append(f"{home} keeps its cuDNN, since a package has replaced {parts[-1]}.")
        else:
            result.steps.append(RestoreCudaHome(home=home, parts=parts, reason=AS_BEFORE))
