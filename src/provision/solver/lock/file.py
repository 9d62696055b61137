"""Reads and writes the lock file: TOML in a fixed order, with one value per line and no URLs."""

import contextlib
import json
import os
import re
import secrets
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal

from packaging.version import Version
from pydantic import AfterValidator, Field, ValidationError

from provision.catalog.schema import (
    Flavor,
    FrameworkName,
    Numbers,
    PackageName,
    Pep440,
    RequirementText,
    Sha256,
    Source,
    Table,
)
from provision.problems import InvalidInput, Problem, read_text, shallow
from provision.solver.locked import LockedEnvironment, LockedHost, PackageSet, Question
from provision.solver.stack import Address, Driver, Pin, Toolkit
from provision.spec.formats import SUFFIXES, is_python, named
from provision.text import printable

# A lock that uses none of the keys of format 2 is written as format 1, which earlier releases read.
FORMATS = (1, 2)
_SIGNATURE = "# The lock of the inventory "
Lock = Mapping[str, LockedHost]


def _with_version(pin: str) -> str:
    Version(pin.partition("==")[2])
    return pin


_Exact = Annotated[
    str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*==[0-9][A-Za-z0-9.+!_-]*$"), AfterValidator(_with_version)
]


_Url = Annotated[str, Field(pattern=r"^(\S+ @ )?(git\+)?https?://[!-~]+$")]


class _Driver(Table):
    branch: int
    flavor: Flavor
    source: Source


class _Toolkit(Table):
    cuda: Numbers
    cudnn: Numbers | None = None


class _Environment(Table):
    framework: FrameworkName
    version: Pep440
    python: Numbers | None = None
    cuda: Numbers | None = None
    cudnn: Numbers | None = None
    packages: str | None = None


class _Host(Table):
    os: str
    gpus: tuple[str, ...]
    driver: _Driver | None = None
    toolkit: _Toolkit | None = None
    environments: dict[str, _Environment] = Field(default_factory=dict)


class _Address(Table):
    declared: _Url
    pinned: _Url | None = None
    name: PackageName | None = None
    version: Pep440 | None = None
    extension: bool = False


class _Packages(Table):
    requirements: tuple[Annotated[RequirementText, Field(max_length=1000)], ...]
    python: Numbers
    platform: str
    sha256: dict[_Exact, Annotated[tuple[Sha256, ...], Field(min_length=1)]] = Field(min_length=1)
    # Since format 2.
    constraints: tuple[RequirementText, ...] = ()
    left_out: tuple[PackageName, ...] = ()
    without_wheel: tuple[PackageName, ...] = ()
    extensions: tuple[PackageName, ...] = ()
    addresses: tuple[_Address, ...] = ()


class _File(Table):
    format: Literal[1, 2]
    hosts: dict[str, _Host] = Field(default_factory=dict)
    packages: dict[str, _Packages] = Field(default_factory=dict)


def lock_path(inventory: Path) -> Path:
    """The lock file's path. It is outside an inventory folder, where Ansible would try to parse it.

    lab.py and lab.yml need separate locks: the first to write one takes lab.lock, and signs it.
    """
    inventory = named(inventory)
    short, whole = inventory.with_suffix(".lock"), inventory.with_name(f"{inventory.name}.lock")
    owner = _owner(short)
    if whole.exists() or (owner and owner != inventory.name and inventory.with_name(owner).exists()):
        return whole
    if owner == inventory.name or is_python(inventory):
        return short
    python = inventory.with_suffix(".py")
    # So do hosts.staging and hosts.production.
    return whole if inventory.suffix not in SUFFIXES or (python.is_file() and is_python(python)) else short


def _owner(lock: Path) -> str | None:
    found = re.search(rf"^{_SIGNATURE}([^/\r\n]+)", read_text(lock), re.MULTILINE) if lock.is_file() else None
    return found[1] if found else None


