"""The commands that take an inventory."""

import getpass
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from provision.catalog import UnknownName
from provision.cli import render, tables
from provision.cli.change import Change
from provision.cli.console import messages, results, say
from provision.cli.display import make_display
from provision.cli.inventories import load_hosts
from provision.cli.parameters import PARALLEL
from provision.controller.log import new_log_folder
from provision.controller.wheels import UvIndex
from provision.engine.consent import Consent, Rollout
from provision.engine.lock_file import LockWriter
from provision.engine.offline import plan_offline, solve_offline
from provision.engine.report import HostReport, exit_code
from provision.engine.solving import SolveOptions
from provision.engine.status import Status
from provision.engine.summary import differences
from provision.problems import InvalidInput, Problem
from provision.solver.lock.file import lock_path, read_lock, rivals_for_lock
from provision.spec.inventory import Inventory
from provision.spec.models import LOCAL
from provision.text import folded, listed, printable_json

if TYPE_CHECKING:
    from provision.cli.report.export import Export
    from provision.engine.converge import Goal
    from provision.engine.fleet import Fleet


class Invocation:
    """One command on one inventory. Each public method returns the exit code."""

    def __init__(
        self,
        source: Path | Inventory,
        limit: Sequence[str] | None,
        as_json: bool,
        log_dir: Path | None,
        parallel: int = PARALLEL,
        verbose: bool = False,
    ) -> None:
        self._plans = partial(render.plans, verbose=verbose)
        self.inventory = load_hosts(source, limit) if isinstance(source, Path) else source
        self.is_limited, self.lock_path = bool(limit), lock_path(self.inventory.path)
        self.locked = read_lock(self.lock_path)
        for rival in rivals_for_lock(self.inventory.path):
            note = (
                f"Note: {self.lock_path.name} is used for {self.inventory.path.name}. "
                f"If it was written for {rival.name}, rename it to {rival.name}.lock."
            )
            say(messages(), note, "yellow")
        self.as_json, self.log_dir, self.parallel = as_json, log_dir, parallel
        self.display = make_display([host.name for host in self.inventory.hosts])

    def plan(self, change: Change, check: bool, offline: bool, as_os: str | None) -> int:
        change.check_flags({"--offline": offline, "--as-os": bool(as_os)})
        try:
            system = self.inventory.catalog.system(as_os) if as_os else None
        except UnknownName as error:
            raise InvalidInput([Problem(str(error), field="--as-os")]) from None
        options = replace(change.solve_options(self.locked), as_os=system)
        if offline:
            reports = plan_offline(self.inventory, options)
        else:
            with self._fleet("plan", change.without_gpu) as fleet, self.display:
                fleet.plan_with_obstacles(change.goal(options, self.inventory))
            reports = fleet.reports
        if not self.is_limited and (gone := self.locked.keys() - {report.name for report in reports}):
            note = f"Note: the lock still has {listed(sorted(gone))}, which `provision lock` would drop."
            say(messages(), note, "yellow")
        self._print(reports, self._plans)
        return exit_code(reports, drift_matters=check)

    def apply(self, change: Change, consent: Consent, rollout: Rollout, yes: bool) -> int:
        change.check_flags({})
        goal = change.goal(change.solve_options(self.locked), self.inventory)
        with self._fleet("apply", change.without_gpu, consent) as fleet:
            changing = self._confirmed_plan(fleet, goal, yes, "Change {}, and accept these licences?")
            questions = " ".join(() if yes or consent.reboot else _reboot_questions(changing))
            if questions and self._confirm(questions):
                fleet.allow_reboots()
            try:
                with self.display:
                    fleet.apply(goal, rollout)
            except KeyboardInterrupt:
                for run in fleet.ready:
                    run.interrupt()
                self._conclude(fleet.reports)
                raise
        writer = LockWriter(self.inventory.path, self.display.show)
        with self.display:
            reports = writer.record_verified(fleet.reports)
        if writer.has_written:
            say(messages(), f"Wrote {self.lock_path}")
        return self._conclude(reports)

    def release(self, yes: bool) -> int:
        from provision.engine.goals.release import Release

        with self._fleet("release", without_gpu=True, consent=Consent()) as fleet:
            self._confirmed_plan(fleet, Release(), yes, "Release {}?")
            with self.display:
                fleet.apply(Release(), Rollout())
        if any(report.status == Status.RELEASED for report in fleet.reports):
            say(messages(), "Upgrade the operating system now, and then run `provision apply`.")
        return self._conclude(fleet.reports)

    def uninstall(self, with_driver: bool, consent: Consent, yes: bool, dry_run: bool) -> int:
        from provision.engine.goals.uninstall import Uninstall

        goal = Uninstall(with_driver, self.inventory.unselected)
        if dry_run:
            with self._fleet("uninstall", without_gpu=True) as fleet, self.display:
                fleet.plan_with_obstacles(goal)
            self._print(fleet.reports, self._plans)
            return exit_code(fleet.reports)
        with self._fleet("uninstall", without_gpu=True, consent=consent) as fleet:
            self._confirmed_plan(fleet, goal, yes, "Remove all this from {}?")
            with self.display:
                fleet.apply(goal, Rollout())
        return self._conclude(fleet.reports)

    def status(self, without_gpu: bool, export: "Export | None" = None) -> int:
        with self._fleet("status", without_gpu) as fleet, self.display:
            fleet.status(SolveOptions(without_gpu, self.locked, index=UvIndex()))
        summaries = {report.name: report.summary for report in fleet.reports if report.summary}
        found = list(differences(self.inventory.hosts, summaries))
        more = {"differences": [difference.to_json() for difference in found]}
        if export:
            export.write(self.inventory, list(map(self._with_os_edit, fleet.reports)), found)
        else:
            self._print(fleet.reports, partial(tables.status, differences=found), more)
        return exit_code(fleet.reports)

    def lock(self, offline: bool, upgrade: bool, without_gpu: bool) -> int:
        options = SolveOptions(without_gpu, self.locked, afresh=upgrade, index=UvIndex())
        if offline:
            reports = solve_offline(self.inventory, options)
        else:
            with self._fleet("lock", without_gpu) as fleet, self.display:
                fleet.solve(options)
            reports = fleet.reports
        keep_only = None if self.is_limited else {host.name for host in self.inventory.hosts}
        writer = LockWriter(self.inventory.path, self.display.show)
        try:
            with self.display:
                reports = writer.lock(reports, keep_only)
        except OSError as error:
            raise InvalidInput(
                [Problem(f"cannot be written: {error.strerror}", str(self.lock_path))]
            ) from None
        self._print(reports, self._plans)
        if not self.as_json:
            say(
                results(),
                f"Wrote {self.lock_path}" if writer.has_written else f"No change to {self.lock_path}",
            )
        return exit_code(reports)

    def verify(self, deep: bool = False) -> int:
        with self._fleet("verify", without_gpu=False) as fleet:
            with self.display:
                fleet.solve(SolveOptions(lock=self.locked, index=UvIndex()), health=True)
            fleet.gain_root(_ask_password)
            with self.display:
                fleet.verify(deep)
        return self._conclude(fleet.reports)

    def _fleet(
        self, command: str, without_gpu: bool, consent: Consent | None = None
    ) -> AbstractContextManager["Fleet"]:
        # Importing pyinfra is slow, and --offline does not need it.
        from provision.engine.fleet import open_fleet

        return open_fleet(
            self.inventory.hosts,
            self.inventory.catalog,
            new_log_folder(command, self.log_dir),
            self.display.show,
            without_gpu=without_gpu,
            consent=consent,
            parallel=self.parallel,
            folder=self.inventory.path.absolute().parent,
        )

    def _confirmed_plan(self, fleet: "Fleet", goal: "Goal", yes: bool, question: str) -> list[HostReport]:
        """Plans, shows the plan, and asks. Returns the hosts that are to change."""
        with self.display:
            # With --yes nobody reads the plan first, and the run itself reports its obstacles.
            (fleet.plan if yes else fleet.plan_with_obstacles)(goal)
        fleet.gain_root(_ask_password)
        if changing := fleet.changing:
            self._plans(messages(), fleet.reports)
            if not (yes or self._confirm(question.format(folded(run.report.name for run in changing)))):
                for run in changing:
                    run.skip()
        return [run.report for run in fleet.changing]

    def _confirm(self, question: str) -> bool:
        if not sys.stdin.isatty():
            problem = Problem(
                "the plan has changes, and there is no terminal to confirm them on: pass --yes", field="--yes"
            )
            raise InvalidInput([problem])
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def _conclude(self, reports: Sequence[HostReport]) -> int:
        self._print(reports, render.outcomes)
        return exit_code(reports)

    def _print(
        self,
        reports: Sequence[HostReport],
        show: Callable[[Console, Sequence[HostReport]], None],
        more_json: Mapping[str, object] | None = None,
    ) -> None:
        reports = list(map(self._with_os_edit, reports))
        if self.as_json:
            print_json(reports, more_json)
        else:
            show(results(), reports)

    def _with_os_edit(self, report: HostReport) -> HostReport:
        """Names the line to change, for a host that has been upgraded since the inventory was written."""
        found = next((suggestion.get("os") for suggestion in report.suggestions), None)
        if not (found and report.is_not_as_declared):
            return report
        old = next(host.os for host in self.inventory.hosts if host.name == report.name)
        place = self.inventory.os_places.get(report.name)
        edit = f'If the host was upgraded on purpose, change os="{old}" to os="{found}" at {place}.'
        return replace(report, conflicts=(*report.conflicts, edit))


def _reboot_questions(changing: Sequence[HostReport]) -> Iterator[str]:
    if remote := [report.name for report in changing if report.reboots and report.name != LOCAL]:
        yield f"Reboot {folded(remote)} when ready?"
    if any(report.name == LOCAL and report.replaces_loaded_driver for report in changing):
        yield "Will you reboot this machine afterwards? Its GPU will not work until then."


def print_json(reports: Sequence[HostReport], more: Mapping[str, object] | None = None) -> None:
    document = {"hosts": [report.to_json() for report in reports], **(more or {})}
    print(json.dumps(printable_json(document), indent=2))


def _ask_password(hosts: Sequence[str]) -> str | None:
    if not sys.stdin.isatty():
        return None
    return getpass.getpass(f"sudo password for {folded(hosts)} (press Enter to skip): ") or None
