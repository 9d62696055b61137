"""Solves a host's stack, and has the host's package manager check the plan for it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol, TypeVar

from provision.catalog import Catalog
from provision.catalog.processors import is_jetson
from provision.catalog.schema import System
from provision.planner import network, planning
from provision.planner.simulation import Download, FetchError, Simulation
from provision.planner.systems import planner_for
from provision.planner.target import Plan, Target
from provision.shell import Script
from provision.snapshot import Snapshot
from provision.snapshot.packages import is_driver_part, upstream_of
from provision.solver import Driver, Refusal, Request, Solution, Stack
from provision.solver.adoption import JETSON
from provision.solver.assume import assume
from provision.solver.lock.bundled import entries_of_like_hosts, keeping_what_is_decided
from provision.solver.lock.file import Lock
from provision.solver.locked import LockedHost
from provision.solver.observe import installed_driver, observe, system_of
from provision.solver.packages.index import Index
from provision.solver.packages.solving import solve_with_packages
from provision.solver.request import IN_WSL, Installed
from provision.solver.upgrade import after_upgrade
from provision.spec import Host
from provision.spec.pins import DriverPin

T = TypeVar("T")

# Each package that the index lacks can lead to another choice, and so to another question.
_MOST_QUESTIONS = 10
NO_DRIVER = Driver(0, "proprietary", "existing")

# Runs a script that changes nothing. If it is to run as root, and root cannot be had, it returns None.
AskHost = Callable[[Script, bool], str | None]


@dataclass(frozen=True)
class SolveOptions:
    """The command line's part in the choice of a stack."""

    without_gpu: bool = False
    lock: Lock = field(default_factory=dict)
    afresh: bool = False  # ignores what is locked or installed
    driver_only: bool = False
    upgrade_driver: bool = False
    as_os: System | None = None  # solves for the host after an upgrade to this release
    index: Index | None = None  # without one, the catalog alone decides, and the host resolves the packages
    # A bundle's. It serves a host that `lock` lacks, or has with other requirements than are declared now.
    spare_lock: Lock = field(default_factory=dict)


@dataclass(frozen=True)
class Solved:
    target: Target
    solution: Solution


def solve_host(spec: Host, snapshot: Snapshot, catalog: Catalog, options: SolveOptions) -> Solved | Refusal:
    request = observe(spec, snapshot, catalog, options.without_gpu)
    if isinstance(request, Refusal):
        return request
    request = replace(request, locked=options.lock.get(spec.name))
    answer = _solved(request, snapshot, options)
    if not options.spare_lock or (request.locked and _has_every_package(answer)):
        return answer
    own = answer.target.stack if isinstance(answer, Solved) else None

    def with_entry(entry: LockedHost) -> Solved | Refusal:
        locked = keeping_what_is_decided(entry, request, own)
        return _solved(replace(request, locked=locked), snapshot, options)

    if spec.name in options.spare_lock:
        return with_entry(options.spare_lock[spec.name])
    if _has_every_package(answer):
        return answer
    others = map(with_entry, entries_of_like_hosts(options.spare_lock, request))
    return next(filter(_has_every_package, others), answer)


def _has_every_package(answer: Solved | Refusal) -> bool:
    return isinstance(answer, Solved) and all(e.pins or e.adopted for e in answer.target.stack.environments)


def solve_offline(spec: Host, catalog: Catalog, options: SolveOptions) -> Solved | Refusal:
    if any(map(is_jetson, spec.gpu)):
        return JETSON
    in_wsl = catalog.system(spec.os or "").family == "wsl"
    request = assume(
        spec.changed(driver=DriverPin(existing=True)) if in_wsl else spec,
        catalog,
        options.lock.get(spec.name),
    )
    snapshot = planner_for(request.system).fresh_install(request.system, request.processor)
    if in_wsl:
        request, snapshot = replace(request, driver_fixed_by=IN_WSL), replace(snapshot, kernel="microsoft")
    return _solved(request, snapshot, options)


def _solved(request: Request, snapshot: Snapshot, options: SolveOptions) -> Solved | Refusal:
    request, answer = solve_with_packages(replace(request, afresh=options.afresh), options.index)
    if isinstance(answer, Refusal):
        return answer
    if options.as_os:
        future = request.catalog.system(options.as_os.id)  # with what it has for this processor
        request, answer = after_upgrade(request, answer.stack, snapshot, future)
        if isinstance(answer, Refusal):
            return answer
    if options.driver_only:
        request = replace(request, spec=driver_alone(request.spec))
        answer = replace(answer, stack=Stack(answer.stack.driver))
    target = target_for(request, answer.stack, snapshot, options.without_gpu)
    upgrades = options.upgrade_driver and not target.pinned_release
    return Solved(replace(target, upgrade_from=target.driver_release if upgrades else None), answer)


