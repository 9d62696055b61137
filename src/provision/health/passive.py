"""The health checks that only read. docs/health.md gives each limit and where it comes from."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from provision.health.model import Action, HealthCheck
from provision.health.xids import xid_checks
from provision.snapshot import Snapshot
from provision.snapshot.hardware import GpuReadings, Hardware

_NOT_SUPPORTED, _FUNCTION_NOT_FOUND = 3, 13
# NVML's return codes, from nvml.h.
_REASONS = {
    _NOT_SUPPORTED: "the card does not support it",
    4: "this login may not read it",
    9: "the driver is not loaded",
    10: "the driver did not answer",
    12: "NVML's library is not installed",
    _FUNCTION_NOT_FOUND: "the driver is too old",
    18: "the driver and its libraries differ in version",
}
_FAULTS: dict[int, tuple[str, Action, str | None]] = {
    8: ("its power leads are not connected", "power", None),
    11: ("the kernel has found a fault in its interrupts", "reseat", None),
    15: ("it has fallen off the bus", "reseat", "gpu-off-bus"),
    16: ("it must be reset before it can be used", "reset", None),
}
SLOWDOWNS: dict[int, tuple[str, Action]] = {
    0x80: ("a power brake", "power"),
    0x40: ("heat, in hardware", "cool"),
    0x20: ("heat", "cool"),
    0x08: ("heat or power, in hardware", "cool"),
}
_MOST_CORRECTED, _MOST_RETIRED, _MOST_REMAPPED = 50_000_000, 63, 512
_FABRIC_NONE, _FABRIC_IN_PROGRESS, _FABRIC_DONE = 0, 2, 3
_MEMORY = "gpu-memory-fault"


class _Unread(Exception):
    def __init__(self, code: int) -> None:
        self.code = code


class _Readings:
    """Raises _Unread for a reading that has failed, so that no check can pass without it."""

    def __init__(self, gpu: GpuReadings) -> None:
        self.gpu, self.get = gpu, gpu.values.get

    def __getitem__(self, name: str) -> int:
        (value,) = self.several(name)
        return value

    def several(self, name: str) -> list[int]:
        if name not in self.gpu.values:
            raise _Unread(self.gpu.errors.get(name, _FUNCTION_NOT_FOUND))
        value = self.gpu.values[name]
        return value if isinstance(value, list) else [value]


def _ecc(read: _Readings) -> HealthCheck:
    if not read["ecc_mode"]:
        return HealthCheck("ecc", "unknown", "ECC is switched off, so memory errors are not counted")
    if errors := read["ecc_uncorrected"]:
        message = f"{errors} memory errors could not be corrected since the driver was loaded"
        return HealthCheck("ecc", "failed", message, errors, 0, "reset", _MEMORY)
    if (corrected := read["ecc_corrected"]) > _MOST_CORRECTED:
        return HealthCheck(
            "ecc", "warning", f"{corrected} memory errors were corrected", corrected, _MOST_CORRECTED
        )
    return HealthCheck("ecc", "ok", f"no uncorrected memory error, and {corrected} corrected", 0, 0)


def _sram(read: _Readings) -> HealthCheck:
    if read["sram_exceeded"]:
        return HealthCheck("sram", "failed", "its SRAM has had too many errors", 1, 0, "return", _MEMORY)
    return HealthCheck("sram", "ok", "its SRAM's errors are within their limit", 0, 0)


def _retired_pages(read: _Readings) -> HealthCheck:
    count = read["retired_pages"]
    fine = HealthCheck("retired-pages", "ok", f"{count} pages of memory are retired", count, _MOST_RETIRED)
    if count >= _MOST_RETIRED:
        return replace(fine, level="failed", action="return", cause=_MEMORY)
    if read["retirement_pending"]:
        return replace(fine, level="warning", message="a bad page waits to be retired", action="reset")
    return fine


def _row_remapping(read: _Readings) -> HealthCheck:
    _, count, is_pending, has_failed = read.several("remapped_rows")
    message = f"{count} rows of memory were replaced after uncorrected errors"
    fine = HealthCheck("row-remapping", "ok", message, count, _MOST_REMAPPED)
    if has_failed or count > _MOST_REMAPPED:
        message = "a bad row of memory could not be replaced" if has_failed else message
        return replace(fine, level="failed", message=message, action="return", cause=_MEMORY)
    if is_pending:
        message = "a bad row of memory waits to be replaced"
        return replace(fine, level="failed", message=message, action="reset", cause=_MEMORY)
    return fine


def _throttling(read: _Readings) -> HealthCheck:
    events = read["clock_events"]
    for bit, (reason, action) in SLOWDOWNS.items():
        if events & bit:
            return HealthCheck(
                "throttling", "warning", f"it is slowed down by {reason}", events, None, action
            )
    return HealthCheck("throttling", "ok", "neither heat nor its power supply slows it down", events)


def temperature_limits(gpu: GpuReadings) -> tuple[int | None, int | None]:
    """The highest temperature to work at, and the one at which the hardware slows down."""
    values = gpu.values
    # From Ada on, the driver gives margins in their place. A margin falls as the temperature rises.
    if values.keys() >= {"temperature", "margin", "operating_margin", "slowdown_margin"}:
        zero = values["temperature"] + values["margin"]
        return zero - values["operating_margin"], zero - values["slowdown_margin"]
    slowdown = values.get("slowdown_temperature")
    return values.get("operating_temperature", slowdown), slowdown


def _temperature(read: _Readings) -> HealthCheck:
    degrees, (highest, slowdown) = read["temperature"], temperature_limits(read.gpu)
    if not highest:
        return HealthCheck("temperature", "unknown", f"it is at {degrees} C, and reports no limit", degrees)
    fine = HealthCheck("temperature", "ok", f"it is at {degrees} C, of {highest} allowed", degrees, highest)
    if slowdown and degrees >= slowdown:
        return replace(fine, level="failed", action="cool")
    return replace(fine, level="warning", action="cool") if degrees >= highest else fine


def _power_limit(read: _Readings) -> HealthCheck:
    watts, default = read["power_limit"] // 1000, read["default_power_limit"] // 1000
    message = f"its power limit is {watts} W, and {default} W by default"
    return HealthCheck("power-limit", "warning" if watts < default else "ok", message, watts, default)


def _pcie_width(read: _Readings) -> HealthCheck:
    lanes, most = read["pcie_width"], read["pcie_max_width"]
    fine = HealthCheck("pcie-width", "ok", f"its PCIe link has {lanes} of {most} lanes", lanes, most)
    return replace(fine, level="warning", action="reseat") if lanes < most else fine


def _pcie_replays(read: _Readings) -> HealthCheck:
    count = read["pcie_replays"]
    if count:
        message = f"its PCIe link has resent {count} packets; `verify --deep` tells whether it still does"
        return HealthCheck("pcie-replays", "unknown", message, count)
    return HealthCheck("pcie-replays", "ok", "its PCIe link has resent no packet", 0)


def _nvlink(read: _Readings) -> HealthCheck:
    answers: list[Any] = read.several("nvlinks")
    for code in {one["error"] for one in answers if isinstance(one, dict)} - {_NOT_SUPPORTED}:
        raise _Unread(code)
    states = [state for state in answers if state in (0, 1)]
    # A PCIe card without a bridge has all its links down.
    if not states or not (any(states) or read.get("fabric", (0, _FABRIC_NONE))[1]):
        raise _Unread(_NOT_SUPPORTED)
    up = sum(states)
    fine = HealthCheck("nvlink", "ok", f"{up} of its {len(states)} NVLinks are up", up, len(states))
    if recoveries := read.get("nvlink_recoveries"):
        message = f"its NVLinks had to recover {recoveries} times"
        return replace(fine, level="warning", message=message, action="reset")
    return replace(fine, level="warning", action="reseat") if up < len(states) else fine


def _fabric(read: _Readings) -> HealthCheck:
    status, state = read.several("fabric")
    if state == _FABRIC_NONE:
        raise _Unread(_NOT_SUPPORTED)
    if state == _FABRIC_DONE and status == 0:
        return HealthCheck("fabric", "ok", "it has joined the NVSwitch fabric", state, _FABRIC_DONE)
    waits = state == _FABRIC_IN_PROGRESS
    message = f"it {'is still joining' if waits else 'has not joined'} the NVSwitch fabric"
    return HealthCheck("fabric", "warning" if waits else "failed", message, state, _FABRIC_DONE, "fabric")


def _pending_reset(read: _Readings) -> HealthCheck:
    if action := read["recovery_action"]:
        remedy: Action = "reboot" if action in (2, 7) else "reset"
        return HealthCheck("pending-reset", "failed", f"the driver asks for a {remedy}", action, 0, remedy)
    return HealthCheck("pending-reset", "ok", "the driver asks for no reset", 0, 0)


_CHECKS: dict[str, Callable[[_Readings], HealthCheck]] = {
    "ecc": _ecc,
    "sram": _sram,
    "retired-pages": _retired_pages,
    "row-remapping": _row_remapping,
    "throttling": _throttling,
    "temperature": _temperature,
    "power-limit": _power_limit,
    "pcie-width": _pcie_width,
    "pcie-replays": _pcie_replays,
    "nvlink": _nvlink,
    "fabric": _fabric,
    "pending-reset": _pending_reset,
}
# Cards have one of these two ways to replace bad memory.
_ALTERNATIVES = {"retired-pages": "remapped_rows", "row-remapping": "retired_pages"}


def _reason(code: int) -> str:
    return _REASONS.get(code, f"NVML returned {code}")


def _fault(code: int) -> HealthCheck:
    message, action, cause = _FAULTS[code]
    return HealthCheck("nvml", "failed", message, code, action=action, cause=cause)


def _checks_of(gpu: GpuReadings) -> Iterator[HealthCheck]:
    for code in sorted(_FAULTS.keys() & gpu.errors.values()):
        yield _fault(code)
    for name, check in _CHECKS.items():
        try:
            yield check(_Readings(gpu))
        except _Unread as unread:
            is_optional = name in ("sram", "nvlink", "fabric") or _ALTERNATIVES.get(name) in gpu.values
            if not (is_optional and unread.code == _NOT_SUPPORTED):
                yield HealthCheck(name, "unknown", _reason(unread.code))


def _without_readings(hardware: Hardware, code: int | None) -> HealthCheck:
    if code in _FAULTS:
        return _fault(code)
    if code is not None:
        return HealthCheck("nvml", "unknown", _reason(code), code)
    if not hardware.was_asked:
        return HealthCheck("nvml", "unknown", "NVML was not asked, since the driver is not loaded")
    reason = "NVML does not list it" if hardware.gpus else "NVML lists no GPU, or the host has no Python 3"
    return HealthCheck("nvml", "unknown", reason)


def passive_checks(snapshot: Snapshot) -> list[HealthCheck]:
    hardware = snapshot.hardware
    if hardware is None:
        return []
    read = {gpu.address: gpu for gpu in hardware.gpus if gpu.address}
    # NVML gives no address for a card that it cannot open. It is one of those that are missing.
    unopened = [gpu.errors["address"] for gpu in hardware.gpus if not gpu.address]
    models = {gpu.address: gpu.name for gpu in snapshot.gpus}
    sees_every_card = not (snapshot.windows or snapshot.borrows_driver or snapshot.in_slurm_job)
    cards = snapshot.own_cards if sees_every_card else ()
    missing = sorted({*models, *(card.address for card in cards)} - read.keys())
    # A card that has fallen off the bus may be in no list any more. A container's log is the whole host's.
    known = (*read, *missing)
    gone = {one.device for one in hardware.xids if not any(a.startswith(one.device) for a in known)}
    missing += [] if snapshot.borrows_driver else sorted(f"{device}.0" for device in gone)
    missing += [""] * (max(len(unopened), not read) - len(missing))
    checks: list[HealthCheck] = []
    for address in (*read, *missing):
        gpu = read.get(address, GpuReadings())
        if gpu.values:
            found = list(_checks_of(gpu))
        else:
            found = [_without_readings(hardware, unopened.pop(0) if unopened else hardware.error)]
        model = gpu.values.get("name") or models.get(address, "")
        checks += (
            replace(check, model=model, address=address)
            for check in (*found, *xid_checks(hardware, address, gpu))
        )
    return checks
