"""Turns the wanted packages into one transaction, checked against the host's own index."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from provision.planner.linux import releases
from provision.planner.linux.repositories import LOGIN_ADVICE, Name
from provision.planner.linux.steps import InstallPackages, Swap
from provision.planner.simulation import FetchError, Simulation
from provision.planner.target import Plan, Target
from provision.shell import Script
from provision.snapshot.packages import PREBUILT, is_driver_part, upstream_of
from provision.solver.stack import SOURCES
from provision.text import listed
from provision.versions import Dotted

_BUILD_SPACE = 10**9
_KERNEL_SPACE = 3 * 10**7


@dataclass
class Wanted:
    """The packages that a plan needs, by purpose, and the repositories that they come from."""

    purposes: dict[str, list[str]] = field(default_factory=dict)
    repositories: set[Name] = field(default_factory=set)
    needs_components: bool = False
    only_protects: bool = True
    # These count as unavailable if they do not fit the rest.
    fragile: list[str] = field(default_factory=list)
    # The packages whose releases the simulation is to list.
    offers: list[str] = field(default_factory=list)
    swap: Swap = field(default_factory=Swap)
    licence: str | None = None
    for_driver: tuple[str, ...] = ()
    warnings: list[str] = field(default_factory=list)

    def add(self, purpose: str, packages: Iterable[str], protection: bool = False) -> bool:
        if new := [package for package in dict.fromkeys(packages) if package not in self.packages]:
            self.purposes.setdefault(purpose, []).extend(new)
            self.only_protects &= protection
        return bool(new)

    @property
    def packages(self) -> tuple[str, ...]:
        return tuple(package for packages in self.purposes.values() for package in packages)


def add_transaction(
    target: Target, plan: Plan, step: InstallPackages, simulate: Script, archives: Sequence[str]
) -> None:
    """Adds the step, with its simulated figures. Without those, it asks for a simulation.

    `archives` are the addresses of the distribution's own repositories.
    """
    simulation = target.simulation
    advice = _index_advice(target, simulation.index_errors, archives) if simulation else ""
    if simulation and (
        missing := [p for p in (*step.swap.pinning, *step.packages) if p in simulation.unavailable]
    ):
        lack = f"The stack needs {listed(missing)}, which the host's package sources lack."
        lack += "" if advice else " Check that the system's usual repositories are enabled there."
        excluded = [
            name for package in missing if target.snapshot.excludes(name := package.partition("=")[0])
        ]
        plan.conflicts.append(
            f"The stack needs {listed(excluded)}, which an exclude= line in /etc/dnf/dnf.conf blocks."
            if excluded
            else f"{target.first_choice_lacked} {releases.why_not_on_offer(target) or lack}{advice}".lstrip()
        )
    elif simulation and simulation.error and any(earlier.is_barrier for earlier in plan.steps):
        plan.warnings.append("apt can say what it would install only once its interrupted run is finished.")
    elif simulation and simulation.is_current and simulation.asked == step.packages:
        plan.conflicts += _conflicts(target, step, simulation, advice)
        step = _with_figures(step, simulation, target.snapshot.initramfs_size)
    else:
        plan.simulate = simulate
    plan.steps.append(step)


def _index_advice(target: Target, errors: Sequence[FetchError], archives: Sequence[str]) -> str:
    """What the package manager said of its sources, with the distribution's own first."""
    if not errors:
        return ""
    if closed := [error.text for error in errors if error.text.startswith("Only root")]:
        return f" {closed[0]} Run with a login that has sudo."
    own = [error for error in errors if any(address in error.text for address in archives)]
    error = (own or errors)[0]
    if error.is_from_the_future:
        advice = " The host's clock is probably slow: check it with `timedatectl`."
    elif error.needs_password:
        advice = LOGIN_ADVICE
    elif not own:
        advice = " Fix or disable that source."
    elif error.is_not_found:
        system = target.request.system.name
        advice = f" If {system} has reached its end of life, upgrade it or use an archive's mirror."
    else:
        advice = ""
    return f" Refreshing them gave: {error}{advice}"


