"""`provision bundle`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from provision.bundle.filling import Filling, opened
from provision.cli import grouping, tables
from provision.cli.change import Change
from provision.cli.commands import Invocation
from provision.cli.console import messages, say
from provision.cli.display import make_display
from provision.engine.events import Began, Finished, Progressed
from provision.engine.goals.apply import Apply
from provision.engine.goals.bundles import Fill
from provision.engine.lock_file import LockWriter
from provision.engine.offline import fill_offline, solve_offline
from provision.engine.report import HostReport, exit_code
from provision.engine.solving import SolveOptions
from provision.engine.status import Status
from provision.problems import InvalidInput, Problem
from provision.solver.lock.file import lock_text
from provision.text import counted, listed, shortened, size

_PACKAGE = re.compile(r"[A-Za-z0-9][\w.+~:=^-]*", re.ASCII)
_DOWNLOAD = "bundle"  # its line of the display


class Bundling(Invocation):
    def bundle(self, folder: Path, change: Change, offline: bool, added: Sequence[str]) -> int:
        change.check_flags({"--offline": offline})
        more = [name for text in added for name in text.replace(",", " ").split()]
        if wrong := [name for name in more if not _PACKAGE.fullmatch(name)]:
            raise InvalidInput([Problem(f"{wrong[0]!r} is not the name of a package", field="--add")])
        if offline:
            self.inventory.require_declared("--offline")
        with opened(folder) as filling:
            fill, options = Fill(filling, more), change.solve_options({**filling.lock, **self.locked})
            reports = self._plan_offline(fill, options) if offline else self._plan_on_hosts(fill, options)
            failures = _download(filling)
            filling.manifest.is_offline = offline
            reports = [
                _concluded(one, [failures[n] for n in fill.awaited.get(one.name, ()) if n in failures])
                for one in reports
            ]
            notes = _finish(filling, reports)
        unknown = [name for name in more if name not in fill.found]
        if unknown and exit_code(reports):
            notes.append(
                f"--add: {listed(unknown)} was not found. Check the spelling, "
                "unless only the hosts that failed can have that."
            )
        elif unknown:
            # As an error, since the lack would otherwise show only at the isolated site.
            why = (
                f"the bundle was written without {listed(unknown)}. Check the spelling: "
                "either the hosts' package sources lack that, or no host needs any system package"
            )
            raise InvalidInput([Problem(why, field="--add")])
        entries = set(filling.manifest.files.values())
        figures = {
            "files": len(entries),
            "bytes": sum(one.size for one in entries),
            "fetched": filling.fetched,
        }
        self._print(reports, _show, {"bundle": {"folder": str(folder), **figures}})
        say(
            messages(),
            f"{folder} has {len(entries)} files, of {size(figures['bytes'])}. "
            f"This run fetched {size(filling.fetched)}.",
        )
        for note in notes:
            say(messages(), f"Note: {note}", "yellow")
        return exit_code(reports)

    def _plan_offline(self, fill: Fill, options: SolveOptions) -> list[HostReport]:
        with self.display:
            locked, options = self._lock(fill.filling, solve_offline(self.inventory, options), options)
            hosts = [
                host
                for host, one in zip(self.inventory.hosts, locked, strict=True)
                if one.status == Status.LOCKED
            ]
            planned = {}
            for host in hosts:
                self.display.show(Began(host.name, "Listing the files that the host needs"))
                (planned[host.name],) = fill_offline(replace(self.inventory, hosts=(host,)), options, fill)
                self.display.show(Finished(host.name, planned[host.name].status))
        return [planned.get(report.name, report) for report in locked]

    def _plan_on_hosts(self, fill: Fill, options: SolveOptions) -> list[HostReport]:
        with self._fleet("bundle", options.without_gpu) as fleet, self.display:
            fleet.solve(options)
            locked, options = self._lock(fill.filling, fleet.reports, options)
            fleet.runs = [
                run for run, one in zip(fleet.runs, locked, strict=True) if one.status == Status.LOCKED
            ]
            fleet.plan(Apply(options, bundle=fill))
        planned = {report.name: report for report in fleet.reports}
        return [planned.get(report.name, report) for report in locked]

    def _lock(
        self, filling: Filling, solved: Sequence[HostReport], options: SolveOptions
    ) -> tuple[list[HostReport], SolveOptions]:
        """The bundle gets a lock of its own, since no index can be asked where it is used."""
        reports, entries = LockWriter(self.inventory.path, self.display.show).entries(solved)
        filling.manifest.lock = lock_text({**filling.lock, **entries})
        return reports, replace(options, lock=entries)


def _finish(filling: Filling, reports: Sequence[HostReport]) -> list[str]:
    """A bundle is not replaced by one that fails a host which it had served. Returns notes."""
    served, bundled = filling.earlier.lock, {one.name for one in reports if one.status == Status.BUNDLED}
    lost = [one.name for one in reports if one.name in served and one.name not in bundled]
    if lost or not bundled:
        filling.leave_unfinished()
        state = "The earlier bundle stays in use" if served else "The bundle is not finished"
        others = f", or leave out {shortened(lost)} with --limit" * bool(lost and bundled)
        return [f"{state}. What was fetched is kept. Run the command again to continue{others}."]
    filling.manifest.lock = lock_text({n: e for n, e in filling.lock.items() if n in bundled or n in served})
    filling.finish()
    if (left_out := sorted(served.keys() - bundled)) and filling.has_newer_indexes:
        return [
            f"The package indexes are newer now, and this run left out {shortened(left_out)}. "
            "Run it for those hosts too, or the bundle may lack their packages."
        ]
    return [] if filling.manifest.files else ["The bundle is empty, since these hosts lack nothing."]


def _download(filling: Filling) -> dict[str, str]:
    if not filling.queue:
        return {}
    total, count = filling.queued_size(), len(filling.queue)
    say(messages(), f"To download: {size(total)}, in {counted(count, 'file')}.")
    filling.require_space(total)
    with make_display([_DOWNLOAD]) as display:
        display.show(Began(_DOWNLOAD, "Downloading"))
        return filling.fetch_queue(
            lambda done: display.show(
                Progressed(_DOWNLOAD, f"{size(done)} of {size(total)}", min(done / (total or 1), 1))
            )
        )


def _concluded(report: HostReport, failures: Sequence[str]) -> HostReport:
    report = replace(report, steps=())
    if failures:
        others = f", nor could {len(failures) - 1} more" * (len(failures) > 1)
        return report.failed(f"{failures[0]}{others}. Run the command again to continue")
    return replace(report, status=Status.BUNDLED) if report.status.can_go_on else report


def _show(console: Console, reports: Sequence[HostReport]) -> None:
    for group in grouping.alike(reports, lambda report: report.status):
        console.print(f"{grouping.title(group)}:", tables.status_text(group[0].status), markup=False)
        for line in grouping.errors(group):
            say(console, line, "red", 2)
        for line in grouping.remarks(group, lambda report: report.warnings):
            say(console, f"Note: {line}", "yellow", 2)
