"""Loads an inventory file, and reports all that is wrong with it at once."""

import ast
import contextlib
import re
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import provision
from provision.catalog import Catalog, UnknownName, load_catalog
from provision.catalog.frameworks import FRAMEWORKS
from provision.catalog.processors import is_jetson
from provision.problems import InvalidInput, Problem, read_bytes, read_text, require_few_hosts
from provision.spec.declared import Declaration, collecting
from provision.spec.formats import SUFFIXES
from provision.spec.models import Environment, Framework, Host, Mirrors, WinRM
from provision.spec.patterns import selected
from provision.text import nearest, suggesting

_PATH_FIELDS = ("key", "config", "certificate_authority")


@dataclass(frozen=True)
class Inventory:
    path: Path
    hosts: tuple[Host, ...]
    catalog: Catalog
    os_places: Mapping[str, str]  # where each host declares its system
    # Hosts of an Ansible inventory that have no provision_* variable that asks for a stack.
    left_out: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    field_prefix: str = ""
    unselected: tuple[Host, ...] = ()  # the hosts that --limit leaves out

    def require_declared(self, purpose: str) -> None:
        """Requires `os` and `gpu` on every host, for commands that do not connect."""
        missing = [
            Problem(
                f"{purpose} cannot detect this, so the inventory must declare it",
                str(self.path),
                host=host.name,
                field=self.field_prefix + field,
            )
            for host in self.hosts
            for field in ("os", "gpu")
            if not getattr(host, field)
        ]
        if missing:
            raise InvalidInput(missing)

    def limited(self, limits: Sequence[str]) -> "Inventory":
        """The hosts that these patterns select, as in Ansible's --limit."""
        if not limits:
            return self
        chosen = selected({host.name: host.groups for host in self.hosts}, limits, self.left_out)
        others = tuple(host for host in self.hosts if host.name not in chosen)
        return replace(self, hosts=tuple(h for h in self.hosts if h.name in chosen), unselected=others)


def load_inventory(path: Path) -> Inventory:
    """Loads an inventory that is written in Python."""
    if not path.exists():
        beside = [other.name for other in path.parent.glob("*.*") if other.suffix.lower() in SUFFIXES]
        close = nearest(path.name, beside)
        advice = f"the nearest is {path.with_name(close)}" if close else "`provision init` writes one"
        raise InvalidInput([Problem(f"no such file; {advice}", str(path))])
    source = read_bytes(path)
    problems: list[Problem] = []
    names: dict[str, Any] = {"__file__": str(path.absolute()), "__name__": "inventory"}
    with collecting() as declarations:
        try:
            _execute(source, path, names)
        except (Exception, SystemExit) as error:
            problems.append(_python_error(error, path))
    catalog = load_catalog()
    try:
        catalog = load_catalog(catalog_files(names.get("catalog"), path))
    except InvalidInput as error:
        problems += error.problems
    hosts = names.get("hosts")
    if not problems:
        problems += _shape_problems(names, path)
    listed = [host for host in hosts if isinstance(host, Host)] if isinstance(hosts, list | tuple) else []
    require_few_hosts(len(listed), path)
    validator = _Validator(path, source, declarations)
    problems += validator.problems(listed, catalog)
    if problems:
        raise InvalidInput(sorted(problems, key=lambda problem: (problem.file or "", problem.line or 0)))
    mirrors = names.get("mirrors") or Mirrors()
    return Inventory(
        path,
        tuple(with_mirrors_and_paths(host, mirrors, path) for host in listed),
        catalog,
        validator.os_places(),
    )


def host_from_options(
    options: Mapping[str, Any],
    catalog: Catalog,
    packages: Sequence[str] = (),
    requirements: Path | None = None,
) -> Host:
    """A host whose fields come from a command line. The packages share one environment with any framework."""
    with collecting() as declarations:
        host = Host(name="host", **{name: value for name, value in options.items() if value is not None})
        if packages or requirements:
            frameworks = [text for entry in host.framework for text in entry.packages or [_as_package(entry)]]
            entry = Environment(name="project", packages=[*packages, *frameworks], requirements=requirements)
            host = host.changed(framework=(entry,))
    mistakes = [
        *(mistake for made in declarations for mistake in made.mistakes),
        *_catalog_mistakes(host, catalog),
    ]
    if mistakes:
        raise InvalidInput(Problem(message, field=field) for field, message in mistakes)
    return _with_projects(host, Path())


