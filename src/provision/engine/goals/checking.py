"""Has the host's package manager check a goal's plan."""

from collections.abc import Callable

from provision.engine import solving
from provision.engine.context import Context
from provision.planner.target import Plan, Target
from provision.shell import Script
from provision.transport.errors import NoRoot


def checked_plan(
    context: Context, target: Target, make_plan: Callable[[Target], Plan]
) -> tuple[Target, Plan]:
    def ask(script: Script, as_root: bool) -> str | None:
        try:
            if as_root:
                context.connection.gain_root()
        except NoRoot:
            return None
        context.journal.begin("Simulating the change with the package manager")
        return context.host.run(script, 1200, as_root)

    target, plan = solving.checked_plan(target, solving.OwnSources(ask), make_plan)
    lines = [*(f"plan: {step.name}: {step.reason}" for step in plan.steps), *plan.warnings]
    context.journal.log.write("\n".join(lines))
    return target, plan
