"""Diagnosis rules for the card, the kernel module, the driver's packages and libcuda."""

import re
from collections.abc import Iterator

from provision.catalog import Catalog
from provision.doctor.findings import Finding, finding
from provision.layout import MODULES_FILE
from provision.snapshot import Snapshot, faults
from provision.snapshot.model import RIVAL_DRIVERS
from provision.snapshot.packages import is_driver_part, source_of
from provision.solver import Driver
from provision.solver.observe import cards_of, has_nvswitch, installed_driver, system_of
from provision.solver.staleness import from_old_release
from provision.text import listed
from provision.versions import Dotted

_NVML_UNKNOWN = 999


def driver_findings(snapshot: Snapshot, catalog: Catalog, as_image: bool) -> Iterator[Finding]:
    driver = installed_driver(snapshot, as_image)
    yield from _packages(snapshot, catalog, driver)
    if snapshot.wsl:
        yield from _wsl(snapshot)
    elif as_image or not snapshot.container:
        # A .run installation that no longer loads leaves only its libraries and modules to go by.
        version = (driver.version if driver else None) or (None if as_image else snapshot.library_version)
        missing = list(_modules(snapshot, version, as_image)) if version else []
        yield from missing
        if not as_image:
            yield from _cards(snapshot, catalog, driver, version)
            yield from _running(snapshot, catalog, has_module=bool(version and not missing))
    if not as_image:
        yield from _containers(snapshot)
        yield from _process(snapshot)


def _packages(snapshot: Snapshot, catalog: Catalog, driver: Driver | None) -> Iterator[Finding]:
    upkeep, symptoms = snapshot.upkeep, snapshot.symptoms
    yield from (finding("repository-listed-twice", line) for line in symptoms.source_conflicts)
    for path in symptoms.missing_keys:
        yield finding("repository-key-missing", f"An apt source names the key {path}, which apt cannot read.")
    yield from _rival_packages(snapshot)
    for part in snapshot.driver.parts:
        for damage in snapshot.damaged_packages.get(part.name, ())[:1]:
            yield finding("driver-files-damaged", f"Of {part.name}, {damage}.")
    if faults.dpkg_is_in_the_way(snapshot):
        what = listed(upkeep.unfinished[:4]) if upkeep.unfinished else "its last run"
        yield finding("packages-half-configured", f"dpkg has not finished {what}.")
    if driver and (reason := from_old_release(snapshot, system_of(snapshot, catalog), catalog)):
        yield finding("driver-of-old-release", f"The host runs {snapshot.os_name}, but {reason}.")
    if strays := faults.runfile_libraries(snapshot):
        evidence = (
            f"The driver's packages are version {snapshot.driver.version}, "
            f"but a .run installer has left nvidia-uninstall and {strays[0]}."
        )
        yield finding("runfile-package-conflict", evidence)


def _rival_packages(snapshot: Snapshot) -> Iterator[Finding]:
    parts = [p for p in snapshot.packages.values() if is_driver_part(p.name, p.upstream)]
    makers = {source_of(part.maker): part for part in parts if part.is_rpm}
    # Transitional packages keep their old branch's name, so two branches are a fault only if dpkg is stuck.
    branches = {found[1]: part for part in parts if (found := re.search(r"-(\d{3})\b", part.name))}
    is_stuck = any(not part.installed for part in parts) and not snapshot.upkeep.dpkg_was_killed
    if makers.keys() >= {"nvidia", "rpmfusion"}:
        evidence = f"{makers['nvidia'].name} is NVIDIA's, and {makers['rpmfusion'].name} is RPM Fusion's."
        yield finding("driver-packages-conflict", evidence)
    elif is_stuck and len(branches) > 1:
        names = listed([part.name for part in branches.values()])
        yield finding("driver-packages-conflict", f"dpkg has not finished, and the host has {names}.")


def _containers(snapshot: Snapshot) -> Iterator[Finding]:
    described = snapshot.cdi.get("/var/run/cdi/nvidia.yaml") or snapshot.cdi.get("/etc/cdi/nvidia.yaml")
    if described and snapshot.library_version not in (None, described):
        evidence = f"The CDI file is for driver {described}, and the host has {snapshot.library_version}."
        yield finding("cdi-spec-unusable", evidence)
    is_unknown_error = snapshot.hardware and snapshot.hardware.error == _NVML_UNKNOWN
    if snapshot.container and is_unknown_error and "/dev/nvidiactl" in snapshot.nodes:
        yield finding(
            "container-lost-gpu", "This container has the GPU's devices, but NVML cannot open them."
        )


def _wsl(snapshot: Snapshot) -> Iterator[Finding]:
    if "/dev/dxg" not in snapshot.nodes and not snapshot.gpus:
        yield finding("wsl-gpu-not-shared", "This is WSL, and /dev/dxg is absent.")
    if names := [p.name for p in snapshot.packages.values() if is_driver_part(p.name, p.upstream)]:
        yield finding("wsl-linux-driver", f"This is WSL, and {listed(names[:3])} is installed in it.")


def _modules(snapshot: Snapshot, version: Dotted, as_image: bool) -> Iterator[Finding]:
    for kernel in faults.kernels_without_module(snapshot, version, as_image):
        is_running = kernel.release == snapshot.kernel and not as_image
        lack = (
            f"Kernel {kernel.release}, which {'is running' if is_running else 'boots next'}, "
            f"has no module {version}."
        )
        if build := faults.failed_build(snapshot, version, kernel):
            yield finding("kernel-too-new-for-driver", lack, f"{build.log}: {build.error}")
        elif version in kernel.modules.values():
            yield finding(
                "uvm-not-loaded", f"Kernel {kernel.release} has the nvidia module, but not nvidia_uvm."
            )
        elif kernel.headers != "installed" and snapshot.driver.builder != "prebuilt":
            yield finding("kernel-headers-missing", lack, f"/lib/modules/{kernel.release}/build is absent.")
        else:
            orphans = (f"DKMS has a dead entry in {folder}." for folder in snapshot.upkeep.orphans)
            yield finding("module-not-built-for-kernel", lack, *orphans)


