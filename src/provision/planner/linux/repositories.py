"""Third-party package repositories, and their pinned keys."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from provision.catalog.processors import Processor
from provision.planner.linux import openpgp
from provision.planner.linux.steps import WriteFile
from provision.planner.network import address_of
from provision.planner.target import Plan, Target
from provision.solver.stack import SOURCES
from provision.text import listed

Name = Literal["nvidia", "rpmfusion", "container_toolkit", "epel", "almalinux_nvidia"]
MANAGED = "# Managed by provision, which replaces any edit.\n"

LOGIN_ADVICE = " If only root can read its password, run with a login that has sudo."


@dataclass(frozen=True)
class Repository:
    name: Name
    title: str
    base: str
    path: str
    key_url: str
    fingerprint: str
    is_mirrored: bool
    processor: Processor

    @property
    def url(self) -> str:
        return f"{self.base}/{self.path}"

    @property
    def stem(self) -> str:
        return f"provision-{self.name.replace('_', '-')}"

    def is_at(self, url: str) -> bool:
        """Unless the inventory names a mirror, any copy that the administrator chose will do."""

        def plain(text: str) -> str:
            text = text.replace("$basearch", self.processor.machine)
            text = text.replace("$(ARCH)", self.processor.deb_architecture)
            return re.sub(r"^\w+:/*", "/", text).rstrip("/")

        return (
            plain(url) == plain(self.url) if self.is_mirrored else plain(url).endswith("/" + plain(self.path))
        )


def repository(target: Target, name: Name, package_format: Literal["deb", "rpm"]) -> Repository | None:
    system, keys, processor = target.request.system, target.request.catalog.keys, target.request.processor
    base = key_base = address_of(target, name)
    if name in ("nvidia", "almalinux_nvidia"):
        if not (system.nvidia_directory and system.nvidia_key):
            return None
        title, key = SOURCES["nvidia"], system.nvidia_key
        path = f"{system.nvidia_directory}/{processor.nvidia_directory}"
        key_path = f"{path}/{key}.pub"
        if name == "almalinux_nvidia":
            # It has NVIDIA's own packages too, and publishes no key for them.
            title, key_base = "AlmaLinux's NVIDIA repository", address_of(target, "nvidia")
            path = f"{system.release}/{processor.machine}"
    elif name == "epel":
        # From 10 on, the plain number follows CentOS Stream, and "z" the released minor version.
        is_released = int(system.release) >= 10 and not system.id.startswith("centos")
        title, path = "EPEL", f"{system.release}{'z' * is_released}/Everything/{processor.machine}"
        key, key_path = f"epel{system.release}", f"RPM-GPG-KEY-EPEL-{system.release}"
    elif name == "rpmfusion":
        title, path, key = SOURCES["rpmfusion"], "nonfree/fedora", name
        key_path = f"{path}/RPM-GPG-KEY-rpmfusion-nonfree-fedora-2020"
    else:
        title, key, key_path = "the Container Toolkit's repository", name, "gpgkey"
        architecture = processor.deb_architecture if package_format == "deb" else processor.machine
        path = f"stable/{package_format}/{architecture}"
    is_mirrored = getattr(target.request.spec.mirrors, name) is not None
    return Repository(name, title, base, path, f"{key_base}/{key_path}", keys[key], is_mirrored, processor)


def key_file(target: Target, plan: Plan, source: Repository, path: str, has_moved: bool) -> WriteFile:
    """A new address must serve the key too, which shows that it is the repository."""
    present = {} if has_moved else openpgp.keys_in(target.snapshot.files.get(path, "").encode())
    download = target.keys.get(source.key_url)
    served = openpgp.keys_in(download.content) if download else {}
    content = present.get(source.fingerprint) or served.get(source.fingerprint)
    if content is None and download is None:
        plan.keys_to_fetch.append(source.key_url)
    elif content is None and download and download.error:
        plan.conflicts.append(
            f"The host cannot fetch the key of {source.title} from {source.key_url}: {download.error}"
            + LOGIN_ADVICE * download.error.needs_password
        )
    elif content is None:
        plan.conflicts.append(
            f"The key of {source.title} must have the fingerprint {source.fingerprint}, "
            f"but {source.key_url} gives {listed(served) if served else 'no key'}. "
            "If a mirror signs with its own key, name that in a catalog file of your own."
        )
    reason = f"its fingerprint is {source.fingerprint}"
    return WriteFile(
        title=f"Trust the key of {source.title}", path=path, content=content or "", reason=reason
    )


def source_files(
    target: Target,
    plan: Plan,
    source: Repository,
    entry: tuple[str, str],
    key_path: str,
    wanted: bool,
    adopted: bool,
) -> list[WriteFile]:
    """Once written, the entry follows the host to another release. It gives way to a hand-made one."""
    path, content = entry
    if adopted:
        title, reason = f"Remove provision's entry for {source.title}", "the host has its own entry for it"
        return [WriteFile(title=title, path=path, content=None, reason=reason)]
    if not wanted and path not in target.snapshot.files:
        return []
    return [
        key_file(target, plan, source, key_path, source.url not in target.snapshot.files.get(path, "")),
        WriteFile(
            title=f"Add {source.title}", path=path, content=content, reason=f"packages come from {source.url}"
        ),
    ]


def authority_file(target: Target, path: str, files: Iterable[WriteFile]) -> WriteFile:
    """Provision's own downloads do without it, but the host's later updates from its repositories cannot."""
    in_use = any(file.content and "https://" in file.content for file in files)
    authority = target.request.spec.mirrors.certificate_authority if in_use else None
    return WriteFile(
        title="Trust the private certificate authority, system-wide"
        if authority
        else "Stop trusting the private certificate authority",
        path=path,
        content=authority,
        reason="the package manager needs it for the added repositories"
        if authority
        else "nothing that provision added needs it",
    )
