"""Text helpers for messages: lists, sizes, spelling suggestions and sanitizing."""

import difflib
import re
from collections.abc import Iterable, Sequence

_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)?)")
_CONTROLS = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
_MOST_CHOICES = 8
_LAST_NUMBER = re.compile(r"[0-9]+(?=[^0-9]*$)")
# The second alternative matches a password with a slash. Such a URL is invalid, so errors quote it.
_URL_CREDENTIALS = re.compile(r"(?<=://)(?:[^/\s]+|[^/\s:\[]+:(?![0-9]+/)\S{1,200})@")


def compact(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


def nearest(word: str, choices: Iterable[str], likeness: float = 0.7) -> str | None:
    """None unless one is so close that the word could be a typo for it.

    Another number names another thing, so ws-1 may mean ws-01, but never ws-18.
    """
    number = _digits(word)
    spelled = {compact(one): one for one in choices if not number or _digits(one) in (number, "")}
    return next(
        map(spelled.get, difflib.get_close_matches(compact(word), spelled, n=1, cutoff=likeness)), None
    )


def _digits(name: str) -> str:
    return "".join(run.lstrip("0") or "0" for run in re.findall(r"[0-9]+", compact(name)))


def suggesting(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: a close one, or else the choices if they are few."""
    choices = list(choices)
    if close := nearest(word, choices):
        return f"; the nearest is {close!r}"
    return f"; write {listed(map(repr, choices), 'or')}" if 0 < len(choices) <= _MOST_CHOICES else ""


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def listed(items: Iterable[object], conjunction: str = "and") -> str:
    *leading, last = [str(item) for item in items] or ["nothing"]
    return f"{', '.join(leading)} {conjunction} {last}" if leading else last


def shortened(names: Sequence[str], most: int = 6) -> str:
    """Lists the first names, and counts the rest."""
    return listed([*names[:most], *([f"{len(names) - most} more"] if names[most:] else [])])


def size(count: float) -> str:
    if count >= 1e9:
        return f"{count / 1e9:.1f} GB"
    return f"{count / 1e6:.0f} MB" if count >= 1e6 else f"{count / 1e3:.0f} kB"


def printable(text: str) -> str:
    """Sanitizes text from a host: removes terminal escape codes, and masks passwords in URLs."""
    return _URL_CREDENTIALS.sub("***@", _CONTROLS.sub("", _ESCAPES.sub("", text)))


def printable_json(value: object) -> object:
    """Applies `printable` to every string in a JSON document, since jq would print them unescaped."""
    if isinstance(value, dict):
        return {printable(key): printable_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(printable_json, value))
    return printable(value) if isinstance(value, str) else value


def folded(names: Iterable[str], most: int = 8) -> str:
    """Lists host names, shortening long lists to ranges such as ws-[01-40] and `most` entries."""
    names = list(names)
    if len(names) <= min(most, 8):
        return listed(names)
    runs: list[list[str]] = []
    for name in sorted(names, key=lambda name: _LAST_NUMBER.sub(lambda found: found[0].zfill(20), name)):
        if runs and name == _successor(runs[-1][-1]):
            runs[-1].append(name)
        else:
            runs.append([name])
    rest = sum(map(len, runs[most:]))
    return listed([*map(_span, runs[:most]), *([f"{rest} more"] if rest else [])])


def _successor(name: str) -> str:
    return _LAST_NUMBER.sub(lambda found: f"{int(found[0]) + 1:0{len(found[0])}}", name)


def _span(run: list[str]) -> str:
    last = _LAST_NUMBER.search(run[-1])
    return _LAST_NUMBER.sub(lambda first: f"[{first[0]}-{last[0]}]", run[0]) if last and run[1:] else run[0]
