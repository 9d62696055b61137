"""Diagnosis rules for a Slurm node."""

from collections.abc import Iterator

from provision.doctor.findings import Finding, finding
from provision.snapshot import Snapshot
from provision.text import counted


def slurm_findings(snapshot: Snapshot) -> Iterator[Finding]:
    if snapshot.has_gpus_hidden_by_slurm and not snapshot.gpus:
        evidence = f"This login is in a Slurm job, and sees none of the {len(snapshot.own_cards)} cards."
        yield finding("gpus-hidden-by-slurm", evidence)
    if (counts := _counts(snapshot)) and counts[0] > counts[1]:
        yield finding("slurm-gpu-count", _comparison(*counts))


def slurm_notes(snapshot: Snapshot) -> Iterator[str]:
    node = snapshot.slurm
    if snapshot.has_gpus_hidden_by_slurm and snapshot.gpus:
        yield f"Not checked: the GPUs beyond the {len(snapshot.gpus)} of this Slurm job."
    if (counts := _counts(snapshot)) and counts[0] < counts[1]:
        yield f"{_comparison(*counts)} Jobs cannot ask for the others."
    if node and node.error:
        yield f"Not checked: Slurm's view of this node ({node.error})."
    elif node and node.is_out_of_service:
        yield f"Slurm has this node as {'+'.join(sorted(node.states))}{node.reason and ': '}{node.reason}."


def _counts(snapshot: Snapshot) -> tuple[int, int] | None:
    """The GPUs that Slurm has, and those that are present. Under MIG it counts the instances."""
    if not snapshot.slurm or snapshot.slurm.gpus is None:
        return None
    # A card without its driver is present all the same, and has a cause of its own.
    present = sum(len(gpu.instances or [gpu]) for gpu in snapshot.gpus)
    return snapshot.slurm.gpus, max(present, len(snapshot.own_cards))


def _comparison(configured: int, present: int) -> str:
    return f"Slurm gives this node {counted(configured, 'GPU')}, and it has {present}."
