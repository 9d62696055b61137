"""From built modules to a running driver: loading, its daemons, or a reboot."""

from collections.abc import Iterator

from provision.planner.linux.driver_packages import DriverWork, is_laptop
from provision.planner.linux.protections import FABRIC_UNIT, PERSISTENCE_UNIT
from provision.planner.linux.steps import EnableService, LoadModules, ReloadModules
from provision.planner.steps import Reboot, Step, packages_in
from provision.planner.target import Plan, Target
from provision.snapshot.model import RIVAL_DRIVERS
from provision.text import listed

_DAEMONS = {
    PERSISTENCE_UNIT: ("persistence daemon", "it keeps the card initialised between jobs"),
    FABRIC_UNIT: ("fabric manager", "CUDA cannot start on an NVSwitch host without it"),
}


def add_steps(
    target: Target, plan: Plan, reboot_reason: str | None, work: DriverWork, certificate: str
) -> None:
    snapshot = target.snapshot
    can_reload = not (reboot_reason or work.is_new) and _is_idle(target)
    reboot_reason = None if target.is_image else reboot_reason or _why_reboot(target)
    tries_reload = bool(reboot_reason) and can_reload
    if reboot_reason and tries_reload:
        plan.steps.append(ReloadModules(reason=reboot_reason))
    elif target.uvm_is_stale and not reboot_reason:
        plan.steps.append(
            ReloadModules(only_uvm=True, reason="CUDA has not started since the host was suspended")
        )
    load_now = not target.is_image and reboot_reason is None
    if load_now and (missing := snapshot.missing_modules):
        reason = f"CUDA needs {'these modules, and they are' if missing[1:] else 'it, and it is'} not loaded"
        plan.steps.append(LoadModules(modules=missing, certificate=certificate, reason=reason))
    elif load_now and snapshot.unusable_nodes:
        plan.steps.append(
            LoadModules(modules=(), reason=f"users cannot open {listed(snapshot.unusable_nodes)}")
        )
    arriving = packages_in(plan.steps)
    plan.steps += daemons(target, load_now, arriving)
    if reboot_reason:
        plan.steps.append(Reboot(reason=reboot_reason, is_fallback=tries_reload))
    if snapshot.prime_mode == "off" and not target.is_image:
        plan.conflicts.append(
            "The PRIME mode keeps the NVIDIA card switched off, and provision leaves that choice to you. "
            "Run `prime-select on-demand`, and reboot."
        )
    if is_laptop(target) and not (
        work.is_new or arriving or snapshot.service("nvidia-suspend.service").exists
    ):
        plan.warnings.append(
            "This driver has no suspend services, so CUDA programs may not survive a suspend."
        )
    for unit, (title, _) in _DAEMONS.items():
        if load_now and not snapshot.missing_modules and snapshot.service(unit).activity == "failed":
            plan.warnings.append(f"The {title} failed to start: see `journalctl -u {unit}`.")
    if (
        target.request.nvswitch
        and target.stack.driver.source == "existing"
        and not snapshot.service(FABRIC_UNIT).exists
    ):
        plan.warnings.append(
            "The host has an NVSwitch, but no fabric manager. It must be of the driver's own version."
        )


def daemons(target: Target, start: bool, arriving: list[str]) -> Iterator[Step]:
    """Enables the daemons. A masked unit is the administrator's decision, and stays so."""
    snapshot = target.snapshot
    wanted = {PERSISTENCE_UNIT: not is_laptop(target), FABRIC_UNIT: target.request.nvswitch}
    for unit, (title, reason) in _DAEMONS.items():
        service = snapshot.service(unit)
        is_coming = not service.exists and any(
            name.startswith(unit.removesuffix(".service")) for name in arriving
        )
        fresh_module = "nvidia" in snapshot.missing_modules
        stopped = service.activity == "inactive" or (
            (fresh_module or unit == FABRIC_UNIT) and service.activity != "active"
        )
        present = is_coming or service.enabled or service.enablement == "disabled"
        if snapshot.systemd and wanted[unit] and present and (not service.enabled or (start and stopped)):
            yield EnableService(
                title=f"{'Run' if start else 'Enable'} the {title}",
                unit=unit,
                start=start,
                reason=reason,
                protection=unit == PERSISTENCE_UNIT or not stopped,
            )


def _is_idle(target: Target) -> bool:
    snapshot = target.snapshot
    shows = (
        snapshot.modules.get("nvidia_drm", 0) > 0
        or snapshot.service("display-manager.service").activity == "active"
    )
    has_rival = any(card.driver in RIVAL_DRIVERS for card in snapshot.own_cards)
    return "nvidia" in snapshot.modules and not (snapshot.gpu_in_use or shows or has_rival)


def _why_reboot(target: Target) -> str | None:
    snapshot, driver = target.snapshot, target.stack.driver
    for card in snapshot.own_cards:
        if card.driver in RIVAL_DRIVERS:
            return f"{card.driver} holds the card, and cannot safely be unloaded from a running system"
    if snapshot.loaded_version and snapshot.loaded_version != driver.version:
        libraries = f"are {driver.version}" if driver.version else "will be those of the new driver"
        return f"module {snapshot.loaded_version} is loaded, but the libraries {libraries}"
    if snapshot.loaded_flavor not in (None, driver.flavor):
        return f"the {snapshot.loaded_flavor} module is loaded, but the {driver.flavor} one is installed"
    return None
