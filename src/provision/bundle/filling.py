"""A bundle's folder, as `provision bundle` writes it."""

import fcntl
import hashlib
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

import gevent
from gevent.threadpool import ThreadPool

from provision.bundle import manifest as manifests
from provision.bundle.download import DownloadFailed, Remote, download, size_of
from provision.bundle.manifest import Entry, Manifest
from provision.bundle.store import MANIFEST, Store, Unusable, sha256_of
from provision.problems import InvalidInput, Problem
from provision.text import size

T = TypeVar("T")
# A run works on this copy, so that the bundle stays usable until the run has ended.
_UNFINISHED = "unfinished.json"
_DAMAGED = "manifest.damaged"
_AT_ONCE = 6


class Filling(Store):
    def __init__(self, folder: Path, finished: Manifest | None, unfinished: Manifest | None) -> None:
        empty = Manifest.empty(datetime.now(UTC))
        super().__init__(folder, (unfinished or finished or empty).model_copy(deep=True))
        self.earlier = Store(folder, finished or empty)  # what `apply` uses until this run has finished
        self._named = {*self.manifest.files.values(), *self.earlier.manifest.files.values()}
        # An unfinished run may have left half of a newer index.
        self.manifest.files |= self.earlier.manifest.files
        self.manifest.groups |= self.earlier.manifest.groups
        self.queue: dict[str, Remote] = {}
        self.fetched = 0  # bytes, in this run
        self._groups: dict[str, list[str]] = {}  # each joins the manifest once its files have
        self._answers: dict[object, Any] = {}
        self._sizes: dict[str, int] = {}  # of the queue's files, so far
        self._stopping = threading.Event()

    def once(self, key: object, work: Callable[[], T]) -> T:
        """Does the work for the first host that asks. The others get its result, or its failure."""
        with self.turns[key]:
            if key not in self._answers:
                try:
                    self._answers[key] = work()
                except (DownloadFailed, Unusable) as error:
                    self._answers[key] = error
        if isinstance(answer := self._answers[key], Exception):
            raise answer
        return answer  # type: ignore[no-any-return]

    def want(self, remote: Remote) -> str:
        """Queues the file, unless the bundle has it. Returns its name."""
        if not self._is_there(remote):
            self.queue.setdefault(remote.name, remote)
        return remote.name

    def fetch(self, remote: Remote, afresh: bool = False) -> str:
        """At once, for what the plan itself must read. `afresh` is for a file that changes under its name."""

        def work() -> str:
            if not self._is_there(remote) or afresh:
                self._enter(remote, gevent.get_hub().threadpool.apply(self._download, [remote]))
            return remote.name

        return self.once(remote, work)

    def add(self, name: str, file: Path) -> None:
        """Moves a file that was made on the controller into the bundle."""
        entry = Entry(sha256=sha256_of(file), size=file.stat().st_size)
        shutil.move(file, self.path_of(entry))
        self.note_sound(entry)
        self.manifest.files[name] = entry

    def group(self, key: str, names: Iterable[str]) -> None:
        self._groups[key] = list(names)
        self._enter_groups()

    def restore_group(self, key: str) -> bool:
        """Goes back to the earlier bundle's files. False if that lacks the group."""
        names = self.earlier.manifest.groups.get(key, [])
        self.manifest.files |= {name: self.earlier.manifest.files[name] for name in names}
        return bool(names)

    @property
    def has_newer_indexes(self) -> bool:
        earlier = self.earlier.manifest
        return any(
            self.manifest.groups[key] != names
            or any(self.manifest.files[n] != earlier.files[n] for n in names)
            for key, names in earlier.groups.items()
        )

    def has_group(self, key: str) -> bool:
        return key in self.manifest.groups and all(map(self.has, self.manifest.groups[key]))

    def queued_size(self) -> int:
        """Asks the servers for the sizes that no index has given."""
        unknown = [remote for remote in self.queue.values() if remote.size is None]
        for remote, length in zip(unknown, ThreadPool(_AT_ONCE).map(size_of, unknown), strict=True):
            self.queue[remote.name] = replace(remote, size=length)
        return sum(remote.size or 0 for remote in self._distinct())

    def require_space(self, total: int) -> None:
        begun = sum(path.stat().st_size for path in (self.folder / "partial").iterdir())
        if (free := shutil.disk_usage(self.folder).free) < total - begun:
            message = f"{self.folder} has {size(free)} free, and the downloads need {size(total - begun)}"
            raise InvalidInput([Problem(message, field="--output")])

    def fetch_queue(self, show: Callable[[int], None]) -> dict[str, str]:
        """`show` is told how many bytes there are. Returns why each file that failed did."""
        pool, failures = ThreadPool(_AT_ONCE), {}
        jobs = {gevent.spawn(pool.apply, self._download, [remote]): remote for remote in self._distinct()}
        try:
            while jobs:
                for job in gevent.wait(list(jobs), timeout=0.5):
                    remote, result = jobs.pop(job), job.get()
                    for alike in (one for one in self.queue.values() if _identity(one) == _identity(remote)):
                        if isinstance(result, Entry):
                            self._enter(alike, result)
                        else:
                            failures[alike.name] = str(result)
                show(sum(self._sizes.get(name, 0) for name in self.queue))
        finally:
            self._stopping.set()
        return failures

    def finish(self) -> None:
        self._enter_groups()
        self.manifest.made = datetime.now(UTC)
        with _writing(self.folder):
            if (self.folder / MANIFEST).exists() and not _read(self.folder / MANIFEST):
                (self.folder / MANIFEST).replace(self.folder / _DAMAGED)
            manifests.write(self.folder / MANIFEST, self.manifest)
            (self.folder / _UNFINISHED).unlink(missing_ok=True)
            self._remove_all_but(self.manifest)
        with suppress(OSError):
            (self.folder / "partial").rmdir()

    def leave_unfinished(self) -> None:
        """The earlier bundle stays as it is, and the next run goes on from here."""
        self._enter_groups()
        with _writing(self.folder):
            manifests.write(self.folder / _UNFINISHED, self.manifest)
            self._remove_all_but(self.manifest, self.earlier.manifest)

    def _remove_all_but(self, *kept: Manifest) -> None:
        """A file that no manifest has named stays: it may be from one that was lost."""
        for entry in self._named - {entry for manifest in kept for entry in manifest.files.values()}:
            self.path_of(entry).unlink(missing_ok=True)

    def _distinct(self) -> list[Remote]:
        """The largest first, so that none is left to run alone at the end."""
        found = {_identity(remote): remote for remote in self.queue.values()}
        return sorted(found.values(), key=lambda remote: -(remote.size or 0))

    def _is_there(self, remote: Remote) -> bool:
        if not manifests.NAME.fullmatch(remote.name):
            raise Unusable(f"A bundle cannot hold a file with the name {remote.name!r}.")
        # Another name may have the same content, and a lost manifest may have had this one.
        if remote.sha256 and (path := self.folder / "files" / remote.sha256).is_file():
            entry = Entry(sha256=remote.sha256, size=path.stat().st_size)
            if self.is_sound(entry):
                self.manifest.files[remote.name] = entry
        return self.has(remote.name, remote.sha256) and remote.size in (
            None,
            self.manifest.files[remote.name].size,
        )

    def _download(self, remote: Remote) -> Entry | DownloadFailed:
        """It runs in a thread, where gevent would print an exception."""
        partial = self.folder / "partial" / _identity(remote)

        def note(length: int) -> None:
            if self._stopping.is_set():
                raise DownloadFailed(remote.address, "the run was interrupted")
            self.fetched += max(length - self._sizes[remote.name], 0)
            self._sizes[remote.name] = length

        try:
            # Without a hash or a size, a part could be of another file.
            if not (remote.sha256 or remote.size):
                partial.unlink(missing_ok=True)
            while True:
                begun = self._sizes[remote.name] = partial.stat().st_size if partial.exists() else 0
                download(remote, partial, note)
                entry = Entry(sha256=sha256_of(partial), size=partial.stat().st_size)
                if remote.sha256 in (None, entry.sha256) and remote.size in (None, entry.size):
                    partial.replace(self.path_of(entry))
                    return entry
                partial.unlink()
                if not begun:
                    return DownloadFailed(remote.address, "its hash or size is wrong")
        except (DownloadFailed, OSError) as error:
            if partial.exists() and not partial.stat().st_size:
                partial.unlink()
            return error if isinstance(error, DownloadFailed) else DownloadFailed(remote.address, error)

    def _enter(self, remote: Remote, result: Entry | DownloadFailed) -> None:
        if isinstance(result, DownloadFailed):
            raise result
        self.manifest.files[remote.name] = result
        self.note_sound(result)
        self._named.add(result)
        if remote.sha256 is None:  # only the manifest can lead the next run to it
            with suppress(OSError):  # the end of the run writes it again, and reports the error
                manifests.write(self.folder / _UNFINISHED, self.manifest)

    def _enter_groups(self) -> None:
        files = self.manifest.files.keys()
        self.manifest.groups |= {key: names for key, names in self._groups.items() if files >= set(names)}


