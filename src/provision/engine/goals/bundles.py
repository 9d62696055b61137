"""Plans with a bundle in place of the network: to serve a host from it, or to fill it for one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from provision.bundle import apt, dnf
from provision.bundle.collecting import collect
from provision.bundle.download import DownloadFailed
from provision.bundle.filling import Filling
from provision.bundle.packages import Packages
from provision.bundle.places import OnController, OnHost, Place
from provision.bundle.serving import Serving
from provision.bundle.store import Store, Unusable
from provision.engine import solving
from provision.engine.context import Context
from provision.planner.bundle_steps import CopyFromBundle
from provision.planner.target import Plan, Target

# On a system without a kernel, nothing would bring these.
_NEWEST_RPM_HEADERS = ("kernel-devel", "kernel-devel-matched")


class WithBundle(ABC):
    @abstractmethod
    def checked_plan(self, context: Context, target: Target) -> tuple[Target, Plan]: ...


@dataclass(frozen=True)
class Serve(WithBundle):
    store: Store
    remedy: Callable[[Sequence[str]], str]  # takes the system packages that are lacking

    def checked_plan(self, context: Context, target: Target) -> tuple[Target, Plan]:
        context.journal.begin("Checking the bundle")
        done = (entry.step for entry in context.journal.steps if entry.outcome in ("changed", "unchanged"))
        sent = {file for step in done if isinstance(step, CopyFromBundle) for file in step.files}
        with closing(OnHost(context.host)) as place:
            packages = Packages(self.store, place)
            try:
                target, plan = solving.checked_plan(target, packages)
                if not plan.conflicts:
                    plan.steps = Serving(packages, target).steps(plan, sent)
                elif packages.left_out:
                    plan.conflicts += [*packages.notes(), f"If that is the cause: {self.remedy(())}"]
            except Unusable as error:
                plan = Plan(conflicts=[f"{error}{_on_the_kernel(error)} {self.remedy(error.packages)}"])
        return target, plan


def _on_the_kernel(error: Unusable) -> str:
    is_for_kernel = {name.startswith(("linux-", "kernel")) for name in error.packages} == {True}
    return " It was made for another kernel than this host's." * is_for_kernel


@dataclass(frozen=True)
class Fill(WithBundle):
    filling: Filling
    more: Sequence[str] = ()  # system packages besides those of the plans
    found: set[str] = field(default_factory=set)  # those of `more` that some host's sources have
    awaited: dict[str, list[str]] = field(default_factory=dict)  # the names of each host's files

    def checked_plan(self, context: Context, target: Target) -> tuple[Target, Plan]:
        context.journal.begin("Listing the files that the host needs")
        return self._fill(OnHost(context.host), target, ())

    def plan_offline(self, target: Target) -> tuple[Target, Plan]:
        """For a new installation of the declared system, with the newest kernel."""
        manager = target.planner.manager_name
        try:
            files = (apt if manager == "apt" else dnf).declared_files(target) if manager else {}
        except Unusable as error:
            return target, Plan(conflicts=[str(error)])
        target = replace(target, snapshot=replace(target.snapshot, files=files))
        is_built = manager.startswith("dnf") and target.changes_driver
        return self._fill(OnController(), target, _NEWEST_RPM_HEADERS if is_built else ())

    def _fill(self, place: Place, target: Target, headers: Sequence[str]) -> tuple[Target, Plan]:
        packages = Packages(self.filling, place)
        with closing(place):
            try:
                packages.require_system(target)
                target, plan = solving.checked_plan(target, packages)
                if not plan.conflicts:
                    needed, found = packages.needed(target, plan, [*headers, *self.more])
                    self.found.update(found)
                    others = (name for step in plan.steps for name in collect(self.filling, target, step))
                    self.awaited[target.request.spec.name] = [*map(self.filling.want, needed), *others]
            except (Unusable, DownloadFailed) as error:
                plan = Plan(conflicts=[str(error)])
        notes = list(packages.notes())
        if plan.conflicts:  # a source that could not be fetched is the likeliest cause
            return target, Plan(conflicts=[*notes, *plan.conflicts])
        return target, Plan(plan.steps, lasting_warnings=notes)
