"""A bundle's folder, as `plan` and `apply` read it."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import gevent
from gevent.lock import RLock

from provision.bundle import manifest as manifests
from provision.bundle.manifest import Entry, Manifest
from provision.planner.bundle_steps import BundledFile
from provision.problems import InvalidInput, Problem
from provision.solver.lock.file import Lock, parse_lock
from provision.text import shortened

MANIFEST = "manifest.json"


class Unusable(Exception):
    """Why a bundle cannot serve a host, or be made for it. It lacks the system packages in `packages`."""

    def __init__(self, message: str, packages: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.packages = tuple(packages)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Store:
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self._sound: dict[Entry, bool] = {}
        self._wheels: dict[str, str] = {}  # their names by their hashes, as of `_counted` files
        self._counted = 0
        self.turns: dict[object, Any] = defaultdict(RLock)

    @classmethod
    def open(cls, folder: Path, remedy: str) -> Self:
        if not folder.is_dir():
            message = f"{folder} is not a folder. Name the one that `provision bundle -o` made"
            raise InvalidInput([Problem(message, field="--bundle")])
        path = folder / MANIFEST
        try:
            return cls(folder, manifests.read(path))
        except FileNotFoundError:
            problem = f"{folder} holds no finished bundle"
        except OSError as error:
            problem = f"{path} cannot be read: {error.strerror}"
        except manifests.Damaged as error:
            problem = f"{path} is damaged: {error}"
        raise InvalidInput([Problem(f"{problem}. {remedy}", field="--bundle")])

    @property
    def lock(self) -> Lock:
        return parse_lock(self.manifest.lock, str(self.folder / MANIFEST)) if self.manifest.lock else {}

    @property
    def days_old(self) -> int:
        return max((datetime.now(UTC) - self.manifest.made).days, 0)

    def path_of(self, entry: Entry) -> Path:
        return self.folder / "files" / entry.sha256

    def is_sound(self, entry: Entry) -> bool:
        """Each file is hashed once in a run, however many hosts need it."""

        def check(path: Path) -> bool:
            try:
                return (
                    path.is_file() and path.stat().st_size == entry.size and sha256_of(path) == entry.sha256
                )
            except OSError:
                return False

        with self.turns[entry]:
            if entry not in self._sound:
                self._sound[entry] = gevent.get_hub().threadpool.apply(check, [self.path_of(entry)])
        return self._sound[entry]

    def note_sound(self, entry: Entry) -> None:
        self._sound[entry] = True

    def has(self, name: str, sha256: str | None = None) -> bool:
        entry = self.manifest.files.get(name)
        return entry is not None and sha256 in (None, entry.sha256) and self.is_sound(entry)

    def require(self, names: Iterable[str], absent: Iterable[str] = (), packages: Iterable[str] = ()) -> None:
        """Raises Unusable unless each is there and sound. `absent` is what else is lacking."""
        names = list(dict.fromkeys(names))
        lacking = [*absent, *(n.rpartition("/")[2] for n in names if n not in self.manifest.files)]
        bad = [name for name in names if name in self.manifest.files and not self.has(name)]
        damaged = [
            f"{name.rpartition('/')[2]} (files/{self.manifest.files[name].sha256[:12]}...)" for name in bad
        ]
        faults = [f"The bundle lacks {shortened(lacking)}."] * bool(lacking)
        if damaged:
            faults.append(f"In the bundle, these files are damaged or missing: {shortened(damaged)}.")
        paths = (self.path_of(self.manifest.files[name]) for name in bad)
        if any(os.path.lexists(path) and not os.access(path, os.R_OK) for path in paths):
            faults.append("This user may not read them: check their permissions first.")
        if faults:
            raise Unusable(" ".join(faults), packages)

    def file(self, name: str, path_on_host: str) -> BundledFile:
        entry = self.manifest.files[name]
        return BundledFile(path_on_host, entry.sha256, entry.size, self.path_of(entry))

    def read(self, name: str) -> bytes:
        return self.path_of(self.manifest.files[name]).read_bytes()

    def wheel_with(self, hashes: Iterable[str]) -> str | None:
        """The name of the wheel or source package that has one of these hashes."""
        if self._counted != len(self.manifest.files):
            self._counted = len(self.manifest.files)
            self._wheels = {e.sha256: n for n, e in self.manifest.files.items() if n.startswith("wheels/")}
        return next(filter(None, map(self._wheels.get, hashes)), None)
