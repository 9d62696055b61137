"""--limit, with Ansible's patterns: `all`, wildcards, `~regex`, `!` and `&`, between commas or colons.

A range of numbers is accepted as provision prints it, ws-[01-06], and as Ansible's inventories have it.
"""

import fnmatch
import re
from collections.abc import Collection, Mapping, Sequence

from provision.problems import InvalidInput, Problem
from provision.text import nearest

_RANGE = re.compile(r"(?P<stem>.*)\[(?P<first>[0-9]{1,9})(?P<mark>[-:])(?P<last>[0-9]{1,9})\](?P<end>.*)")
_COLON_OUTSIDE_BRACKETS = r":(?![0-9]*\])"


def selected(
    groups: Mapping[str, Sequence[str]], limits: Sequence[str], left_out: Collection[str]
) -> set[str]:
    """`groups` are those of each host. As in Ansible, the order of the patterns does not matter."""
    known = sorted({name for host, own in groups.items() for name in (host, *own)})
    patterns = [one for limit in limits for one in _split(limit, known)]
    # An empty --limit, as from an unset variable, must not select every host.
    patterns = list(filter(None, patterns)) or patterns
    found: dict[str, list[set[str]]] = {"": [], "&": [], "!": []}
    problems = []
    for pattern in patterns:
        sign = pattern[:1] if pattern[:1] in found else ""
        names = set(_matching(text := pattern.removeprefix(sign).strip(), known))
        found[sign].append({host for host, own in groups.items() if names.intersection((host, *own))})
        # Also an exclusion: a typo in one would change the very host that was to be spared.
        if not names and not (sign == "!" and text in left_out):
            problems.append(Problem(_unknown(text, known, left_out), field="--limit"))
    if problems:
        raise InvalidInput(problems)
    chosen = set[str]().union(*found[""] or [set(groups)]).intersection(*found["&"]).difference(*found["!"])
    if not chosen:
        raise InvalidInput([Problem(f"{','.join(limits)!r} leaves no host", field="--limit")])
    return chosen


def _split(limit: str, known: Sequence[str]) -> list[str]:
    """A colon can also be part of a name, such as an IPv6 address, or of a regular expression."""
    is_one = limit.strip().lstrip("!&") in known or limit.strip().lstrip("!&").startswith("~")
    separator = "," if "," in limit or is_one else _COLON_OUTSIDE_BRACKETS
    return [one.strip() for one in re.split(separator, limit)]


def _matching(text: str, known: Sequence[str]) -> Sequence[str]:
    if text == "all":
        return known
    if not text.startswith("~"):
        return _in_range(text, known) or fnmatch.filter(known, text)
    try:
        return list(filter(re.compile(text[1:]).match, known))
    except re.error as error:
        raise InvalidInput(
            [Problem(f"{text!r} is not a regular expression: {error}", field="--limit")]
        ) from None


def _in_range(text: str, known: Sequence[str]) -> list[str]:
    # After a group's name, Ansible reads [0:2] as positions in that group. That must not select other hosts.
    if not (span := _RANGE.fullmatch(text)) or (span["mark"] == ":" and span["stem"] in known):
        return []
    numbered = re.compile(f"{re.escape(span['stem'])}([0-9]+){re.escape(span['end'])}")
    numbers = range(int(span["first"]), int(span["last"]) + 1)
    return [
        found[0]
        for found in filter(None, map(numbered.fullmatch, known))
        if int(found[1]) in numbers and found[1] == str(int(found[1])).zfill(len(span["first"]))
    ]


def _unknown(text: str, known: Sequence[str], left_out: Collection[str]) -> str:
    if text in left_out:
        return f"{text!r} is left out, since no provision_* variable asks for anything on it"
    if " " in text:
        return f"no host or group is called {text!r}; separate names with commas"
    close = next((name for name in known if name.startswith(f"{text}.")), None) or nearest(text, known)
    return f"no host or group is called {text!r}" + (f"; the nearest is {close!r}" if close else "")
