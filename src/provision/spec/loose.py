"""Converts values from YAML and INI, where lists and booleans may be text and versions may be numbers."""

import json
import re
from collections.abc import Mapping
from typing import Any

from provision.spec.secrets import KnownSecret, Secret

_BOOLEANS = dict.fromkeys(("true", "yes", "on", "y", "t", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "n", "f", "0"), False
)


def boolean(value: object) -> bool:
    try:
        return _BOOLEANS[str(value).strip().lower()]
    except KeyError:
        raise ValueError(f"{value!r} is neither true nor false") from None


def structure(value: object) -> object:
    """Parses JSON text. Ansible's INI parser reads Python literals, and leaves JSON with `true` as text."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            return value
    return value


def mapping(value: object, example: str) -> dict[str, Any]:
    found = structure(value)
    if not isinstance(found, Mapping):
        raise ValueError(f"write a mapping, as in {example}")
    return {str(name): entry for name, entry in found.items()}


def many(value: object) -> list[Any]:
    found = structure(value)
    if not isinstance(found, str):
        return list(found) if isinstance(found, list | tuple) else [found]
    text = found.strip()
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    # The commas of "pytorch>=2.6,<2.9" and "ray[data,train]" belong to one entry.
    parts = re.split(r",(?!\s*[<>=!]|\s*~=|[^\[\]]*\])", text)
    return [part.strip().strip("'\"") for part in parts if part.strip()]


def texts(value: object) -> list[Any]:
    """A list with integers turned into text: a card may be called 4090, and a group 2026."""
    return [str(entry) if type(entry) is int else entry for entry in many(value)]


def version(value: object) -> object:
    if not isinstance(value, float):
        return value
    if len(str(value).partition(".")[2]) > 1:  # 3.12 cannot have lost a zero
        return str(value)
    raise ValueError(
        f"this version was read as the number {value}, which {value}0 also gives. Put it in quotes: "
        f'"{value}0" or "{value}". '
        f"On a host's line of an INI file, use two pairs of quotes: \"'{value}0'\""
    )


def password(value: object, variable: str) -> Secret:
    if isinstance(value, Secret):
        return value
    if not (isinstance(value, str) or type(value) is int):
        raise ValueError("this password was not read as text: put it in quotes")
    return KnownSecret(variable, str(value))