def _with_figures(step: InstallPackages, simulation: Simulation, initramfs: int) -> InstallPackages:
    builds = any(word in name for name in simulation.installs for word in ("dkms", "akmod", "-headers-"))
    # An installed package is asked for by version, or it would not be upgraded.
    asked = {
        name: f"{name}={simulation.installs[name]}" if name in simulation.upgrades else package
        for package in step.packages
        for name in [package.partition("=")[0]]
    }
    carried = {package.partition("=")[0]: package for package in simulation.carried_over}
    return replace(
        step,
        packages=tuple((asked | carried).values()),
        removes=tuple(dict.fromkeys([*step.swap.old_pinning, *simulation.removes])),
        download=simulation.download,
        arriving=simulation.installs,
        space={
            "/usr": simulation.unpacked,
            "/var": simulation.download + (_BUILD_SPACE if builds else 0),
            # A rebuilt initramfs is written beside the old one.
            "/boot": len(simulation.new_kernels) * (initramfs + _KERNEL_SPACE) + initramfs * builds,
        },
    )


def _conflicts(target: Target, step: InstallPackages, simulation: Simulation, advice: str) -> Iterator[str]:
    if simulation.error:
        program = step.manager.removesuffix("4")
        yield f"{program} cannot install {listed(simulation.asked)}: {simulation.error}{advice}"
    driver = target.stack.driver
    parts = {
        name: version
        for name, text in simulation.installs.items()
        if (version := upstream_of(text)) and is_driver_part(name, version)
    }
    if target.request.driver_fixed_by or driver.source == "existing":
        if parts:
            yield (
                "The host's driver must stay as it is, "
                f"but {step.manager} would install {listed(list(parts)[:3])} over it."
            )
        return
    stale, old = target.request.installed.stale, target.request.installed.driver
    if (
        stale
        and old
        and stale.fails_to_compile
        and driver.same_choice(old)
        and set(parts.values()) <= {old.version}
    ):
        yield (
            f"The host has {old}, but {stale.reason}, and its package sources have no newer one. "
            "Boot an older kernel."
        )
    yield from _other_version(target, step, parts) or _other_source(target, simulation, parts)
    for name in simulation.installs:
        holds_module = (name in parts and "dkms" in name) or PREBUILT.fullmatch(name)
        if holds_module and ("open" in name.split("-")) != (driver.flavor == "open"):
            yield f"The stack needs the {driver.flavor} module, but {step.manager} would install {name}."


def _other_version(target: Target, step: InstallPackages, parts: dict[str, Dotted]) -> list[str]:
    driver = target.stack.driver
    if target.pinned_release and not driver.version:
        if moved := [name for name, version in parts.items() if version != target.pinned_release]:
            return [
                f"The inventory asks for driver {target.pinned_release}, "
                f"but {step.manager} would bring {listed(moved[:3])} of {parts[moved[0]]}."
            ]
    elif driver.version:
        if moved := [name for name, version in parts.items() if version != driver.version]:
            return [
                f"Driver {driver.version} is installed, "
                f"but {step.manager} would bring {listed(moved[:3])} of {parts[moved[0]]}."
            ]
    elif strays := [name for name, version in parts.items() if version[0] != driver.branch]:
        # The packages that were asked for are of the right branch, so they must be empty and point on.
        leads_on = not set(strays) & set(step.names) and step.manager == "apt" and not step.swap.pinning
        return [
            f"The stack needs driver {driver.branch}, "
            f"but the host's package index gives {strays[0]} {parts[strays[0]]}"
            + (f": its packages of {driver.branch} are transitional" if leads_on else "")
            + f". Try driver={parts[strays[0]][0]}; a catalog file of your own can add that branch."
        ]
    elif len(versions := set(parts.values())) > 1:
        return [
            "The driver's parts must be one version, "
            f"but the host's package index mixes {listed(sorted(map(str, versions)))}."
        ]
    return []


def _other_source(target: Target, simulation: Simulation, parts: dict[str, Dotted]) -> list[str]:
    source = target.stack.driver.source
    return [
        f"The driver must come from {SOURCES[source]} alone, "
        f"but {name} would come from {SOURCES[simulation.sources[name]]}."
        for name in parts
        if simulation.sources.get(name, source) != source
    ][:1]
