"""Drains a node before a change that disturbs its jobs, and resumes it once it is verified.

The node's reason in Slurm says whose drain it is, and whether anything has changed yet. So the next run can
go on after one that was killed, from any controller.
"""

import time
from collections.abc import Sequence
from dataclasses import replace

import gevent

from provision.engine.context import Context
from provision.engine.preflight import deleted_paths, disturbing
from provision.engine.results import Outcome, Stop
from provision.engine.status import Status
from provision.operations.errors import StepFailed
from provision.planner.steps import Step
from provision.snapshot import Snapshot
from provision.snapshot.slurm import OWN, WAITING, SlurmNode
from provision.snapshot.usage import HostUsage
from provision.text import printable

_CHANGING = f"{OWN}changing the node, which is not verified yet"
_LONGEST_REASON = 200
_PATIENCE_SECONDS = 300


def is_needed(context: Context, steps: Sequence[Step], snapshot: Snapshot) -> bool:
    return bool(snapshot.slurm) and any(step.effects.disturbs for step in disturbing(steps, context.consent))


def usage_with_jobs(context: Context, steps: Sequence[Step], snapshot: Snapshot) -> HostUsage:
    """Who is in the way of these steps. The host is not asked if they disturb nobody."""
    if not disturbing(steps, context.consent):
        return HostUsage()
    usage = context.host.usage(deleted_paths(steps))
    if not is_needed(context, steps, snapshot):
        return usage
    has_answered = context.will_change and snapshot.slurm and not snapshot.slurm.error
    node = _patiently(context) if has_answered else context.host.slurm_node()
    return replace(usage, jobs=node.jobs, scheduler_error=node.error, scheduler_reboots=node.awaits_reboot)


def begin(context: Context) -> None:
    """A node that someone else has taken out of service keeps their reason, and so stays theirs."""
    node = _node(context)
    if node.stays_out_of_service:
        return
    context.journal.begin("Draining the node in Slurm")
    if node.is_out_of_service:
        _drain(context, _CHANGING if node.was_set_down_by_slurm else node.reason or "down")
    else:
        _drain(context, WAITING)


def note_change(context: Context) -> None:
    """Just before a step that disturbs. From here on, only a verification returns the node to service."""
    node = _node(context)
    if not node.stays_out_of_service:
        raise Stop(Status.BUSY, f"someone has resumed {node.name} in Slurm while it was drained. Apply again")
    if node.reason.startswith(WAITING):
        _drain(context, _CHANGING)


def conclude(context: Context, outcome: Outcome) -> Outcome:
    """Resumes the node, or leaves it drained with the cause as its reason."""
    node = context.host.slurm_node()
    if node.error and node.is_recorded:
        node = _patiently(context)
    if node.error:
        doubt = f"Slurm cannot be asked ({node.error}), so {node.name} may still be drained"
        if node.is_recorded and outcome.status.has_passed:
            return replace(outcome, status=Status.NEEDS_PERSON, error=f"{doubt}. Apply again once it answers")
        return outcome.warned(f"{doubt}.")
    try:
        if not node.is_drained_by_provision:
            return _left_to_others(context, node, outcome)
        if outcome.status == Status.VERIFIED:
            return _resumed(context, outcome)
        if node.reason.startswith(WAITING):
            context.host.tell_slurm("resume")
            return outcome.warned(f"{node.name} is back in service in Slurm, as it was.")
    except StepFailed as error:
        outcome = outcome.failed(
            "\n".join(filter(None, [outcome.error, f"Slurm did not resume it: {error}"]))
        )
    return _left_drained(context, node, outcome)


def _resumed(context: Context, outcome: Outcome) -> Outcome:
    context.journal.begin("Resuming the node in Slurm")
    context.host.tell_slurm("register")
    node = _patiently(context)
    if node.error or "INVALID_REG" in node.states:
        raise StepFailed(
            node.error or "the node has fewer resources than slurm.conf declares: see `slurmd -C; slurmd -G`"
        )
    if not node.is_drained_by_provision:
        return _left_to_others(context, node, outcome)
    context.host.tell_slurm("resume")
    return outcome.warned(f"{node.name} was drained in Slurm for the change, and is back in service.")


def _left_to_others(context: Context, node: SlurmNode, outcome: Outcome) -> Outcome:
    if node.is_recorded:
        context.host.tell_slurm("forget")
    if not node.is_out_of_service:
        return outcome
    return outcome.warned(
        f"{node.name} stays out of service in Slurm, since provision did not take it out: {node.reason}. "
        f"To return it: scontrol update NodeName={node.name} State=RESUME"
    )


def _left_drained(context: Context, node: SlurmNode, outcome: Outcome) -> Outcome:
    causes = [found.cause for found in outcome.findings if found.is_certain]
    cause = ", ".join(causes) or (outcome.error or "not verified").strip().partition("\n")[0]
    reason = f"{OWN}{outcome.status}: {printable(cause)}"[:_LONGEST_REASON].replace('"', "'")
    try:
        context.host.tell_slurm("drain", reason)
    except StepFailed as error:
        context.journal.log.write(f"The node keeps its earlier reason: {error}")
    return outcome.warned(f"{node.name} stays drained in Slurm until an apply verifies it.")


def _patiently(context: Context) -> SlurmNode:
    """A restart of slurmctld must not end a wait of hours, or leave a node drained."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (node := context.host.slurm_node()).error and time.monotonic() < deadline:
        gevent.sleep(5)
    return node


def _node(context: Context) -> SlurmNode:
    node = _patiently(context)
    if node.error:
        raise Stop(Status.NEEDS_PERSON, f"Slurm cannot be asked about {node.name}: {node.error}")
    return node


def _drain(context: Context, reason: str) -> None:
    try:
        context.host.tell_slurm("drain", reason)
    except StepFailed as error:
        remedy = "Drain it yourself, or declare scheduler=False"
        raise Stop(Status.NEEDS_PERSON, f"Slurm did not drain the node: {error}. {remedy}") from None