def _as_package(entry: Framework) -> str:
    row = FRAMEWORKS[entry.kind]
    return f"{(*row.namesakes, *row.distributions)[0]}{entry.version}"


def _execute(source: bytes, path: Path, names: dict[str, Any]) -> None:
    # As with a script, sibling modules can be imported. Its prints go to stderr, away from the results.
    folder = str(path.absolute().parent)
    sys.path.append(folder)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            exec(compile(source, str(path), "exec"), names)
    finally:
        sys.path.remove(folder)


def _python_error(error: BaseException, path: Path) -> Problem:
    if isinstance(error, SyntaxError):
        return Problem(f"{type(error).__name__}: {error.msg}", error.filename or str(path), error.lineno)
    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
    ]
    message = f"{type(error).__name__}: {error}"
    if isinstance(error, NameError) and error.name in provision.__all__:
        message += f"; add `from provision import {error.name}`"
    elif (
        isinstance(error, NameError)
        and error.name
        and error.name.lower() in map(str.lower, provision.__all__)
    ):
        message += f"; the nearest is {nearest(error.name, provision.__all__)!r}"
    elif isinstance(error, ImportError) and error.name == "provision":
        wanted = str(error).split("'")[1]
        message = f"provision has no {wanted!r}{suggesting(wanted, provision.__all__)}"
    return Problem(message, str(path), lines[-1] if lines else None)


def catalog_files(value: object, inventory: Path) -> list[Path]:
    entries: Sequence[Any] = value if isinstance(value, list | tuple) else [] if value is None else [value]
    if not all(isinstance(entry, str | Path) for entry in entries):
        raise InvalidInput(
            [Problem("write the path of a catalog file, or a list of them", str(inventory), field="catalog")]
        )
    return [inventory.parent / Path(entry).expanduser() for entry in entries]


def _shape_problems(names: dict[str, Any], path: Path) -> Iterator[Problem]:
    hosts = names.get("hosts")
    if not isinstance(hosts, list | tuple) or not hosts:
        yield Problem(
            'the file must set a list of hosts, as in hosts = [Host("ws-01")]', str(path), field="hosts"
        )
    else:
        for entry in hosts:
            if not isinstance(entry, Host):
                example = f"Host({entry!r})" if isinstance(entry, str) else 'Host("ws-01")'
                yield Problem(
                    f"a {type(entry).__name__} is not a host: write {example}", str(path), field="hosts"
                )
    used = (
        [names.get("mirrors"), *(host.mirrors for host in hosts if isinstance(host, Host))]
        if isinstance(hosts, list | tuple)
        else []
    )
    for name, value in names.items():
        if (
            isinstance(value, Mirrors)
            and "mirrors" not in names
            and not any(value is other for other in used)
        ):
            yield Problem(
                "no host uses these; to give them to all, call them `mirrors`", str(path), field=name
            )
    for name in ("catalogs", "catalogue"):
        if name in names and "catalog" not in names:
            yield Problem("this has no effect; the nearest is 'catalog'", str(path), field=name)
    if not isinstance(names.get("mirrors"), Mirrors | None):
        yield Problem('write Mirrors(python_index="https://...")', str(path), field="mirrors")


