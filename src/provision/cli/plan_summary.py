"""The end of a command's output: what a person must weigh, and what to do next."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from rich.console import Console

from provision.cli.console import say
from provision.engine.report import HostReport
from provision.engine.status import Status
from provision.planner.bundle_steps import CopyFromBundle
from provision.planner.effects import Disturbs
from provision.planner.steps import BuildEnvironment, Step
from provision.planner.windows.steps import InstallDriver
from provision.text import counted, folded, listed, size

_WORDING = {Status.CHANGES: "to change", Status.CONVERGED: "up to date"}
_NAMED = 3


def show_counts(console: Console, reports: Sequence[HostReport]) -> None:
    (first, count), *others = Counter(
        _WORDING.get(report.status, report.status) for report in reports
    ).items()
    say(
        console,
        ", ".join([f"{counted(count, 'host')} {first}", *(f"{n} {what}" for what, n in others)]) + ".",
        "bold",
    )


def show_summary(console: Console, reports: Sequence[HostReport]) -> None:
    show_counts(console, reports)
    for label, text, style in _lines(reports):
        say(console, f"{label + ':':<11}{text}", style, 2, hanging=11)


def show_next_steps(console: Console, reports: Sequence[HostReport]) -> None:
    """Errors that come from a host's own programs name no remedy, so this says what to do about them."""
    if names := [report.name for report in reports if report.status == Status.UNREACHABLE]:
        say(console, f"Check that you can log in to {folded(names)}, and run the command again.")
    if logs := {one.name: one.log for one in reports if one.status == Status.FAILED and one.log}:
        first, *others = logs.values()
        where = f"their logs in {first.parent}" if others else first
        say(console, f"To see what ran on {folded(logs)}, read {where}. Fix the cause, and try again.")


def _lines(reports: Sequence[HostReport]) -> Iterator[tuple[str, str, str]]:
    def hosts_with(applies: Callable[[Step], object]) -> str:
        names = [report.name for report in reports if any(applies(entry.step) for entry in report.steps)]
        return _hosts(names) if names else ""

    steps = [entry.step for report in reports for entry in report.steps]
    if removed := sorted({name for step in steps for name in step.effects.removes}):
        what = (
            listed(removed) if len(removed) <= _NAMED else f"{len(removed)} packages, such as {removed[0]},"
        )
        yield "Removes", f"{what} on {hosts_with(lambda step: step.effects.removes)}", "bold red"
    if hosts := hosts_with(lambda step: step.effects.removes_handmade_driver):
        yield "Removes", f"a driver that was installed by hand, on {hosts}", "bold red"
    if hosts := hosts_with(lambda step: step.effects.deletes and not step.effects.keeps_copy):
        yield "Deletes", f"provision's environments and tools on {hosts}", "bold red"
    if hosts := hosts_with(lambda step: step.effects.reboots and not step.effects.is_fallback):
        yield "Reboots", hosts, "yellow"
    if hosts := hosts_with(lambda step: step.effects.reboots and step.effects.is_fallback):
        yield "Reboots", f"only if the change turns out to need it: {hosts}", "yellow"
    if hosts := hosts_with(
        lambda step: step.effects.disturbs != Disturbs.NOBODY and not step.effects.is_fallback
    ):
        yield "Disturbs", f"no GPU job can run meanwhile on {hosts}", "yellow"
    if downloads := _downloads(steps):
        yield "Downloads", downloads, ""
    by_kind = defaultdict(list)
    for report in reports:
        for kind in {obstacle.kind.value for obstacle in report.obstacles}:
            by_kind[kind].append(report.name)
    for kind, names in sorted(by_kind.items()):
        yield "Obstacle", f"{kind} on {_hosts(names)}", "yellow"
    if licences := dict.fromkeys(step.licence for step in steps if step.licence):
        yield "Accepts", listed(licences), ""


def _hosts(names: Sequence[str]) -> str:
    return f"{folded(names, _NAMED)} ({len(names)} hosts)" if len(names) > _NAMED else listed(names)


def _downloads(steps: Sequence[Step]) -> str:
    """Only a host's package manager gives sizes."""
    total, unknown = (
        sum(step.download or 0 for step in steps),
        sum(bool(s.names and not s.download) for s in steps),
    )
    parts = [f"{size(total)} of system packages"] if total else ["system packages"] * bool(unknown)
    parts += ["drivers for Windows"] * any(isinstance(step, InstallDriver) for step in steps)
    is_bundled = any(isinstance(step, CopyFromBundle) for step in steps)
    if is_bundled:
        return f"none; at most {size(total)} is copied from the bundle"
    if builds := sum(isinstance(step, BuildEnvironment) for step in steps):
        parts.append(f"the wheels of {counted(builds, 'environment')}")
    return listed(parts) if parts else ""