def _identity(remote: Remote) -> str:
    return remote.sha256 or hashlib.sha256(f"{remote.name} {remote.size}".encode()).hexdigest()


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(
            [Problem(f"{folder} cannot be written: {error.strerror}", field="--output")]
        ) from None


@contextmanager
def opened(folder: Path) -> Iterator[Filling]:
    with _writing(folder):
        _require_bundle_or_empty(folder)
        for name in ("files", "partial"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        guard = (folder / ".lock").open("w")
    with guard:
        try:
            fcntl.flock(guard, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            why = f"another run is writing {folder}. Wait for it to end, or name another folder"
            raise InvalidInput([Problem(why, field="--output")]) from None
        yield Filling(folder, _read(folder / MANIFEST), _read(folder / _UNFINISHED))


def _read(path: Path) -> Manifest | None:
    """A damaged one is begun again. The files that are still sound are found by their hashes."""
    try:
        return manifests.read(path)
    except (OSError, manifests.Damaged):
        return None


def _require_bundle_or_empty(folder: Path) -> None:
    """So that another program's folder is never written to."""
    stems = {path.stem for path in folder.glob("[!.]*")} - {"lost+found"}
    is_laid_out_as_one = "files" in stems and stems <= {"files", "partial", "manifest", "unfinished"}
    if stems and not (is_laid_out_as_one or _read(folder / MANIFEST) or _read(folder / _UNFINISHED)):
        message = f"{folder} contains other files and is not a bundle. Name a new or empty folder"
        raise InvalidInput([Problem(message, field="--output")])
