"""The solver's results: a Solution with its Stack, or a Refusal."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from packaging.version import Version

from provision.catalog.frameworks import FRAMEWORKS
from provision.catalog.schema import Download, Flavor, FrameworkName, Source
from provision.text import listed
from provision.versions import Dotted

SOURCES: dict[Source, str] = {
    "distribution": "the distribution's packages",
    "nvidia": "NVIDIA's repository",
    "rpmfusion": "RPM Fusion",
    "existing": "an existing installation",
}

NVCC_IN_WHEELS_FROM = 13

Suggestion = Mapping[str, str | bool | list[str] | None]


def _text(version: object) -> str | None:
    return None if version is None else str(version)


@dataclass(frozen=True)
class Driver:
    branch: int
    flavor: Flavor
    source: Source
    version: Dotted | None = None  # set only if it is installed
    release: Dotted | None = None  # the one that the spec asks for, while it is not installed

    def __str__(self) -> str:
        return f"driver {self.number} ({self.flavor}, from {SOURCES[self.source]})"

    @property
    def number(self) -> str:
        """Its release where that is known, or else its branch."""
        return str(self.version or self.release or self.branch)

    def same_choice(self, other: "Driver | None") -> bool:
        return other is not None and self.to_json() == other.to_json()

    def to_json(self) -> dict[str, object]:
        return {"branch": self.branch, "flavor": self.flavor, "source": self.source}


@dataclass(frozen=True)
class Toolkit:
    cuda: Dotted
    cudnn: Dotted | None
    source: Source
    home: str | None = None  # set only if it is installed
    cudnn_library: str | None = None  # set only if cuDNN is installed

    def __str__(self) -> str:
        return f"CUDA toolkit {self.cuda}" + (f" with cuDNN {self.cudnn}" if self.cudnn else "")

    def to_json(self) -> dict[str, object]:
        return {"cuda": str(self.cuda), "cudnn": _text(self.cudnn)}


@dataclass(frozen=True)
class Pin:
    """One Python package, with the hashes of its files for one platform."""

    name: str
    version: str
    hashes: tuple[str, ...]
    has_wheel: bool = True
    # Its set-up does not run without the framework, as is usual for an extension that compiles against it.
    is_extension: bool = False

    def __str__(self) -> str:
        return f"{self.name}=={self.version}"


def built_from_source(pins: Iterable[Pin]) -> str:
    """The solver and the planner both note this. A report shows equal notes once."""
    names = (pin.name for pin in pins if not pin.has_wheel)
    return f"The index has no wheel of {listed(names)}, so the host builds from source."


@dataclass(frozen=True)
class Address:
    """A package that comes from a repository or a file's address, and not from an index."""

    declared: str
    pinned: str | None = None  # with its commit or hash. None if the controller could not read it
    name: str | None = None
    version: str | None = None
    is_extension: bool = False


@dataclass(frozen=True)
class Environment:
    name: str
    framework: FrameworkName
    version: Version
    python: Dotted | None
    cuda: Dotted | None
    cudnn: Dotted | None
    path: str
    interpreter: str
    adopted: bool = False
    requirements: tuple[str, ...] = ()  # the framework's own comes first
    variant: str | None = None
    system_libraries: bool = False
    from_source: bool = False  # if so, it has only the packages that the user's build needs
    # `pins` are the locked packages. If the requirements have changed, they are only `preferred`.
    pins: tuple[Pin, ...] = field(default=(), repr=False)
    preferred: tuple[str, ...] = field(default=(), repr=False)
    # The declared packages, each with its version if that is known.
    packages: tuple[tuple[str, str | None], ...] = ()
    addresses: tuple[Address, ...] = ()
    constraints: tuple[str, ...] = ()  # the project's own
    chosen: tuple[str, ...] = ()  # the catalog's releases of declared packages, as NAME==VERSION
    left_out: tuple[str, ...] = ()  # names in `requirements` that came from conda, and that the index lacks
    links: Download | None = None
    needs_nvcc: bool = False
    check: str | None = field(default=None, repr=False, compare=False)  # the text of the user's own script
    has_triton: bool = False  # by the catalog, and for these cards

    @property
    def needs_toolkit_to_compile(self) -> bool:
        """From CUDA 13 on, a whole nvcc comes in wheels."""
        return self.needs_nvcc and self.cuda is not None and self.cuda[0] < NVCC_IN_WHEELS_FROM

    @property
    def builds_packages(self) -> bool:
        sources = (one for one in self.addresses if not one.declared.partition("#")[0].endswith(".whl"))
        return any(sources) or not all(pin.has_wheel for pin in self.pins)

    @property
    def other_packages(self) -> dict[str, str | None]:
        """The declared packages besides the framework."""
        own = FRAMEWORKS[self.framework].distributions
        return {name: version for name, version in self.packages if name not in own}

    @property
    def package_list(self) -> str:
        named = (
            f"{name} {version or '(version still open)'}" for name, version in self.other_packages.items()
        )
        return f"with {listed(named)}"

    @property
    def title(self) -> str:
        return f"{FRAMEWORKS[self.framework].title} {self.version}"

    def __str__(self) -> str:
        parts = {"Python": self.python, "CUDA": self.cuda, "cuDNN": self.cudnn}
        title = f"a source build of {self.title}" if self.from_source else self.title
        return f"{title} ({', '.join(f'{name} {value}' for name, value in parts.items() if value)})"

    def to_json(self) -> dict[str, object]:
        return {
            "framework": self.framework,
            "version": str(self.version),
            "python": _text(self.python),
            "cuda": _text(self.cuda),
            "cudnn": _text(self.cudnn),
            "name": self.name,
            "path": self.path,
            "packages": dict(self.packages),
        }


@dataclass(frozen=True)
class Stack:
    driver: Driver
    toolkit: Toolkit | None = None
    environments: tuple[Environment, ...] = ()

    def environment(self, name: str | None) -> Environment | None:
        return next((environment for environment in self.environments if environment.name == name), None)

    def to_json(self) -> dict[str, object]:
        return {
            "driver": self.driver.to_json(),
            "toolkit": self.toolkit.to_json() if self.toolkit else None,
            "environments": [environment.to_json() for environment in self.environments],
        }


@dataclass(frozen=True)
class Solution:
    stack: Stack
    warnings: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()
    moved: tuple[str, ...] = ()  # each layer that differs from the lock


@dataclass(frozen=True)
class Refusal:
    conflicts: tuple[str, ...]
    suggestions: tuple[Suggestion, ...] = ()  # each: fields of the spec to change; None drops one
    is_not_as_declared: bool = False
