"""Turns the output of snapshot.sh into a Snapshot."""

import base64
import binascii
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, get_args

from distro import LinuxDistribution
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from provision.snapshot import model, rollback, upkeep
from provision.snapshot.boot_menu import next_boot
from provision.snapshot.damage import Damage
from provision.snapshot.hardware import Hardware
from provision.snapshot.install_record import InstallRecord
from provision.snapshot.model import Snapshot
from provision.snapshot.packages import Package, upstream_of
from provision.snapshot.prefix import Prefix
from provision.snapshot.slurm import SlurmNode
from provision.versions import Dotted, natural_key

_FRAME = re.compile(r"provision-snapshot-1\s([A-Za-z0-9+/=\s]*)\sprovision-snapshot-end")
_DISPLAY_CLASSES = ("0x0300", "0x0302")
# SMBIOS chassis types: portable, laptop, notebook, sub-notebook, tablet, convertible, detachable.
PORTABLE_CHASSIS = ("8", "9", "10", "14", "30", "31", "32")


class SnapshotError(Exception):
    pass


def parse_snapshot(output: str) -> Snapshot:
    frame = _FRAME.search(output)
    try:
        text = base64.b64decode(frame[1]).decode(errors="replace") if frame else ""
    except binascii.Error:
        text = ""
    return parse_sections(text)


def parse_sections(text: str) -> Snapshot:
    parts = (part.partition("\n") for part in text.split("\n\x1e")[1:])
    return from_sections({name: body for name, _, body in parts})


def from_sections(bodies: Mapping[str, str]) -> Snapshot:
    sections = _Sections(bodies)
    if "end" not in sections.bodies:
        raise SnapshotError("the host's description was cut short, so nothing is known about the host")
    for program, _ in sections.named("failed "):
        raise SnapshotError(f"{program} failed on the host, so what is installed there is not known")
    if "foreign" in sections.bodies:
        outermost = min(sections.text("foreign").strip().split("\n"), key=len)
        raise SnapshotError(
            f"{outermost} is writable by users other than root, so nothing that provision keeps under it "
            "is trusted. Remove what others have put there, and run "
            f"`chown root {outermost}; chmod go-w {outermost}`"
        )
    try:
        return Snapshot(
            **_system(sections),
            **_devices(sections),
            **_boot(sections),
            sections=bodies,
            upkeep=_upkeep(sections),
            rollback=_rollback_state(sections),
            updates=dict(sections.rows("updates", 2)),
            host_lock=_host_lock(dict(sections.rows("lock", 2))),
            symptoms=_symptoms(sections),
            hardware=Hardware.parse(bodies.get("nvml"), sections.text("xids"))
            if bodies.keys() & {"nvml", "xids"}
            else None,
            packages=_packages(sections),
            kept_out=frozenset(sections.text("kept-out").split()),
            exclusions=_exclusions(sections),
            locked_by_others=_locked_by_others(sections),
            files=dict(sections.named("file ")),
            file_times={path: float(time) for path, time in sections.rows("changed", 2)},
            modes={path: int(mode, 8) for path, mode in sections.rows("permissions", 2)},
            origins={
                found[1]: found[2]
                for found in re.finditer(r"/([^/\n]*)_(?:In)?Release:Origin: *(.*)", sections.text("origins"))
            },
            services={unit: model.Service(*state) for unit, *state in sections.rows("services", 3)},
            persistence_command=sections.text("persistence").strip(),
            toolkits=_toolkits(sections),
            cuda_homes={home: model.CudaHome(*parts) for home, *parts in sections.rows("cuda-homes", 4)},
            docker=_docker(dict(sections.rows("containers", 2))),
            cdi={
                path: Dotted(version)
                for path, version in re.findall(r"^(.*):libcuda\.so\.([\d.]*\d)", sections.text("cdi"), re.M)
            },
            cdi_has_groups="additionalGids" in sections.text("cdi"),
            cudnns=_cudnns(sections),
            environments=_environments(sections),
            published={line[66:]: line[:64] for line in sections.text("published").splitlines()},
            unfit_folders=frozenset(sections.text("unfit-folders").split()),
            prefix=Prefix.from_rows(dict(sections.rows("prefix", 2))),
            damaged_packages=_damaged_packages(sections),
            tools=frozenset(sections.text("tools").split()),
            disks=_disks(sections),
            shared_folders=tuple(dict.fromkeys(sections.text("shared-folders").splitlines())),
            slurm=SlurmNode.parse(sections.text("slurm")),
            identity=" ".join(sections.text("identity").split()),
            written_install_record=InstallRecord.parse(bodies.get("installed")),
        ).without_unapplied_change()
    except ValueError as error:
        raise SnapshotError(f"the host's description is garbled: {error}") from None


