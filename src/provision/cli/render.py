"""Plans and outcomes, for people."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from provision.cli.console import say
from provision.cli.diagnosis import show_findings
from provision.engine.report import HostReport, Status
from provision.platforms.steps import InstallPackages, Reboot, Step, WriteFile, removals_of
from provision.solver import Stack
from provision.solver.stack import Suggestion
from provision.text import listed, printable, size

_GOOD = (Status.CONVERGED, Status.VERIFIED, Status.INSTALLED, Status.LOCKED, Status.HEALTHY, Status.RELEASED)
_BAD = (Status.FAILED, Status.REFUSED, Status.UNREACHABLE, Status.BROKEN)


def clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))


def status_text(status: str) -> Text:
    return Text(status, "green" if status in _GOOD else "red" if status in _BAD else "yellow")


def stack_lines(stack: Stack) -> Iterator[str]:
    yield str(stack.driver)
    if stack.toolkit:
        yield str(stack.toolkit)
    for environment in stack.environments:
        yield f"{environment}, {'adopted from' if environment.adopted else 'in'} {environment.path}"


def suggestion_text(suggestion: Suggestion) -> str:
    given = (
        f"{n}={v if isinstance(v, bool) else json.dumps(v)}" for n, v in suggestion.items() if v is not None
    )
    dropped = [name for name, value in suggestion.items() if value is None]
    return ", ".join([*given, *([f"without {listed(dropped)}"] if dropped else [])])


def advice(
    console: Console, conflicts: Iterable[str], suggestions: Iterable[str], warnings: Iterable[str]
) -> None:
    for conflict in conflicts:
        say(console, conflict, "red", 2)
    for suggestion in suggestions:
        say(console, f"This would work: {suggestion}", indent=2)
    for warning in warnings:
        say(console, f"Note: {warning}", "yellow", 2)


def _heading(console: Console, report: HostReport) -> None:
    console.print(Text.assemble((report.name, "bold"), ": ", status_text(report.status)))


def _remarks(console: Console, report: HostReport) -> None:
    if report.error:
        say(console, report.error, "red", 2)
    show_findings(console, report.findings, 2)
    advice(console, report.conflicts, map(suggestion_text, report.suggestions), report.warnings)
    if report.leftovers:
        say(console, "No longer in the inventory:", indent=2)
    for leftover in report.leftovers:
        fate = f"kept, since {leftover.kept_because}" if leftover.kept_because else "--prune removes it"
        say(console, f"{leftover.title} ({leftover.measure}): {fate}", "dim", 4)


def _step(console: Console, number: int, step: Step) -> None:
    say(
        console, f"{number}. {step.name}: {step.reason}", "bold yellow" if isinstance(step, Reboot) else "", 2
    )
    if isinstance(step, WriteFile):
        say(console, step.path, "dim", 7)
    if isinstance(step, InstallPackages):
        figures = f" ({size(step.download)} to download)" if step.download else ""
        say(console, " ".join((*step.swap.pinning, *step.packages)) + figures, "dim", 7)
        if step.swap.removes_runfile:
            say(
                console,
                "REMOVES the driver that was installed from a .run file; needs --replace-existing",
                "bold red",
                7,
            )
    if removes := removals_of(step):
        say(console, f"REMOVES {' '.join(removes)}", "bold red", 7)


def plans(console: Console, reports: Sequence[HostReport]) -> None:
    for report in reports:
        _heading(console, report)
        for line in stack_lines(report.stack) if report.stack else ():
            say(console, line, "cyan", 2)
        for number, entry in enumerate(report.steps, 1):
            _step(console, number, entry.step)
        for deploy in report.deploys:
            say(console, f"{deploy.name}: {deploy.reason}", indent=2)
        _remarks(console, report)
        console.print()
    counts = Counter(report.status for report in reports)
    say(
        console,
        f"{len(reports)} host{'s' * (len(reports) != 1)}: "
        + ", ".join(f"{n} {status}" for status, n in counts.items()),
    )
    if licences := dict.fromkeys(
        e.step.licence for report in reports for e in report.steps if e.step.licence
    ):
        say(console, f"Applying this accepts {listed(licences)}.")
    if rebooting := [report.name for report in reports if report.reboots]:
        say(console, f"A reboot is needed on {listed(rebooting)}.", "yellow")


def diagnoses(console: Console, reports: Sequence[HostReport]) -> None:
    for report in reports:
        _heading(console, report)
        _remarks(console, report)


def outcomes(console: Console, reports: Sequence[HostReport], activation_lead: str = "To activate") -> None:
    for report in reports:
        if report.checks or report.error or report.conflicts or report.warnings or report.leftovers:
            _heading(console, report)
            for check in report.checks:
                versions = ", ".join(f"{name} {version}" for name, version in check.versions.items())
                line = f"{'ok    ' if check.ok else 'FAILED'} stage {check.stage} on {check.gpu}"
                say(console, f"{line}: {versions}" if versions else line, "" if check.ok else "red", 2)
            _remarks(console, report)
    console.print(_table(reports))
    for folder in {report.log.parent for report in reports if report.log}:
        say(console, f"Logs: {folder}", "dim")
    _activation(console, reports, activation_lead)


def _table(reports: Sequence[HostReport]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("Host", "Status", "Driver", "Toolkit", "Environments", "Changes", "Time"):
        table.add_column(heading, overflow="fold", no_wrap=heading in ("Host", "Status", "Time"))
    for report in reports:
        stack = report.stack
        cells = [
            str(stack.driver.version or stack.driver.branch) if stack else "",
            str(stack.toolkit.cuda) if stack and stack.toolkit else "",
            ", ".join(environment.title for environment in stack.environments) if stack else "",
            str(sum(entry.outcome == "changed" for entry in report.steps)),
            clock(report.seconds),
        ]
        table.add_row(
            Text(report.name, "bold"),
            status_text(report.status),
            *(Text(printable(cell) or "-") for cell in cells),
        )
    return table


def _activation(console: Console, reports: Sequence[HostReport], lead: str) -> None:
    hosts = defaultdict(list)
    for report in reports:
        for name, command in report.activation.items():
            hosts[name, command].append(report.name)
    for (name, command), names in hosts.items():
        say(console, f"{lead} {name} on {listed(names)}:")
        console.print(Text(f"  {printable(command)}", "bold"), soft_wrap=True)
