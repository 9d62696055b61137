"""Plans `prefix=`. /opt/provision becomes a link to it, so that every documented path stays valid."""

from dataclasses import dataclass

from provision.layout import ROOT
from provision.planner.effects import Effects
from provision.planner.steps import Step
from provision.planner.target import Plan, Target


@dataclass(frozen=True, kw_only=True)
class UsePrefix(Step):
    folder: str
    moves: bool

    @property
    def name(self) -> str:
        return f"Move {ROOT} to {self.folder}" if self.moves else f"Link {ROOT} to {self.folder}"

    @property
    def effects(self) -> Effects:
        return Effects(deletes=(ROOT,), keeps_copy=True) if self.moves else Effects()


def add_steps(target: Target, plan: Plan) -> None:
    wanted, found = target.request.spec.prefix, target.snapshot.prefix
    if found.is_dangling:
        plan.conflicts.append(f"{ROOT} links to {found.link}, which does not exist. Is its disk mounted?")
    elif (
        wanted is None
        or wanted == ROOT
        or (found.link and found.link == found.real and not found.is_move_begun)
    ):
        return
    elif conflict := _why_not(target, wanted):
        plan.conflicts.append(conflict)
    else:
        sizes = (item.size or 0 for item in target.snapshot.rollback.stored if item.path.startswith(ROOT))
        step = UsePrefix(
            folder=wanted,
            moves=found.is_folder,
            reason="the inventory's prefix= keeps the environments there",
            # Generations share their files, so only the largest is certain.
            space={ROOT: max(sizes, default=0)},
        )
        plan.steps.append(step)


def _why_not(target: Target, wanted: str) -> str | None:
    found = target.snapshot.prefix
    if found.link and found.link != found.real:
        return (
            f"{ROOT} already links to {found.link}, and prefix= is {wanted}. "
            "Name that folder, or run `provision uninstall` first."
        )
    if (found.real or wanted).startswith(f"{ROOT}/"):
        return f"prefix= must be outside {ROOT}."
    if found.lacks_parent:
        return f"{wanted.rpartition('/')[0]} does not exist, so {wanted} is not made. Is its disk mounted?"
    if found.is_taken:
        return f"{wanted} is not empty. prefix= needs a folder of its own, such as {wanted}/provision."
    if found.open_folder:
        return f"{found.open_folder} is writable by users other than root, so prefix= cannot be under it."
    if found.has_mounts:
        return f"A disk is mounted at or under {ROOT}, so that cannot move to {wanted}."
    return None
