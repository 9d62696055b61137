"""What makes a driver that works today work after the next boot, suspend and upgrade."""

import math
from collections.abc import Iterator, Sequence

from provision.layout import MODULES_FILE
from provision.planner.linux.driver_packages import is_laptop, needs_subnet_manager, preserves_memory
from provision.planner.linux.kernels import ready_after_skip
from provision.planner.linux.repositories import MANAGED
from provision.planner.linux.steps import EnableService, RefreshInitramfs, RestoreDefaultKernel, WriteFile
from provision.planner.steps import Step
from provision.planner.target import Target
from provision.shell import resource
from provision.snapshot import Snapshot

# Never plain nvidia.conf: the drivers' own packages use that name, in modules-load.d too.
MODPROBE_FILE = "/etc/modprobe.d/provision-nvidia.conf"
NODES_SCRIPT = "/usr/local/lib/provision/nvidia-devices"
DEFAULT_KERNEL_SCRIPT = "/usr/local/lib/provision/default-kernel"
_KERNEL_HOOK = "/etc/kernel/install.d/99-provision-default-kernel.install"
_KERNEL_UNIT = "provision-default-kernel.service"
NODES_UNIT = "provision-nvidia-devices.service"
PERSISTENCE_UNIT = "nvidia-persistenced.service"
FABRIC_UNIT = "nvidia-fabricmanager.service"
_SUSPEND_UNITS = ("nvidia-suspend", "nvidia-resume", "nvidia-hibernate")


def stale_initramfs(snapshot: Snapshot, holding: str | None) -> list[str]:
    written = snapshot.file_times.get(holding, 0) if holding else math.inf
    return [
        k.release for k in snapshot.kernels if k.initramfs_time is not None and k.initramfs_time <= written
    ]


def _file(
    target: Target, title: str, path: str, content: str | None, reason: str, mode: str = "644"
) -> Iterator[Step]:
    if not target.snapshot.has_file(path, content, mode):
        yield WriteFile(
            title=title,
            path=path,
            content=content,
            mode=mode,
            on_rollback="repeat",
            reason=reason,
            protection=True,
        )


def protections(target: Target, holds: Sequence[Step]) -> list[Step]:
    snapshot, is_new = target.snapshot, target.stack.driver.version is None
    reason = "unless it is blacklisted, it takes the card at boot"
    steps = list(
        _file(target, "Keep nouveau off the card", MODPROBE_FILE, _modprobe_settings(target), reason)
    )
    has_initramfs = is_new or any(kernel.initramfs_time is not None for kernel in snapshot.kernels)
    if (steps and has_initramfs) or stale_initramfs(snapshot, MODPROBE_FILE):
        reason = "nouveau can load from there, before /etc is read"
        space = {"/boot": snapshot.initramfs_size}
        steps.append(RefreshInitramfs(holding=MODPROBE_FILE, reason=reason, space=space, protection=True))
    reason = "CUDA fails without nvidia_uvm, even while nvidia-smi works"
    modules = resource("planner/linux/files/modules.conf")
    steps += _file(target, "Load nvidia and nvidia_uvm at boot", MODULES_FILE, modules, reason)
    if snapshot.systemd:
        steps += (*_nodes_at_boot(target), *_unit_overrides(target), *_suspend_services(target))
        steps += _default_kernel(target)
    return [*steps, *holds]


def _modprobe_settings(target: Target) -> str:
    settings = resource("planner/linux/files/modprobe.conf")
    driver = target.stack.driver
    if driver.source == "rpmfusion":
        # Its nvidia-fallback.service loads nouveau on a kernel that has no module, so that a screen works.
        settings = settings.replace("options nouveau modeset=0\n", "")
    if driver.flavor == "open" and driver.branch <= 535:
        settings += resource("planner/linux/files/modprobe-early-open.conf")
    # Without the services, this option would make every suspend fail.
    if preserves_memory(target) and (
        driver.version is None
        or target.snapshot.service("nvidia-suspend.service").enablement in ("enabled", "disabled")
    ):
        settings += resource("planner/linux/files/modprobe-suspend.conf")
    return settings


