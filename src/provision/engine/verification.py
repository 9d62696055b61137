"""Verifies a host's stack by running the GPU job on it, and its hardware by the active tests."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from provision.engine import busy
from provision.engine.context import Context
from provision.engine.results import Outcome
from provision.engine.status import Status
from provision.health.active import Trial
from provision.health.model import failures as health_failures
from provision.health.occupancy import may_be_shortage
from provision.health.passive import passive_checks
from provision.layout import build_settings_path
from provision.planner.target import Target
from provision.solver import Environment
from provision.verify.deep import NO_ROOM, run_deep
from provision.verify.job import GpuJob
from provision.verify.judge import Check, has_ended_well, skips
from provision.verify.stages import Launcher, dormant_driver, run_stages


def needs_root(target: Target) -> bool:
    """To start a container, or to run the GPU job as another user than the login."""
    return not target.without_gpu and (
        target.request.spec.containers or target.job_user != target.snapshot.login
    )


def verify(context: Context, outcome: Outcome) -> Outcome:
    target = outcome.target
    if target.without_gpu:
        return _passed(outcome, Status.INSTALLED)
    outputs: list[str] = []
    checks = run_stages(target, _launcher(context, target, outputs))
    occupied = {}
    if not all(check.ok for check in checks):
        occupied = busy.after_failure(context, target.snapshot, _failed_output(checks, outputs))
    if occupied:
        outputs.clear()
        checks = run_stages(target, _launcher(context, target, outputs), skipped=list(occupied))
    if target.job_user == "root":
        outcome = outcome.warned(
            "The GPU job ran as root, so it does not show that ordinary users can compute."
        )
    outcome = replace(outcome.warned(*skips(outputs)), checks=tuple(checks), job_outputs=tuple(outputs))
    if failures := dict.fromkeys(f"{check.gpu}: {check.error}" for check in checks if not check.ok):
        return outcome.failed("\n".join(failures))
    if occupied:
        return _busy(outcome, occupied, "The GPU job could not run there")
    return _passed(outcome.warned(*_limits(target)), Status.VERIFIED)


def run_hardware_tests(context: Context, outcome: Outcome) -> Outcome:
    """Runs the active tests on the idle GPUs."""
    target = outcome.target
    occupied = busy.in_use(context, target.snapshot)
    active = run_deep(target, _launcher(context, target, []), list(occupied), Trial())
    # Again, for the memory errors and Xid events that the tests have caused.
    hardware = context.host.snapshot(["system"], health=True).hardware
    measured = {(check.address, check.check) for check in active}
    passive = passive_checks(replace(target.snapshot, hardware=hardware))
    health = [*(check for check in passive if (check.address, check.check) not in measured), *active]
    outcome = replace(outcome, health=tuple(sorted(health, key=lambda check: check.address)))
    if short := next((check for check in active if check.message.startswith(NO_ROOM)), None):
        # Another program may have begun during the tests.
        if not (since := busy.in_use(context, target.snapshot)):
            return outcome.failed(str(short))
        occupied |= since
    if occupied and outcome.status != Status.BUSY:
        return _busy(outcome, occupied, "The GPU job passed, but --deep tests only idle GPUs")
    return outcome


def with_health_verdict(outcome: Outcome) -> Outcome:
    """A card that computes correctly today, but fails a health check, is not `verified`."""
    if faults := health_failures(outcome.health):
        return replace(outcome, activation={}).failed("\n".join(filter(None, [outcome.error, *faults])))
    return outcome


def _launcher(context: Context, target: Target, outputs: list[str]) -> Launcher:
    """`outputs` gains that of each job."""
    if as_root := needs_root(target):
        context.connection.gain_root()

    def launch(job: GpuJob) -> str:
        context.journal.begin(f"GPU job, {job}")
        outputs.append(context.host.launch(job, target.job_user, as_root))
        return outputs[-1]

    return launch


def _failed_output(checks: Sequence[Check], outputs: Sequence[str]) -> str:
    """Empty unless every failure may come from a shortage. A wrong number is wrong on a full GPU too."""
    crashed = [output for output in outputs if not has_ended_well(output)]
    stages = {check.stage for check in checks if not check.ok}
    return "\n".join(crashed) if len(stages) == len(crashed) and all(map(may_be_shortage, crashed)) else ""


def _busy(outcome: Outcome, occupied: dict[str, str], consequence: str) -> Outcome:
    error = f"{busy.describe(outcome.target.snapshot, occupied)}\n{consequence}. Try again when it is free."
    return replace(outcome, status=Status.BUSY, error=error)


def _limits(target: Target) -> Iterator[str]:
    """What a GPU job that has passed does not show."""
    if target.request.driver_fixed_by and (fault := dormant_driver(target)):
        yield f"Before the job ran, {fault}: the host relies on the first CUDA program to fix that."
    for environment in target.stack.environments:
        if environment.from_source:
            yield (
                f"{environment.title} is to be built from source by you, so stage 3 did not run. "
                "To verify your build, name its Python with interpreter=."
            )


def _passed(outcome: Outcome, status: Status) -> Outcome:
    target = outcome.target
    return replace(
        outcome, status=status, activation={e.name: _activation(target, e) for e in target.stack.environments}
    )


def _activation(target: Target, environment: Environment) -> str:
    if environment.from_source:
        return f"source {build_settings_path(environment.name)}"
    found = target.snapshot.environments.get(environment.interpreter)
    return found.activation if found else environment.interpreter
