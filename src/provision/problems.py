"""Errors in the user's input, collected as data so that all of them are reported at once."""

import codecs
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from provision.text import folded

if TYPE_CHECKING:
    from pydantic import ValidationError


# docs/inventory.md states these.
LARGEST_FILE_MB, DEEPEST_NESTING, MOST_HOSTS = 20, 50, 20_000


@dataclass(frozen=True)
class Problem:
    message: str
    file: str | None = None
    line: int | None = None
    host: str | None = None
    field: str | None = None

    @classmethod
    def from_validation(cls, error: "ValidationError", file: str) -> list["Problem"]:
        return [
            cls(entry["msg"].removeprefix("Value error, "), file, field=".".join(map(str, entry["loc"])))
            for entry in error.errors()
        ]

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file and self.line else self.file
        return ": ".join(part for part in (place, self.host, self.field, self.message) if part)


def merged(problems: Iterable[Problem]) -> list[Problem]:
    """One line of an inventory can declare many hosts. Its mistake is shown once, with all their names."""
    hosts: dict[Problem, list[str]] = {}
    for problem in problems:
        hosts.setdefault(replace(problem, host=None), []).extend(filter(None, [problem.host]))
    return [replace(one, host=folded(names) if names else None) for one, names in hosts.items()]


class InvalidInput(Exception):
    """Ends a command with exit code 2."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__("\n".join(map(str, self.problems)))


def read_bytes(path: Path, most_megabytes: int = LARGEST_FILE_MB) -> bytes:
    """Reads a user's file as UTF-8, removing a byte order mark and converting UTF-16."""
    try:
        with path.open("rb") as file:
            data = file.read(most_megabytes * 10**6 + 1)
    except OSError as error:
        raise InvalidInput([Problem(f"cannot be read: {error.strerror}", str(path))]) from None
    if len(data) > most_megabytes * 10**6:
        raise InvalidInput([Problem(f"it is larger than the limit of {most_megabytes} MB", str(path))])
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace").encode()
    return data.removeprefix(codecs.BOM_UTF8)


def read_text(path: Path, most_megabytes: int = LARGEST_FILE_MB) -> str:
    return read_bytes(path, most_megabytes).decode(errors="replace")


def shallow(parse: Callable[[str], Any], text: str, name: str) -> Any:
    """Parses JSON or TOML, and refuses a document so deep that its next reader could overflow the stack."""
    with suppress(RecursionError):
        level = [document := parse(text)]
        for _ in range(DEEPEST_NESTING + 1):
            containers = (
                one.values() if isinstance(one, dict) else one
                for one in level
                if isinstance(one, dict | list)
            )
            if not (level := [item for items in containers for item in items]):
                return document
    raise InvalidInput([Problem(f"it is nested deeper than the limit of {DEEPEST_NESTING} levels", name)])


def require_few_hosts(count: int, inventory: Path) -> None:
    if count > MOST_HOSTS:
        raise InvalidInput([Problem(f"it has {count} hosts, and the limit is {MOST_HOSTS}", str(inventory))])