def with_mirrors_and_paths(host: Host, mirrors: Mirrors, inventory: Path) -> Host:
    """The host with the inventory's default mirrors, and with its local paths made absolute."""
    connection = host.connection
    if connection:
        paths = {name: path for name, path in connection if path and name in _PATH_FIELDS}
        connection = connection.model_copy(
            update={name: _absolute(path, inventory) for name, path in paths.items()}
        )
    installers = {name: _absolute(path, inventory) for name, path in host.installers.items()}
    mirrors = host.mirrors.over(mirrors)
    if mirrors.certificate_authority:
        certificates = _certificates(mirrors.certificate_authority, inventory)
        mirrors = mirrors.model_copy(update={"certificate_authority": certificates})
    before, after = (
        tuple(_absolute(entry, inventory) if isinstance(entry, str) else entry for entry in deploys)
        for deploys in (host.before, host.after)
    )
    vagrant = host.vagrant and _absolute(host.vagrant, inventory)
    return _with_projects(host, inventory.parent).changed(
        mirrors=mirrors,
        connection=connection,
        installers=installers,
        before=before,
        after=after,
        vagrant=vagrant,
    )


def _with_projects(host: Host, folder: Path) -> Host:
    entries = (
        entry.with_files(folder) if isinstance(entry, Environment) else entry for entry in host.framework
    )
    return host.changed(framework=tuple(entries))


def _absolute(path: str, inventory: Path) -> str:
    return path if "://" in path else str(inventory.absolute().parent / Path(path).expanduser())


