"""Puts a host's plan together: the system's steps, then the environments', then any reboot."""

from provision.planner import environments
from provision.planner.steps import in_a_sentence
from provision.planner.target import Plan, Target


def plan(target: Target) -> Plan:
    result, request = Plan(), target.request
    target.planner.add_prefix_steps(target, result)
    if target.planner.can_install:
        target.planner.add_system_steps(target, result)
    elif request.spec.containers or any(e.from_source for e in target.stack.environments):
        result.conflicts.append(
            f"The host needs system packages, but provision cannot install any on {request.system.name}."
        )
    if request.driver_fixed_by and (withheld := target.planner.withheld_protections(target)):
        result.warnings.append(
            f"These protective steps are left out, because {request.driver_fixed_by}: "
            f"{in_a_sentence(withheld)}."
        )
    result.lasting_warnings += target.planner.hardware_warnings(target)
    environments.add_steps(target, result)
    target.planner.add_steps_for_users(target, result)
    result.steps.sort(key=lambda step: step.effects.goes_last)
    return result
