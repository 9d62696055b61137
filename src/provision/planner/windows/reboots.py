"""Puts a pending reboot before the next installer, which would otherwise fail or refuse."""

from provision.planner.steps import Step
from provision.planner.windows.steps import (
    InstallDriver,
    InstallRuntime,
    InstallToolkit,
    RebootBefore,
    RunKeptInstaller,
)
from provision.snapshot.model import Windows

_INSTALLERS = (InstallDriver, InstallRuntime, InstallToolkit, RunKeptInstaller)


def with_pending_reboot(steps: list[Step], state: Windows | None) -> list[Step]:
    place = next((place for place, step in enumerate(steps) if isinstance(step, _INSTALLERS)), None)
    waiting = state and ("the driver's installer" if state.installer_asks_reboot else state.pending_reboot)
    if place is None or not waiting:
        return steps
    reboot = RebootBefore(
        installer=steps[place].name,
        reason=f"{waiting} is waiting for a reboot, and no installer can start before it",
    )
    return [*steps[:place], reboot, *steps[place:]]
