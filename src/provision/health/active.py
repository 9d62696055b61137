"""Judges what the active tests of `verify --deep` have measured. docs/health.md gives each limit."""

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from provision.health.model import HealthCheck
from provision.health.passive import SLOWDOWNS, temperature_limits
from provision.snapshot.hardware import GpuReadings
from provision.text import size

Result = Mapping[str, Any]

_WORD = 2**32
# As in verify/jobs/hardware.ptx.
_MULTIPLIER, _INCREMENT, _MIRROR, _FLOATS, _FLOPS_A_ROUND = 1664525, 1013904223, 2000003, 8, 48
_SAMPLE = 16
# By PCIe generation.
_TRANSFERS = {1: 2.5, 2: 5, 3: 8, 4: 16, 5: 32, 6: 64}
_HARDWARE_SLOWDOWNS = 0xC8
_REDUCED_BYTES = 2**26


@dataclass(frozen=True)
class Trial:
    """The inputs of the active tests. The seed is new on every run, so that no earlier result can pass."""

    seed: int = field(default_factory=lambda: random.randrange(2**20, 2**31))
    memory_seconds: float = 10
    load_seconds: float = 30
    rounds: int = 8191  # odd, so that the floats do not end as they began

    def load_sample(self) -> Iterator[int]:
        for thread in range(_SAMPLE):
            state = self.seed + thread
            floats = sum(_MIRROR - (state & 0xFFFFF) - place for place in range(_FLOATS))
            for _ in range(self.rounds):
                state = (state * _MULTIPLIER + _INCREMENT) % _WORD
            yield state ^ floats

    @property
    def all_reduce(self) -> dict[str, Any]:
        places = random.Random(self.seed).sample(range(_REDUCED_BYTES // 4), 256)
        return {"seed": self.seed, "bytes": _REDUCED_BYTES, "places": places}


def judge_test(trial: Trial, test: str, result: Result, gpu: GpuReadings, is_mig: bool) -> list[HealthCheck]:
    match test:
        case "memory-test":
            return [_memory(trial, result)]
        case "device-bandwidth":
            return [_device_bandwidth(result, is_mig)]
        case "host-bandwidth":
            return [_host_bandwidth(result, gpu)]
        case "load":
            return [_load(trial, result), *_under_load(result, gpu)]
        case "peer-copies":
            return list(_peer_copies(result))
        case "pcie-replays":
            return [_replays(result, gpu)]
        case "all-reduce":
            return [_all_reduce(trial, result)]
    raise ValueError(test)


def _wrong(check: str, result: Result, right: list[int]) -> HealthCheck | None:
    if errors := result["errors"]:
        return HealthCheck(check, "failed", f"{errors} words were wrong in its {check}", action="return")
    if result["sample"] != right:
        return HealthCheck(check, "failed", f"the results of its {check} are not the CPU's", action="return")
    if result["planted"] != 1:
        message = f"its {check} counted {result['planted']} wrong words, where exactly one was planted"
        return HealthCheck(check, "failed", message, action="reset")
    return None


def _memory(trial: Trial, result: Result) -> HealthCheck:
    fine = HealthCheck("memory-test", "ok", f"{size(result['bytes'])} of memory kept every pattern")
    check = _wrong("memory-test", result, [trial.seed ^ place for place in range(_SAMPLE)]) or fine
    return replace(
        check, value=result["errors"], limit=0, cause=None if check is fine else "gpu-memory-fault"
    )


def _gigabytes(rate: float) -> float:
    return round(rate / 1e9, 1)


def _device_bandwidth(result: Result, is_mig: bool) -> HealthCheck:
    name, rate, peak = "device-bandwidth", _gigabytes(result["rate"]), _gigabytes(result["peak"])
    if result["errors"]:
        return HealthCheck(name, "failed", "a copy within its memory was corrupted", action="return")
    if is_mig or not peak:
        return HealthCheck(name, "unknown", f"its memory copies {rate:g} GB/s, and its peak is not known")
    message = f"its memory copies {rate:g} GB/s, {rate / peak:.0%} of its peak"
    fine = HealthCheck(name, "ok", message, rate, round(0.6 * peak, 1))
    if rate < 0.4 * peak:
        return replace(fine, level="failed", action="reset")
    return replace(fine, level="warning") if rate < 0.6 * peak else fine


def _link(gpu: GpuReadings) -> tuple[float, int] | None:
    """The PCIe link's gigatransfers a second, and its lanes."""
    transfers, lanes = _TRANSFERS.get(gpu.values.get("pcie_max_generation", 0)), gpu.values.get("pcie_width")
    return (transfers, lanes) if transfers and lanes else None


def _host_bandwidth(result: Result, gpu: GpuReadings) -> HealthCheck:
    name, rate = "host-bandwidth", _gigabytes(result["rate"])
    if result["errors"]:
        return HealthCheck(name, "failed", "a copy to the host and back was corrupted", action="reseat")
    if not (link := _link(gpu)):
        return HealthCheck(
            name, "unknown", f"it exchanges {rate:g} GB/s with the host, on an unknown link", rate
        )
    # The first two generations send ten bits for a byte.
    peak = link[0] * link[1] / (10 if link[0] <= 5 else 8.125)
    message = f"it exchanges {rate:g} GB/s with the host, {rate / peak:.0%} of its PCIe link"
    if rate < 0.6 * peak:
        message += ". A far NUMA node, a shared switch or a virtual machine can cause that too"
    return HealthCheck(name, "warning" if rate < 0.6 * peak else "ok", message, rate, round(0.6 * peak, 1))


def _load(trial: Trial, result: Result) -> HealthCheck:
    speed = round(result["rounds_a_second"] * _FLOPS_A_ROUND / 1e9)
    fine = HealthCheck("load", "ok", f"it computed without error at {speed} GFLOP/s", speed)
    return _wrong("load", result, list(trial.load_sample())) or fine


def _under_load(result: Result, gpu: GpuReadings) -> Iterator[HealthCheck]:
    events, degrees, clocks = ([poll[n] for poll in result["polls"] if poll[n] is not None] for n in range(3))
    if events and clocks:
        fine = HealthCheck("load-clock", "ok", f"its clock stayed at {min(clocks)} MHz or more", min(clocks))
        # The hardware's bit is also set for a moment at each change of the clock.
        lasting = [bit for bit in SLOWDOWNS if sum(bool(one & bit) for one in events) > len(events) / 10]
        if lasting:
            reason, action = SLOWDOWNS[lasting[0]]
            is_severe = sum(bool(one & _HARDWARE_SLOWDOWNS) for one in events) > len(events) / 2
            message = f"under load, it was slowed down to {min(clocks)} MHz by {reason}"
            fine = replace(fine, level="failed" if is_severe else "warning", message=message, action=action)
        yield fine
    else:
        yield HealthCheck("load-clock", "unknown", "NVML did not report its clock")
    highest, slowdown = temperature_limits(gpu)
    if not (degrees and highest):
        yield HealthCheck("load-temperature", "unknown", "NVML did not report its temperature and limit")
        return
    message = f"under load it reached {max(degrees)} C, of {highest} allowed"
    fine = HealthCheck("load-temperature", "ok", message, max(degrees), highest)
    if max(degrees) >= highest:
        is_severe = slowdown is not None and max(degrees) >= slowdown
        fine = replace(fine, level="failed" if is_severe else "warning", action="cool")
    yield fine


def _peer_copies(result: Result) -> Iterator[HealthCheck]:
    if changed := [address for address, copy in result.items() if copy["errors"]]:
        yield HealthCheck("peer-copies", "failed", f"a copy from {changed[0]} was corrupted", action="peers")
    elif result:
        rate = _gigabytes(min(copy["rate"] for copy in result.values()))
        yield HealthCheck(
            "peer-copies", "ok", f"copies from other GPUs arrived intact, at {rate:g} GB/s", rate
        )


def _replays(result: Result, gpu: GpuReadings) -> HealthCheck:
    (before, after), link = result["counts"], _link(gpu)
    if before is None or after is None or not link:
        return HealthCheck("pcie-replays", "unknown", "NVML did not count them")
    rate, most = (
        round((after - before) / max(result["seconds"] / 60, 1), 1),
        round(0.06 * link[0] * link[1], 1),
    )
    fine = HealthCheck("pcie-replays", "ok", f"its PCIe link resent {rate:g} packets a minute", rate, most)
    return replace(fine, level="warning", action="reseat") if rate > most else fine


def _all_reduce(trial: Trial, result: Result) -> HealthCheck:
    count = result["gpus"]
    right = [
        sum((trial.seed + gpu) ^ place for gpu in range(count)) % _WORD
        for place in trial.all_reduce["places"]
    ]
    if result["sample"] != right:
        return HealthCheck("all-reduce", "failed", "NCCL's all-reduce gave wrong sums", action="peers")
    rate = _gigabytes(result["rate"] * 2 * (count - 1) / count)
    return HealthCheck(
        "all-reduce", "ok", f"NCCL's sums are right, at a bus bandwidth of {rate:g} GB/s", rate
    )
