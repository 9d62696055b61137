"""Which release of the driver a Windows host can get, and from where."""

import re

from provision.planner import network
from provision.planner.target import Target
from provision.planner.updates import UPGRADE_ADVICE
from provision.planner.windows.steps import Payload
from provision.versions import Dotted, branch_of

NVIDIA = "NVIDIA Corporation"


def version_in_name(payload: Payload) -> Dotted | None:
    named = re.search(r"(?<![\d.])\d{3}\.\d\d(?!\d)", payload.name)
    return Dotted(named[0]) if named else None


def own_installer(target: Target) -> Payload | None:
    origin = target.request.spec.installers.get("driver")
    return Payload(origin, signer=NVIDIA) if origin else None


def catalog_release(target: Target, branch: int) -> Dotted | None:
    row = target.request.catalog.windows_drivers.get((target.request.windows_driver_kind, branch))
    return row.version if row else None


def catalog_installer(target: Target, branch: int) -> Payload | None:
    row = target.request.catalog.windows_drivers.get((target.request.windows_driver_kind, branch))
    return (
        Payload(f"{network.address_of(target, 'windows_driver')}/{row.path}", signer=NVIDIA) if row else None
    )


def upgrade(target: Target) -> Dotted | None:
    """What --upgrade-driver would install. The inventory's file goes first, as it does for any install."""
    loaded, own = target.snapshot.loaded_version, own_installer(target)
    if loaded is None or target.without_gpu:
        return None
    offered = version_in_name(own) if own else catalog_release(target, branch_of(loaded))
    if target.pinned_release:
        return target.pinned_release if target.pinned_release != loaded else None
    return offered if offered and offered > loaded and branch_of(offered) == branch_of(loaded) else None


def why_pin_cannot_be_met(target: Target) -> str | None:
    """An installer whose name has no release is taken on trust, and the host is read again afterwards."""
    pinned, own = target.pinned_release, own_installer(target)
    offered = version_in_name(own) if own else catalog_release(target, target.stack.driver.branch)
    if pinned is None or offered in (None, pinned):
        return None
    if own:
        return f"The inventory asks for driver {pinned}, but its installer {own.name} is of {offered}."
    return (
        f"The inventory asks for driver {pinned}, but the catalog has only {offered} of that branch. "
        'Download that release, and name it in installers={"driver": ...}.'
    )


def newer_release(target: Target) -> Dotted | None:
    """A newer release than the loaded one, even if installing it takes a change to the inventory."""
    loaded, own = target.snapshot.loaded_version, own_installer(target)
    if loaded is None or target.without_gpu or replaces_driver(target):
        return None
    known = (
        upgrade(target),
        version_in_name(own) if own else None,
        catalog_release(target, branch_of(loaded)),
    )
    return next((version for version in known if version and version > loaded), None)


def replaces_driver(target: Target) -> bool:
    """Unlike `changes_driver`, not where there is no card to install for, or nothing to upgrade to."""
    if target.upgrades_driver:
        return upgrade(target) is not None
    return target.changes_driver and not target.without_gpu


def update_notice(target: Target, newer: Dotted) -> str:
    own = own_installer(target)
    is_own = own is not None and version_in_name(own) == newer
    if target.request.driver_fixed_by:
        advice = f"provision leaves it, because {target.request.driver_fixed_by}"
    elif target.pinned_release:
        advice = f"provision leaves it, because the inventory asks for release {target.pinned_release}"
    elif branch_of(newer) != target.stack.driver.branch:
        advice = f"That is another branch: driver={branch_of(newer)} installs it"
    elif own and not is_own:
        advice = f"{UPGRADE_ADVICE} once the inventory no longer names {own.name}"
    else:
        advice = UPGRADE_ADVICE
    has = "The inventory's installer is of" if is_own else "The catalog has"
    return f"{has} driver {newer}, and the host runs {target.driver_release}. {advice}."


def why_no_upgrade(target: Target) -> str:
    own, branch = own_installer(target), target.stack.driver.branch
    if target.without_gpu:
        why = "NVIDIA's installer needs its card"
    elif own is None:
        why = f"the catalog has no release of driver {branch} after {target.driver_release}"
    elif version_in_name(own):
        why = f"{own.name} is not a release of driver {branch} after {target.driver_release}"
    else:
        why = f"the name {own.name} does not say which release it installs"
    return f"The driver is not upgraded, because {why}."