def _certificates(name: str, inventory: Path) -> str:
    """Reads only the certificates of a PEM file, so that a private key in it never reaches a host."""
    text = read_text(inventory.parent / Path(name).expanduser()).replace("\r", "")
    found = re.findall(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----", text)
    if not found:
        raise ValueError(f"{name} holds no certificate in PEM format")
    return "\n".join(found) + "\n"


class _Validator:
    """Validates the declared objects, and reports each error with its line."""

    def __init__(self, path: Path, source: bytes, declarations: Sequence[Declaration]) -> None:
        self.path, self.source, self.declarations = str(path), source, declarations

    def problems(self, listed: Sequence[Host], catalog: Catalog) -> Iterator[Problem]:
        owners = {}
        for declaration in self.declarations:
            if isinstance(declaration.made, Host):
                name = declaration.given.get("name")
                for value in (declaration.made, *declaration.given.values()):
                    for part in value if isinstance(value, list | tuple) else [value]:
                        owners[id(part)] = name if isinstance(name, str) else None
        for declaration in self.declarations:
            mistakes = list(declaration.mistakes)
            if isinstance(declaration.made, Host):
                mistakes += host_mistakes(declaration.made, catalog, Path(self.path))
            if isinstance(declaration.made, WinRM) and not declaration.mistakes:
                mistakes += _winrm_mistakes(declaration.made, Path(self.path))
            if isinstance(declaration.made, Mirrors):
                mistakes += authority_mistakes(declaration.made, Path(self.path))
            for field, message in mistakes:
                line = self._line(declaration, field)
                yield Problem(message, declaration.file, line, owners.get(id(declaration.made)), field)
        yield from self._duplicates(listed)

    def os_places(self) -> dict[str, str]:
        hosts = ((d.made, d) for d in self.declarations if isinstance(d.made, Host) and d.made.os)
        return {host.name: f"{made.file}:{self._line(made, 'os')}" for host, made in hosts}

    def _duplicates(self, listed: Sequence[Host]) -> Iterator[Problem]:
        places = {id(declaration.made): declaration for declaration in self.declarations}
        first_lines: dict[str, int | None] = {}
        for host in listed:
            place = places.get(id(host))
            if place and place.given.get("name") != host.name:
                continue
            line = place.line if place else None
            if host.name.lower() in first_lines:
                message = f"this host is already declared on line {first_lines[host.name.lower()]}"
                yield Problem(message, place.file if place else self.path, line, host.name, "name")
            first_lines.setdefault(host.name.lower(), line)

    @cached_property
    def _keyword_lines(self) -> dict[tuple[int, str | None], int]:
        calls = (node for node in ast.walk(ast.parse(self.source)) if isinstance(node, ast.Call))
        return {(call.lineno, keyword.arg): keyword.lineno for call in calls for keyword in call.keywords}

    def _line(self, declaration: Declaration, name: str | None) -> int:
        known = self._keyword_lines if declaration.file == self.path else {}
        return known.get((declaration.line, name), declaration.line)


def host_mistakes(host: Host, catalog: Catalog, inventory: Path) -> Iterator[tuple[str, str]]:
    """Errors, as (field, message), from checking a host against the catalog and local files."""
    yield from _catalog_mistakes(host, catalog)
    yield from _windows_mistakes(host, catalog, inventory)
    yield from _deploy_mistakes(host, inventory)
    yield from _project_mistakes(host, inventory)


def _catalog_mistakes(host: Host, catalog: Catalog) -> Iterator[tuple[str, str]]:
    lookups = [("os", catalog.system, host.os)] if host.os is not None else []
    # A Jetson is no mistake in the file. It is refused with its host, so that the others are still planned.
    cards = (gpu for gpu in host.gpu if not is_jetson(gpu))
    for field, look_up, text in (*lookups, *(("gpu", catalog.cards.by_name, gpu) for gpu in cards)):
        try:
            look_up(text)
        except UnknownName as error:
            yield field, str(error)
    with contextlib.suppress(UnknownName):
        yield from _arch_mistakes(host, catalog)
    for field in ("driver_source", "freeze_kernel") if host.driver and host.driver.existing else ():
        if getattr(host, field):
            yield (
                field,
                'it has no effect with driver="existing", which leaves the driver and the kernel alone',
            )
    if host.is_local and host.connection:
        yield "connection", "@local is this machine, and takes no connection"


def _arch_mistakes(host: Host, catalog: Catalog) -> Iterator[tuple[str, str]]:
    for card in map(catalog.cards.by_name, host.gpu if host.arch else ()):
        if card.arch not in (None, host.arch):
            yield "arch", f"the {card.name} exists only in {card.arch} machines"


def _windows_mistakes(host: Host, catalog: Catalog, inventory: Path) -> Iterator[tuple[str, str]]:
    with contextlib.suppress(UnknownName):
        if host.os and isinstance(host.connection, WinRM) and catalog.system(host.os).platform != "windows":
            yield "connection", f"WinRM reaches Windows, and {catalog.system(host.os).name} needs SSH"
        if host.freeze_kernel and host.os and catalog.system(host.os).family in ("windows", "wsl"):
            yield "freeze_kernel", f"it has no effect on {catalog.system(host.os).name}"
    for name, path in host.installers.items():
        if "://" not in path and not Path(_absolute(path, inventory)).is_file():
            yield "installers", f"{path} is not a file on this machine"
        elif "://" in path and name == "cudnn":
            yield "installers", "an archive has no signature to check: name a file, or use Mirrors(cudnn=...)"


def _project_mistakes(host: Host, inventory: Path) -> Iterator[tuple[str, str]]:
    for entry in host.framework:
        if isinstance(entry, Environment):
            if not (entry.packages or entry.requirements):
                yield "framework", f"the Environment {entry.name} needs packages, or a file of requirements"
            try:
                entry.with_files(inventory.parent)
            except InvalidInput as error:
                yield from (("framework", str(problem)) for problem in error.problems)


def _deploy_mistakes(host: Host, inventory: Path) -> Iterator[tuple[str, str]]:
    for field, deploys in (("before", host.before), ("after", host.after)):
        for entry in deploys:
            if isinstance(entry, str) and not Path(_absolute(entry, inventory)).is_file():
                yield field, f"{entry} is not a file on this machine"


def _winrm_mistakes(connection: WinRM, inventory: Path) -> Iterator[tuple[str, str]]:
    if connection.auth == "basic" and not connection.uses_https:
        yield "auth", "Basic would send the password in the clear: use HTTPS, or NTLM"
    for field in ("user", "password") if connection.auth != "kerberos" else ():
        if getattr(connection, field) is None:
            yield field, 'a login needs both, as in WinRM(user="admin", password=env("VARIABLE"))'
    yield from authority_mistakes(connection, inventory)


def authority_mistakes(owner: Mirrors | WinRM, inventory: Path) -> Iterator[tuple[str, str]]:
    if owner.certificate_authority:
        try:
            _certificates(owner.certificate_authority, inventory)
        except (InvalidInput, ValueError) as error:
            yield "certificate_authority", str(error)