def _cards(
    snapshot: Snapshot, catalog: Catalog, driver: Driver | None, version: Dotted | None
) -> Iterator[Finding]:
    for address in snapshot.symptoms.lost_cards:
        yield finding("gpu-off-bus", f"The card at {address} no longer answers on the bus.")
    for found in snapshot.own_cards:
        if found.driver in RIVAL_DRIVERS:
            yield finding("nouveau-owns-gpu", f"The card at {found.address} is bound to {found.driver}.")
    working = {gpu.device_id for gpu in snapshot.gpus}
    for card in (card for card in cards_of(snapshot, catalog) if card.device_id not in working):
        if version is None and not any(kernel.modules for kernel in snapshot.kernels):
            yield finding("driver-not-installed", f"No driver was found for the {card.name}.")
        elif driver and card.last_branch and driver.branch > card.last_branch:
            yield finding(
                "driver-branch-dropped-gpu",
                f"The last driver for the {card} is {card.last_branch}, but the host has {version}.",
            )
        elif driver and driver.branch < card.first_branch:
            yield finding(
                "driver-too-old", f"The {card} needs driver {card.first_branch}, but the host has {version}."
            )
        elif driver and driver.flavor not in card.flavors and not snapshot.windows:
            cause = "open-module-on-old-gpu" if driver.flavor == "open" else "closed-module-on-blackwell"
            yield finding(
                cause,
                f"The {card} needs the {card.flavors[0]} module, but the host has the {driver.flavor} one.",
            )


def _running(snapshot: Snapshot, catalog: Catalog, has_module: bool) -> Iterator[Finding]:
    if snapshot.windows and snapshot.loaded_version and not snapshot.windows.has_nvcuda:
        evidence = f"Windows lists driver {snapshot.loaded_version}, but System32 has no nvcuda.dll."
        yield Finding("driver-files-damaged", (evidence,), out_of_reach=True)
    if snapshot.windows or not snapshot.own_cards:
        return
    blocks = [f"{setting.path} says: {setting.line}" for setting in faults.blocking_settings(snapshot)]
    if "nvidia" not in snapshot.modules:
        is_signed = all(kernel.signed for kernel in snapshot.kernels if kernel.release == snapshot.kernel)
        is_trusted = snapshot.driver.has_prebuilt_for(snapshot.kernel) or (
            is_signed and snapshot.symptoms.key_enrolled
        )
        if has_module and snapshot.secure_boot and not (is_trusted or blocks):
            evidence = (
                "Secure Boot is on, and the module, "
                f"{'signed by the host' if is_signed else 'which is unsigned'}, is not loaded."
            )
            yield finding("secure-boot-rejects-module", evidence)
        elif has_module:
            # Just below CERTAIN, so that any more specific cause is reported instead.
            yield Finding("driver-not-loaded", ("The kernel has not loaded nvidia.", *blocks), 74)
        return
    loaded, libraries = snapshot.loaded_version, snapshot.library_version
    if loaded and libraries and loaded != libraries:
        yield finding("driver-library-mismatch", f"Module {loaded} is loaded, but libcuda is {libraries}.")
    # Not a fault if nvidia-modprobe loads it on demand and provision has not set it to load at boot.
    comes_later = snapshot.symptoms.loads_on_demand and MODULES_FILE not in snapshot.files
    if "nvidia_uvm" not in snapshot.modules and (blocks or not comes_later):
        yield finding("uvm-not-loaded", "nvidia is loaded, and nvidia_uvm is not.", *blocks)
    elif "/dev/nvidia-uvm" not in snapshot.nodes and not comes_later:
        yield finding("uvm-not-loaded", "/dev/nvidia-uvm is absent.")
    if (
        has_nvswitch(snapshot, cards_of(snapshot, catalog))
        and snapshot.service("nvidia-fabricmanager.service").activity != "active"
    ):
        versions = [
            f"{p.name} is {p.upstream}, and the driver {loaded}."
            for p in snapshot.driver.fabric
            if p.upstream != loaded
        ]
        yield finding(
            "fabric-manager-not-running", "The host has an NVSwitch, and no fabric manager runs.", *versions
        )


def _process(snapshot: Snapshot) -> Iterator[Finding]:
    symptoms = snapshot.symptoms
    if symptoms.closed_nodes:
        yield finding("device-permissions", f"This user cannot open {symptoms.closed_nodes[0]}.")
    if (visible := symptoms.visible_devices) is not None:
        # CUDA stops at the first entry that it cannot use.
        first, count = visible.split(",")[0].strip(), max(len(snapshot.gpus), len(snapshot.own_cards))
        if not (first.startswith(("GPU-", "MIG-")) or (first.isdigit() and int(first) < max(count, 1))):
            yield finding(
                "gpus-hidden-by-env",
                f"CUDA_VISIBLE_DEVICES is {visible!r}, and the host has {count} GPU{'s' * (count != 1)}.",
            )
    first_found = next((path for path in (*symptoms.on_path, *symptoms.linked) if "/libcuda.so" in path), "")
    if "/stubs/" in first_found:
        yield finding("stub-libcuda", f"libcuda.so.1 resolves to {first_found}.")