def rivals_for_lock(inventory: Path) -> list[Path]:
    """Other inventories that an unsigned lock of this name could have been written for."""
    short = named(inventory).with_suffix(".lock")
    if not short.is_file() or _owner(short) or lock_path(inventory) != short:
        return []
    others = (short.with_suffix(suffix) for suffix in (".py", ".yml", ".yaml", ".ini"))
    return [
        p
        for p in others
        if p.name != inventory.name and p.is_file() and not p.with_name(f"{p.name}.lock").exists()
    ]


def read_lock(path: Path) -> Lock:
    return parse_lock(read_text(path), str(path)) if path.exists() else {}


def parse_lock(text: str, name: str) -> Lock:
    advice = "Restore the file, or delete it and run `provision lock`"
    try:
        document = shallow(tomllib.loads, text, name)
    except ValueError as error:  # also an overlong number
        raise InvalidInput([Problem(f"not TOML: {error}. {advice}", name)]) from None
    version = document.get("format")
    if version not in FORMATS:
        newer = isinstance(version, int) and version > FORMATS[-1]
        message = (
            f"format {version} needs a newer version of provision" if newer else f"not a lock file. {advice}"
        )
        raise InvalidInput([Problem(message, name, field="format")])
    try:
        file = _File.model_validate(document)
    except ValidationError as error:
        raise InvalidInput(Problem.from_validation(error, name)) from None
    sets = {key: _package_set(table) for key, table in file.packages.items()}
    if missing := [
        Problem(f"there is no [packages.{_key(e.packages)}]. {advice}", name, host=host, field="packages")
        for host, table in file.hosts.items()
        for e in table.environments.values()
        if e.packages and e.packages not in sets
    ]:
        raise InvalidInput(missing)
    if unmet := [
        Problem(f"it has no package that meets {requirement}. {advice}", name, field=f"packages.{_key(key)}")
        for key, packages in sets.items()
        for requirement in packages.unmet
    ]:
        raise InvalidInput(unmet)
    return {host: _host(table, sets) for host, table in file.hosts.items()}


def _package_set(table: _Packages) -> PackageSet:
    pins = (
        Pin(name, version, hashes, name not in table.without_wheel, name in table.extensions)
        for key, hashes in table.sha256.items()
        for name, _, version in [key.partition("==")]
    )
    addresses = tuple(
        Address(one.declared, one.pinned, one.name, str(one.version) if one.version else None, one.extension)
        for one in table.addresses
    )
    question = Question(
        tuple(sorted(table.requirements)),
        table.python,
        table.platform,
        tuple(sorted(table.constraints)),
        tuple(address.declared for address in addresses),
    )
    return PackageSet(question, tuple(pins), addresses, table.left_out)


def _host(table: _Host, sets: Mapping[str, PackageSet]) -> LockedHost:
    driver, toolkit = table.driver, table.toolkit
    return LockedHost(
        table.os,
        table.gpus,
        Driver(driver.branch, driver.flavor, driver.source) if driver else None,
        Toolkit(toolkit.cuda, toolkit.cudnn, "existing") if toolkit else None,
        {
            name: LockedEnvironment(
                e.framework, e.version, e.python, e.cuda, e.cudnn, sets.get(e.packages or "")
            )
            for name, e in table.environments.items()
        },
    )


