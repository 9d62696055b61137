"""Stops or delays a run while something is in its way: an obstacle from the preflight, or another run."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import gevent

from provision.engine.context import Context
from provision.engine.journal import StepObserver
from provision.engine.preflight import Obstacle, foreseeable_obstacles, preflight
from provision.engine.results import Stop
from provision.engine.slurm import drain
from provision.engine.status import Status
from provision.operations.errors import StillRunning
from provision.planner.steps import Step
from provision.snapshot import Snapshot
from provision.snapshot.usage import HostUsage
from provision.transport.errors import LockHeld, NoRoot

NOTHING_CHANGED, ONLY_DOWNLOADED = "nothing was changed", "the packages were only downloaded"

# A little longer than host-lock.sh waits for a controller that was cut off.
_LOST_CONTROLLER_MINUTES = 50 / 60
_TASK_MINUTES = 180
_EARLIER_TASK = "a step of an earlier run is still running"


def require_consent(context: Context, steps: Sequence[Step], snapshot: Snapshot) -> None:
    """The part of the preflight that needs no command on the host."""
    _stop_for_a_person(context, steps, snapshot, HostUsage(), "")


def require_no_person(
    context: Context, steps: Sequence[Step], snapshot: Snapshot, progress: str
) -> HostUsage:
    """Raises Stop if any obstacle needs a person. Returns the host's usage, if it matters for these steps."""
    usage = drain.usage_with_jobs(context, steps, snapshot)
    _stop_for_a_person(context, steps, snapshot, usage, progress)
    return usage


def await_no_obstacle(
    context: Context, steps: Sequence[Step], snapshot: Snapshot, progress: str = ""
) -> None:
    """Raises Stop with every obstacle to these steps. Waits first, if the host is only in use."""
    consent = context.consent
    in_use: list[Obstacle] = []

    def users() -> str:
        in_use[:] = preflight(steps, snapshot, consent, require_no_person(context, steps, snapshot, progress))
        return in_use[0].users if in_use else ""

    if not drain.is_needed(context, steps, snapshot):
        _wait(context, users, consent.wait_minutes)
    elif not users() or consent.wait_minutes:
        # Without a wait, a busy node is not touched. Only a look after the drain sees every job.
        drain.begin(context)
        if users():
            with context.outside_parallel_limit():
                _wait(context, users, consent.wait_minutes)
    if in_use:
        (obstacle,) = in_use
        if consent.wait_minutes:
            obstacle = replace(obstacle, remedy=_after_waiting(context, consent.wait_minutes))
        raise Stop(Status.BUSY, obstacle.describe(progress), [obstacle])


def _stop_for_a_person(
    context: Context, steps: Sequence[Step], snapshot: Snapshot, usage: HostUsage, progress: str
) -> None:
    if any(one.status == Status.NEEDS_PERSON for one in preflight(steps, snapshot, context.consent, usage)):
        first, *more = obstacles = foreseeable_obstacles(steps, snapshot, context.consent, usage)
        message = "\n".join([first.describe(progress), *(one.describe() for one in more)])
        raise Stop(Status.NEEDS_PERSON, message, obstacles)


def read_when_no_run_is_active(context: Context) -> Snapshot:
    """A snapshot to plan changes from. One that is taken while another run changes the host is unfit."""
    host = context.host
    with _busy_if_still_running():
        host.await_tasks(context.journal.begin)
    context.journal.begin("Reading the host")
    snapshot = host.snapshot()
    if not (snapshot.host_lock.is_taken or snapshot.host_lock.has_tasks):
        return snapshot

    def other_run() -> str:
        lock = host.snapshot(["lock"]).host_lock
        return _other_run(lock.last) if lock.is_taken else ""

    _await_other_run(context, other_run, "nothing was changed")
    try:
        context.connection.gain_root()
        _reattach(context)
    except NoRoot:
        # Without a password yet, the task can be awaited, but its log cannot be read.
        _await_other_run(
            context,
            lambda: _EARLIER_TASK if host.snapshot(["lock"]).host_lock.has_tasks else "",
            "nothing was changed",
            _TASK_MINUTES,
        )
    return host.snapshot()


def take_host_lock(context: Context, planned_from: Snapshot) -> bool:
    """Returns whether another run has been at work since that snapshot."""
    previous = _await_host_lock(context)
    return _reattach(context) or previous not in (None, planned_from.host_lock.last)


def keep_host_lock(context: Context, planned_from: Snapshot) -> bool:
    """Like `take_host_lock`, in the middle of a run: a reboot or a lost connection ends the lock."""
    if not context.connection.has_root or _await_host_lock(context) in (None, planned_from.host_lock.last):
        return False
    _reattach(context)
    return True


def require_host_lock(context: Context, planned_from: Snapshot) -> None:
    """For a hook or the rollback record, which are not planned again. A hook may have rebooted the host."""
    previous = _await_host_lock(context) if context.connection.has_root else None
    if previous and previous != planned_from.host_lock.last:
        raise Stop(Status.BUSY, f"another run has changed the host meanwhile ({previous}). Apply again")


def _await_host_lock(context: Context) -> str | None:
    previous = None

    def other_run() -> str:
        nonlocal previous
        try:
            previous = context.connection.take_lock()
        except LockHeld as holder:
            return _other_run(str(holder))
        return ""

    _await_other_run(context, other_run, "this run cannot go on")
    return previous


def _await_other_run(
    context: Context, check: Callable[[], str], consequence: str, at_least: float = _LOST_CONTROLLER_MINUTES
) -> None:
    minutes = max(context.consent.wait_minutes, at_least)
    if found := _wait(context, check, minutes):
        raise Stop(Status.BUSY, f"{consequence}: {found}. {_after_waiting(context, minutes)}")


def _wait(context: Context, check: Callable[[], str], minutes: float) -> str:
    """Polls until `check` names nothing that is in the way. Returns what it still names at the time limit."""
    began, announced = time.monotonic(), ""
    while (found := check()) and (waited := time.monotonic() - began) < minutes * 60:
        if found != announced:
            context.journal.begin(f"Waiting, since {(announced := found)}")
        gevent.sleep(min(30, 1 + waited / 10, minutes * 60 - waited))
    return found


def _after_waiting(context: Context, minutes: float) -> str:
    if context.consent.wait_minutes:
        return f"It has not changed in {round(minutes, 2):g} minute{'s' * (minutes != 1)}"
    return context.consent.advice.wait


def _other_run(holder: str) -> str:
    return f"another provision run is changing the host ({holder})"


def _reattach(context: Context) -> bool:
    """Follows the tasks of an earlier run to their end. Returns whether there were any."""
    tasks = context.host.running_tasks()
    if tasks:
        context.journal.begin(f"Re-attaching, since {_EARLIER_TASK}")
    with _busy_if_still_running():
        for task in tasks:
            context.host.follow_task(task, StepObserver(context.journal))
    return bool(tasks)


@contextmanager
def _busy_if_still_running() -> Iterator[None]:
    try:
        yield
    except StillRunning as error:
        raise Stop(Status.BUSY, f"a step of an earlier run has not ended: {error}") from None
