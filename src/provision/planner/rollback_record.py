"""Works out the rollback record, which is written to a host before its stack changes."""

import re
from collections.abc import Sequence
from dataclasses import replace

from provision.layout import CUDA_PROFILE, ROOT
from provision.planner.effects import Undo
from provision.planner.steps import Step
from provision.planner.target import Target
from provision.snapshot.rollback import OldDriver, RestorePoint, RollbackRecord
from provision.solver.lock.moves import wanted_toolkit

AS_BEFORE = "this restores the state before the last change"


def present_driver(target: Target) -> OldDriver | None:
    driver = target.request.installed.driver
    if driver is None or target.request.driver_fixed_by:
        return None
    packages = target.snapshot.driver.published
    return OldDriver(driver.branch, driver.flavor, driver.source, str(driver.version), packages)


def _driver_works(target: Target) -> bool:
    installed = target.request.installed
    is_running = installed.driver_works and not installed.stale
    return bool(target.request.driver_fixed_by) or is_running or target.planner.is_driver_sound(target)


def is_worth_keeping(target: Target) -> bool:
    """Whether to keep the present driver. An unverified one must not displace the one kept before it."""
    recorded, present = target.snapshot.rollback, present_driver(target)
    old = recorded.previous.driver if recorded.previous and recorded.state != "settled" else present
    is_same = old and present and replace(old, packages=()) == replace(present, packages=())
    return bool(is_same) and _driver_works(target)


def present_record(target: Target) -> RollbackRecord:
    recorded = target.snapshot.rollback
    return recorded.record or RollbackRecord(
        environments=tuple(recorded.links), toolkit=_selected_toolkit(target)
    )


def record_before(target: Target, planned: Sequence[Step]) -> RollbackRecord | None:
    """The record to write before these steps. None if they leave the stack as it is."""
    recorded, snapshot = target.snapshot.rollback, target.snapshot
    record = present_record(target)
    undos = [step.effects.undo for step in planned]
    built = [undo.environment for undo in undos if undo.environment]
    sound = {path for path, found in snapshot.environments.items() if found.runs and not found.damage}
    broken = {e.name for e in built if e.name in recorded.links and e.interpreter not in sound}
    links = {e.name: recorded.links.get(e.name) for e in built if e.name not in broken}
    # Among the record's files, a folder that was not on Windows' PATH is None.
    folders = dict.fromkeys(folder for undo in undos for folder in undo.path_folders)
    files = {**_present_contents(target, undos), **folders}
    homes = {
        undo.cuda_home: (home.nvcc, home.compiler, home.cudnn_library)
        for undo in undos
        if undo.cuda_home and (home := snapshot.cuda_homes.get(undo.cuda_home))
    }
    installs = _toolkit_packages(target, undos)
    changes_driver = target.planner.replaces_driver(target)
    displaces = bool(changes_driver or links or files or homes)
    if recorded.is_unreadable or not (displaces or installs or broken):
        return None
    names = tuple(entry.name or "" for entry in target.request.spec.framework)
    toolkit = wanted_toolkit(target.request, target.stack)
    cuda = str(toolkit.cuda) if toolkit else None
    has_passed = record.state == "settled" or (record.previous is None and changes_driver)
    point, before = record.previous, None
    if displaces and has_passed and _driver_works(target):
        point = RestorePoint(
            target.request.system.id,
            present_driver(target),
            # A folder that names itself is only kept from being pruned.
            files={path: path for path in target.planner.paths_in_use(target, record)},
            kernels=tuple(kernel.release for kernel in snapshot.kernels),
        )
        # The earlier record applies again only where a snapshot can show that nothing was replaced.
        is_unseen = changes_driver and not any(undo.replaces_driver_packages for undo in undos)
        before = None if is_unseen or folders else recorded.record
    if point:
        # What the inventory has dropped since the last change belonged to that stack too.
        dropped = {
            n: recorded.links[n] for n in record.environments if n in recorded.links and n not in names
        }
        point = replace(
            point,
            links={**dropped, **links, **point.links},
            files={**files, **point.files},
            cuda_homes={**homes, **point.cuda_homes},
            toolkit=point.toolkit or (record.toolkit if record.toolkit != cuda else None),
        )
    return RollbackRecord(
        "changing", point, names, cuda, {**record.toolkit_packages, **installs}, before=before
    )


def _present_contents(target: Target, undos: Sequence[Undo]) -> dict[str, str | None]:
    """Leaves out a file that the login cannot read: None would have a rollback delete it."""
    snapshot, paths = target.snapshot, (path for undo in undos for path in undo.files)
    return {p: snapshot.files.get(p) for p in paths if p in snapshot.files or snapshot.has_file(p, None)}


def _selected_toolkit(target: Target) -> str | None:
    found = re.search(rf"{ROOT}/cuda/(\d+\.\d+)", target.snapshot.files.get(CUDA_PROFILE, ""))
    return found[1] if found else None


def _toolkit_packages(target: Target, undos: Sequence[Undo]) -> dict[str, tuple[str, ...]]:
    """The new toolkit's packages. Its version is in the names of NVIDIA's, and the versions of Debian's."""
    toolkit = target.stack.toolkit
    if toolkit is None or any(found.version == toolkit.cuda for found in target.snapshot.toolkits):
        return {}
    major, minor = toolkit.cuda[0], toolkit.cuda[1]
    names = tuple(
        name
        for undo in undos
        for name, version in undo.packages.items()
        if re.search(rf"-{major}-{minor}(-|$)", name)
        or re.search(rf"~{major}\.{minor}\.\d+-", version)
        or (name.startswith("nvidia-cuda-") and version.startswith(f"{toolkit.cuda}."))
    )
    return {str(toolkit.cuda): names} if names else {}
