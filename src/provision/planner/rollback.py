"""Plans a rollback to the recorded stack. No step of it needs the network."""

from provision.layout import generation_path
from provision.planner.rollback_record import AS_BEFORE
from provision.planner.steps import LinkEnvironment
from provision.planner.target import Plan, Target
from provision.snapshot.rollback import RestorePoint
from provision.text import listed


def plan_rollback(target: Target) -> Plan:
    """The stack of `target` must have the recorded driver."""
    recorded, system, result = target.snapshot.rollback, target.request.system, Plan()
    point = recorded.previous
    if recorded.is_unreadable:
        result.conflicts.append(
            "The host's rollback record is damaged, readable only by root, "
            "or from a newer version of provision."
        )
    elif point is None:
        result.conflicts.append("The host has no earlier stack to go back to.")
    elif point.os != system.id:
        result.conflicts.append(f"The earlier stack was for {point.os}, and the host now runs {system.name}.")
    else:
        target.planner.add_rollback_steps(target, result, point)
        _add_links(target, result, point)
        result.steps.sort(key=lambda step: step.effects.goes_last)
    return result


def _add_links(target: Target, result: Plan, point: RestorePoint) -> None:
    recorded, platform = target.snapshot.rollback, target.request.system.platform
    whole = {
        (item.name, item.number) for item in recorded.stored if item.kind == "generation" and item.is_ours
    }
    gone = []
    for name, number in point.links.items():
        if number is not None and (name, number) not in whole:
            gone.append(generation_path(name, number, platform))
        elif recorded.links.get(name) != number:
            result.steps.append(LinkEnvironment(environment=name, generation=number, reason=AS_BEFORE))
    if gone:
        result.warnings.append(
            f"These are no longer on the host, so they cannot be restored: {listed(gone)}."
        )
