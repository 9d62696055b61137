"""Finds every obstacle to a plan. It reads no host, and both `plan` and `apply` use it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from provision.engine.consent import Consent
from provision.engine.status import Status
from provision.planner.effects import Disturbs
from provision.planner.steps import Step
from provision.snapshot import Snapshot
from provision.snapshot.usage import HostUsage
from provision.text import listed


class Kind(StrEnum):
    HANDMADE_DRIVER = "handmade-driver"
    UNCONFIRMED_REMOVAL = "unconfirmed-removal"
    REBOOT = "reboot"
    PASSPHRASE = "passphrase"
    SCHEDULER = "scheduler"
    IN_USE = "in-use"


@dataclass(frozen=True)
class Obstacle:
    kind: Kind
    problem: str
    remedy: str
    users: str = ""  # who is in the way, where waiting can help

    @property
    def status(self) -> Status:
        return Status.BUSY if self.kind == Kind.IN_USE else Status.NEEDS_PERSON

    def describe(self, progress: str = "") -> str:
        """`progress` says how far the run got, as in "nothing was changed"."""
        if self.users:
            return f"{self.problem}{progress and ', but '}{progress}: {self.users}. {self.remedy}"
        return f"{self.problem}{progress and ', so '}{progress}. {self.remedy}"

    def to_json(self) -> dict[str, object]:
        return {"kind": self.kind.value, "message": self.describe()}


def preflight(
    steps: Sequence[Step], snapshot: Snapshot, consent: Consent, usage: HostUsage
) -> list[Obstacle]:
    """`steps` is all that is left of the plan, beginning with the step that would run now."""
    return [
        *_removals(steps, consent),
        *_reboot_consent(steps, consent),
        *_passphrase(steps, consent, usage),
        *_scheduler(usage),
        *_users(steps, snapshot, consent, usage),
    ]


def foreseeable_obstacles(
    steps: Sequence[Step], snapshot: Snapshot, consent: Consent, usage: HostUsage
) -> list[Obstacle]:
    """The obstacles with this consent, and those that --reboot would only bring to light."""
    found = {obstacle.kind: obstacle for obstacle in preflight(steps, snapshot, consent, usage)}
    for later in preflight(steps, snapshot, replace(consent, reboot=True), usage):
        found.setdefault(
            later.kind, replace(later, problem=f"with --reboot, {later.problem}") if later.users else later
        )
    if Kind.PASSPHRASE in found:
        found.pop(Kind.REBOOT, None)  # its remedy would not work
    return list(found.values())


def disturbing(steps: Sequence[Step], consent: Consent) -> list[Step]:
    """The steps that will disturb someone. Without any, the host's usage does not matter."""

    def will_run(step: Step) -> bool:
        effects = step.effects
        is_allowed = consent.provision_reboots or effects.needs_reboot or not effects.reboots
        return is_allowed and (step is steps[0] or not effects.is_fallback)

    return [step for step in steps if step.effects.concerns_users and will_run(step)]


def deleted_paths(steps: Sequence[Step]) -> list[str]:
    return [path for step in steps for path in step.effects.deletes]


def _removals(steps: Sequence[Step], consent: Consent) -> Iterator[Obstacle]:
    if not consent.replace_existing and any(step.effects.removes_handmade_driver for step in steps):
        yield Obstacle(
            Kind.HANDMADE_DRIVER,
            "a driver that was installed by hand, from a .run file, must be removed",
            consent.advice.allow_replacing,
        )
    removed = {name for step in steps for name in step.effects.removes}
    if consent.removals is not None and (surprises := sorted(removed - consent.removals)):
        yield Obstacle(
            Kind.UNCONFIRMED_REMOVAL,
            f"continuing would remove {listed(surprises)}",
            "Review a new plan, and apply again",
        )


def _reboot_consent(steps: Sequence[Step], consent: Consent) -> Iterator[Obstacle]:
    """Steps that leave the GPU as usable as it was may run first, and only the reboot waits for a person."""
    if not consent.reboot and any(step.effects.needs_reboot for step in steps):
        yield Obstacle(Kind.REBOOT, "changing the loaded driver needs a reboot", consent.advice.allow_reboot)
    elif steps and steps[0].effects.reboots and not consent.provision_reboots:
        yield Obstacle(Kind.REBOOT, f"a reboot is needed: {steps[0].reason}", consent.advice.reboot)


def _passphrase(steps: Sequence[Step], consent: Consent, usage: HostUsage) -> Iterator[Obstacle]:
    effects = (step.effects for step in disturbing(steps, consent))
    may_reboot = consent.provision_reboots and any(one.reboots or one.needs_reboot for one in effects)
    if may_reboot and usage.passphrase_volumes:
        yield Obstacle(
            Kind.PASSPHRASE,
            f"a reboot would leave the host waiting for the passphrase of {listed(usage.passphrase_volumes)}",
            "Reboot it from its console, and apply again"
            if steps[0].effects.reboots
            else "Apply with --manual-reboot, and reboot the host from its console when provision asks",
        )


def _scheduler(usage: HostUsage) -> Iterator[Obstacle]:
    if usage.scheduler_error:
        yield Obstacle(
            Kind.SCHEDULER,
            f"this Slurm node cannot be drained, since Slurm cannot be asked ({usage.scheduler_error})",
            "Make `scontrol show node` work there, or drain it yourself and declare scheduler=False",
        )
    if usage.scheduler_reboots:
        yield Obstacle(
            Kind.SCHEDULER,
            "Slurm is to reboot this node once it is idle, which could interrupt the change",
            "Apply after that reboot, or run `scontrol cancel_reboot` on the node",
        )


def _users(
    steps: Sequence[Step], snapshot: Snapshot, consent: Consent, usage: HostUsage
) -> Iterator[Obstacle]:
    worst = max((step.effects for step in disturbing(steps, consent)), key=lambda e: e.disturbs, default=None)
    if worst is None:
        return
    if not worst.disturbs:
        usage = replace(usage, gpu_processes=())
    if consent.ignore_logins or worst.disturbs < Disturbs.EVERYONE:
        usage = replace(usage, logins=())
    elif consent.is_on_host:
        usage = usage.without_logins_of(snapshot.login, snapshot.sudo_user)
    if worst.needs_reboot:
        problem = "the driver must change"
    elif worst.keeps_copy:
        problem = "the environments are to be moved"
    elif worst.removes or worst.deletes:
        problem = "the driver is to be removed" if worst.disturbs else "the stack is to be removed"
    else:
        problem = "a reboot is needed" if worst.reboots else "the driver must be reloaded"
    if usage.users:
        has_jobs = usage.gpu_processes or usage.path_users or usage.jobs
        remedy = consent.advice.wait if has_jobs else consent.advice.wait_for_logins
        yield Obstacle(Kind.IN_USE, problem, remedy, usage.users)
