"""`provision explain`, and the printing of the doctor's findings."""

import json
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from rich.console import Console

from provision.cli.console import results, say
from provision.doctor.explain import explain
from provision.doctor.findings import Finding, causes
from provision.doctor.transcript import pieces
from provision.problems import InvalidInput, Problem


def explain_file(path: Path, as_json: bool) -> int:
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as stream:
            answer = explain(pieces(stream))
    except OSError as error:
        raise InvalidInput([Problem(f"cannot be read: {error.strerror}", str(path))]) from None
    if as_json:
        harmless = [{"evidence": line, "why": why} for line, why in answer.harmless]
        print(
            json.dumps(
                {
                    "findings": [found.to_json() for found in answer.findings],
                    "harmless": harmless,
                    "next": answer.next_command,
                },
                indent=2,
            )
        )
        return 0
    console = results()
    show_findings(console, answer.findings, 0)
    if any(found.automatic for found in answer.findings):
        say(
            console, "`provision apply` repairs only the drivers and environments that an inventory declares."
        )
    if answer.is_empty:
        say(console, "The text is empty. Programs write their errors to standard error, so save that too:")
        say(console, "python train.py > train.log 2>&1", "bold", 2)
    elif not answer.findings:
        say(console, "No known cause was found. Add the output of this command to the text, and try again:")
        say(console, answer.next_command or "", "bold", 2)
        say(console, "Or run `provision doctor`, which examines the host itself.")
    for line, why in answer.harmless:
        say(console, f"Harmless: {why}", "green")
        say(console, line, "dim", 2)
    return 0


def show_findings(console: Console, findings: Sequence[Finding], indent: int) -> None:
    if len(findings) > 1 and not findings[0].is_certain:
        say(console, "Several causes fit. The likeliest is first.", indent=indent)
    shown: set[str] = set()
    for found in findings:
        cause = causes()[found.cause]
        say(
            console,
            f"{'Cause' if found.is_certain else 'Possible cause'} {found.cause}: {cause.summary}",
            "bold",
            indent,
        )
        for line in (line for line in found.evidence if line not in shown):
            say(console, line, "dim", indent + 2)
        shown.update(found.evidence)
        if not found.is_certain:
            say(console, f"To check: {cause.check}", indent=indent + 2)
        who = "`provision apply` can do that." if found.automatic else "provision cannot do that for you."
        say(console, f"Remedy: {cause.remedy} {who}", indent=indent + 2)
    if len(findings) > 1 and not findings[0].is_certain:
        say(console, "`provision doctor` on that host makes these checks for you.", indent=indent)