class _Sections:
    def __init__(self, bodies: Mapping[str, str]) -> None:
        self.bodies = bodies

    def values(self, name: str, key: str) -> tuple[str, ...]:
        return tuple(value for found, value in self.rows(name, 2) if found == key)

    def text(self, name: str) -> str:
        return self.bodies.get(name, "")

    def rows(self, name: str, width: int) -> list[list[str]]:
        return _rows(self.text(name), width)

    def named(self, prefix: str) -> Iterator[tuple[str, str]]:
        return (
            (name.removeprefix(prefix), body) for name, body in self.bodies.items() if name.startswith(prefix)
        )


def _rows(body: str, width: int) -> list[list[str]]:
    return [row for row in (line.split("\t") for line in body.split("\n")) if len(row) == width]


@lru_cache(maxsize=64)
def _os_release(text: str) -> dict[str, str]:
    """Parses os-release. `distro` needs a file, and by default also reads the controller's own."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        release = LinuxDistribution(False, file.name, os.devnull, False, include_oslevel=False)
        return release.os_release_info()


def _system(sections: _Sections) -> dict[str, Any]:
    rows = sections.rows("system", 2)
    facts = {name: value.strip() for name, value in rows}
    release = _os_release(sections.text("os-release"))
    pythons = (re.fullmatch(r".*/python(3\.\d+)", path) for name, path in rows if name == "python")
    return {
        "os_id": release.get("id", "").lower(),
        "os_version": release.get("version_id", ""),
        "ubuntu_codename": release.get("ubuntu_codename", ""),
        "os_name": release.get("pretty_name", ""),
        "glibc": Dotted.search(facts.get("glibc", "")),
        "is_root": facts.get("uid") == "0",
        "secure_boot": facts.get("secure_boot") == "1",
        "account_exists": "account" in facts,
        "programs": frozenset(value for name, value in rows if name == "program"),
        "hybrid_laptop": facts.get("chassis") in PORTABLE_CHASSIS
        and ["other", "display"] in sections.rows("pci", 2),
        "prime_mode": facts.get("prime", ""),
        "pythons_with_headers": frozenset(
            filter(None, map(Dotted.search, sections.values("system", "headers")))
        ),
        "pythons": {Dotted(found[1]): found[0] for found in pythons if found},
        **{name: facts.get(name, "") for name in ("kernel", "machine", "boot_id", "login", "sudo_user")},
        **{name: name in facts for name in ("container", "systemd", "desktop", "runfile", "in_slurm_job")},
        **{name: name in facts for name in ("jetson", "vendor_image")},
        **{name: facts.get(name, "") for name in ("page_size", "memory_onlining")},
    }


def _devices(sections: _Sections) -> dict[str, Any]:
    loaded = sections.text("loaded").partition("\n")[0]
    uvm = re.search(r"(\d+) nvidia-uvm$", sections.text("majors"), re.MULTILINE)
    parameters = dict(re.findall(r"(\w+): (\d+)", sections.text("parameters")))
    # A toolkit's compat library is meant to be newer than the driver.
    libraries = "\n".join(line for line in sections.text("libcuda").split("\n") if "/compat/" not in line)
    library = re.search(r"/libcuda\.so\.(\d{3}\.[\d.]*\d)$", libraries, re.MULTILINE)
    modules = re.findall(r"^(\w+) \d+ (\S+)", sections.text("modules"), re.MULTILINE)
    return {
        "cards": tuple(
            model.PciCard(address, device.removeprefix("0x"), driver.rpartition("/")[2] or None)
            for address, device, kind, driver in sections.rows("pci", 4)
            if kind.startswith(_DISPLAY_CLASSES)
        ),
        "gpus": tuple(
            replace(gpu, **_modes(sections, gpu.address.upper())) for gpu in parse_gpus(sections.text("gpus"))
        ),
        # NVIDIA's other PCI bridges are old chipsets, which have lower device ids.
        "nvswitch": any(
            kind.startswith("0x0680") and device >= "0x1a00" and not driver.endswith("vfio-pci")
            for _, device, kind, driver in sections.rows("pci", 4)
        ),
        "nvidia_smi_hangs": "hung" in sections.bodies,
        "mellanox": ["other", "mellanox"] in sections.rows("pci", 2),
        # A kernel that cannot unload modules prints a dash for the use count.
        "modules": {name: int(uses) if uses.isdigit() else 0 for name, uses in modules},
        "nodes": {
            path: model.Node(int(mode, 8), int(major, 16)) for path, mode, major in sections.rows("nodes", 3)
        },
        "uvm_major": int(uvm[1]) if uvm else None,
        "nodes_restricted": parameters.get("ModifyDeviceFiles") == "0"
        or int(parameters.get("DeviceFileMode", 0o666)) != 0o666,
        "loaded_version": Dotted.search(loaded),
        "loaded_flavor": ("open" if "Open Kernel Module" in loaded else "proprietary") if loaded else None,
        "library_version": Dotted(library[1]) if library else None,
    }


def parse_gpus(text: str) -> tuple[model.Gpu, ...]:
    rows = re.findall(
        r"^\w*(\w{4}:\w\w:\w\w\.\w), 0x(\w{4})10DE, ([\d.]+), ([^,\r\n]+)(?:, (\d+\.\d+))?",
        text,
        re.MULTILINE,
    )
    return tuple(
        model.Gpu(address.lower(), device.lower(), Dotted(driver), name, Dotted.search(capability))
        for address, device, driver, name, capability in rows
    )


def parse_distributions(folders: Iterable[str]) -> dict[str, Version]:
    """Versions from folder names such as torch-2.10.0.dist-info. The first of a name wins, as on import."""
    packages: dict[str, Version] = {}
    for folder in folders:
        name, version, *_ = (*folder.rpartition(".")[0].split("-"), "")
        try:
            packages.setdefault(canonicalize_name(name), Version(version))
        except InvalidVersion:
            continue
    return packages


def _modes(sections: _Sections, address: str) -> dict[str, Any]:
    found = re.search(rf"{re.escape(address)}, (GPU-\S+), ([^,\n]*), (.*)", sections.text("modes"))
    if found is None:
        return {}
    listing = re.search(rf"{re.escape(found[1])}\)((?:\n +MIG.*)*)", sections.text("instances"))
    instances = tuple(re.findall(r"UUID: (MIG-[^)]+)", listing[1] if listing else ""))
    return {
        "uuid": found[1],
        "compute_mode": found[2],
        "instances": instances if found[3] == "Enabled" else None,
    }


def _upkeep(sections: _Sections) -> upkeep.Upkeep:
    facts = dict(sections.rows("upkeep", 2))
    return upkeep.Upkeep(
        has_uninstaller="uninstaller" in facts,
        wants_reboot="reboot" in facts,
        suspends=int(facts.get("suspends") or 0),
        libcudas=sections.values("upkeep", "libcuda"),
        dpkg_was_killed="journal" in facts,
        unfinished=sections.values("upkeep", "unfinished"),
        failed_packages=sections.values("upkeep", "failed"),
        orphans=sections.values("upkeep", "orphan"),
        failed_builds=tuple(upkeep.FailedBuild(*row) for row in sections.rows("failed-builds", 3)),
        candidates=tuple(filter(None, map(upstream_of, sections.values("failed-builds", "candidate")))),
        certificate=facts.get("certificate"),
        redirections=tuple(
            upkeep.Setting(*row)
            for row in re.findall(r"^([^:\n]+):(.*)", sections.text("redirections"), re.M)
        ),
    )


def _host_lock(facts: dict[str, str]) -> upkeep.HostLockState:
    return upkeep.HostLockState(facts.get("last", ""), "taken" in facts, "job" in facts)


def _rollback_state(sections: _Sections) -> rollback.RollbackState:
    stored = (
        rollback.Stored(
            kind,
            path,
            int(kilobytes) * 1024 if kilobytes.isdecimal() else None,
            is_ours == "ours",
            name,
            int(number) if number.isdecimal() else None,
        )
        for found, path, kilobytes, is_ours, name, number in sections.rows("stored", 6)
        for kind in get_args(rollback.Kind)
        if kind == found
    )
    kept = frozenset(sections.text("kept-packages").split())
    return rollback.read_rollback_state(sections.text("record"), kept, tuple(stored))


def _symptoms(sections: _Sections) -> upkeep.Symptoms:
    facts = dict(sections.rows("symptoms", 2))
    return upkeep.Symptoms(
        messages=sections.bodies.get("messages"),
        visible_devices=facts["visible"][1:] if "visible" in facts else None,
        gcc=int(found[0]) if (found := re.match(r"\d+", facts.get("gcc", ""))) else None,
        compiler_chosen="compiler_chosen" in facts,
        key_enrolled="key_enrolled" in facts,
        has_xla_cuda_dir="xla_told" in facts,
        loads_on_demand="loads_on_demand" in facts,
        closed_nodes=sections.values("symptoms", "closed"),
        source_conflicts=sections.values("symptoms", "source_conflict"),
        missing_keys=sections.values("symptoms", "missing_key"),
        shared_memory=int(facts["shm"]) * 1024 if facts.get("shm", "").isdigit() else None,
        lost_cards=sections.values("symptoms", "lost"),
        with_libdevice=sections.values("symptoms", "libdevice"),
        linked=sections.values("symptoms", "linked"),
        on_path=sections.values("symptoms", "on_path"),
    )


def _docker(facts: dict[str, str]) -> model.Docker | None:
    if "dockerd" not in facts:
        return None
    started, *changed = (int(facts.get(name) or 0) for name in ("started", "configured", "hooked"))
    return model.Docker("closed" not in facts, "busy" in facts, 0 < started < min(changed))


def _exclusions(sections: _Sections) -> tuple[str, ...]:
    return tuple(sections.text("locks").replace(",", " ").split())


def _packages(sections: _Sections) -> dict[str, Package]:
    packages, locks = {}, _exclusions(sections)
    # A line that begins with ! excludes a version, and one without a version has no effect.
    version_locks = _version_locks(sections)
    rpms = sorted(sections.rows("packages", 6), key=lambda row: natural_key(row[1]))
    for name, version, _, source, vendor, machine in rpms:
        is_locked = any(fnmatchcase(name, pattern) for pattern in locks) or _is_version_locked(
            name, version, machine, version_locks
        )
        # Several kernels can be installed, so each is also listed under its full release.
        names = [name, f"{name}-{version}.{machine}"] if name.startswith("kernel") else [name]
        for known_as in [f"{name}.i686"] if machine == "i686" else names:
            packages[known_as] = Package(known_as, version, True, is_locked, source, vendor)
    from_nvidia = sections.rows("from-nvidia", 2)
    for name, version, status, source, domain in sections.rows("packages", 5):
        if status[1:2] not in ("n", "c"):  # never installed, or only its configuration is left
            name = name.removesuffix(":amd64").removesuffix(":arm64")
            maker = "nvidia" if [name, version] in from_nvidia else domain
            packages[name] = Package(
                name, version, status[1:2] in ("i", "W", "t"), status[:1] == "h", source, maker
            )
    return packages


def _version_locks(sections: _Sections) -> list[str]:
    return re.findall(r"^[^#!\n].*[-:*]\d.*", sections.text("versionlock"), re.MULTILINE)


def _locked_by_others(sections: _Sections) -> frozenset[str]:
    """A package can have a line of the administrator's beside provision's, whose form dnf4.sh describes."""
    theirs = [line for line in _version_locks(sections) if not re.search(r":[^*-]+-([^*-]*[^*.-])?\*$", line)]
    rpms = sections.rows("packages", 6) if theirs else ()
    return frozenset(
        name for name, version, *_, machine in rpms if _is_version_locked(name, version, machine, theirs)
    )


def _is_version_locked(name: str, version: str, machine: str, locks: Iterable[str]) -> bool:
    """In any of the forms that dnf 4's versionlock list takes."""
    epoch, _, rest = version.rpartition(":")
    forms = [
        f"{name}-{epoch or 0}:{rest}.{machine}",
        f"{name}-{rest}.{machine}",
        f"{epoch or 0}:{name}-{rest}.{machine}",
    ]
    endings = ("", ".*", "-*")
    return any(
        fnmatchcase(form, lock.strip() + ending) for lock in locks for form in forms for ending in endings
    )


