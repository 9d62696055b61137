"""The base class of steps, and the steps that every system has.

A step is frozen data that names a desired state. Two steps are equal if they want the same state.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from provision.planner.effects import REPEAT, Disturbs, Effects, Undo
from provision.snapshot.rollback import RollbackRecord, Stored
from provision.solver import Environment
from provision.versions import Dotted


@dataclass(frozen=True, kw_only=True)
class Step(ABC):
    reason: str = field(compare=False)
    # A protection only keeps a working stack working, so a host can be adopted without it.
    protection: bool = field(default=False, compare=False)
    # The bytes that it needs under each folder. Negative for what it frees.
    space: Mapping[str, int] = field(default_factory=dict, compare=False)
    download: int | None = field(default=None, compare=False)  # bytes
    licence: str | None = field(default=None, compare=False)
    # The host is read and planned again before any further step.
    is_barrier: bool = field(default=False, compare=False)

    # A new plan may list it again after it has run. That is no failure, and it is not run twice.
    may_return: ClassVar[bool] = False

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def effects(self) -> Effects: ...

    @property
    def detail(self) -> str:
        """A second line for the plan, such as a file's path."""
        return ""

    @property
    def names(self) -> list[str]:
        """The system packages that it installs."""
        return []

    @property
    def writes(self) -> tuple[str, ...]:
        """Paths that it writes to, as far as they are known."""
        return tuple(folder for folder, count in self.space.items() if count > 0)

    def split_download(self) -> tuple["Step", "Step"] | None:
        """This step as a harmless download and the rest, so that guards can run between the two."""
        return None


def in_a_sentence(steps: Iterable[Step]) -> str:
    return "; ".join(step.name[0].lower() + step.name[1:] for step in steps)


def packages_in(steps: Iterable[Step]) -> list[str]:
    """The system packages that these steps install."""
    return [name for step in steps for name in step.names]


@dataclass(frozen=True, kw_only=True)
class InstallUv(Step):
    version: Dotted
    path: str
    platform: str
    sha256: str
    index: str | None = field(repr=False)
    authority: str | None = field(default=None, repr=False)
    wheel: Path | None = field(default=None, compare=False)  # in a bundle, in place of the index

    effects = Effects()

    @property
    def name(self) -> str:
        return f"Install uv {self.version}"


@dataclass(frozen=True, kw_only=True)
class BuildEnvironment(Step):
    environment: Environment
    uv: str
    variables: Mapping[str, str] = field(repr=False, compare=False)
    user: str
    declared_by: str = field(default="", compare=False)  # the host's name in the inventory
    gpus: int  # how many a new generation must compute on, if the old one did
    startup: str  # the line that its Python runs at each start
    cuda_variables: Mapping[str, str] = field(default_factory=dict, compare=False)
    # Hosts with the same key share the wheels that one of them builds from source.
    build_key: str | None = field(default=None, compare=False)

    @property
    def name(self) -> str:
        return f"Build the environment {self.environment.name}"

    @property
    def effects(self) -> Effects:
        return Effects(undo=Undo(environment=self.environment))


@dataclass(frozen=True, kw_only=True)
class LinkEnvironment(Step):
    environment: str
    generation: int | None  # None removes the link

    effects = Effects()

    @property
    def name(self) -> str:
        if self.generation is None:
            return f"Unlink the environment {self.environment}"
        return f"Link the environment {self.environment} to generation {self.generation}"


@dataclass(frozen=True, kw_only=True)
class Prune(Step):
    item: Stored
    title: str
    packages: tuple[str, ...] = ()  # of a toolkit
    manager: str = ""

    may_return = True

    @property
    def name(self) -> str:
        return f"Remove {self.title}"

    @property
    def effects(self) -> Effects:
        return Effects(removes=self.packages)


@dataclass(frozen=True, kw_only=True)
class WriteRollbackRecord(Step):
    """No plan lists this step: like a backup, it goes with the others."""

    record: RollbackRecord

    name = "Write the rollback record"
    effects = Effects()


@dataclass(frozen=True, kw_only=True)
class RunHook(Step):
    """A user's `before` or `after` deploy. Only running it shows whether it changes anything."""

    deploy: str | Callable[[], object]
    is_before: bool

    effects = Effects()

    @property
    def name(self) -> str:
        title = self.deploy if isinstance(self.deploy, str) else getattr(self.deploy, "__name__", "function")
        return f"Run your deploy {title.rpartition('/')[2]}"


@dataclass(frozen=True, kw_only=True)
class Reboot(Step):
    is_fallback: bool = field(default=False, compare=False)

    name = "Reboot"

    @property
    def detail(self) -> str:
        return "skipped if it turns out not to be needed" if self.is_fallback else ""

    @property
    def effects(self) -> Effects:
        return Effects(disturbs=Disturbs.EVERYONE, reboots=True, is_fallback=self.is_fallback, undo=REPEAT)


@dataclass(frozen=True, kw_only=True)
class DeleteFolders(Step):
    paths: tuple[str, ...]  # under provision's own folder

    name = "Delete the environments and tools"

    @property
    def detail(self) -> str:
        return " ".join(self.paths)

    @property
    def effects(self) -> Effects:
        return Effects(deletes=self.paths)


@dataclass(frozen=True, kw_only=True)
class DeleteRecords(Step):
    keeps_install_record: bool

    name = "Delete provision's records"
    effects = Effects()
