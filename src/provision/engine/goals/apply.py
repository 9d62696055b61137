"""The goal of `plan` and `apply`: give the host the stack that its spec declares."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from provision.engine import solving
from provision.engine.context import Context
from provision.engine.converge import Goal, run_hooks, run_unlisted
from provision.engine.diagnosis import explain_failure, run_as_login
from provision.engine.goals.checking import checked_plan
from provision.engine.goals.record import mark_unverified, set_state, write_record
from provision.engine.goals.recovery import recover
from provision.engine.goals.rollback import Rollback
from provision.engine.results import Outcome, Proposal
from provision.engine.solving import SolveOptions
from provision.engine.verification import verify
from provision.planner import planning, updates
from provision.planner.bundle_steps import ClearBundle, CopyFromBundle
from provision.planner.leftovers import leftovers, pruning
from provision.planner.rollback_record import record_before
from provision.planner.steps import Prune, RunHook
from provision.planner.target import Plan, Target
from provision.snapshot import Snapshot
from provision.solver.lock.moves import wanted_toolkit
from provision.solver.observe import installed_on
from provision.spec import Host
from provision.verify.job import driver_job
from provision.verify.judge import has_cuda_error
from provision.verify.stages import dormant_driver, plain_python
from provision.verify.workload import Workload

if TYPE_CHECKING:
    from provision.engine.goals.bundles import WithBundle

_CUDA_ERROR_UNKNOWN = 999


@dataclass(frozen=True)
class Apply(Goal):
    options: SolveOptions
    prune: bool = False
    rollback_on_failure: bool = False
    all_hosts: Sequence[Host] = ()  # of the inventory, since another of them may be the same machine
    bundle: "WithBundle | None" = None

    def for_host(self, context: Context, snapshot: Snapshot) -> Goal:
        """An interrupted rollback is finished first, if it still can be."""
        if snapshot.rollback.state == "returning" and not self.options.as_os:
            rollback = Rollback(self.options, is_resumed=True)
            if not rollback.plan(context, snapshot).conflicts:
                return rollback
        return self

    def plan(self, context: Context, snapshot: Snapshot) -> Proposal:
        proposal = Proposal.solved(solving.solve_host(context.spec, snapshot, context.catalog, self.options))
        if not context.will_change:
            proposal = proposal.with_unverified_warning(snapshot)
        if proposal.target is None:
            return proposal
        if self.options.as_os:
            return proposal.as_upgrade_preview()
        target = replace(proposal.target, uvm_is_stale=_fails_since_suspend(context, proposal.target))
        target, plan = self._checked_plan(context, target)
        proposal = replace(proposal, target=target, hooks=_hooks(context.spec)).with_updates()
        if self.options.upgrade_driver and not target.changes_driver:
            proposal = proposal.warned(updates.why_no_upgrade(target))
        if self.options.driver_only:
            return proposal.planned(target, plan)
        return self._with_leftovers(proposal, target, plan)

    def _checked_plan(self, context: Context, target: Target) -> tuple[Target, Plan]:
        snapshot = target.snapshot
        context.journal.log.write(f"{snapshot.os_name}, kernel {snapshot.kernel}: {target.stack.to_json()}")
        if self.bundle:
            return self.bundle.checked_plan(context, target)
        return checked_plan(context, target, planning.plan)

    def _with_leftovers(self, proposal: Proposal, target: Target, plan: Plan) -> Proposal:
        record = record_before(target, plan.steps) or target.snapshot.rollback.record
        found = leftovers(target, record.previous if record else None, self.all_hosts)
        pruned = [one for one in found if self.prune and not one.kept_because]
        loses_toolkit = any(one.item.kind in ("toolkit", "cudnn") for one in pruned)
        if loses_toolkit and not wanted_toolkit(target.request, target.stack):
            target = replace(target, stack=replace(target.stack, toolkit=None))
        proposal = replace(proposal, leftovers=tuple(found))
        return proposal.planned(target, plan, first=pruning(target, pruned, plan.steps))

    def plan_again(self, context: Context, previous: Proposal, snapshot: Snapshot) -> Proposal:
        installed = installed_on(context.spec, snapshot, context.catalog, self.options.without_gpu)
        target, plan = self._checked_plan(
            context, solving.after_changes(previous.solved_target, snapshot, installed)
        )
        # Only what the user has confirmed is pruned, although a change leaves more behind.
        return previous.planned(target, plan, first=[s for s in previous.steps if isinstance(s, Prune)])

    def clashes(self, proposal: Proposal, other: Proposal) -> str | None:
        return next(_clashes(proposal, other), None)

    def before_steps(self, context: Context, outcome: Outcome) -> Outcome:
        record = record_before(outcome.target, outcome.proposal.steps)
        return write_record(context, outcome, record) if record else outcome

    def conclude(self, context: Context, confirmed: Proposal, outcome: Outcome) -> Outcome:
        if outcome.status.can_go_on and any(
            isinstance(one.step, CopyFromBundle) for one in context.journal.steps
        ):
            # Not after a failure, so that the next run need not send them again.
            outcome = outcome.then(partial(_clear_bundle, context))
        if outcome.status.can_go_on:
            outcome = outcome.then(partial(verify, context))
            if not (outcome.status.has_passed or outcome.exception):
                outcome = outcome.then(partial(mark_unverified, context))
        if outcome.has_failed_on_host:
            rollback = Rollback(self.options, follows_failure=True)
            return recover(
                context, rollback, confirmed, explain_failure(context, outcome), self.rollback_on_failure
            )
        return outcome.then(partial(self._after_passing, context)) if outcome.status.has_passed else outcome

    def _after_passing(self, context: Context, outcome: Outcome) -> Outcome:
        if context.connection.has_root:
            outcome = set_state(context, outcome, "settled")
        if context.journal.steps and not self.options.driver_only:
            found = leftovers(outcome.target, outcome.target.snapshot.rollback.previous, self.all_hosts)
            outcome = replace(outcome, proposal=replace(outcome.proposal, leftovers=tuple(found)))
        return outcome.then(partial(_run_after_hooks, context))


def _clashes(proposal: Proposal, other: Proposal) -> Iterator[str]:
    ours, theirs = proposal.solved_target, other.solved_target
    if not ours.stack.driver.same_choice(theirs.stack.driver):
        yield "needs another driver"
    for environment in ours.stack.environments:
        namesake = theirs.stack.environment(environment.name)
        if namesake and namesake.path == environment.path and str(namesake) != str(environment):
            yield f"has {namesake.title} in the environment {environment.name}"
    toolkits = [wanted_toolkit(target.request, target.stack) for target in (ours, theirs)]
    if len({toolkit.cuda for toolkit in toolkits if toolkit}) > 1:
        yield "needs another toolkit"
    for step in proposal.steps:
        if isinstance(step, Prune) and not any(one.item == step.item for one in other.leftovers):
            yield f"needs {step.title}, which --prune would remove"


def _clear_bundle(context: Context, outcome: Outcome) -> Outcome:
    run_unlisted(context, ClearBundle(reason=""), outcome.target.snapshot)
    return outcome


def _run_after_hooks(context: Context, outcome: Outcome) -> Outcome:
    run_hooks(context, outcome.proposal, before=False)
    return outcome


def _hooks(spec: Host) -> tuple[RunHook, ...]:
    return tuple(
        RunHook(deploy=deploy, is_before=when == "before", reason=f"the inventory runs it {when} the stack")
        for when, deploys in (("before", spec.before), ("after", spec.after))
        for deploy in deploys
    )


def _fails_since_suspend(context: Context, target: Target) -> bool:
    """Whether CUDA no longer starts on a host that has been suspended. No snapshot shows that."""
    snapshot, python = target.snapshot, plain_python(target.snapshot)
    is_possible = snapshot.upkeep.suspends and not (target.without_gpu or target.request.driver_fixed_by)
    if not (is_possible and python) or dormant_driver(target):
        return False
    context.journal.begin("Testing the driver, since the host has been suspended")
    output = run_as_login(context, snapshot, driver_job(python, Workload.random()))
    return has_cuda_error(output, "cuInit", _CUDA_ERROR_UNKNOWN)
