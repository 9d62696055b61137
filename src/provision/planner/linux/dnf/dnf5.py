"""dnf5's repositories and exclusions."""

import fnmatch
from collections.abc import Iterator
from functools import partial

from provision.catalog.schema import Source
from provision.layout import AKMODS_MACROS
from provision.planner.linux.dnf import entries, simulation
from provision.planner.linux.dnf.entries import AUTHORITY_FILE, NVIDIAS_DRIVER
from provision.planner.linux.package_manager import PackageManager
from provision.planner.linux.repositories import (
    MANAGED,
    authority_file,
    repository,
)
from provision.planner.linux.steps import WriteFile
from provision.planner.linux.transaction import Wanted
from provision.planner.simulation import Simulation
from provision.planner.target import Plan, Target

EXCLUSIONS_FILE = "/etc/dnf/repos.override.d/90-provision-nvidia.repo"
_FUSIONS_DRIVER = (
    "akmod-nvidia*,kmod-nvidia*,xorg-x11-drv-nvidia*,"
    # The driver requires these at its own version.
    "nvidia-settings*,nvidia-modprobe*,nvidia-persistenced*,nvidia-xconfig*"
)
_KERNEL = "kernel,kernel-core,kernel-modules*"
_FUSION = "*rpmfusion*"


class Dnf5(PackageManager):
    name = "dnf"
    unhold_advice = "If it may change, remove its versionlock or its entry in excludepkgs"

    def headers_of(self, release: str) -> str:
        return f"kernel-devel-{release}"

    def parse_transaction(self, target: Target, output: str) -> Simulation:
        """`provision bundle --offline` asks the controller's dnf 4 in the host's place."""
        parse = simulation.parse_plugin if "resolved" in output.splitlines() else simulation.parse_table
        return parse(output, partial(_source_of, target))

    def variables(self, target: Target) -> dict[str, str]:
        """The exclusions as they are planned, but open to the source that owns the driver."""
        owns = target.stack.driver.source == "rpmfusion" and not target.request.driver_fixed_by
        # dnf appends a value to the list, unless it is empty or begins with a comma.
        exclusions = {_FUSION: ""} if owns else {}
        if owns and target.request.spec.freeze_kernel:
            # The driver needs kernel-devel-matched, at the frozen kernel's version.
            exclusions |= {name: f",{_KERNEL}" for name, _ in entries.enabled(target)}
        exclusions |= {
            name: f"{exclusions.get(name, '')},{NVIDIAS_DRIVER}".removeprefix(",")
            for name in entries.nvidias(target)
        }
        for name, _ in entries.enabled(target) if owns else ():
            if theirs := [
                p
                for ids, patterns in entries.exclusions(target)
                if fnmatch.fnmatch(name, ids)
                for p in patterns
            ]:
                exclusions[name] = ",".join([*filter(None, [exclusions.get(name)]), *theirs])
        return {
            "SETTINGS": "".join(f"--setopt={name}.enabled=0 " for name in entries.outdated(target))
            + " ".join(f"--setopt={name}.excludepkgs={value}" for name, value in exclusions.items())
        }

    def archives(self, target: Target) -> list[str]:
        own = (addresses for name, addresses in entries.enabled(target) if name in ("fedora", "updates"))
        return [address.partition("$")[0] for addresses in own for address in addresses.split()]

    def files_for_driver(self, target: Target) -> set[str]:
        return {
            *("/etc/yum.repos.d/provision-rpmfusion.repo", "/etc/pki/rpm-gpg/provision-rpmfusion.asc"),
            *(AUTHORITY_FILE, AKMODS_MACROS),
            # Once released, it only keeps NVIDIA's own driver from mixing with RPM Fusion's.
            *([EXCLUSIONS_FILE] if entries.nvidias(target) else []),
        }

    def administrators_holds(self, target: Target) -> set[str]:
        excluded = [
            pattern
            for name, patterns in entries.exclusions(target)
            if _source_of(target, name) != "nvidia"
            for pattern in patterns
        ]
        names = target.snapshot.packages
        return super().administrators_holds(target).union(*(fnmatch.filter(names, one) for one in excluded))

    def add_release_steps(self, target: Target, plan: Plan) -> None:
        exclusions = dict.fromkeys(entries.nvidias(target), NVIDIAS_DRIVER)
        files = {
            EXCLUSIONS_FILE: (
                "Let upgrades reach the driver",
                _overrides(target, exclusions) if exclusions else None,
            ),
            "/etc/yum.repos.d/provision-nvidia.repo": ("Remove NVIDIA's repository", None),
        }
        plan.steps += [
            WriteFile(title=title, path=path, content=content, reason="it would block the upgrade")
            for path, (title, content) in files.items()
            if not (target.snapshot.has_file(path, None) or target.snapshot.has_file(path, content))
        ]

    def settings(self, target: Target, plan: Plan, wanted: Wanted) -> list[WriteFile]:
        files = []
        for name in ("rpmfusion", "nvidia", "container_toolkit"):
            if source := repository(target, name, "rpm"):
                options = {"excludepkgs": NVIDIAS_DRIVER} if name == "nvidia" else {}
                files += entries.files_of(target, plan, source, name in wanted.repositories, options)
        return [*_driver_settings(target), authority_file(target, AUTHORITY_FILE, files), *files]


def _source_of(target: Target, repository_id: str) -> Source | None:
    """An administrator can give a repository any id, so its address counts too."""
    addresses = dict(entries.enabled(target)).get(repository_id, "")
    if "rpmfusion" in repository_id or "/nonfree/" in addresses:
        return "rpmfusion"
    own = repository(target, "nvidia", "rpm")
    is_nvidias = repository_id in (*entries.nvidias(target), own and own.stem)
    return "nvidia" if is_nvidias or repository_id.startswith("cuda") else None


def _overrides(target: Target, exclusions: dict[str, str]) -> str:
    sections = {name: f"excludepkgs={value}" for name, value in exclusions.items()} | dict.fromkeys(
        entries.outdated(target), "enabled=0"
    )
    return MANAGED + "\n".join(f"[{name}]\n{setting}\n" for name, setting in sections.items())


def _driver_settings(target: Target) -> Iterator[WriteFile]:
    driver, installed = target.stack.driver, target.request.installed.driver
    if target.request.driver_fixed_by:
        return
    exclusions = {_FUSION: _FUSIONS_DRIVER} | dict.fromkeys(entries.nvidias(target), NVIDIAS_DRIVER)
    is_frozen = target.request.spec.freeze_kernel
    exclusions |= {"*": f"{_KERNEL},kernel-devel-matched"} if is_frozen else {}
    yield WriteFile(
        title=f"Keep the driver{' and the kernel' * is_frozen} out of upgrades",
        path=EXCLUSIONS_FILE,
        content=_overrides(target, exclusions),
        on_rollback="repeat",
        reason="an upgrade would leave the libraries and the loaded module at different versions, "
        "or mix two sources",
    )
    if driver.source == "rpmfusion" and (
        not driver.same_choice(installed) or AKMODS_MACROS in target.snapshot.files
    ):
        macro = "_with_kmod_nvidia_open" if driver.flavor == "open" else "_without_kmod_nvidia_detect"
        yield WriteFile(
            title=f"Have akmods build the {driver.flavor} module",
            path=AKMODS_MACROS,
            on_rollback="restore",
            content=f"{MANAGED}%{macro} 1\n",
            reason="it would otherwise choose by the cards that it sees",
        )
