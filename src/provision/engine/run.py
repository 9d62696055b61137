"""One host's run: it goes through phases, and keeps the outcome of the latest."""

import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from provision.engine.context import Context
from provision.engine.events import Finished
from provision.engine.report import HostReport, build_report
from provision.engine.results import Outcome, known_cause
from provision.engine.status import Status

Phase = Callable[[Context, Outcome], Outcome]


class HostRun:
    def __init__(self, context: Context) -> None:
        self.context, self.outcome, self._seconds = context, Outcome(), 0.0

    @property
    def report(self) -> HostReport:
        context = self.context
        return build_report(
            context.spec.name, self.outcome, context.journal, context.connection.notices, self._seconds
        )

    def advance(self, phase: Phase) -> None:
        journal, began = self.context.journal, time.monotonic()
        self.outcome = outcome = self.outcome.then(partial(phase, self.context))
        self._seconds += time.monotonic() - began
        if outcome.exception and not known_cause(outcome.exception):
            journal.log.write("".join(traceback.format_exception(outcome.exception)))
        journal.log.write(
            "\n".join([f"== {outcome.status}", *outcome.proposal.conflicts, outcome.error or ""])
        )
        journal.emit(Finished(journal.host, outcome.status))

    def refuse(self, conflict: str) -> None:
        proposal = self.outcome.proposal
        proposal = replace(proposal, steps=(), hooks=(), conflicts=(*proposal.conflicts, conflict))
        self.outcome = replace(self.outcome, status=Status.REFUSED, proposal=proposal, obstacles=())

    def skip(self, reason: str | None = None) -> None:
        self.outcome = replace(self.outcome, status=Status.SKIPPED, error=reason)

    def interrupt(self) -> None:
        """After Ctrl-C. Only a host on which no step has begun counts as skipped."""
        begun = [entry.step for entry in self.context.journal.steps if entry.outcome != "skipped"]
        if begun:
            self.outcome = self.outcome.failed(
                f'the run was interrupted after "{begun[-1].name}" had begun, and the host is not verified. '
                "The next apply continues from there"
            )
        else:
            self.skip("the run was interrupted")
