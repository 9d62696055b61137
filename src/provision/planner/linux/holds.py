"""Holds that keep the driver's packages out of background upgrades, with apt-mark or dnf 4's versionlock."""

from collections.abc import Iterator, Sequence
from functools import partial

from provision.planner.linux.steps import HoldDriver, HoldKernel, LiftHolds
from provision.planner.steps import Step
from provision.planner.target import Plan, Target
from provision.snapshot import Snapshot
from provision.snapshot.packages import Package
from provision.text import listed


def packages_to_hold(snapshot: Snapshot) -> list[Package]:
    """With provision's rpms of cuDNN, since a later one may drop the card. Its debs have a pin."""
    ours = (snapshot.packages.get(name) for name in snapshot.install_record.names("package"))
    return [*snapshot.driver.parts, *(p for p in ours if p and p.is_rpm and p.name.startswith("libcudnn"))]


def hold_steps(target: Target, manager: str, kernel: Sequence[str], with_kernel: bool) -> Iterator[Step]:
    """`kernel` are the packages that bring new kernels."""
    snapshot, parts = target.snapshot, packages_to_hold(target.snapshot)
    if not (target.stack.driver.version and all(package.held for package in parts)):
        reason = "an unattended upgrade would leave the libraries and the loaded module at different versions"
        yield HoldDriver(manager=manager, reason=reason, protection=True)
    if with_kernel and (loose := tuple(name for name in kernel if not snapshot.packages[name].held)):
        why = (
            "the inventory says freeze_kernel=True"
            if target.request.spec.freeze_kernel
            else "a new kernel might get no module"
        )
        reason = f"{why}; it then gets no security updates"
        yield HoldKernel(packages=loose, manager=manager, reason=reason, protection=True)
    lift = partial(LiftHolds, manager=manager, protection=True)
    needless = [name for name in snapshot.own_holds if name not in (package.name for package in parts)]
    if not with_kernel and (frozen := tuple(name for name in needless if name in kernel)):
        reason = "provision had held it; each new kernel gets a module. freeze_kernel=True keeps the hold"
        yield lift(title="Let the kernel's security updates through", packages=frozen, reason=reason)
    if stale := tuple(name for name in needless if name not in kernel):
        reason = "those packages are no longer part of the driver"
        yield lift(title="Lift provision's old holds", packages=stale, reason=reason)


def add_release_steps(target: Target, plan: Plan, manager: str, kernel: Sequence[str]) -> None:
    snapshot = target.snapshot
    if held := snapshot.own_holds:
        title, reason = "Release the driver's packages", "a hold would block the upgrade"
        plan.steps.append(LiftHolds(title=title, packages=held, manager=manager, reason=reason))
    related = {*kernel, *(package.name for package in snapshot.driver.parts)}
    if theirs := sorted(snapshot.administrators_holds & related):
        plan.warnings.append(f"The hold on {listed(theirs)} stays, since provision did not make it.")
