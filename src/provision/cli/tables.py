"""The tables of outcomes and of `provision status`: one row for each host, or each group of like hosts."""

from collections.abc import Callable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from provision.cli import grouping
from provision.cli.console import say
from provision.cli.health import show_concerns, verdict
from provision.cli.plan_summary import show_counts, show_next_steps
from provision.engine.report import HostReport
from provision.engine.status import Status
from provision.engine.summary import Difference
from provision.text import folded, listed, printable

_GOOD = (
    Status.CONVERGED,
    Status.VERIFIED,
    Status.INSTALLED,
    Status.LOCKED,
    Status.BUNDLED,
    Status.HEALTHY,
    Status.RELEASED,
    Status.UNINSTALLED,
)
_BAD = (Status.FAILED, Status.REFUSED, Status.UNREACHABLE, Status.BROKEN)


def clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))


def status_text(status: str) -> Text:
    return Text(status, "green" if status in _GOOD else "red" if status in _BAD else "yellow")


def _table(
    reports: Sequence[HostReport], headings: Sequence[str], cells: Callable[[HostReport], tuple[str, ...]]
) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("Host", "Status", *headings):
        is_short = heading in ("Status", "Time") or (heading == "Host" and len(reports) <= grouping.FEW)
        table.add_column(heading, overflow="fold", no_wrap=is_short)
    for group in grouping.alike(reports, lambda report: (report.status, cells(report))):
        longest = [clock(max(report.seconds for report in group))] if "Time" in headings else []
        table.add_row(
            Text(grouping.title(group, most=3), "bold"),
            status_text(group[0].status),
            *(Text(printable(cell) or "-") for cell in (*cells(group[0]), *longest)),
        )
    return table


def _changes(report: HostReport) -> str:
    return str(sum(entry.outcome == "changed" for entry in report.steps))


def outcomes(reports: Sequence[HostReport]) -> Table:
    def cells(report: HostReport) -> tuple[str, ...]:
        stack = report.stack
        if report.target and report.status not in _GOOD:
            # What the host had when it was last read, not what it should have got.
            has = report.target.request.installed
            environments = ", ".join(environment.title for environment in has.environments.values())
            return str(has.driver.version) if has.driver else "", "", environments, _changes(report)
        return (
            stack.driver.number if stack else "",
            str(stack.toolkit.cuda) if stack and stack.toolkit else "",
            ", ".join(environment.title for environment in stack.environments) if stack else "",
            _changes(report),
        )

    return _table(reports, ("Driver", "Toolkit", "Environments", "Changes", "Time"), cells)


def status(console: Console, reports: Sequence[HostReport], differences: Sequence[Difference] = ()) -> None:
    troubled = [report for report in reports if report.error or report.conflicts]
    headings = ("System", "Cards", "Driver", "CUDA", "Frameworks", "Drift", "Reboot", "Health")
    table = _table(reports, headings, lambda r: _found(r) if r.summary else ("",) * len(headings))
    table.collapse_padding, table.show_edge = True, False
    if console.measure(table, options=console.options.update_width(10_000)).maximum <= console.width:
        console.print(table)
    else:
        _status_records(console, [one for one in reports if one.summary or not (one.error or one.conflicts)])
    _show_differences(console, differences)
    for line in grouping.remarks(reports, lambda report: report.warnings):
        say(console, f"Note: {line}", "yellow")
    show_concerns(console, reports)
    for group in grouping.alike(troubled, lambda report: report.status, even_few=True):
        say(console, f"{grouping.title(group)}: {group[0].status}", "bold red")
        for line in grouping.errors(group):
            say(console, line, "red", 2)
    show_counts(console, reports)
    show_next_steps(console, reports)


def _status_records(console: Console, reports: Sequence[HostReport]) -> None:
    """For a terminal that is too narrow for the table."""
    for group in grouping.alike(reports, lambda report: (report.status, report.summary and _found(report))):
        console.print(
            Text.assemble((grouping.title(group, most=3), "bold"), ": ", status_text(group[0].status))
        )
        if group[0].summary:
            system, cards, driver, cuda, frameworks, *state = _found(group[0])
            has = (system, cards, driver and f"driver {driver}", cuda and f"CUDA {cuda}", frameworks)
            say(console, "; ".join(filter(None, has)), indent=2)
            labelled = zip(("Drift", "Reboot", "Health"), state, strict=True)
            if line := " ".join(f"{label}: {text}." for label, text in labelled if text):
                say(console, line, indent=2)


def _show_differences(console: Console, differences: Sequence[Difference]) -> None:
    """Groups that differ in the same way, such as a parent and its only child, are shown once."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for difference in differences:
        values = (
            f"  {value or 'none'}: {folded(names)}" for value, names in difference.hosts_by_value.items()
        )
        groups.setdefault((difference.field, *values), []).append(difference.group)
    for (field, *lines), names in groups.items():
        what = {"os": "system", "cuda": "CUDA version"}.get(field, field)
        say(console, f"The hosts of {listed(names)} differ in their {what}:", "yellow")
        for line in lines:
            say(console, line)


def _found(report: HostReport) -> tuple[str, ...]:
    found, count = report.summary, len(report.steps)
    assert found, "the host was not read"
    drift = [*([f"{count} step{'s' * (count > 1)}"] if count else []), *(["lock"] if report.moved else [])]
    drift += ["unverified"] * report.was_unverified
    return (
        found.os,
        ", ".join(found.cards),
        (found.driver or "") + (" (update)" if report.update else ""),
        ", ".join(found.cuda),
        ", ".join(found.frameworks),
        ", ".join(drift),
        "pending" if found.pending_reboot else "",
        verdict(report.health),
    )
