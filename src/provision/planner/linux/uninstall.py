"""Plans `provision uninstall`: the removal of what the host's install record lists."""

import re
from collections.abc import Iterator

from provision.layout import DKMS_SETTINGS, MODULES_FILE, ROOT, STATE
from provision.planner.leftovers import folders_to_delete, paths_in_use
from provision.planner.linux import containers, repairs
from provision.planner.linux.package_manager import PackageManager
from provision.planner.linux.protections import MODPROBE_FILE
from provision.planner.linux.steps import (
    DisableService,
    LiftHolds,
    RefreshInitramfs,
    RemoveFiles,
    RemovePackages,
    UndoEdit,
    WriteFile,
)
from provision.planner.steps import DeleteFolders, DeleteRecords, Step
from provision.planner.target import Plan, Target
from provision.snapshot import Snapshot
from provision.snapshot.install_record import unreadable
from provision.text import listed

_ADDED = "provision added them"
_OWN_FOLDERS = tuple(
    f"{ROOT}/{name}" for name in ("tools", "python", "cache", "bundle", "builds", "share", "modulefiles")
)
_KERNEL_IMAGE = re.compile(r"linux-(image-|modules-(extra-)?\d).*|kernel(-64k)?(-core|-modules.*)?(-\d.*)?")
_HEADERS_OR_MODULES = re.compile(r"linux-(headers|modules|objects|signatures)-.*|kernel(-64k)?-devel.*")
# They hold people's images and containers.
_CONTAINER_ENGINES = ("docker.io", "docker-cli", "podman", "apparmor")
_DRIVER_FOLDERS = ("/etc/depmod.d/", "/etc/kernel/", "/etc/systemd/system/", "/usr/local/lib/provision/")


def add_steps(target: Target, plan: Plan, with_driver: bool, manager: PackageManager | None) -> None:
    snapshot, record = target.snapshot, target.snapshot.install_record
    # Without a driver, there is nothing for its settings to keep working.
    keeps_driver = not with_driver and (snapshot.driver.module is not None or MODULES_FILE in snapshot.files)
    if record.is_unreadable:
        plan.conflicts.append(unreadable(on_windows=False))
        return
    if with_driver and (kernels := _kernels_that_need_helpers(snapshot)):
        keeps_driver = True
        plan.lasting_warnings.append(
            "The packages and settings that provision added to the adopted driver stay, "
            f"since DKMS builds its module for kernel {listed(kernels)}."
        )
    if folders := folders_to_delete(snapshot, plan, (one for one in _OWN_FOLDERS if one in snapshot.modes)):
        plan.steps.append(DeleteFolders(paths=folders, reason="provision made them"))
    if snapshot.own_holds and manager:
        reason = "the host's own updates look after the driver from now on" if keeps_driver else _ADDED
        plan.steps.append(
            LiftHolds(
                title="Lift provision's holds",
                packages=snapshot.own_holds,
                manager=manager.name,
                reason=reason,
            )
        )
    edits = [path for path in record.names("edited") if not keeps_driver or _is_for_containers(path)]
    plan.steps += (
        UndoEdit(path=path, reason="unless it has been edited since")
        for path in edits
        if not (_is_for_containers(path) and _is_dockers_default(snapshot))
    )
    if not keeps_driver:
        plan.steps += (
            DisableService(unit=unit, reason="provision enabled it") for unit in record.names("unit")
        )
    if manager:
        _add_package_removal(target, plan, keeps_driver, manager)
    plan.steps += _file_steps(target, keeps_driver, manager)
    _add_notes(target, plan, keeps_driver, with_driver)
    keeps_record = keeps_driver and (_installed_the_driver(snapshot) or MODULES_FILE in record.names("file"))
    has_records = any(f"{STATE}/{name}" in snapshot.modes for name in ("jobs", "rollback"))
    if plan.steps or has_records or (record.exists and not keeps_record):
        reason = (
            "with the packages kept for --rollback"
            + "; the list of what the driver needs stays" * keeps_record
        )
        plan.steps.append(DeleteRecords(keeps_install_record=keeps_record, reason=reason))


