"""The trial of one twin: apply, reboot, check the kernel modules, and apply again."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from provision.catalog import Catalog
from provision.engine.consent import Consent, Rollout
from provision.engine.context import Context
from provision.engine.events import Listener
from provision.engine.fleet import Fleet, open_fleet
from provision.engine.goals.apply import Apply
from provision.engine.report import HostReport
from provision.engine.results import Outcome
from provision.engine.solving import SolveOptions
from provision.operations.errors import StepFailed
from provision.planner.steps import RunHook
from provision.planner.target import Target
from provision.spec import Host
from provision.testbed import TwinError
from provision.testbed.record import Record
from provision.text import listed


class _StageFailed(Exception):
    """Marks a stage as failed in the record. The report says why."""


@dataclass
class Trial:
    twin: Host
    catalog: Catalog
    options: SolveOptions
    folder: Path  # the inventory's
    logs: Path
    emit: Listener
    record: Record

    def run(self, has_own_kernel: bool) -> HostReport:
        with self.fleet(may_reboot=has_own_kernel) as fleet, suppress(_StageFailed):
            with self.record.stage("apply"):
                fleet.plan(Apply(self.options))
                self.apply(fleet)
                _expect_passed(fleet)
            if has_own_kernel:
                with self.record.stage("reboot"):
                    fleet.each(fleet.runs, reboot_twin)
                    _expect_passed(fleet)
        (report,) = fleet.reports
        return self._again(report, has_own_kernel) if report.status.has_passed else report

    @contextmanager
    def fleet(self, may_reboot: bool) -> Iterator[Fleet]:
        with open_fleet(
            [self.twin],
            self.catalog,
            self.logs,
            self.emit,
            without_gpu=self.options.without_gpu,
            consent=Consent(may_reboot),
            folder=self.folder,
        ) as fleet:
            try:
                yield fleet
            finally:
                # A connection would otherwise stay open for a next run, and outlive the twin.
                for run in fleet.runs:
                    run.context.connection.close()

    def apply(self, fleet: Fleet) -> None:
        fleet.gain_root(lambda hosts: None)
        fleet.apply(Apply(self.options), Rollout())

    def _again(self, first: HostReport, has_own_kernel: bool) -> HostReport:
        has_modules = has_own_kernel and self.catalog.system(self.twin.os or "").platform == "linux"
        try:
            with self.fleet(may_reboot=False) as fleet:
                if has_modules:
                    with self.record.stage("modules"):
                        self._check_modules(fleet)
                with self.record.stage("second apply"):
                    if not has_modules:
                        fleet.plan(Apply(self.options))
                    self.apply(fleet)
                    (second,) = fleet.reports
                    # With a card, what counts is that it still computes after the reboot.
                    first = replace(first, checks=second.checks, findings=second.findings)
                    expect_no_change(second)
        except TwinError as error:
            return first.failed(str(error))
        return first

    def _check_modules(self, fleet: Fleet) -> None:
        fleet.plan(Apply(self.options))
        (report,) = fleet.reports
        if not report.target:
            raise TwinError(f"after the reboot, the twin could not be read: {trouble_of(report)}")
        self.record.kernel = report.target.snapshot.kernel
        expect_modules(report.target)


def reboot_twin(context: Context, outcome: Outcome) -> Outcome:
    context.journal.begin("Rebooting the twin")
    context.connection.gain_root()
    try:
        context.host.reboot(outcome.target.snapshot.boot_id, context.consent.reboot_minutes)
    except StepFailed as error:
        return outcome.failed(f"the reboot failed: {error}")
    return outcome


def _expect_passed(fleet: Fleet) -> None:
    if not all(report.status.has_passed for report in fleet.reports):
        raise _StageFailed


def trouble_of(report: HostReport) -> str:
    return report.error or " ".join(report.conflicts) or report.status


def expect_modules(target: Target) -> None:
    running, version = target.snapshot.kernel, target.stack.driver.version
    if not any(k.release == running and version and k.has_driver(version) for k in target.snapshot.kernels):
        raise TwinError(
            f"after the reboot, kernel {running} runs, but nvidia and nvidia_uvm "
            f"of driver {version or target.stack.driver.branch} are not built for it"
        )


def expect_no_change(second: HostReport) -> None:
    """Raises if the second apply had work to do. Hooks always run, so they count only if they changed."""
    work = [e.step.name for e in second.steps if not isinstance(e.step, RunHook) or e.outcome == "changed"]
    if work:
        raise TwinError(f"a second apply should have found nothing to do, but gave: {listed(work)}")
    if not second.status.has_passed or any(entry.outcome != "unchanged" for entry in second.steps):
        raise TwinError(f"the second apply failed: {trouble_of(second)}")
