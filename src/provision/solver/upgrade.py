"""Predicts a host's stack after an operating system upgrade, for `plan --as-os`."""

from dataclasses import replace

from provision.catalog.schema import System
from provision.snapshot.model import Snapshot
from provision.solver.drivers import offer_of
from provision.solver.lock.moves import entry_for
from provision.solver.request import Installed, Request
from provision.solver.solve import solve
from provision.solver.stack import Refusal, Solution, Stack
from provision.solver.staleness import Staleness


def after_upgrade(
    request: Request, stack: Stack, snapshot: Snapshot, system: System
) -> tuple[Request, Solution | Refusal]:
    """Solves for `system` with the current stack as the lock, so that only what must change does."""
    installed, driver = request.installed, stack.driver
    future = replace(request, system=system, locked=entry_for(request, stack))
    if system.family != request.system.family:
        installed = Installed(
            environments={name: e for name, e in installed.environments.items() if e.adopted}
        )
    elif system.id != request.system.id:
        # NVIDIA's debs name no release of the system, but its rpms do.
        is_for_any_release = driver.source == "nvidia" and system.family != "el"
        stays = driver.source == "existing" or (is_for_any_release and offer_of(future, driver))
        package = snapshot.driver.module.name if snapshot.driver.module else ""
        installed = replace(
            installed,
            driver=driver,
            driver_works=False,
            stale=None if stays else Staleness("it belongs to the old OS release", package=package),
            toolkits=tuple(toolkit for toolkit in installed.toolkits if toolkit.home != "/usr"),
        )
    future = replace(future, installed=installed)
    answer = solve(future, reports_lock=False)
    if isinstance(answer, Refusal):
        return future, answer
    moved = list(answer.moved)
    for environment in answer.stack.environments:
        if environment.python == request.system.python != system.python:
            fate = "may stop working" if environment.adopted else "is built again"
            moved.append(
                f"the environment {environment.name} {fate}, as Python {environment.python} leaves the system"
            )
    if driver.source == "existing" and not snapshot.borrows_driver:
        moved.append("the driver, which no package owns, must be installed again for the new kernel")
    summary = f"On {system.name}, " + (
        f"the stack survives, and {'; '.join(moved)}." if moved else "the stack stays as it is."
    )
    return future, replace(answer, moved=tuple(moved), warnings=(summary, *answer.warnings))