def target_for(request: Request, stack: Stack, snapshot: Snapshot, without_gpu: bool) -> Target:
    planner = planner_for(request.system, is_windows=snapshot.windows is not None)
    return Target(planner, request, stack, snapshot, without_gpu)


def driver_alone(spec: Host) -> Host:
    return spec.changed(framework=(), toolkit=False, cuda=None, cudnn=None, containers=False)


def as_found(spec: Host, snapshot: Snapshot, catalog: Catalog) -> Target:
    """A target whose stack is the installed driver alone."""
    driver = installed_driver(snapshot, without_gpu=True) or NO_DRIVER
    return target_for(
        Request(spec, catalog, system_of(snapshot, catalog), ()), Stack(driver), snapshot, without_gpu=True
    )


class Sources(Protocol):
    """Where a plan's keys and packages come from."""

    def keys(self, target: Target, urls: Sequence[str]) -> dict[str, Download]: ...

    def simulate(self, target: Target, plan: Plan) -> Simulation: ...


@dataclass(frozen=True)
class OwnSources:
    """Those that the host reaches by itself."""

    ask: AskHost

    def keys(self, target: Target, urls: Sequence[str]) -> dict[str, Download]:
        return _ask_with_password(
            self.ask,
            network.fetch_script(target, urls),
            partial(network.read_downloads, urls),
            lambda downloads: filter(None, (one.error for one in downloads.values())),
        )

    def simulate(self, target: Target, plan: Plan) -> Simulation:
        assert plan.simulate
        read = partial(target.planner.read_simulation, target)
        return _ask_with_password(self.ask, plan.simulate, read, lambda one: one.index_errors)


def checked_plan(
    target: Target, sources: Sources, plan: Callable[[Target], Plan] = planning.plan
) -> tuple[Target, Plan]:
    """The plan, once the host has fetched its keys and the package manager has simulated it."""
    result = plan(target)
    for _ in range(_MOST_QUESTIONS):
        if (urls := result.keys_to_fetch) and not result.conflicts:
            target = replace(target, keys={**target.keys, **sources.keys(target, urls)})
            result = plan(target)
        # Also beside a conflict, so that one plan names them all. Only a missing key rules that out.
        if (
            result.simulate is None
            or result.keys_to_fetch
            or (result.conflicts and (target.simulation or target.keys))
        ):
            return target, result
        simulation = sources.simulate(target, result)
        unavailable = simulation.unavailable | target.unavailable
        misfits = simulation.misfits | target.misfits
        target = replace(target, simulation=replace(simulation, unavailable=unavailable, misfits=misfits))
        if _finds_no_upgrade(target):
            target = replace(target, upgrade_from=None)
        target = target.planner.second_choice(target) or target
        result = plan(target)
    if result.simulate:
        result.conflicts.append(
            "The host's package index gives a different answer each time. "
            "Check the host's mirrors, and run the command again."
        )
    return target, result


def _ask_with_password(
    ask: AskHost, script: Script, parse: Callable[[str], T], errors: Callable[[T], Iterable[FetchError]]
) -> T:
    """Asks again as root if a mirror wants a password, which is usually in a file that only root can read."""
    answer = parse(ask(script, False) or "")
    if any(error.needs_password for error in errors(answer)) and (output := ask(script, True)):
        return parse(output)
    return answer


def _finds_no_upgrade(target: Target) -> bool:
    simulation, module = target.simulation, target.snapshot.driver.module
    if not (target.upgrades_driver and simulation and module) or target.pinned_release:
        return False
    # dnf's dry run does not see what the administrator has excluded.
    is_hidden = module.name in target.snapshot.administrators_holds and module.name in target.snapshot.updates
    # Where each kernel has a package of its own, the new module has another name.
    has_newer = module.name in simulation.installs or any(
        is_driver_part(name, version := upstream_of(text)) and version != module.upstream
        for name, text in simulation.installs.items()
    )
    return not (has_newer or simulation.error or is_hidden)


def after_changes(target: Target, snapshot: Snapshot, installed: Installed) -> Target:
    """The confirmed stack stays. Only what was unknown of it, until it was installed, is filled in."""
    stack, driver = target.stack, installed.driver
    is_other_release = driver and stack.driver.release not in (None, driver.version)
    if driver and driver.same_choice(stack.driver) and not (installed.stale or is_other_release):
        stack = replace(stack, driver=driver)
    request = replace(target.request, installed=installed)
    return replace(
        target,
        request=request,
        stack=stack,
        snapshot=snapshot,
        simulation=Simulation((), target.unavailable, misfits=target.misfits, is_current=False),
    )
