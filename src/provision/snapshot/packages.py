"""Installed packages, and which of them make up NVIDIA's driver."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, Self

from provision.catalog.schema import Source
from provision.versions import Dotted

Builder = Literal["dkms", "akmods", "prebuilt"]

_MODULE = re.compile(
    r"(kmod-)?nvidia(-[\w-]+)?-dkms(-[\w-]+)?|akmod-nvidia.*|nvidia-kernel-common-\d+(-server)?"
)
_PREBUILT = re.compile(r"linux-(modules|objects)-nvidia-\d+.*")
# Distributions number these like a driver, but they work with any.
_TOOLS = re.compile(r"nvidia-(persistenced|modprobe|settings|xconfig|detect|libXNVCtrl)|libxnvctrl.*")


def is_driver_version(version: Dotted | None) -> bool:
    return version is not None and 300 <= version[0] < 1000


def is_driver_part(name: str, version: Dotted | None) -> bool:
    """Whether its version must be that of the kernel module."""
    named = re.search("nvidia|^libcuda1|^cuda-drivers", name) and "pinning" not in name
    return bool(named) and is_driver_version(version) and not _TOOLS.fullmatch(name)


def source_of(maker: str) -> Source:
    """NVIDIA's packages share their names, and even their source's name, with the distributions'."""
    return "nvidia" if "nvidia" in maker.lower() else "rpmfusion" if maker == "RPM Fusion" else "distribution"


def upstream_of(version: str) -> Dotted | None:
    return Dotted.search(version.rpartition(":")[2])


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    installed: bool  # fully; a half-configured package is not
    held: bool
    source: str
    maker: str = ""  # a deb's maintainer's domain, or an rpm's vendor

    @property
    def upstream(self) -> Dotted | None:
        return upstream_of(self.version)


@dataclass(frozen=True)
class DriverPackages:
    module: Package | None = None  # the one that owns the kernel module
    parts: tuple[Package, ...] = ()  # those that must move together with it
    prebuilt: tuple[Package, ...] = ()  # Ubuntu's signed modules
    pinning: tuple[Package, ...] = ()
    fabric: tuple[Package, ...] = ()
    kernel_trackers: tuple[Package, ...] = ()  # metapackages that bring new kernels, or their modules
    behind: tuple[Package, ...] = ()  # owners of the module that an interrupted upgrade had not reached

    @classmethod
    def among(cls, packages: Collection[Package]) -> Self:
        owners = [p for p in packages if _MODULE.fullmatch(p.name) and is_driver_version(p.upstream)]
        # A transitional package keeps the version of the branch that it has left.
        module = max(owners, key=lambda p: (p.upstream, p.installed), default=None)
        prebuilt = tuple(p for p in packages if _PREBUILT.fullmatch(p.name))
        return cls(
            module,
            tuple(
                p
                for p in packages
                if module and p.upstream == module.upstream and re.search("nvidia|cuda", p.name + p.source)
            ),
            prebuilt,
            tuple(p for p in packages if p.name.startswith("nvidia-driver-pinning-")),
            tuple(p for p in packages if re.fullmatch(r"nvidia-fabric-?manager(-\d+)?", p.name)),
            tuple(
                p
                for p in packages
                if re.fullmatch(r"linux-image-(?!unsigned-\d)[a-z][\w.-]*(?<!-dbg)", p.name)
            )
            + tuple(p for p in prebuilt if not re.search(r"-\d+\.\d+\.\d+-", p.name)),
            tuple(
                p
                for p in owners
                if module and p.upstream and module.upstream
                if p.upstream != module.upstream and p.upstream[0] == module.upstream[0]
            ),
        )

    @property
    def version(self) -> Dotted | None:
        return self.module.upstream if self.module else None

    @property
    def builder(self) -> Builder:
        if self.module and self.module.name.startswith("akmod-"):
            return "akmods"
        built_here = any("dkms" in p.name and "no-dkms" not in p.name for p in (*self.parts, *self.behind))
        return "prebuilt" if self.prebuilt and not built_here else "dkms"

    @property
    def named_open(self) -> bool:
        return any(
            "open" in package.name.split("-") for package in (*self.parts, *self.prebuilt, *self.behind)
        )

    @property
    def published(self) -> tuple[str, ...]:
        """Each as NAME=VERSION, without the packages that akmods builds on the host."""
        packages = (*self.parts, *self.prebuilt, *self.pinning, *self.fabric)
        is_akmod = self.builder == "akmods"
        return tuple(
            sorted(
                {f"{p.name}={p.version}" for p in packages if not (is_akmod and p.name.startswith("kmod-"))}
            )
        )

    @property
    def to_hold(self) -> tuple[Package, ...]:
        """A new kernel's prebuilt module may need a new driver, so such a kernel must wait for both."""
        return self.parts + (self.kernel_trackers if self.builder == "prebuilt" else ())
