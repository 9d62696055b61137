"""The install record on a host: the packages, holds, files and services that provision added there.

The scripts that make a change write its line first. Only what is listed here is ever undone.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, Self

from provision.layout import MODULES_FILE, STATE, WINDOWS_ROOT
from provision.snapshot.packages import DriverPackages
from provision.snapshot.rollback import RollbackRecord

HEADER = "format 1"
Kind = Literal[
    "driver",  # a package of a driver that provision installed
    "driver-helper",  # one that it added to an installed driver
    "package",  # one that was asked for otherwise
    "dependency",  # one that came with those
    "hold",
    "file",
    "folder",
    "edited",  # a file that is not provision's alone; its original is kept
    "unit",  # a systemd unit that was enabled
    "environment",  # its name, and that of the inventory's host that declared it
    "toolkit",  # on Windows, its version
    "path",  # a folder that was added to Windows' PATH
    "authority",  # the thumbprint of a certificate that was added to Windows' roots
]
_MANAGED = "# Managed by provision"
# These hold a key, a certificate or a path, and no comment.
_UNMARKED = (
    *("/provision-nvidia.asc", "/provision-rpmfusion.asc", "/provision-container-toolkit.asc"),
    *("/provision-authority.crt", "/provision-cudnn.conf"),
)


def unreadable(on_windows: bool) -> str:
    path = rf"{WINDOWS_ROOT}\installed" if on_windows else f"{STATE}/installed"
    return (
        f"The host's install record, {path}, is damaged or from a newer version of provision. "
        "Use that version, or move the file away."
    )


@dataclass(frozen=True)
class InstallRecord:
    entries: frozenset[tuple[str, str]] = frozenset()
    exists: bool = False
    is_unreadable: bool = False  # damaged, or of a newer provision

    @classmethod
    def parse(cls, text: str | None) -> Self:
        if text is None:
            return cls()
        header, *lines = text.splitlines() or [""]
        if header != HEADER:
            return cls(exists=True, is_unreadable=True)
        return cls(frozenset((kind, name) for kind, _, name in (line.partition(" ") for line in lines)), True)

    @classmethod
    def inferred(
        cls, files: Mapping[str, str], driver: DriverPackages, rollback: RollbackRecord | None
    ) -> Self:
        """For a host that was set up before provision kept this record."""
        return cls(frozenset(_traces(files, driver, rollback)))

    @property
    def packages(self) -> list[str]:
        return self.names("driver", "driver-helper", "package", "dependency")

    @property
    def is_inferred(self) -> bool:
        return bool(self.entries) and not self.exists

    @property
    def text(self) -> str:
        return "".join(f"{line}\n" for line in (HEADER, *map(" ".join, sorted(self.entries))))

    def names(self, *kinds: Kind) -> list[str]:
        return sorted({name for kind, name in self.entries if kind in kinds})


def _traces(
    files: Mapping[str, str], driver: DriverPackages, rollback: RollbackRecord | None
) -> Iterator[tuple[Kind, str]]:
    ours = [p for p, text in files.items() if _MANAGED in text[:200] or p.endswith(_UNMARKED)]
    for path in ours:
        yield "file", path
        if (folder := path.rpartition("/")[0]).endswith(("/provision", ".service.d")):
            yield "folder", folder
        if path.endswith(".service"):
            yield "unit", path.rpartition("/")[2]
        if "/provision-container-toolkit." in path:
            yield "package", "nvidia-container-toolkit"
    for names in rollback.toolkit_packages.values() if rollback else ():
        yield from (("package", name) for name in names)
    if MODULES_FILE in ours:
        # With Ubuntu's prebuilt modules, those releases held the kernel too.
        held = (*driver.parts, *(driver.kernel_trackers if driver.builder == "prebuilt" else ()))
        yield from (("hold", package.name) for package in held if package.held and not package.is_rpm)
        # Adopting a driver alone wrote no rollback record.
        yield from (("driver", package.partition("=")[0]) for package in driver.published if rollback)