def _kernels_that_need_helpers(snapshot: Snapshot) -> list[str]:
    """The kernels whose module comes from the DKMS package that provision added to an adopted driver."""
    driver = snapshot.driver
    if not (driver.module and driver.module.name in snapshot.install_record.names("driver-helper")):
        return []
    if _installed_the_driver(snapshot):
        return []
    built = (k.release for k in snapshot.kernels if driver.version and k.has_driver(driver.version))
    return [release for release in built if not driver.has_prebuilt_for(release)]


def _is_for_containers(path: str) -> bool:
    return path in (containers.DAEMON_FILE, containers.REFRESH_FILE) or "/cdi/" in path


def _is_dockers_default(snapshot: Snapshot) -> bool:
    """No container would start without the Container Toolkit then."""
    return bool(
        re.search(r'"default-runtime"\s*:\s*"nvidia"', snapshot.files.get(containers.DAEMON_FILE, ""))
    )


def _candidates(target: Target, keeps_driver: bool, manager: PackageManager) -> tuple[list[str], list[str]]:
    """The packages that may go: those that were asked for, and those that came as dependencies."""
    snapshot, record, driver = target.snapshot, target.snapshot.install_record, target.snapshot.driver
    parts = {p.name for p in (*driver.parts, *driver.prebuilt, *driver.prebuilt_pieces, *driver.pinning)}
    asked, dependencies = set(record.names("package")), set(record.names("dependency"))
    staying = {*_CONTAINER_ENGINES, *snapshot.administrators_holds, *manager.needed_by_administrator(target)}
    staying |= {containers.TOOLKIT} if _is_dockers_default(snapshot) else set()
    if keeps_driver:
        staying |= {
            *parts,
            *record.names("driver", "driver-helper"),
            *filter(_HEADERS_OR_MODULES.fullmatch, dependencies),
        }
    else:
        asked |= {*record.names("driver", "driver-helper"), *(parts & dependencies)}
        if _installed_the_driver(snapshot):
            # Parts also come with the host's own upgrades, and akmods installs what it builds.
            asked |= {name for name in parts if name.startswith("kmod-")}
            dependencies |= parts

    def going(names: set[str]) -> list[str]:
        return sorted(name for name in names - staying if not _KERNEL_IMAGE.fullmatch(name))

    return going(asked), going(dependencies - asked)


def _installed_the_driver(snapshot: Snapshot) -> bool:
    return not {part.name for part in snapshot.driver.parts}.isdisjoint(
        snapshot.install_record.names("driver")
    )


