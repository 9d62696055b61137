"""Finds root causes in logs and error messages, by the patterns in signs/ and by their versions."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

from provision.doctor.findings import CERTAIN, Finding, causes, ranked
from provision.doctor.readings import Readings
from provision.doctor.transcript import Piece, cleaned
from provision.doctor.version_report import VersionReport
from provision.doctor.version_rules import next_command, version_findings
from provision.text import printable

_LIKELY = 50
_LITERAL = re.compile(r"(?:(?:[\w/:=, -]|\\[^\w])(?![?*{]))*")


@dataclass(frozen=True)
class Pattern:
    expression: re.Pattern[str]
    literals: tuple[str, ...]  # that start the pattern and follow its gaps, for a fast first search
    over_words: bool

    @classmethod
    def of(cls, text: str, over_words: bool) -> "Pattern":
        source = text.replace(" ", "").replace("~", ".{0,120}?") if over_words else text
        starts = (_LITERAL.match(part) for part in re.split(r"\.\{0,\d+\}\?", source))
        literals = tuple(re.sub(r"\\(.)", r"\1", start[0]) if start else "" for start in starts)
        return cls(re.compile(source, re.MULTILINE), literals, over_words)

    def line_in(self, piece: Piece) -> str | None:
        text = piece.words if self.over_words else piece.lines
        if (place := text.find(self.literals[0])) < 0 or not all(one in text for one in self.literals[1:]):
            return None
        if not (found := self.expression.search(text, place)):
            return None
        return piece.around_words(*found.span()) if self.over_words else piece.around_line(found.start())


@dataclass(frozen=True, eq=False)
class Sign:
    """One row in signs/: patterns, and the causes that a match indicates."""

    patterns: tuple[Pattern, ...]
    causes: Mapping[str, int]
    fact: str | None
    needs: frozenset[str]
    unless: frozenset[str]
    harmless: str | None


@dataclass(frozen=True)
class Explanation:
    findings: list[Finding]
    harmless: list[tuple[str, str]]  # (line, why it can be ignored)
    next_command: str | None = None  # whose output would decide, if there is no finding
    is_empty: bool = False


@cache
def signs() -> tuple[Sign, ...]:
    return tuple(
        Sign(
            tuple(
                Pattern.of(text, kind == "words") for kind in ("words", "lines") for text in row.get(kind, ())
            ),
            row.get("causes", {}),
            row.get("fact"),
            frozenset(row.get("with", ())),
            frozenset(row.get("without", ())),
            row.get("harmless"),
        )
        for file in sorted(files("provision").joinpath("doctor/signs").iterdir(), key=str)
        if file.name.endswith(".toml")
        for row in tomllib.loads(file.read_text(encoding="utf-8"))["sign"]
    )


def explain_text(text: str) -> Explanation:
    return explain([cleaned(text)])


def explain(pieces: Iterable[Piece]) -> Explanation:
    """Only the first line of each sign is kept, so memory does not grow with the text."""
    seen: dict[Sign, str] = {}
    readings, report, is_empty = Readings(), VersionReport(), True
    for piece in pieces:
        is_empty = is_empty and not piece.words
        readings.take(piece)
        report.take(piece)
        for sign in (sign for sign in signs() if sign not in seen):
            if line := next(filter(None, (pattern.line_in(piece) for pattern in sign.patterns)), None):
                seen[sign] = printable(line)
    facts = {sign.fact for sign in seen if sign.fact}
    holding = {sign: line for sign, line in seen.items() if sign.needs <= facts and not sign.unless & facts}
    from_messages = [
        replace(found, weight=min(found.weight, _LIKELY))
        if facts & {*causes()[found.cause].doubted_by}
        else found
        for found in (*_weighted_findings(holding), *readings.findings())
    ]
    findings = ranked([*from_messages, *_confirming(from_messages, version_findings(report, facts))])
    return Explanation(
        findings,
        [(line, sign.harmless) for sign, line in holding.items() if sign.harmless],
        None if findings else next_command(report, facts),
        is_empty,
    )


def _confirming(from_messages: list[Finding], from_versions: Iterable[Finding]) -> Iterator[Finding]:
    """Versions are certain only beside a message that fits, since a text may tell of two machines."""
    suspected = {found.cause for found in from_messages if found.weight >= _LIKELY}
    for found in from_versions:
        yield replace(found, weight=CERTAIN) if found.cause in suspected else found


def _weighted_findings(holding: Mapping[Sign, str]) -> Iterator[Finding]:
    support = defaultdict(list)
    for sign, line in holding.items():
        for cause, weight in sign.causes.items():
            support[cause].append((weight, line))
    for cause, entries in support.items():
        entries.sort(reverse=True)
        best = entries[0][0]
        # More matches raise an uncertain weight, but never to CERTAIN.
        weight = best if best >= CERTAIN else min(best + 3 * (len(entries) - 1), CERTAIN - 1)
        yield Finding(cause, tuple(dict.fromkeys(line for _, line in entries)), weight)
