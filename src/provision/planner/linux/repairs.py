"""Clears what upgrades and accidents have left in the way."""

from collections.abc import Iterator
from dataclasses import replace

from provision.planner import network
from provision.planner.linux.driver_packages import DriverWork
from provision.planner.linux.package_manager import PackageManager
from provision.planner.linux.steps import (
    ClearOrphans,
    DisableSetting,
    FinishPackages,
    RepairDriverFiles,
    Swap,
)
from provision.planner.linux.transaction import Wanted
from provision.planner.steps import Step
from provision.planner.target import Plan, Target
from provision.snapshot import faults
from provision.snapshot.packages import is_driver_part
from provision.text import listed


def before_packages(target: Target, work: DriverWork, has_transaction: bool) -> Iterator[Step]:
    upkeep, is_fixed = target.snapshot.upkeep, target.request.driver_fixed_by
    if upkeep.orphans and not is_fixed:
        yield ClearOrphans(
            reason=f"the source of {listed(upkeep.orphans)} is gone, which stops DKMS", protection=True
        )
    is_unfinished = (
        faults.foreign_among(target.snapshot, upkeep.unfinished) if work.replaces else upkeep.unfinished
    )
    if (upkeep.dpkg_was_killed or is_unfinished) and (
        has_transaction or (faults.dpkg_is_in_the_way(target.snapshot) and not is_fixed)
    ):
        left = (
            f"it left {listed(upkeep.unfinished[:3])} unconfigured"
            if upkeep.unfinished
            else "dpkg was stopped"
        )
        yield FinishPackages(only_journal=work.replaces, variables=network.variables(target), reason=left)


def add_driver_files(target: Target, plan: Plan, manager: PackageManager) -> None:
    """Plans to restore deleted and edited files of a driver that stays."""
    snapshot = target.snapshot
    files = {
        f"{part.name}={part.version}": snapshot.damaged_packages[part.name]
        for part in snapshot.driver.parts
        if part.name in snapshot.damaged_packages
    }
    if not files or target.changes_driver:
        return
    first, *others = (file for found in files.values() for file in found)
    damage = replace(first, count=len(others) + 1)
    if target.request.driver_fixed_by or target.stack.driver.source == "existing":
        plan.lasting_warnings.append(f"{damage}. Install {listed(list(files))} again to restore that.")
    elif gone := [package for package in files if package in target.unavailable]:
        plan.lasting_warnings.append(
            f"{damage}, and the host's sources no longer have {listed(gone)}. "
            "`provision apply --upgrade-driver` installs the release that they have."
        )
    else:
        variables = network.variables(target)
        if target.simulation is None:
            plan.simulate = manager.query("obtainable", list(files), variables)
        plan.steps.append(
            RepairDriverFiles(
                manager=manager.name, packages=tuple(files), variables=variables, reason=str(damage)
            )
        )


def broken_packages(target: Target) -> Iterator[str]:
    """Conflicts for a transaction: apt would fail on another's broken package in the middle of it."""
    snapshot, upkeep = target.snapshot, target.snapshot.upkeep
    failed = [] if upkeep.dpkg_was_killed else faults.foreign_among(snapshot, upkeep.failed_packages)
    if failed:
        yield (
            f"The installation of {listed(failed)} has failed earlier, and apt would fail on it again. "
            f"Fix that with `dpkg --configure -a`, or run `dpkg --remove {' '.join(failed)}`."
        )
    unmet = () if faults.dpkg_is_in_the_way(snapshot) or not target.simulation else target.simulation.unmet
    if lacking := [name for name in faults.foreign_among(snapshot, unmet) if name not in failed]:
        yield (
            f"apt installs nothing while the dependencies of {listed(lacking)} are missing. "
            f"Run `apt-get --fix-broken install`, or `dpkg --remove {' '.join(lacking)}`."
        )


def unblock_modules(target: Target) -> Iterator[Step]:
    for setting in faults.blocking_settings(target.snapshot):
        yield DisableSetting(path=setting.path, line=setting.line, reason="it keeps the module from loading")


def clear_wsl(target: Target, wanted: Wanted) -> None:
    spec, packages = target.request.spec, target.snapshot.packages.values()
    if target.snapshot.wsl and not (spec.driver and spec.driver.existing):
        wanted.swap = Swap(
            old_driver=tuple(f"{p.name}={p.version}" for p in packages if is_driver_part(p.name, p.upstream))
        )