def _nodes_at_boot(target: Target) -> Iterator[Step]:
    reason = "the driver does not create /dev/nvidia* by itself"
    script, unit = (
        resource("planner/linux/files/nvidia-devices.sh"),
        resource(f"planner/linux/files/{NODES_UNIT}"),
    )
    yield from _file(target, "Add the script for the device nodes", NODES_SCRIPT, script, reason, "755")
    path = f"/etc/systemd/system/{NODES_UNIT}"
    yield from _file(target, "Add the service for the device nodes", path, unit, "it runs that script")
    if not target.snapshot.service(NODES_UNIT).enabled:
        title, reason = (
            "Create the device nodes at boot",
            "ordinary users need them before any program has run as root",
        )
        yield EnableService(title=title, unit=NODES_UNIT, start=False, reason=reason, protection=True)


def _default_kernel(target: Target) -> Iterator[Step]:
    has_akmods = target.stack.driver.source == "rpmfusion"
    if not (has_akmods or target.request.system.family == "el"):
        return
    is_signed = target.stack.driver.source == "distribution"
    reason = (
        "a new kernel can come before its signed module"
        if is_signed
        else "the held driver may not compile for a new kernel"
    )
    title, script = (
        "Keep a kernel without a module from being the default",
        resource("planner/linux/files/default-kernel.sh"),
    )
    yield from _file(target, title, DEFAULT_KERNEL_SCRIPT, script, reason, "755")
    command = f"-/bin/sh {DEFAULT_KERNEL_SCRIPT}"
    if not has_akmods:
        hook = resource("planner/linux/files/default-kernel-hook.sh")
        title, reason = (
            "Check the default kernel when one is installed",
            "dnf makes each new kernel the default",
        )
        yield from _file(target, title, _KERNEL_HOOK, hook, reason, "755")
        yield from _default_kernel_at_shutdown(target) if is_signed else ()
        if kernel := ready_after_skip(target):
            reason = "it was skipped for lack of a module, and has one now"
            yield RestoreDefaultKernel(kernel=kernel.release, reason=reason, protection=True)
    for unit in ("akmods", "akmods@") if has_akmods else ():
        yield from _file(
            target,
            f"Check the default kernel after {unit}.service",
            f"/etc/systemd/system/{unit}.service.d/provision.conf",
            f"{MANAGED}[Service]\nExecStartPost={command}\nExecStopPost={command}\n",
            "it builds the module for new kernels",
        )


def _default_kernel_at_shutdown(target: Target) -> Iterator[Step]:
    unit, reason = _KERNEL_UNIT, "a rebuilt module can leave the old kernel for the new one, and runs no hook"
    title, content = "Add the service that checks the default kernel", resource(f"planner/linux/files/{unit}")
    yield from _file(target, title, f"/etc/systemd/system/{unit}", content, reason)
    if not target.snapshot.service(unit).enabled:
        title = "Check the default kernel at each shutdown"
        yield EnableService(title=title, unit=unit, start=True, reason=reason, protection=True)


def _unit_overrides(target: Target) -> Iterator[Step]:
    packaged, override = target.snapshot.persistence_command, None
    if "--no-persistence-mode" in packaged and not is_laptop(target):
        command = packaged.replace("--no-persistence-mode", "--persistence-mode")
        override = f"{MANAGED}[Unit]\nStopWhenUnneeded=false\n\n[Service]\nExecStart=\nExecStart={command}\n"
    yield from _file(
        target,
        "Turn persistence on in its daemon"
        if override
        else "Remove provision's settings for the persistence daemon",
        f"/etc/systemd/system/{PERSISTENCE_UNIT}.d/provision.conf",
        override,
        "its package starts it with persistence off" if override else "they are no longer needed",
    )
    if needs_subnet_manager(target):
        yield from _file(
            target,
            "Load ib_umad for the fabric manager",
            f"/etc/systemd/system/{FABRIC_UNIT}.d/provision.conf",
            f"{MANAGED}[Service]\nExecStartPre=-/sbin/modprobe ib_umad\n",
            "nvlsm reaches the switches through it",
        )


def _suspend_services(target: Target) -> Iterator[Step]:
    for name in (*_SUSPEND_UNITS, "nvidia-suspend-then-hibernate") if preserves_memory(target) else ():
        service = target.snapshot.service(f"{name}.service")
        arriving = target.stack.driver.version is None and name in _SUSPEND_UNITS and not service.exists
        if arriving or service.enablement == "disabled":
            reason = "it keeps the card's memory across a suspend"
            yield EnableService(
                title=f"Enable {name}", unit=f"{name}.service", start=False, reason=reason, protection=True
            )
