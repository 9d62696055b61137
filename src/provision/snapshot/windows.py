"""Turns the output of windows.ps1 into a Snapshot."""

import json
import platform
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from provision.catalog.processors import PROCESSORS
from provision.layout import WINDOWS_ROOT, environment_of
from provision.shell import PowerShell, resource
from provision.snapshot import model
from provision.snapshot.damage import Damage
from provision.snapshot.hardware import GpuReadings, Hardware
from provision.snapshot.install_record import InstallRecord
from provision.snapshot.model import Snapshot
from provision.snapshot.parser import PORTABLE_CHASSIS, SnapshotError, parse_distributions, parse_gpus
from provision.snapshot.rollback import RollbackState
from provision.snapshot.script import NVML_READER
from provision.snapshot.upkeep import HostLockState, Symptoms
from provision.snapshot.windows_rollback import windows_rollback
from provision.versions import Dotted, natural_key

_FIRST_WINDOWS_11 = 22000
_SERVERS = {17763: "2019", 20348: "2022", 26100: "2025"}
_MACHINES = {processor.windows_name: processor.machine for processor in PROCESSORS.values()}
_NEEDS_RESTART = 14  # Device Manager's code
_TOOLKIT_LIBRARIES = ("cudart", "cublas", "cufft", "curand", "cusolver", "cusparse")


class NotAdministrator(SnapshotError):
    pass


def windows_snapshot_script(
    interpreters: Sequence[str] = (),
    thumbprints: Sequence[str] = (),
    measures: bool = False,
    health: bool = False,
    is_local: bool = False,
) -> PowerShell:
    """`measures` adds the disk usage of stored environments and toolkits, which only `plan` shows."""
    this_python = {"version": platform.python_version(), "path": sys.executable}
    return PowerShell(
        "snapshot/windows.ps1",
        libraries=["snapshot/windows-rollback.ps1"],
        given={
            "Interpreters": interpreters,
            "Thumbprints": thumbprints,
            "Measures": measures,
            "NvmlReader": resource(NVML_READER) if health else "",
            "LocalPython": this_python if is_local else None,
        },
    )


def parse_windows_snapshot(output: str) -> Snapshot:
    found = re.search(r"^provision-snapshot-1 (.*)", output, re.MULTILINE)
    if found is None:
        raise SnapshotError(f"the host's description failed: {output.strip()[-400:]}")
    try:
        facts = json.loads(found[1])
        if not (facts["administrator"] or facts.get("local")):
            raise NotAdministrator
        if facts.get("foreign_root"):
            raise SnapshotError(
                f"{WINDOWS_ROOT} is a link, or is writable by users other than administrators, "
                "so nothing in it is trusted. Remove it"
            )
        return _snapshot(facts)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise SnapshotError(f"the host's description is garbled: {error!r}") from None


def driver_version(reported: str) -> Dotted:
    """32.0.15.6094 is 560.94."""
    *_, third, fourth = reported.split(".")
    digits = third[-1] + fourth.zfill(4)
    return Dotted(f"{digits[:3]}.{digits[3:]}")


