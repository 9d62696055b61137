"""`provision test`: rehearses an inventory on twins, and prints the results."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from provision.catalog import UnknownName
from provision.cli import render
from provision.cli.commands import Invocation
from provision.cli.console import messages, results, say
from provision.cli.output_files import JUNIT, require_same_kind
from provision.cli.tables import clock
from provision.cli.twins.junit import junit_document
from provision.controller.log import new_log_folder
from provision.engine.report import exit_code
from provision.engine.status import Status
from provision.problems import InvalidInput, Problem
from provision.testbed.backends import Backend
from provision.testbed.record import STAGES, Kept, Stage
from provision.testbed.rehearsal import Rehearsal, rehearse
from provision.text import listed, printable


def rehearse_on_twins(
    call: Invocation, backend: Backend, junit: Path | None, upgrade_from: str | None
) -> int:
    try:
        old = None if upgrade_from is None else call.inventory.catalog.system(upgrade_from)
    except UnknownName as error:
        raise InvalidInput([Problem(str(error), field="--upgrade-from")]) from None
    if junit:
        # Fails early on a bad path, and an interrupted run leaves no earlier run's results.
        _write_junit(junit, None)
    try:
        with call.display:
            logs = new_log_folder("test", call.log_dir)
            rehearsals = rehearse(call.inventory, call.locked, backend, logs, call.display.show, old)
    except BaseException:
        _tell_kept(messages(), backend.kept)
        raise
    if call.as_json:
        print(json.dumps({"hosts": [rehearsal.to_json() for rehearsal in rehearsals]}, indent=2))
    else:
        _show(results(), rehearsals, backend)
    _tell_kept(messages() if call.as_json else results(), backend.kept)
    if junit:
        _write_junit(junit, junit_document(f"provision.{backend.name}", rehearsals))
    return exit_code([rehearsal.report for rehearsal in rehearsals])


def _write_junit(path: Path, document: bytes | None) -> None:
    """Writes the JUnit file. With None, it only checks that the file can be written."""
    try:
        require_same_kind(path, JUNIT, "--junit")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(document or b"")
        if document is None and path.is_file() and not path.is_symlink():
            path.unlink()
    except OSError as error:
        raise InvalidInput(
            [Problem(f"cannot be written: {error.strerror}", str(path), field="--junit")]
        ) from None


def _show(console: Console, rehearsals: Sequence[Rehearsal], backend: Backend) -> None:
    reports = [rehearsal.report for rehearsal in rehearsals]
    if diagnoses := [
        replace(one.record.diagnosis, name=one.report.name)
        for one in rehearsals
        if one.record and one.record.diagnosis
    ]:
        say(console, "What doctor found after the upgrade, before the repair:", "bold")
        render.diagnoses(console, diagnoses)
        say(console, "After the repair:", "bold")
    render.outcomes(console, reports, "On the real host, this activates")
    if any(rehearsal.record for rehearsal in rehearsals):
        console.print(_stage_table(rehearsals))
    proofs = {
        Status.INSTALLED: "The rehearsal had no GPU, so nothing was computed.",
        Status.VERIFIED: "The GPU job passed, before and after the reboot.",
    }
    for status, proof in proofs.items():
        if passed := [report.name for report in reports if report.status == status]:
            say(console, f"A second apply changed nothing on {listed(passed)}. {proof}")
    if not backend.kept and any(rehearsal.record for rehearsal in rehearsals):
        say(console, "Every container or VM of the rehearsal has been removed.")


def _stage_table(rehearsals: Sequence[Rehearsal]) -> Table:
    records = [(rehearsal.report.name, rehearsal.record) for rehearsal in rehearsals if rehearsal.record]
    reached = [name for name in STAGES if any(s.name == name for _, r in records for s in r.stages)]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("Host", "Twin", *map(str.capitalize, reached)):
        table.add_column(heading, overflow="fold")
    for host, record in records:
        stages = {stage.name: stage for stage in record.stages}
        twin = record.image if record.host == host else f"that of {record.host}"
        table.add_row(Text(host, "bold"), Text(printable(twin)), *(_cell(stages.get(n)) for n in reached))
    return table


def _cell(stage: Stage | None) -> Text:
    if stage is None:
        return Text("-")
    return Text(f"ok {clock(stage.seconds)}", "green") if stage.ok else Text("failed", "red")


def _tell_kept(console: Console, twins: Sequence[Kept]) -> None:
    for twin in twins:
        say(console, f"The twin of {twin.host} is still there. To enter it, and to remove it:", "yellow")
        for command in (twin.enter, twin.remove):
            console.print(Text(f"  {command}", "bold"), soft_wrap=True)
