"""apt's sources, pins, holds and simulation."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from provision.planner import network
from provision.planner.linux import holds
from provision.planner.linux.apt import outdated, sources
from provision.planner.linux.package_manager import PackageManager
from provision.planner.linux.repositories import (
    MANAGED,
    Name,
    Repository,
    authority_file,
    repository,
    source_files,
)
from provision.planner.linux.steps import InstallPackages, Swap, WriteFile
from provision.planner.linux.transaction import Wanted
from provision.planner.simulation import Simulation
from provision.planner.steps import Step
from provision.planner.target import Plan, Target
from provision.shell import resource
from provision.snapshot import Snapshot
from provision.snapshot.packages import source_of
from provision.tags import tagged
from provision.text import listed

# The first record that names a package wins, so this must sort before NVIDIA's own files.
PINS_FILE = "/etc/apt/preferences.d/00-provision-nvidia"
# After that one, so that it cannot bring back the packages of a source that is shut out.
RELEASE_PIN_FILE = "/etc/apt/preferences.d/01-provision-driver-release"
PREBUILT_PINS_FILE = "/etc/apt/preferences.d/provision-prebuilt-modules"
PROXY_FILE = "/etc/apt/apt.conf.d/90-provision-proxy"
AUTHORITY_FILE = "/usr/local/share/ca-certificates/provision-authority.crt"
_REPOSITORIES: tuple[Name, ...] = ("nvidia", "container_toolkit")


class Apt(PackageManager):
    name = "apt"
    builds_on_trial = True
    unhold_advice = "If it may change, run `apt-mark unhold` on it"

    def __init__(self, origin: str) -> None:
        self.origin = origin  # as the distribution's Release files have it

    def holds(self, target: Target, with_kernel: bool) -> list[Step]:
        return list(holds.hold_steps(target, self.name, _kernel_metapackages(target.snapshot), with_kernel))

    def headers_of(self, release: str) -> str:
        return f"linux-headers-{release}"

    def archives(self, target: Target) -> list[str]:
        found = sources.archives_of(target.snapshot, self.origin, target.request.system.codename or "")
        return [f"{entry.place[0]}{rest}{entry.suite}" for entry in found for rest in ("/dists/", " ")]

    def files_for_driver(self, target: Target) -> set[str]:
        entry = {"/etc/apt/sources.list.d/provision-nvidia.sources", "/etc/apt/keyrings/provision-nvidia.asc"}
        if target.stack.driver.source == "nvidia":
            return {*entry, sources.COMPONENTS_FILE, PINS_FILE, PROXY_FILE, AUTHORITY_FILE}
        return {sources.COMPONENTS_FILE, *([PINS_FILE] if _has_own_nvidia_entry(target) else [])}

    def settings(self, target: Target, plan: Plan, wanted: Wanted) -> list[WriteFile]:
        added, files = [], []
        has_nvidia = any(re.search(r"/cuda/repos/|/cuda-repo-", e.uri) for e in _own_entries(target))
        for name in _REPOSITORIES:
            if source := repository(target, name, "deb"):
                own_entries = [
                    e
                    for e in _own_entries(target)
                    if source.is_at(f"{e.uri.rstrip('/')}/{e.suite}".rstrip("./"))
                ]
                adopted = bool(own_entries)
                if any(dict(entry.options).get("Trusted") == "yes" for entry in own_entries):
                    plan.warnings.append(
                        f"The host's own entry for {source.title} says trusted=yes, "
                        "so apt checks no signature on it."
                    )
                key = f"/etc/apt/keyrings/{source.stem}.asc"
                stanza = f"{MANAGED}Types: deb\nURIs: {source.url}/\nSuites: /\nSigned-By: {key}\n"
                entry = f"/etc/apt/sources.list.d/{source.stem}.sources", stanza
                own = source_files(target, plan, source, entry, key, name in wanted.repositories, adopted)
                files += own
                added += [source] if own and not adopted else []
                has_nvidia |= adopted and name == "nvidia"
        adds_nvidia = any(source.name == "nvidia" for source in added)
        # First, so that no upgrade can ever see the repository without them.
        pins = (
            [self._pins(target, wanted)]
            if adds_nvidia or (has_nvidia and not target.request.driver_fixed_by)
            else []
        )
        return [
            *outdated.old_entries(target),
            *outdated.duplicate_entries(target),
            *outdated.old_pins(target),
            *self._components(target, wanted),
            *pins,
            *_release_pin(target),
            authority_file(target, AUTHORITY_FILE, files),
            _proxy(target, added),
            *files,
        ]

    def add_release_steps(self, target: Target, plan: Plan) -> None:
        snapshot, steps = target.snapshot, plan.steps
        holds.add_release_steps(target, plan, self.name, _kernel_metapackages(snapshot))
        # Beside an entry of the host's own, the pins keep the upgrade from mixing two drivers.
        has_own = _has_own_nvidia_entry(target)
        files = {"/etc/apt/sources.list.d/provision-nvidia.sources": "Remove NVIDIA's repository"}
        files |= {
            PREBUILT_PINS_FILE: "Release the prebuilt modules",
            RELEASE_PIN_FILE: "Unpin the driver's release",
        }
        files |= {} if has_own else {PINS_FILE: "Remove provision's pins"}
        steps += (
            WriteFile(
                title=title, path=path, content=None, reason="it applies only to the current OS release"
            )
            for path, title in files.items()
            if not snapshot.has_file(path, None)
        )
        added = snapshot.install_record.packages
        if (pinning := tuple(p.name for p in snapshot.driver.pinning if p.name in added)) and not has_own:
            reason = "it would keep the next release's driver out"
            steps.append(
                InstallPackages(
                    title="Remove NVIDIA's pinning",
                    packages=(),
                    manager=self.name,
                    removes=pinning,
                    swap=Swap(old_pinning=pinning),
                    reason=reason,
                )
            )
        if sources.COMPONENTS_FILE in snapshot.files:
            plan.warnings.append(
                f"Change the release's name in {sources.COMPONENTS_FILE} too, "
                "so that the upgrade brings the new driver."
            )

    def _components(self, target: Target, wanted: Wanted) -> Iterator[WriteFile]:
        system, snapshot = target.request.system, target.snapshot
        # Once written, the file follows the administrator's entries, to another release too.
        if wanted.needs_components or sources.COMPONENTS_FILE in snapshot.files:
            archives = sources.archives_of(snapshot, self.origin, system.codename or "")
            content = sources.components_file(archives, system.components)
            yield WriteFile(
                title=f"Enable {listed(system.components)}"
                if content
                else "Remove provision's apt components",
                path=sources.COMPONENTS_FILE,
                content=content,
                reason=f"{self.origin} keeps NVIDIA's packages there"
                if content
                else "the host's own sources now enable them",
            )

    def _pins(self, target: Target, wanted: Wanted) -> WriteFile:
        owner = "nvidia" if target.stack.driver.source == "nvidia" else "distribution"
        content = resource(f"planner/linux/files/driver-from-{owner}.pref").replace("@ORIGIN@", self.origin)
        # A later cuDNN may have dropped the card, so its pin stays for as long as it does.
        pinned = re.findall(
            r"Package: (libcudnn\S+)\nPin: version (\S+)", target.snapshot.files.get(PINS_FILE, "")
        )
        versions = {name: version for name, version in pinned if target.snapshot.has(f"{name}={version}")}
        versions |= dict(re.findall(r"(libcudnn\S+)=(\S+)", " ".join(wanted.packages)))
        content += "".join(
            f"\nPackage: {name}\nPin: version {versions[name]}\nPin-Priority: 1000\n"
            for name in sorted(versions)
        )
        reason = f"{self.origin} and NVIDIA use the same package names, and a mix of them breaks"
        return WriteFile(
            title="Take the driver from one source only",
            path=PINS_FILE,
            content=content,
            on_rollback="repeat",
            reason=reason,
        )

    def parse_transaction(self, target: Target, output: str) -> Simulation:
        def total(field: str) -> int:
            return sum(map(int, re.findall(rf"^{field}: +(\d{{1,15}})$", output, re.MULTILINE)))

        installs = re.findall(r"^Inst (\S+) (\[\S+\] )?\((\S+)", output, re.MULTILINE)
        makers = re.findall(
            r"^Package: (\S+)\n(?:(?!Package: ).*\n)*?Maintainer: .*@(.*)", output, re.MULTILINE
        )
        return Simulation(
            asked=(),
            installs={name: version for name, _, version in installs},
            upgrades=frozenset(name for name, previous, _ in installs if previous),
            sources={name: source_of(domain) for name, domain in makers},
            carried_over=tagged(output, "carried-over"),
            new_kernels=tuple(re.findall(r"^Inst linux-image-(\d\S*) \(", output, re.MULTILINE)),
            removed_kernels=tuple(re.findall(r"^Remv linux-image-(\d\S*)", output, re.MULTILINE)),
            removes=tuple(re.findall(r"^Remv +(\S+)", output, re.MULTILINE)),
            download=total("Size"),
            unpacked=1024 * total("Installed-Size"),
        )


def _release_pin(target: Target) -> Iterator[WriteFile]:
    """Without it, apt would take the newest release for each dependency."""
    release = target.pinned_release
    if not target.request.driver_fixed_by and target.stack.driver.source != "existing":
        content = resource("planner/linux/files/driver-release.pref").replace("@RELEASE@", str(release))
        yield WriteFile(
            title=f"Pin the driver to release {release}" if release else "Unpin the driver's release",
            path=RELEASE_PIN_FILE,
            content=content if release else None,
            on_rollback="restore",
            reason="the inventory asks for it" if release else "the inventory no longer names one",
        )


def _kernel_metapackages(snapshot: Snapshot) -> list[str]:
    names = [package.name for package in snapshot.driver.kernel_trackers]
    headers = (name.replace("-image-", "-headers-") for name in names)
    return list(dict.fromkeys([*names, *filter(snapshot.installed, headers)]))


def _has_own_nvidia_entry(target: Target) -> bool:
    return any("/cuda/repos/" in e.uri or outdated.directory_of(target, e) for e in _own_entries(target))


def _own_entries(target: Target) -> Iterator[sources.Entry]:
    """The source entries that provision did not write."""
    return sources.entries({p: text for p, text in target.snapshot.files.items() if "/provision-" not in p})


def _proxy(target: Target, added: list[Repository]) -> WriteFile:
    lines = {
        f'Acquire::{urlsplit(source.url).scheme}::Proxy::{urlsplit(source.url).hostname} "{proxy}";\n'
        for source in added
        if (proxy := network.lasting_proxy(target, source.url))
    }
    return WriteFile(
        title="Reach the added repositories through the proxy"
        if lines
        else "Remove provision's proxy for apt",
        path=PROXY_FILE,
        content=MANAGED + "".join(sorted(lines)) if lines else None,
        reason="the host's own updates must reach them too" if lines else "no added repository uses it",
    )