def _snapshot(facts: dict[str, Any]) -> Snapshot:
    build = facts["build"]
    client = "11" if build >= _FIRST_WINDOWS_11 else "10"
    cards = [card for card in facts["cards"] if re.search(r"CC_030[02]", card["compatible"], re.IGNORECASE)]
    versions = [driver_version(card["version"]) for card in cards if card["provider"] == "NVIDIA"]
    toolkits = {
        model.Toolkit.numbered(t["home"], int(t["version"])): _lacking(t)
        for t in facts["toolkits"]
        if t["version"]
    }
    # If any card lacks the driver, it counts as not installed.
    loaded = min(versions) if versions and len(versions) == len(cards) else None
    # The first release wrote the time of the boot there, and not its count.
    asks_reboot = facts["reboot_asked_in"] in (facts["boot"], facts.get("boot_time")) or any(
        c["problem"] == _NEEDS_RESTART for c in cards
    )
    # As on Linux, these are left out of a saved snapshot.
    rollback, lock, installed = (facts.pop(name, None) for name in ("rollback", "lock", "installed"))
    # Type C+G is any program with a window.
    computing = bool(re.search(r": *C\s*$", facts["gpus"]["processes"], re.MULTILINE))
    return Snapshot(
        rollback=windows_rollback(rollback, loaded, asks_reboot) if rollback else RollbackState(),
        sections={"windows": json.dumps(facts)},
        os_id="windows",
        os_version=f"server-{_SERVERS.get(build, build)}" if facts["server"] else client,
        os_name=facts["name"],
        machine=_MACHINES.get(facts["machine"], facts["machine"]),
        boot_id=facts["boot"],
        is_root=facts["administrator"],
        host_lock=HostLockState(lock["holder"], lock["is_taken"]) if lock else HostLockState(),
        written_install_record=InstallRecord.parse(installed or None),
        symptoms=Symptoms(
            visible_devices=facts.get("visible_devices"), on_path=tuple(facts.get("on_path", ()))
        ),
        login=facts["login"],
        systemd=False,
        pythons={
            v.first(2): python["path"]
            for python in facts["pythons"]
            if (v := Dotted.search(python["version"]))
        },
        cards=tuple(
            model.PciCard(
                card["id"],
                card["id"].lower().partition("dev_")[2][:4],
                "nvidia" if card["provider"] == "NVIDIA" else None,
            )
            for card in cards
        ),
        gpus=parse_gpus(facts["gpus"]["list"]),
        hardware=None if facts.get("nvml") is None else _hardware(facts["nvml"], computing),
        loaded_version=loaded,
        toolkits=tuple(toolkit for toolkit, lacks in toolkits.items() if not lacks),
        cudnns=tuple(_cudnn(c) for c in facts["cudnns"] if c["version"]),
        environments={found["interpreter"]: _environment(found) for found in facts["environments"]},
        tools=frozenset(facts["tools"]),
        disks={WINDOWS_ROOT: model.Disk("C:", facts["free"], "ntfs")},
        windows=model.Windows(
            laptop=any(str(kind) in PORTABLE_CHASSIS for kind in facts["chassis"]),
            vc_runtime=max(
                filter(None, map(Dotted.search, (facts["vc_runtime"] or "").split())), default=None
            ),
            smart_app_control=facts.get("smart_app_control") == 1,
            compilers=tuple(sorted(facts.get("compilers", ()), key=_toolset, reverse=True)),
            partial_toolkits={toolkit.version: lacks for toolkit, lacks in toolkits.items() if lacks},
            path=tuple(filter(None, facts["path"].split(";"))),
            trusted=frozenset(facts["trusted"]),
            pending_reboot="Windows" if facts["pending_reboot"] is True else facts["pending_reboot"] or "",
            installer_asks_reboot=asks_reboot,
            computing=computing,
            has_driver_package=facts.get("has_driver_package", False),
            has_nvcuda=facts.get("has_nvcuda", True),
            own_entries=frozenset(facts.get("own_entries", ())),
        ),
    ).without_unapplied_change()


def _hardware(nvml: str, computing: bool) -> Hardware:
    """On a desktop, NVML lists every program with a window, and gives the memory of none."""

    def without_desktop(gpu: GpuReadings) -> GpuReadings:
        if computing or "processes" not in gpu.values:
            return gpu
        measured = [process for process in gpu.values["processes"] if process["bytes"] is not None]
        return replace(gpu, values={**gpu.values, "processes": measured})

    hardware = Hardware.parse(nvml)
    return replace(hardware, gpus=tuple(map(without_desktop, hardware.gpus)))


def _toolset(compiler: str) -> list[tuple[int, str]]:
    return natural_key(compiler.rpartition("MSVC")[2])


def _lacking(toolkit: dict[str, Any]) -> tuple[str, ...]:
    """A saved snapshot may not list the DLLs."""
    present = {name.lower().partition("64_")[0] for name in toolkit.get("libraries", _TOOLKIT_LIBRARIES)}
    return tuple(name for name in _TOOLKIT_LIBRARIES if name not in present)


def _cudnn(facts: dict[str, Any]) -> model.SystemCudnn:
    version = Dotted(facts["version"])
    needs_zlib = Dotted("8.3") <= version < Dotted("8.9.4")
    return model.SystemCudnn(facts["library"], version, lacks_zlib=needs_zlib and not facts["zlib"])


def _environment(facts: dict[str, Any]) -> model.PythonEnvironment:
    stated = re.search(r"^version(?:_info)? *= *(\d+\.\d+)", facts["settings"], re.MULTILINE)
    linked = re.search(r"python3(\d+)\.dll", " ".join(facts["libraries"]))
    cuda = re.search(r"^cuda[^=]*= *'([\d.]+)'", facts["torch"], re.MULTILINE)
    built = facts.get("built") or {}
    return model.PythonEnvironment(
        interpreter=facts["interpreter"],
        runs=facts["runs"],
        owner="",
        python=Dotted(stated[1]) if stated else Dotted(f"3.{linked[1]}") if linked else None,
        packages=parse_distributions(facts["packages"]),
        torch_cuda=Dotted(cuda[1]) if cuda else None,
        kind="conda" if facts["conda"] else "venv" if facts["settings"] else "",
        startup=facts["startup"],
        prefix=environment_of(facts["interpreter"]),
        built_with=frozenset(parse_distributions(built.get("packages", ()))),
        not_from_index=frozenset(parse_distributions(built.get("direct", ()))),
        addresses=frozenset(built.get("addresses", ())),
        damage=_damage(built) if built.get("damaged") else None,
    )


def _damage(built: dict[str, Any]) -> Damage:
    path = re.sub(r"^Lib.site-packages.", "", built["first"])
    return Damage(path, "edited" if built["exists"] else "deleted", built["damaged"])