def _disks(sections: _Sections) -> dict[str, model.Disk]:
    mounts = {
        path: (real, point, tuple(options.split(",")))
        for path, real, point, options in sections.rows("mounts", 4)
    }
    return {
        path: model.Disk(device, int(blocks) * int(block_size), kind, *mounts.get(path, ("", "", ())))
        for path, device, blocks, block_size, kind in sections.rows("disks", 5)
    }


def _boot(sections: _Sections) -> dict[str, Any]:
    rows = sorted(sections.rows("kernels", 3), key=lambda row: natural_key(row[0]))
    upcoming = next_boot(sections.text("next-boot"), sections.text("boot-menu"), [row[0] for row in rows])
    return {
        "kernels": _kernels(sections, rows, upcoming.releases),
        "next_kernel_doubt": upcoming.doubt,
        "initramfs_size": max(map(int, sections.text("initramfs-sizes").split()), default=0),
    }


def _kernels(
    sections: _Sections, rows: list[list[str]], upcoming: frozenset[str]
) -> tuple[model.Kernel, ...]:
    builds = sections.rows("kernels", 5)
    compilers = dict(re.findall(r'^/boot/config-([^:]+):.*"\S*(gcc-\d+) ', sections.text("compilers"), re.M))
    return tuple(
        model.Kernel(
            release=release,
            headers="installed"
            if headers == "installed"
            else "available"
            if headers == "available"
            else "missing",
            initramfs_time=float(initramfs) if initramfs else None,
            boots_next=release in upcoming,
            is_skipped=f"skipped={release}" in sections.text("next-boot").split(),
            modules={
                file.partition(".ko")[0]: version
                for _, owner, file, text in sections.rows("kernels", 4)
                if owner == release and (version := Dotted.search(text))
            },
            flavors=frozenset(
                "open" if "GPL" in licence else "proprietary"
                for _, owner, _, licence, _ in builds
                if owner == release
            ),
            signed=all(signature for _, owner, _, _, signature in builds if owner == release),
            compiler=compilers.get(release),
        )
        for release, headers, initramfs in rows
    )