def _add_package_removal(target: Target, plan: Plan, keeps_driver: bool, manager: PackageManager) -> None:
    snapshot, simulation, module = target.snapshot, target.simulation, target.snapshot.driver.module
    asked, dependencies = _candidates(target, keeps_driver, manager)
    if not (asked or dependencies):
        return
    if simulation is None:
        plan.simulate = manager.query("unused", asked, {"DEPENDENCIES": " ".join(dependencies)})
        return
    removes_driver = not keeps_driver and module is not None and _installed_the_driver(snapshot)
    parts = [part.name for part in snapshot.driver.parts] if removes_driver else []
    if simulation.error:
        plan.conflicts.append(f"{manager.name} cannot tell which packages can be removed: {simulation.error}")
    elif held := manager.hold_conflicts(target, parts):
        plan.conflicts += held
    elif any(name in asked and name not in simulation.unused for name in parts):
        added = [
            name for name in parts if name not in (*snapshot.install_record.packages, *simulation.unused)
        ]
        example = f", such as {added[0]}" if added else ""
        plan.conflicts.append(
            f"Packages that provision did not install need the driver{example}. "
            "Remove them first, or uninstall without --driver."
        )
    elif needed := [name for name in asked if snapshot.installed(name) and name not in simulation.unused]:
        plan.lasting_warnings.append(
            f"Other packages need {listed(needed)}, which therefore stay{'s' * (not needed[1:])}."
        )
    if simulation.unused:
        plan.conflicts += repairs.broken_packages(target)
        plan.conflicts += (
            []
            if not snapshot.upkeep.dpkg_was_killed
            else ["dpkg was interrupted. Run `provision apply`, or `dpkg --configure -a`."]
        )
        is_toolkit = any(re.match(r"cuda-toolkit|nvidia-cuda-toolkit", name) for name in simulation.unused)
        toolkits = (item for item in snapshot.rollback.stored if item.kind == "toolkit" and is_toolkit)
        plan.steps.append(
            RemovePackages(
                title="Remove the driver and the other packages" if removes_driver else "Remove the packages",
                packages=tuple(sorted(simulation.unused)),
                manager=manager.name,
                removes_loaded_driver=removes_driver
                and "nvidia" in snapshot.modules
                and not snapshot.borrows_driver,
                in_use_if=tuple(folder for item in toolkits for folder in paths_in_use(item)),
                reason="provision installed them, and no other package needs them",
            )
        )


def _file_steps(target: Target, keeps_driver: bool, manager: PackageManager | None) -> Iterator[Step]:
    snapshot, staying = target.snapshot, set[str]()
    files = snapshot.install_record.names("file")
    if keeps_driver:
        staying = {
            MODPROBE_FILE,
            MODULES_FILE,
            DKMS_SETTINGS,
            *(manager.files_for_driver(target) if manager else ()),
        }
        staying |= {
            path for path in files if path.startswith(_DRIVER_FOLDERS) and not _is_for_containers(path)
        }
        # What `release` would rewrite holds the driver back. What it would remove may be the driver's source.
        released = Plan()
        target.planner.add_release_steps(target, released)
        yield from (s for s in released.steps if isinstance(s, WriteFile) and s.content and s.path in staying)
    if going := tuple(path for path in files if path not in staying):
        yield RemoveFiles(paths=going, reason=_ADDED)
    if MODPROBE_FILE in going and any(kernel.initramfs_time is not None for kernel in snapshot.kernels):
        yield RefreshInitramfs(
            holding=None,
            reason="it still keeps nouveau off the card",
            space={"/boot": snapshot.initramfs_size},
        )


def _add_notes(target: Target, plan: Plan, keeps_driver: bool, with_driver: bool) -> None:
    snapshot, record = target.snapshot, target.snapshot.install_record
    if not plan.steps:
        return
    notes = plan.lasting_warnings
    has_settings = _installed_the_driver(snapshot) or MODULES_FILE in record.names("file")
    if keeps_driver and has_settings and not with_driver:
        notes.append("The driver stays, with the settings that keep it working. --driver removes those too.")
    elif snapshot.driver.module and not _installed_the_driver(snapshot):
        notes.append("The driver stays, since provision did not install it.")
    elif not keeps_driver and "nvidia" in snapshot.modules and _installed_the_driver(snapshot):
        notes.append("The driver's modules stay loaded until the next reboot.")
    if engines := [name for name in ("docker.io", "podman") if name in record.packages]:
        notes.append(f"{listed(engines)} stays, since it may hold images and containers.")
    if _is_dockers_default(snapshot) and containers.TOOLKIT in record.packages:
        notes.append("The Container Toolkit stays, since Docker's default runtime is NVIDIA's.")
    if record.is_inferred:
        notes.append(
            "The version of provision that set this host up kept no "
            "list of the dependencies and tools that it installed, "
            "so they stay. The package manager's autoremove finds the dependencies."
        )
    if f"{STATE}/backups" in snapshot.modes:
        notes.append(f"Copies of the files that provision replaced stay in {STATE}/backups.")
