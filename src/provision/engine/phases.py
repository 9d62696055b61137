"""The phases that commands are made of. Each takes one host's last outcome, and returns the next."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from provision.engine import diagnosis, guards, solving, verification
from provision.engine.context import Context
from provision.engine.converge import Goal, converge
from provision.engine.preflight import foreseeable_obstacles
from provision.engine.results import Outcome, Proposal
from provision.engine.slurm import drain, notices
from provision.engine.solving import SolveOptions
from provision.engine.status import Status
from provision.engine.summary import summarize
from provision.health.passive import passive_checks
from provision.planner.steps import Step, in_a_sentence
from provision.snapshot import Snapshot, SnapshotError
from provision.snapshot.usage import HostUsage
from provision.solver.observe import HUNG
from provision.transport.errors import NoRoot, PasswordNeeded


def solve(options: SolveOptions, health: bool, context: Context, _: Outcome) -> Outcome:
    return _from_snapshot(context, partial(_solved, options, context), health)


def status(options: SolveOptions, context: Context, _: Outcome) -> Outcome:
    """It runs one command on the host, so the package manager is not asked."""

    def propose(snapshot: Snapshot) -> Proposal:
        return _solved(options, context, snapshot).with_unverified_warning(snapshot).without_simulation()

    outcome = _from_snapshot(context, propose, health=True)
    if snapshot := outcome.first_snapshot:
        summary = summarize(snapshot, context.catalog, options.without_gpu, outcome.proposal.steps)
        return replace(outcome, summary=summary)
    return outcome


def examine(context: Context, _: Outcome) -> Outcome:
    return diagnosis.examine(context)


def plan(goal: Goal, context: Context, _: Outcome) -> Outcome:
    return _from_snapshot(context, lambda snapshot: goal.for_host(context, snapshot).plan(context, snapshot))


def plan_with_obstacles(goal: Goal, context: Context, outcome: Outcome) -> Outcome:
    outcome = plan(goal, context, outcome)
    if not (steps := outcome.proposal.steps):
        return outcome
    # An interactive apply asks whether it may reboot.
    consent = replace(context.consent, reboot=context.will_change)
    usage, snapshot = HostUsage(), outcome.target.snapshot
    with_reboots = replace(context, consent=replace(consent, reboot=True))
    # The plan is worth showing even if this fails. `apply` asks again.
    with suppress(OSError, SnapshotError):
        usage = drain.usage_with_jobs(with_reboots, steps, snapshot)
    obstacles = foreseeable_obstacles(steps, snapshot, consent, usage)
    if snapshot.slurm and drain.is_needed(with_reboots, steps, snapshot):
        outcome = outcome.warned(
            f"This is the Slurm node {snapshot.slurm.name}. It is drained for the change."
        )
    return replace(outcome, obstacles=tuple(obstacles))


def needs_root(context: Context, outcome: Outcome) -> bool:
    return (context.will_change and outcome.proposal.writes) or verification.needs_root(outcome.target)


def gain_root(password: str | None, can_ask: bool, context: Context, outcome: Outcome) -> Outcome:
    """If sudo wants a password that the user can still be asked for, the host stays without root."""
    try:
        if needs_root(context, outcome):
            context.connection.gain_root(password)
    except NoRoot as refusal:
        if not (can_ask and isinstance(refusal, PasswordNeeded)):
            return _without_root(outcome, refusal)
    return outcome


def apply(goal: Goal, context: Context, outcome: Outcome) -> Outcome:
    """Carries out the confirmed plan, under the host lock."""
    confirmed, snapshot, outcome = outcome.proposal, outcome.target.snapshot, replace(outcome, obstacles=())
    try:
        if confirmed.writes and context.connection.has_root and guards.take_host_lock(context, snapshot):
            context.journal.begin("Reading the host again")
            snapshot = context.host.snapshot()
            proposal = goal.for_host(context, snapshot).plan(context, snapshot)
            outcome = replace(outcome, status=proposal.status, proposal=proposal)
            if not all(_is_confirmed(step, confirmed.steps) for step in proposal.steps):
                error = "another run has changed the host since this plan. Apply again"
                return replace(outcome, status=Status.BUSY, error=error)
        if not outcome.status.can_go_on:
            return outcome
        outcome = converge(context, goal.for_host(context, snapshot), outcome)
        if snapshot.slurm and confirmed.writes and not outcome.exception:
            return outcome.then(partial(drain.conclude, context))
        return outcome
    finally:
        context.connection.release_lock()


def verify(deep: bool, context: Context, outcome: Outcome) -> Outcome:
    outcome = verification.verify(context, outcome)
    if deep and outcome.status in (Status.VERIFIED, Status.BUSY):
        outcome = verification.run_hardware_tests(context, outcome)
    return diagnosis.explain_failure(context, verification.with_health_verdict(outcome))


def _from_snapshot(
    context: Context, propose: Callable[[Snapshot], Proposal], health: bool = False
) -> Outcome:
    if context.will_change:
        snapshot = guards.read_when_no_run_is_active(context)
    else:
        context.journal.begin("Reading the host")
        snapshot = context.host.snapshot(health=health)
    warnings = [HUNG] if snapshot.nvidia_smi_hangs else []
    if not context.will_change and (snapshot.host_lock.is_taken or snapshot.host_lock.has_tasks):
        warnings.append("Another run is changing this host, so this may be out of date.")
    notices.require_all_gpus_in_sight(snapshot)
    warnings += () if context.will_change else notices.notices(snapshot)
    outcome = Outcome(first_snapshot=snapshot).then(lambda _: Outcome.of(propose(snapshot), snapshot))
    return replace(outcome.warned(*warnings), health=tuple(passive_checks(snapshot)))


def _solved(options: SolveOptions, context: Context, snapshot: Snapshot) -> Proposal:
    return Proposal.solved(solving.solve_host(context.spec, snapshot, context.catalog, options))


def _without_root(outcome: Outcome, refusal: NoRoot) -> Outcome:
    """A host that works is adopted all the same, without its protections."""
    steps, target = outcome.proposal.steps, outcome.target
    if verification.needs_root(target) or any(target.without_gpu or not step.protection for step in steps):
        raise refusal
    if steps:
        outcome = outcome.warned(
            f"These protective steps are left out, because they need root ({refusal}): "
            f"{in_a_sentence(steps)}."
        )
    return replace(outcome, status=Status.CONVERGED, proposal=replace(outcome.proposal, steps=()))


def _is_confirmed(step: Step, confirmed: Sequence[Step]) -> bool:
    return any(step == one and set(step.effects.removes) <= set(one.effects.removes) for one in confirmed)
