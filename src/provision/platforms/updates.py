"""What a plan says about a driver that is held still, and about one that must move."""

import datetime
from collections.abc import Iterator

from provision.platforms.target import Target
from provision.snapshot.packages import upstream_of
from provision.solver.moves import wanted_toolkit
from provision.text import listed


def newer_release(target: Target) -> str | None:
    """Of the installed driver's package. It may be of another branch."""
    module = target.snapshot.driver.module
    if module is None or target.changes_driver or (target.snapshot.borrows_driver and not target.without_gpu):
        return None
    return target.snapshot.updates.get(module.name)


def notices(target: Target, today: datetime.date) -> Iterator[str]:
    driver, catalog = target.stack.driver, target.request.catalog
    if newer := newer_release(target):
        version = upstream_of(newer)
        if version and version[0] != driver.branch:
            way = f"That is another branch: driver={version[0]} takes it."
        elif target.request.driver_fixed_by:
            way = f"provision leaves it, because {target.request.driver_fixed_by}."
        else:
            way = "`provision apply --upgrade-driver` takes it."
        yield f"The host's package sources have driver {newer}, and it runs {target.driver_release}. {way}"
    branch = catalog.branches.get(driver.branch)
    if branch and branch.end_of_life and branch.end_of_life <= today:
        yield (
            f"Driver branch {driver.branch} reached its end of life in {branch.end_of_life:%B %Y}, "
            "so NVIDIA no longer fixes it."
        )


def why_replaced(target: Target) -> str:
    """As the end of a sentence. Empty where the spec or the lock simply names another driver."""
    request, old = target.request, target.request.installed.driver
    if request.installed.stale:
        return f", since {request.installed.stale.reason}"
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
    driver, fixed_by = target.stack.driver, target.request.driver_fixed_by
    if fixed_by or driver.source == "existing":
        return f"The driver is not upgraded, because {fixed_by or 'no package owns it'}."
    if target.simulation and target.simulation.index_error:
        return (
            f"No newer release of driver {driver.branch} was found, "
            f"but refreshing the sources gave: {target.simulation.index_error}"
        )
    return f"{target.driver_release} is the newest release of driver {driver.branch} that the host can get."
