"""What a plan says about newer drivers, and about why a driver is replaced."""

import datetime
from collections.abc import Iterator

from provision.planner.target import Target
from provision.solver.lock.moves import wanted_toolkit
from provision.text import listed

UPGRADE_ADVICE = "`provision apply --upgrade-driver` installs it"


def notices(target: Target, today: datetime.date) -> Iterator[str]:
    driver = target.stack.driver
    if newer := target.planner.newer_release(target):
        yield target.planner.update_notice(target, newer)
    branch = target.request.catalog.branches.get(driver.branch)
    if branch and branch.end_of_life and branch.end_of_life <= today:
        yield (
            f"Driver branch {driver.branch} reached its end of life in {branch.end_of_life:%B %Y}, "
            "so NVIDIA no longer fixes it. If the card supports a newer branch, name that in driver=."
        )


def why_replaced(target: Target) -> str:
    """A clause such as ", since …". Empty if the spec or the lock simply names another driver."""
    request, old = target.request, target.request.installed.driver
    if request.installed.stale:
        return f", since {request.installed.stale.reason}"
    if target.stack.driver.same_choice(old) and not target.pinned_release:
        variant = "plain" if request.installed.is_server_variant else "-server"
        return f", since the host needs the {variant} variant"
    users = {f"the environment {e.name} ({e.title})": e.cuda for e in target.stack.environments}
    if toolkit := wanted_toolkit(request, target.stack):
        users["the toolkit"] = toolkit.cuda
    needs = [
        f"{user} needs driver {request.driver_floor(cuda)} or newer for CUDA {cuda}"
        for user, cuda in users.items()
        if old and cuda and not request.runs(old, cuda)
    ]
    return f", since {listed(needs)}" if needs else ""


def why_no_upgrade(target: Target) -> str:
    fixed_by = target.request.driver_fixed_by
    if fixed_by or target.stack.driver.source == "existing":
        return f"The driver is not upgraded, because {fixed_by or 'no package owns it'}."
    if target.pinned_release:
        return f"The driver is not upgraded, because the inventory asks for release {target.pinned_release}."
    return target.planner.why_no_upgrade(target)