def lock_text(lock: Lock) -> str:
    names: dict[PackageSet, str] = {}
    environments = (environment for host in lock.values() for environment in host.environments.values())
    lines = [
        "# Written by provision. Commit it; `provision lock --upgrade` solves it afresh.",
        f"format = {FORMATS[any(_later_keys(e.packages) for e in environments if e.packages)]}",
    ]
    for name, host in sorted(lock.items()):
        driver, toolkit = host.driver, host.toolkit
        lines += _table(
            ["hosts", name],
            os=host.os,
            gpus=host.gpus,
            driver=driver.to_json() if driver else None,
            toolkit=toolkit.to_json() if toolkit else None,
        )
        for environment, e in sorted(host.environments.items()):
            if e.packages and e.packages not in names:
                stem = f"{e.framework}-{e.version}-python{e.python}"
                namesakes = sum(taken.partition("#")[0] == stem for taken in names.values())
                names[e.packages] = f"{stem}#{namesakes + 1}" if namesakes else stem
            lines += _table(
                ["hosts", name, "environments", environment],
                framework=e.framework,
                **{
                    key: str(value)
                    for key in ("version", "python", "cuda", "cudnn")
                    if (value := getattr(e, key))
                },
                packages=names[e.packages] if e.packages else None,
            )
    for packages, name in sorted(names.items(), key=lambda item: item[1]):
        question = packages.question
        lines += _table(
            ["packages", name],
            python=str(question.python),
            platform=question.platform,
            requirements=question.requirements,
            **_later_keys(packages),
        )
        lines += _table(["packages", name, "sha256"], **{str(pin): pin.hashes for pin in packages.pins})
    return "\n".join(lines) + "\n"


def _later_keys(packages: PackageSet) -> dict[str, object]:
    addresses = (
        {
            "declared": one.declared,
            "pinned": one.pinned,
            "name": one.name,
            "version": one.version,
            "extension": one.is_extension or None,
        }
        for one in packages.addresses
    )
    keys = {
        "constraints": packages.question.constraints,
        "left_out": packages.left_out,
        "without_wheel": tuple(pin.name for pin in packages.pins if not pin.has_wheel),
        "extensions": tuple(pin.name for pin in packages.pins if pin.is_extension),
        "addresses": tuple(addresses),
    }
    return {key: value for key, value in keys.items() if value}


def _table(path: list[str], /, **fields: object) -> Iterator[str]:
    yield f"\n[{'.'.join(map(_key, path))}]"
    yield from (f"{_key(key)} = {_value(value)}" for key, value in fields.items() if value is not None)


def _key(text: str) -> str:
    return text if re.fullmatch(r"[A-Za-z0-9_-]+", text) else _value(text)


def _value(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_value(v)}" for key, v in value.items() if v is not None) + " }"
    if isinstance(value, tuple) and (len(value) > 1 or any(isinstance(item, dict) for item in value)):
        return "[\n" + "".join(f"    {_value(item)},\n" for item in value) + "]"
    # The one character that JSON leaves bare and TOML forbids.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def update_lock(path: Path, change: Callable[[Lock], Lock], inventory: Path | None = None) -> bool:
    """Updates the file atomically under `flock`, so parallel runs lose nothing. True if it changed."""
    import fcntl  # Windows lacks it, and `resolve` there needs the rest of this module

    path = path.resolve()
    folder = os.open(path.parent, os.O_RDONLY)
    staged = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with contextlib.suppress(OSError):  # NFS cannot lock a folder
            fcntl.flock(folder, fcntl.LOCK_EX)
        before = read_lock(path)
        if (after := change(before)) == before and not (inventory and rivals_for_lock(inventory)):
            return False
        with staged.open("x", encoding="utf-8") as file:
            signature = f"{_SIGNATURE}{printable(named(inventory).name)}\n" if inventory else ""
            file.write(signature + lock_text(after))
            file.flush()
            os.fsync(file.fileno())
        _inherit_access(staged, path if path.exists() else None)
        staged.replace(path)
        return True
    finally:
        os.close(folder)
        with contextlib.suppress(OSError):
            staged.unlink()


def _inherit_access(staged: Path, previous: Path | None) -> None:
    """Keeps the file's mode and owner, so that its owner can still replace it after a run under sudo."""
    if previous:
        staged.chmod(previous.stat().st_mode & 0o777)
    if os.geteuid() == 0:
        owner = (previous or staged.parent).stat()
        with contextlib.suppress(OSError):
            os.chown(staged, owner.st_uid, owner.st_gid)
