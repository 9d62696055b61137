"""How a user gives what a run lacks. That depends on how the run was started."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Advice:
    allow_reboot: str = "Apply with --reboot"
    reboot: str = "Apply again with --reboot, or after a reboot"
    allow_replacing: str = "Apply with --replace-existing"
    wait: str = "Apply again later, or with --wait-idle"
    roll_back: str = "apply with --rollback"


OVER_THE_NETWORK = Advice()
ON_THIS_MACHINE = Advice(
    allow_reboot="Apply with --reboot, and then reboot this machine yourself",
    reboot="Reboot this machine, then apply again",
)
IN_A_DEPLOY = Advice(
    allow_reboot="Pass will_reboot=True, and then reboot the host yourself",
    reboot="Reboot the host, then run the deploy again",
    allow_replacing="Pass replace_existing=True",
    wait="Run the deploy again later",
    roll_back="run `provision apply --rollback` on an inventory with this host",
)
