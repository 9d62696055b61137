"""dnf 4 on Enterprise Linux: its repositories, the driver's module stream, and versionlock."""

import fnmatch
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from provision.catalog.schema import Source
from provision.planner.linux import holds
from provision.planner.linux.dnf import el_kernels, entries, simulation
from provision.planner.linux.dnf.entries import AUTHORITY_FILE, NVIDIAS_DRIVER
from provision.planner.linux.package_manager import PackageManager
from provision.planner.linux.repositories import Name, Repository, authority_file, repository
from provision.planner.linux.steps import UndoEdit, WriteFile
from provision.planner.linux.transaction import Wanted
from provision.planner.simulation import Simulation
from provision.planner.steps import Step
from provision.planner.target import Plan, Target
from provision.snapshot import Snapshot

VERSIONLOCK = "python3-dnf-plugin-versionlock"
STREAM_FILE = "/etc/dnf/modules.d/nvidia-driver.module"
_REPOSITORIES: tuple[Name, ...] = ("epel", "nvidia", "almalinux_nvidia", "container_toolkit")
_BASE = r"(?i).*(baseos|appstream).*"
_BUILDER = r"(?i)powertools|crb|ol\d+_codeready_builder|codeready-builder-for-rhel-\d+-\w+(-rhui)?-rpms"
_SIGNED_ON_RHEL = r"rhel-\d+-(for-\w+-)?(extensions|supplementary)(-rhui)?-rpms"
_KERNEL = re.compile(r"kernel(-64k)?(-core|-modules(-core|-extra)?|-devel-matched)?")


class Dnf4(PackageManager):
    name = "dnf4"
    unhold_advice = "If it may change, run `dnf versionlock delete` on it, or take it out of dnf's excludes"

    def headers_of(self, release: str) -> str:
        return el_kernels.headers_of(release)

    def parse_transaction(self, target: Target, output: str) -> Simulation:
        return simulation.parse_plugin(output, partial(_source_of, target))

    def archives(self, target: Target) -> list[str]:
        own = (addresses for name, addresses in entries.enabled(target) if re.fullmatch(_BASE, name))
        return [address.partition("$")[0] for addresses in own for address in addresses.split()]

    def holds(self, target: Target, with_kernel: bool) -> list[Step]:
        if is_versionlock_off(target):
            return []
        return list(holds.hold_steps(target, self.name, _kernel_packages(target.snapshot), with_kernel))

    def administrators_holds(self, target: Target) -> set[str]:
        nvidias = _ids(target, "nvidia")
        excluded = (
            pattern
            for name, patterns in entries.exclusions(target)
            if name in nvidias
            for pattern in patterns
        )
        matching = (fnmatch.filter(target.snapshot.packages, pattern) for pattern in excluded)
        return super().administrators_holds(target).union(*matching if _owner(target) == "nvidia" else ())

    def needed_by_administrator(self, target: Target) -> set[str]:
        return {VERSIONLOCK} if target.snapshot.administrators_holds else set()

    def files_for_driver(self, target: Target) -> set[str]:
        names: tuple[Name, ...] = ("epel", "nvidia") if _owner(target) == "nvidia" else ("almalinux_nvidia",)
        sources = list(filter(None, (repository(target, name, "rpm") for name in names)))
        return {AUTHORITY_FILE, *map(entries.key_path, sources), *map(entries.entry_path, sources)}

    def add_release_steps(self, target: Target, plan: Plan) -> None:
        snapshot, reason = target.snapshot, "it applies only to the current OS release"
        holds.add_release_steps(target, plan, self.name, _kernel_packages(snapshot))
        if STREAM_FILE in snapshot.install_record.names("edited"):
            plan.steps.append(UndoEdit(path=STREAM_FILE, reason="a module stream would block the upgrade"))
        for name in _REPOSITORIES[:3]:
            source = repository(target, name, "rpm")
            if source and not snapshot.has_file(path := entries.entry_path(source), None):
                plan.steps.append(
                    WriteFile(title=f"Remove {source.title}", path=path, content=None, reason=reason)
                )

    def settings(self, target: Target, plan: Plan, wanted: Wanted) -> list[WriteFile]:
        files = []
        for name in _REPOSITORIES:
            if source := repository(target, name, "rpm"):
                is_wanted, options = name in wanted.repositories, _options(target, source)
                found = entries.files_of(target, plan, source, is_wanted, options)
                # What NVIDIA's entry excludes depends on the driver.
                files += (
                    [replace(file, on_rollback="repeat") for file in found] if name == "nvidia" else found
                )
        return [
            *_without_outdated(target),
            authority_file(target, AUTHORITY_FILE, files),
            *files,
            *_stream(target),
        ]

    def variables(self, target: Target) -> dict[str, str]:
        """These last for one transaction. The host's own upgrades see none of it."""
        options = [f"--setopt={name}.{setting}" for name, setting in _transaction_settings(target)]
        opened = ["provision-epel", *["provision-nvidia"] * (_owner(target) == "nvidia")]
        options += [f"--disableexcludes={','.join(opened)}", *_vault_options(target)]
        return {"SETTINGS": " ".join(options), "FREEZES_KERNEL": "yes" * target.request.spec.freeze_kernel}


def is_versionlock_off(target: Target) -> bool:
    text = target.snapshot.files.get("/etc/dnf/plugins/versionlock.conf", "")
    return entries.parsed(text).get("main", "enabled", fallback="1").lower() in ("0", "false", "no", "off")