def _toolkits(sections: _Sections) -> tuple[model.Toolkit, ...]:
    numbers = {home: int(number) for home, number in sections.rows("toolkits", 2) if number.isdigit()}
    partial = {home for home, note in sections.rows("toolkits", 2) if note == "without-nvvm"}
    return tuple(
        replace(model.Toolkit.numbered(home, n), has_nvvm=home not in partial) for home, n in numbers.items()
    )


def _cudnns(sections: _Sections) -> tuple[model.SystemCudnn, ...]:
    found = re.findall(r"^(.*/libcudnn\.so\.(\d+(?:\.\d+)*))$", sections.text("cudnn"), re.MULTILINE)
    bare = dict(sections.rows("cudnn", 2))
    return tuple(model.SystemCudnn(path, Dotted(v), path not in bare) for path, v in dict.fromkeys(found))


def _damaged_packages(sections: _Sections) -> dict[str, tuple[Damage, ...]]:
    found: dict[str, tuple[Damage, ...]] = {}
    for name, kind, path in sections.rows("damaged-packages", 3):
        name = name.removesuffix(":amd64").removesuffix(":arm64")
        found[name] = (*found.get(name, ()), Damage(path, kind))
    return found


def _environments(sections: _Sections) -> dict[str, model.PythonEnvironment]:
    damage = {
        interpreter: Damage(path.partition("/site-packages/")[2] or path, kind, int(count))
        for interpreter, count, kind, path in sections.rows("damaged-environments", 4)
    }
    return {
        path: replace(_environment(path, body), damage=damage.get(path))
        for path, body in sections.named("environment ")
    }


def _environment(interpreter: str, body: str) -> model.PythonEnvironment:
    rows = _rows(body, 2)
    facts = dict(reversed([(name, value) for name, value in rows]))
    python = Dotted.search(facts.get("python") or facts.get("executable", "").rpartition("/")[2])
    return model.PythonEnvironment(
        interpreter=interpreter,
        runs="executable" in facts,
        owner=facts.get("owner", ""),
        executable=facts.get("executable", ""),
        python=python.first(2) if python else None,
        packages=parse_distributions(value for name, value in rows if name == "package"),
        built_with=frozenset(parse_distributions(value for name, value in rows if name == "built")),
        not_from_index=frozenset(parse_distributions(value for name, value in rows if name == "direct")),
        addresses=frozenset(value for name, value in rows if name == "address"),
        prefix=facts.get("prefix", ""),
        kind=facts.get("kind", ""),
        torch_cuda=Dotted.search(facts.get("torch_cuda", "")),
    )
