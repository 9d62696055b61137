"""The interface that apt and dnf stand behind."""

import base64
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from provision.planner import network
from provision.planner.linux.steps import InstallPackages, WriteFile
from provision.planner.linux.transaction import Wanted
from provision.planner.simulation import FetchError, Simulation
from provision.planner.steps import Step
from provision.planner.target import Plan, Target
from provision.shell import Script, resource
from provision.snapshot import SnapshotError
from provision.snapshot.packages import upstream_of
from provision.tags import tagged
from provision.text import shortened

_FILES = "planner/linux/files"


@dataclass(frozen=True)
class HostScripts:
    stem: str  # of their names
    libraries: tuple[str, ...]  # the functions that its queries and its operations share
    variables: Mapping[str, str]


def scripts_of(manager: str) -> HostScripts:
    """dnf5 and dnf 4 share their scripts, and each has a library for its own commands."""
    stem, own = {"apt": ("apt", ()), "dnf": ("dnf", ("dnf5",)), "dnf4": ("dnf", ("dnf4",))}[manager]
    variables = {"DNF_PLUGIN": resource(f"{_FILES}/dnf4_plugin.py")} if manager == "dnf4" else {}
    libraries = tuple(f"{_FILES}/{name}.sh" for name in ("kept", f"{stem}-common", *own))
    return HostScripts(stem, libraries, {"SETTINGS": "", **variables})


class PackageManager(ABC):
    """A package manager, as the planner sees it.

    On the host it is a set of scripts. NAME-simulate.sh, NAME-check-restore.sh and NAME-unused.sh change
    nothing, and are here. NAME-install.sh, NAME-remove.sh, NAME-keep.sh and NAME-restore.sh are operations.
    """

    name: str
    unhold_advice: str
    builds_on_trial = False  # whether its scripts compile a new module before they remove the old one

    @abstractmethod
    def headers_of(self, release: str) -> str:
        """The package with this kernel's headers."""

    @abstractmethod
    def settings(self, target: Target, plan: Plan, wanted: Wanted) -> list[WriteFile]:
        """provision's own repositories, keys and pins, as they should be."""

    @abstractmethod
    def add_release_steps(self, target: Target, plan: Plan) -> None:
        """Plans the removal of the holds and pins that could block an upgrade of the system."""

    @abstractmethod
    def parse_transaction(self, target: Target, output: str) -> Simulation:
        """Reads the manager's own part of a simulation: what it would install and remove."""

    @abstractmethod
    def archives(self, target: Target) -> list[str]:
        """The addresses of the distribution's own repositories, as far as an error would show them."""

    @abstractmethod
    def files_for_driver(self, target: Target) -> set[str]:
        """Those of provision's settings that the installed driver needs for its updates."""

    def administrators_holds(self, target: Target) -> set[str]:
        return target.snapshot.administrators_holds

    def hold_conflicts(self, target: Target, moving: Iterable[str]) -> list[str]:
        """`moving` are the packages that a step would install, upgrade or remove."""
        if held := sorted(self.administrators_holds(target).intersection(moving)):
            names = shortened(held, 4)
            return [
                f"The plan would change {names}, but the host has a hold on that, "
                "and provision did not set it. "
                f"{self.unhold_advice}."
            ]
        return []

    def needed_by_administrator(self, target: Target) -> set[str]:
        """Packages that provision may have installed, and that the administrator has come to rely on."""
        return set()

    def variables(self, target: Target) -> dict[str, str]:
        """Further environment variables for its scripts."""
        return {}

    def holds(self, target: Target, with_kernel: bool) -> list[Step]:
        """Steps that keep the driver out of background upgrades, unless `settings` does that."""
        return []

    def simulation_script(
        self,
        step: InstallPackages,
        files: Sequence[WriteFile],
        wanted: Wanted,
        keep: Sequence[str],
        fixed: Sequence[str],
    ) -> Script:
        """A dry run of the transaction, in a scratch index that has the planned `files`."""
        planned = (f"{f.path} {base64.b64encode((f.content or '').encode()).decode()}\n" for f in files)
        variables = {
            **step.variables,
            **step.swap.variables,
            "PLANNED": "".join(planned),
            "FRAGILE": " ".join(wanted.fragile),
            "OFFERS": " ".join(wanted.offers),
            "KEEP": " ".join(keep),
            "FIXED": " ".join(fixed),
        }
        return self.query("simulate", step.packages, variables)

    def query(self, action: str, arguments: Sequence[str], variables: Mapping[str, str]) -> Script:
        """A call of one of the scripts that need no root. `read_simulation` reads the answer."""
        own = scripts_of(self.name)
        libraries = [network.LIBRARY, *own.libraries, f"{_FILES}/scratch-index.sh"]
        return Script(
            f"{_FILES}/{own.stem}-{action}.sh", arguments, {**own.variables, **variables}, libraries
        )

    def read_simulation(self, target: Target, output: str) -> Simulation:
        if "simulation-end" not in output.splitlines():
            raise SnapshotError(f"{self.name}'s simulation was cut short: {output[-300:].strip()}")
        sizes = (line.partition(" ") for line in tagged(output, "keepable"))
        return replace(
            self.parse_transaction(target, output),
            asked=tagged(output, "asked"),
            unavailable=frozenset((*tagged(output, "unavailable"), *tagged(output, "misfit"))),
            misfits=frozenset(tagged(output, "misfit")),
            unmet=tagged(output, "unmet"),
            offers={
                name: frozenset(filter(None, map(upstream_of, versions)))
                for name, *versions in filter(None, map(str.split, tagged(output, "offered")))
            },
            needs=tagged(output, "needs"),
            unused=tagged(output, "unused"),
            keepable={name: int(size) for name, _, size in sizes if size.isdecimal() and len(size) < 16},
            error=" ".join(dict.fromkeys(tagged(output, "error"))) or None,
            index_errors=tuple(map(FetchError.parse, tagged(output, "index-error"))),
        )
