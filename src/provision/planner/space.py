"""Checks that a host's disks have room for a plan, and can be written to."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from provision.layout import ROOT
from provision.planner.steps import Step
from provision.snapshot import Snapshot
from provision.text import listed, size


def shortages(snapshot: Snapshot, steps: Sequence[Step]) -> Iterator[str]:
    """One sentence for each disk that is too full. What the steps free counts as free."""
    needs: dict[str, list[tuple[str, int]]] = defaultdict(list)
    for folder, count in (need for step in steps for need in step.space.items()):
        if count and folder in snapshot.disks:
            needs[snapshot.disks[folder].device].append((folder, count))
    for on_disk in needs.values():
        needed = sum(count for _, count in on_disk if count > 0)
        freed = -sum(count for _, count in on_disk if count < 0)
        free = snapshot.disks[on_disk[0][0]].free
        if needed > free + freed:
            folders = listed(sorted({folder for folder, count in on_disk if count > 0}))
            more = f", and --prune frees {size(freed)}" if freed else ""
            yield (
                f"The plan needs about {size(needed)} for {folders}, "
                f"but only {size(free)} is free there{more}. {_remedy(folders)}"
            )


def _remedy(folders: str) -> str:
    return "Remove old kernels." if folders == "/boot" else "Free some space."


def unwritable(snapshot: Snapshot, steps: Sequence[Step]) -> Iterator[str]:
    """One sentence for each mount or folder that a step would fail on."""
    paths = list(dict.fromkeys(path for step in steps for path in step.writes))
    for folder, disk in snapshot.disks.items():
        if not _is_above(folder, paths):
            continue
        paths.append(disk.real_path)
        if "ro" in disk.options:
            yield (
                f"The plan writes to {folder}, which is mounted read-only. "
                f"Run `mount -o remount,rw {disk.mount_point}`."
            )
        if "noexec" in disk.options and folder == ROOT:
            yield (
                f"Programs must run from {folder}, but {disk.mount_point} is mounted noexec. "
                f"Mount it without that option, or make {folder} a link to another disk."
            )
    for folder in snapshot.shared_folders:
        if _is_above(folder, paths):
            yield (
                f"Users other than root can write to {folder}, "
                "so nothing that root runs may be kept under it. "
                f"Run `chown root {folder}; chmod go-w {folder}`."
            )


def _is_above(folder: str, paths: Sequence[str]) -> bool:
    return any(f"{path}/".startswith(f"{folder}/") for path in paths)
