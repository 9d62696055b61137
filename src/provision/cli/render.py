"""Prints plans and outcomes as text."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from rich.console import Console
from rich.text import Text

from provision.cli import grouping, tables
from provision.cli.console import advice, say
from provision.cli.diagnosis import show_findings
from provision.cli.health import show_health
from provision.cli.plan_summary import show_next_steps, show_summary
from provision.cli.tables import status_text
from provision.engine.report import HostReport
from provision.planner.leftovers import Leftover
from provision.planner.steps import Step
from provision.solver import Stack
from provision.solver.stack import Suggestion
from provision.text import counted, folded, listed, printable, size


def stack_lines(stack: Stack) -> Iterator[str]:
    yield str(stack.driver)
    if stack.toolkit:
        yield str(stack.toolkit)
    for environment in stack.environments:
        yield f"{environment}, {'adopted from' if environment.adopted else 'in'} {environment.path}"
        if environment.other_packages:
            yield f"  {environment.package_list}"


def suggestion_text(suggestion: Suggestion) -> str:
    given = (
        f"{n}={v if isinstance(v, bool) else json.dumps(v)}" for n, v in suggestion.items() if v is not None
    )
    dropped = [name for name, value in suggestion.items() if value is None]
    return ", ".join([*given, *([f"without {listed(dropped)}"] if dropped else [])])


def _heading(console: Console, group: Sequence[HostReport]) -> None:
    console.print(Text.assemble((grouping.title(group), "bold"), ": ", status_text(group[0].status)))


def _verdict(report: HostReport) -> Hashable:
    """What hosts must share to be shown together, besides their steps or checks."""
    return report.status, tuple(report.conflicts), repr(report.findings), repr(report.suggestions)


def _remarks(console: Console, group: Sequence[HostReport], every: bool = False) -> None:
    first = group[0]
    for error in grouping.remarks(group, lambda report: [report.error] if report.error else [], every):
        say(console, error, "red", 2)
    show_findings(console, first.findings, 2)
    show_health(console, group)
    warnings = grouping.remarks(group, lambda report: report.warnings, every)
    advice(console, first.conflicts, map(suggestion_text, first.suggestions), warnings)
    if leftovers := grouping.remarks(group, lambda r: list(map(_leftover_text, r.leftovers)), every):
        say(console, "No longer in the inventory:", indent=2)
        say(console, "\n".join(leftovers), "dim", 4)


def _leftover_text(leftover: Leftover) -> str:
    fate = f"kept, since {leftover.kept_because}" if leftover.kept_because else "--prune removes it"
    return f"{leftover.title} ({leftover.measure}): {fate}"


def _plan_of(report: HostReport) -> Hashable:
    steps = [*(entry.step for entry in report.steps), *report.hooks]
    work = ((s.name, s.reason, s.detail, s.effects.removes) for s in steps)
    return _verdict(report), tuple(stack_lines(report.stack)) if report.stack else (), tuple(work)


def _step(console: Console, number: int, step: Step) -> None:
    effects = step.effects
    say(console, f"{number}. {step.name}: {step.reason}", "bold yellow" if effects.reboots else "", 2)
    if step.detail:
        say(
            console,
            step.detail + (f" ({size(step.download)} to download)" if step.download else ""),
            "dim",
            7,
        )
    if effects.removes_handmade_driver:
        say(
            console,
            "REMOVES the driver that was installed from a .run file; needs --replace-existing",
            "bold red",
            7,
        )
    if effects.removes:
        say(console, f"REMOVES {' '.join(effects.removes)}", "bold red", 7)


def plans(console: Console, reports: Sequence[HostReport], verbose: bool = False) -> None:
    """For a few hosts, or if `verbose`, with every step and its reason."""
    is_whole = verbose or len(reports) <= grouping.FEW
    for group in grouping.alike(reports, _plan_of if is_whole else _outline_of, even_few=True):
        _heading(console, group)
        (_whole_plan if is_whole else _outline)(console, group)
        console.print()
    show_summary(console, reports)
    if not is_whole and any(report.steps for report in reports):
        say(console, "--verbose shows each step with its reason.", "dim")
    show_next_steps(console, reports)


def _whole_plan(console: Console, group: Sequence[HostReport]) -> None:
    report = group[0]
    for line in stack_lines(report.stack) if report.stack else ():
        say(console, line, "cyan", 2)
    for number, entry in enumerate(report.steps, 1):
        _step(console, number, entry.step)
    for hook in report.hooks:
        say(console, f"{hook.name}: {hook.reason}", indent=2)
    _obstacles(console, group, every=True)
    _remarks(console, group, every=True)


def _obstacles(console: Console, group: Sequence[HostReport], every: bool = False) -> None:
    for line in grouping.remarks(group, lambda report: [one.describe() for one in report.obstacles], every):
        say(console, f"Obstacle: {line}.", "yellow", 2)


def _stack_outline(report: HostReport) -> str:
    if not (report.target and report.stack):
        return ""
    stack = report.stack
    parts = [
        f"driver {stack.driver.number}",
        *([f"CUDA toolkit {stack.toolkit.cuda}"] if stack.toolkit else []),
    ]
    return f"{report.target.request.system.name}: " + ", ".join(
        [*parts, *(e.title for e in stack.environments)]
    )


def _main_steps(report: HostReport) -> tuple[str, ...]:
    """Without the settings and protections that go with every installation."""
    steps = [entry.step for entry in report.steps]
    main = (
        s
        for s in steps
        if s.names or s.licence or s.effects.removes or s.effects.disturbs or s.effects.undo.environment
    )
    return tuple(dict.fromkeys(step.name for step in [*main, *report.hooks] or steps[:2]))


def _outline_of(report: HostReport) -> Hashable:
    return _verdict(report), _stack_outline(report), _main_steps(report)


def _outline(console: Console, group: Sequence[HostReport]) -> None:
    report, counts = group[0], sorted({len(one.steps) for one in group})
    if stack := _stack_outline(report):
        say(console, stack, "cyan", 2)
    for name in _main_steps(report):
        say(console, f"+ {name}", indent=2)
    if counts[-1]:
        steps = f"{counts[0]} to {counts[-1]} steps" if counts[1:] else counted(counts[0], "step")
        say(console, f"{steps} in all", "dim", 2)
    _obstacles(console, group)
    _remarks(console, group)


def diagnoses(console: Console, reports: Sequence[HostReport]) -> None:
    for group in grouping.alike(reports, _verdict):
        _heading(console, group)
        _remarks(console, group)


def outcomes(console: Console, reports: Sequence[HostReport], activation_lead: str = "To activate") -> None:
    eventful = [
        r for r in reports if r.checks or r.health or r.error or r.conflicts or r.warnings or r.leftovers
    ]
    for group in grouping.alike(eventful, lambda report: (_verdict(report), repr(report.checks))):
        _heading(console, group)
        for check in group[0].checks:
            versions = ", ".join(f"{name} {version}" for name, version in check.versions.items())
            line = f"{'ok    ' if check.ok else 'FAILED'} stage {check.stage} on {check.gpu}"
            say(console, f"{line}: {versions}" if versions else line, "" if check.ok else "red", 2)
        _remarks(console, group)
    console.print(tables.outcomes(reports))
    for folder in {report.log.parent for report in reports if report.log}:
        say(console, f"Logs: {folder}", "dim")
    show_next_steps(console, reports)
    _activation(console, reports, activation_lead)


def _activation(console: Console, reports: Sequence[HostReport], lead: str) -> None:
    hosts = defaultdict(list)
    for report in reports:
        for name, command in report.activation.items():
            hosts[name, command].append(report.name)
    for (name, command), names in hosts.items():
        say(console, f"{lead} {name} on {folded(names)}:")
        console.print(Text(f"  {printable(command)}", "bold"), soft_wrap=True)
