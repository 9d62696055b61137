"""What a command that only reads has to say of a Slurm node."""

from collections.abc import Iterator

from provision.engine.results import Stop
from provision.engine.status import Status
from provision.snapshot import Snapshot


def require_all_gpus_in_sight(snapshot: Snapshot) -> None:
    """A plan from such a snapshot would repair a driver that works."""
    if snapshot.has_gpus_hidden_by_slurm:
        raise Stop(
            Status.NEEDS_PERSON,
            f"this login was put into a Slurm job, whose cgroup shows {len(snapshot.gpus)} of the "
            f"{len(snapshot.own_cards)} GPUs. The driver may be fine. Log in as root, or as an "
            "account that pam_slurm_adopt exempts",
        )


def notices(snapshot: Snapshot) -> Iterator[str]:
    node = snapshot.slurm
    if node and node.is_drained_by_provision:
        yield f"{node.name} is drained in Slurm ({node.reason}). The next apply that verifies it resumes it."