def _kernel_packages(snapshot: Snapshot) -> list[str]:
    return [name for name in snapshot.packages if _KERNEL.fullmatch(name)]


def _owner(target: Target) -> Source | None:
    """The source that the driver may come from."""
    return None if target.request.driver_fixed_by else target.stack.driver.source


def _ids(target: Target, source: Source) -> list[str]:
    if source == "nvidia":
        return [*entries.nvidias(target), "provision-nvidia"]
    almas = repository(target, "almalinux_nvidia", "rpm")
    own = [almas.stem, *entries.standing_for(target, almas)] if almas else []
    return [*own, *entries.named(target, _SIGNED_ON_RHEL)]


def _source_of(target: Target, repository_id: str) -> Source | None:
    sources: tuple[Source, ...] = ("distribution", "nvidia")
    return next((source for source in sources if repository_id in _ids(target, source)), None)


def _transaction_settings(target: Target) -> Iterator[tuple[str, str]]:
    # One broken third-party repository would stop everything, even if the packages can be had.
    yield "*", "skip_if_unavailable=1"
    installed, epel = target.request.installed.driver, repository(target, "epel", "rpm")
    sources: tuple[Source, ...] = ("distribution", "nvidia")
    for source in sources:
        for name in _ids(target, source):
            # A stream has only the newest module of its branch, and hides every other release.
            yield name, "module_hotfixes=1"
            if source != _owner(target):
                yield name, f"excludepkgs={NVIDIAS_DRIVER}"
    needed = entries.named(target, _BUILDER)
    if "distribution" in (_owner(target), installed and installed.source):
        needed += entries.named(target, _SIGNED_ON_RHEL)
    if epel and _owner(target) == "nvidia":
        needed += entries.standing_for(target, epel)
    yield from ((name, "enabled=1") for name in needed)
    yield from ((name, "enabled=0") for name in entries.outdated(target))


def _vault_options(target: Target) -> Iterator[str]:
    """The distribution's key is in rpm's database already, and nothing but headers is taken."""
    for minor in target.vaults:
        name = f"provision-vault-{minor.replace('.', '-')}"
        yield f"--repofrompath={name},{el_kernels.vault_of(target, minor)}"
        settings = ("gpgcheck=1", "skip_if_unavailable=1", "includepkgs=kernel*-devel,kernel*-devel-matched")
        yield from (f"--setopt={name}.{setting}" for setting in settings)


def _options(target: Target, source: Repository) -> dict[str, str]:
    system, branch = target.request.system, target.stack.driver.branch
    if source.name == "epel":
        # EPEL has Slurm and much else, which an upgrade would put in place of the site's own builds.
        return {"includepkgs": "dkms", "priority": "200"}
    if source.name == "almalinux_nvidia":
        own = f"file:///etc/pki/rpm-gpg/RPM-GPG-KEY-AlmaLinux-{system.release}"
        return {"gpgkey": f"{own} file://{entries.key_path(source)}", "module_hotfixes": "1"}
    if source.name == "nvidia" and _owner(target) != "nvidia":
        return {"excludepkgs": NVIDIAS_DRIVER}
    later = [f"*-3:{number}.*" for number in target.request.catalog.branches if number > branch]
    # Without streams, this keeps the host on its branch once provision's locks are lifted.
    return (
        {"excludepkgs": ",".join(later)}
        if source.name == "nvidia" and later and not _has_streams(target)
        else {}
    )


def _has_streams(target: Target) -> bool:
    return target.request.system.release in ("8", "9")


def _stream(target: Target) -> Iterator[WriteFile]:
    driver, present = target.stack.driver, target.snapshot.files.get(STREAM_FILE, "")
    is_precompiled = target.keeps_packaging and target.snapshot.driver.builder == "prebuilt"
    if _owner(target) != "nvidia" or is_precompiled or not _has_streams(target):
        return
    stream = f"{driver.branch}-{'open' if driver.flavor == 'open' else 'dkms'}"
    state = entries.parsed(present)
    if [state.get("nvidia-driver", key, fallback="") for key in ("stream", "state")] != [stream, "enabled"]:
        yield WriteFile(
            title=f"Enable the module stream nvidia-driver:{stream}",
            path=STREAM_FILE,
            content=f"[nvidia-driver]\nname=nvidia-driver\nstream={stream}\nprofiles=\nstate=enabled\n",
            mode="same",
            on_rollback="repeat",
            reason="another stream would take the host's own upgrades to another branch",
        )


def _without_outdated(target: Target) -> Iterator[WriteFile]:
    """dnf 4 has no drop-in files for a repository, so the administrator's own file is edited."""
    outdated = entries.outdated(target)
    for path, text in target.snapshot.files.items():
        if path.startswith("/etc/yum.repos.d/") and (
            names := [name for name in outdated if f"[{name}]" in text]
        ):
            sections = re.split(r"(?m)^(?=\[)", text)
            yield WriteFile(
                title=f"Disable the repository {names[0]}",
                path=path,
                content="".join(
                    _disabled(one) if one[1:].partition("]")[0] in names else one for one in sections
                ),
                mode="same",
                reason="it is for an older release of the system",
            )


def _disabled(section: str) -> str:
    header, _, rest = section.partition("\n")
    return f"{header}\nenabled=0\n" + re.sub(r"(?m)^enabled\s*=.*\n?", "", rest)
