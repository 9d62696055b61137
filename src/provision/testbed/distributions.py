"""Builds the root of a container twin from its distribution's own archive."""

import os
import shutil
from functools import partial
from pathlib import Path

from provision.catalog.schema import System
from provision.controller.archives import FEDORA_REPOSITORIES, archive_of, variable_for
from provision.shell import SYSTEM_PATH, resource
from provision.testbed import TwinError, access
from provision.testbed.container import nspawn
from provision.testbed.download import fetch
from provision.testbed.root import base_root, bootstrap, cached_root, remove, run
from provision.transport.vagrant import install_command

_UBUNTU_KEYRING = "/usr/share/keyrings/ubuntu-archive-keyring.gpg"
# Fedora's key is the one that fedoraproject.org/security names.
_KEYS = {"ubuntu": _UBUNTU_KEYRING, "fedora": "https://fedoraproject.org/fedora.gpg"}
FEDORA_PACKAGES = (
    *(
        "fedora-release",
        "dnf5",
        "kernel",
        "grubby",
        "systemd",
        "systemd-udev",
        "dbus",
        "openssh-server",
        "sudo",
    ),
    *(
        "shadow-utils",
        "util-linux",
        "kmod",
        "procps-ng",
        "ca-certificates",
        "findutils",
        "gawk",
        "tar",
        "gzip",
    ),
)
_FEDORA_KEY = "/etc/pki/rpm-gpg/RPM-GPG-KEY-twin"
_FEDORA_FILES = {"fedora": "fedora.repo", "updates": "fedora-updates.repo"}


def _variables(family: str) -> tuple[str, str]:
    return variable_for(family), f"PROVISION_ARCHIVE_KEY_{family.upper()}"


def _archive(family: str) -> tuple[str, str]:
    """Its address, and the address or file of its key."""
    return archive_of(family) or "", os.environ.get(_variables(family)[1], "").strip() or _KEYS[family]


def why_no_root(family: str) -> str | None:
    """Why hosts of this family are skipped. The others of the inventory are still rehearsed."""
    if family not in ("debian", *_KEYS):
        return "container twins are Debian, Ubuntu or Fedora; --backend vagrant has the others"
    if family == "fedora" and not shutil.which("dnf", path=SYSTEM_PATH):
        return f"a container twin of Fedora needs dnf: {install_command('dnf', 'dnf')}"
    if family == "ubuntu" and _archive(family)[1] == _UBUNTU_KEYRING and not Path(_UBUNTU_KEYRING).exists():
        return (
            "Ubuntu's archive key is missing: install ubuntu-keyring, which Debian has from 13 on, "
            f"or name a copy of {Path(_UBUNTU_KEYRING).name} in {_variables(family)[1]}"
        )
    return None


def twin_root(system: System) -> Path:
    if system.family == "debian":
        return base_root(system.codename or "")
    address, key = _archive(system.family)
    recipe = repr((address, key, resource("testbed/make-root.sh"), FEDORA_PACKAGES))
    build = _build_ubuntu if system.family == "ubuntu" else _build_fedora
    try:
        return cached_root(system.id, recipe, partial(build, system, address, key))
    except TwinError as error:
        advice = "{} names another mirror, and {} its key".format(*_variables(system.family))
        raise TwinError(f"a bare {system.name} could not be built. {error}\n{advice}") from None


def _build_ubuntu(system: System, address: str, key: str, root: Path) -> None:
    """With the components and suites of a default installation."""
    trusted = root / "etc/apt/trusted.gpg.d"
    keys = root.with_name(f"{root.name}-keys")
    keys.mkdir()
    try:
        fetch(key, keys / "key")
        # apt tells the two forms of a key apart by the file's name.
        is_text = b"BEGIN PGP PUBLIC KEY" in (keys / "key").read_bytes()
        keyring = (keys / "key").rename(keys / ("twin.asc" if is_text else "twin.gpg"))
        suites = (f"{system.codename}{ending}" for ending in ("", "-updates", "-security"))
        sources = (f"deb {address} {suite} main restricted universe multiverse" for suite in suites)
        options = f"--keyring={keyring}", "--include=ubuntu-keyring"
        bootstrap("linux-image-generic", *options, system.codename or "", root, *sources)
        shutil.copy(keyring, trusted)
        (trusted / keyring.name).chmod(0o644)
    finally:
        remove(keys)


def _build_fedora(system: System, address: str, key: str, root: Path) -> None:
    """This machine's dnf installs Fedora's, and that builds the root: another rpm keeps another database."""
    tools = root.with_name(f"{root.name}-tools") / "root"
    options = [
        "--assumeyes",
        f"--releasever={system.id.partition('-')[2]}",
        "--setopt=install_weak_deps=False",
    ]
    install = ["--repo=fedora,updates", "--setopt=skip_if_unavailable=False", "install"]
    try:
        _write_repositories(tools, address, key, seen_from=tools)
        own = f"--installroot={tools}", f"--setopt=reposdir={tools}/etc/yum.repos.d"
        run(["dnf", *options, *own, *install, "fedora-release", "dnf5", "ca-certificates", "util-linux"])
        _write_repositories(tools, address, key)
        access.share_trust(tools)
        inside = [*nspawn(tools), "--quiet", "--console=pipe", "--as-pid2", "--resolv-conf=replace-host"]
        proxies = (f"--setenv={name}" for name in os.environ if name.lower().endswith("_proxy"))
        new = "--installroot=/twin", "--use-host-config"
        run([*inside, *proxies, "dnf5", *options, *new, *install, *FEDORA_PACKAGES], "dnf5")
        (tools / "twin").rename(root)
        _write_repositories(root, address, key)
    finally:
        remove(tools.parent)


def _write_repositories(root: Path, address: str, key: str, seen_from: Path = Path("/")) -> None:
    """In place of Fedora's own two, which may choose a mirror that is out of reach."""
    repositories, key_file = root / "etc/yum.repos.d", root / _FEDORA_KEY.lstrip("/")
    for folder in (repositories, key_file.parent):
        run(["mkdir", "-p", folder])
    fetch(key, key_file)
    key_file.chmod(0o644)
    trust = f"gpgcheck=1\ngpgkey={(seen_from / _FEDORA_KEY.lstrip('/')).as_uri()}"
    for name, path in FEDORA_REPOSITORIES.items():
        file = _FEDORA_FILES[name]
        (repositories / file).write_text(f"[{name}]\nname={name}\nbaseurl={address}/{path}\n{trust}\n")
        (repositories / file).chmod(0o644)
