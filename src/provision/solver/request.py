"""The solver's input: the spec, the catalog, the lock, and what is known of the host."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from packaging.version import Version

from provision.catalog import Card, Catalog
from provision.catalog.processors import DEFAULT_PROCESSOR, Processor
from provision.catalog.schema import DriverKind, System
from provision.solver.locked import LockedHost
from provision.solver.stack import Driver, Environment, Toolkit
from provision.spec import Framework, Host
from provision.spec.projects.project import Project
from provision.versions import Dotted

# `provision resolve` has no host, so it should not pay for importing the snapshot package.
if TYPE_CHECKING:
    from provision.snapshot.model import PythonEnvironment, SystemCudnn
    from provision.solver.staleness import Staleness

EXISTING = 'you set driver="existing"'
_NO_PACKAGES = Project()
VIRTUAL = (
    "a virtual GPU needs NVIDIA's licensed vGPU guest driver, which must match the hypervisor's "
    "and comes from its administrator"
)
IN_WSL = "WSL uses the driver of Windows, which is where to update it"


@dataclass(frozen=True)
class Installed:
    """What the host has now."""

    driver: Driver | None = None
    driver_works: bool = False
    stale: "Staleness | None" = None
    is_server_variant: bool = False  # Ubuntu's
    has_fabric_manager: bool = False
    gcc: frozenset[int] = frozenset()  # versions with a versioned command, such as g++-12
    toolkits: tuple[Toolkit, ...] = ()
    cudnns: tuple["SystemCudnn", ...] = ()
    environments: Mapping[str, Environment] = field(default_factory=dict)
    contents: Mapping[str, "PythonEnvironment"] = field(default_factory=dict)  # of provision's own, by name


@dataclass(frozen=True)
class Request:
    spec: Host
    catalog: Catalog
    system: System
    cards: tuple[Card, ...]
    installed: Installed = field(default_factory=Installed)
    processor: Processor = DEFAULT_PROCESSOR
    nvswitch: bool = False
    laptop: bool = False
    locked: LockedHost | None = None
    # As with --upgrade: prefer neither the lock nor what is installed.
    afresh: bool = False
    # Offline, adopted environments and an existing driver cannot be seen.
    unseen_environments: tuple[str, ...] = ()
    driver_is_guessed: bool = False
    # If the installed driver may not be changed: the reason, for messages.
    driver_fixed_by: str | None = None
    # For suggestions: the version that each environment should be nearest to.
    nearest_to: Mapping[str, Version] = field(default_factory=dict)
    # By environment: its declared packages, and what the package index has shown of them.
    projects: Mapping[str, Project] = field(default_factory=dict)
    with_extensions: frozenset[str] = frozenset()
    passed_over: frozenset[str] = frozenset()  # releases of packages that do not resolve, as NAME==VERSION

    def project(self, entry: Framework) -> Project:
        return self.projects.get(entry.name or "") or (entry.project if entry.packages else _NO_PACKAGES)

    @property
    def binding_lock(self) -> LockedHost | None:
        return None if self.afresh else self.locked

    def has_other_system_than(self, locked: LockedHost) -> bool:
        """A lock may name a minor release, as in rocky-9.6."""
        os_id, _, version = locked.os.rpartition("-")
        known = self.catalog.system_running(os_id, version)
        return self.system.id not in (locked.os, known and known.id)

    @property
    def locked_driver(self) -> Driver | None:
        """The locked driver, unless a release upgrade has already installed another."""
        locked = self.binding_lock
        if locked is None or (self.has_other_system_than(locked) and self.installed.driver):
            return None
        return locked.driver

    @property
    def windows_driver_kind(self) -> DriverKind:
        lines = {card.product_line for card in self.cards}
        if "geforce" in lines:
            return "geforce-laptop" if self.laptop else "geforce"
        if "server" in self.system.id:
            return "workstation-server" if "workstation" in lines else "data-centre-server"
        return "workstation" if "workstation" in lines else "data-centre"

    def host_compiler(self, cuda: Dotted) -> int | None:
        """The newest GCC that this toolkit accepts, of those that the host has or can get."""
        limits = self.catalog.cudas.get(cuda)
        known = {*self.system.gcc, *self.installed.gcc}
        return max((gcc for gcc in known if limits is None or gcc <= limits.max_gcc), default=None)

    def runs(self, driver: Driver, cuda: Dotted) -> bool:
        floor = self.driver_floor(cuda)
        # What gets installed is the newest release of its branch.
        version = driver.version or driver.release
        return version >= floor if version else driver.branch >= floor[0]

    def driver_floor(self, cuda: Dotted) -> Dotted:
        known = self.catalog.cudas.get(cuda) or next(
            (row for version, row in reversed(self.catalog.cudas.items()) if version <= cuda), None
        )
        return known.driver_floor if known else Dotted("0")

    def cudnn_conflict(self, cudnn: Dotted) -> str | None:
        limits = self.catalog.cudnn_limits(cudnn)
        for card in self.cards if limits else ():
            if limits and card.capability < limits.lowest_capability:
                return (
                    f"cuDNN {cudnn} needs compute capability {limits.lowest_capability}, "
                    f"more than the {card} has"
                )
            if limits and limits.highest_capability and card.capability > limits.highest_capability:
                return f"cuDNN {cudnn} is older than the {card}"
        return None

    def dropped_card_conflict(self, cuda: Dotted) -> str | None:
        for card in self.cards:
            if card.last_cuda and cuda > card.last_cuda:
                return f"CUDA {cuda} has dropped the {card}, whose last is CUDA {card.last_cuda}"
        return None
