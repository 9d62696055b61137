"""apt's sources in a bundle: upstream's signed indexes, under entries that keep the host's own keys."""

import gzip
import lzma
import math
import posixpath
import re
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from provision.bundle.download import DownloadFailed, Remote
from provision.bundle.filling import Filling
from provision.bundle.sources import Source, Sources, folder_by_address, on_the_web, system_key
from provision.bundle.store import Store, Unusable
from provision.controller.archives import archive_of, configured_archive, variable_for
from provision.planner.linux.apt import sources as apt_sources
from provision.planner.linux.apt.sources import Entry
from provision.planner.linux.repositories import Name, repository
from provision.planner.steps import Step
from provision.planner.target import Target

# In the order in which apt tries them.
_ENDINGS = (".xz", ".bz2", ".lzma", ".gz", ".lz4", ".zst", "")
_TRUST = ("Signed-By", "Trusted", "Allow-Insecure", "Allow-Weak")
# Debian's security archive is valid for a week, and may have been that old when it was fetched.
_VALID_WHEN_FETCHED = timedelta(days=8)
_OWN: tuple[Name, ...] = ("nvidia", "container_toolkit")


@dataclass(frozen=True)
class AptSource(Source):
    entry: Entry
    is_archive: bool

    @property
    def top(self) -> str:
        """Where its InRelease is, below the address."""
        return posixpath.normpath(
            f"dists/{self.entry.suite}" if self.entry.components else f"./{self.entry.suite}"
        )

    def path(self, name: str) -> str:
        return posixpath.normpath(f"{self.top}/{name}")


class AptSources(Sources):
    found: Sequence[AptSource]

    def __init__(self, target: Target, steps: Sequence[Step], variables: Mapping[str, str]) -> None:
        super().__init__(target, steps, variables)
        self.machine, self.codename = (
            target.request.processor.deb_architecture,
            target.request.system.codename,
        )
        has_32_bits = any(name.endswith(":i386") for name in target.snapshot.packages)
        self.architectures = [self.machine, *["i386"] * has_32_bits]
        entries = [
            replace(e, uri=e.uri.replace("$(ARCH)", self.machine)) for e in apt_sources.entries(self.files)
        ]
        self.local = [e for e in entries if e.uri.startswith(("file:", "copy:"))]
        archives = apt_sources.archives_of(
            target.snapshot, target.request.system.family.title(), self.codename or ""
        )
        merged: dict[str, AptSource] = {}
        for entry in (e for e in entries if e not in self.local and not e.uri.startswith("cdrom:")):
            source = self._source(entry, entry.place[0] in (one.place[0] for one in archives))
            first = merged.setdefault(source.folder, source)
            components = tuple(dict.fromkeys([*first.entry.components, *entry.components]))
            merged[source.folder] = replace(first, entry=replace(first.entry, components=components))
        self.found = list(merged.values())

    def _own_name(self, entry: Entry) -> Name | None:
        address = f"{entry.place[0]}/{entry.suite}".rstrip("./")
        return next(
            (n for n in _OWN if (one := repository(self.target, n, "deb")) and one.is_at(address)), None
        )

    def _source(self, entry: Entry, is_archive: bool) -> AptSource:
        if is_archive:
            entry = replace(entry, suite=re.sub(r"^(old)*stable", self.codename or "", entry.suite))
        name = self._own_name(entry) or (entry.suite if is_archive else None)
        folder = f"{system_key(self.target)}/{name}" if name else folder_by_address(self.target, *entry.place)
        return AptSource(folder, entry.place[0], name or " ".join(entry.place), entry, is_archive)

    def _address(self, source: AptSource) -> str:
        """An archive may be given as a list of mirrors, which only the host's apt can read."""
        if source.address.startswith("http") or not source.is_archive:
            return on_the_web(source.address)
        family = self.target.request.system.family
        if (address := archive_of(family)) is None:
            raise Unusable(
                f"Name a mirror of {family.title()}'s archive in the variable {variable_for(family)}."
            )
        if family == "debian" and source.entry.suite.endswith("-security"):
            is_configured = [address] == [one.rstrip("/") for one in configured_archive("Debian")]
            own = configured_archive("Debian", "Debian-Security") if is_configured else []
            return next(iter(own), f"{address}-security").rstrip("/")
        return address

    def fetch_index(self, filling: Filling, source: Source) -> str:
        assert isinstance(source, AptSource)
        address = filling.once(("address", source.folder), lambda: self._address(source))

        def fetch(path: str, sha256: str | None = None, size: int | None = None) -> str:
            remote = Remote(f"{source.folder}/{path}", f"{address}/{path}", sha256, size, self.authority)
            return filling.fetch(remote, afresh=sha256 is None)

        try:
            names = [fetch(source.path("InRelease"))]
        except DownloadFailed as error:
            try:
                names = [fetch(source.path(name)) for name in ("Release", "Release.gpg")]
            except DownloadFailed:
                raise error from None
        rows = re.findall(
            r"^ +([0-9a-f]{64}) +(\d{1,12}) +(\S+)", filling.read(names[0]).decode(errors="replace"), re.M
        )
        listed = {posixpath.normpath(path): (sha256, int(size)) for sha256, size, path in rows}
        # Also those that other hosts had asked for, since they must all be of the same date.
        earlier = (name.removeprefix(f"{source.folder}/{source.top}/") for name in _group(filling, source))
        stems = {*self._indexes(source), *(re.sub(r"Packages\.\w+$", "Packages", name) for name in earlier)}
        for stem in sorted(one for one in stems if one.endswith("Packages")):
            if path := next((stem + ending for ending in _ENDINGS if stem + ending in listed), None):
                names.append(fetch(source.path(path), *listed[path]))
        if source.title == "nvidia":
            names += [fetch(*file) for file in _pinning_packages(filling, names[-1])]
        filling.group(source.folder, names)
        return address

    def _indexes(self, source: AptSource) -> list[str]:
        parts = source.entry.components
        return [f"{c}/binary-{a}/Packages" for c in parts for a in (*self.architectures, "all")] or [
            "Packages"
        ]

    def variables_for(self, store: Store, root: str, served: Collection[str]) -> dict[str, str]:
        age = datetime.now(UTC) - store.manifest.indexes_from
        stanzas = [_stanza(entry.uri, entry, dict(entry.options)) for entry in self.local]
        for source in (one for one in self.found if one.folder in served):
            names = " ".join(_group(store, source))
            components = tuple(c for c in source.entry.components if f"/{c}/binary-{self.machine}/" in names)
            if source.entry.components and not components:
                continue
            options = {name: value for name, value in source.entry.options if name in _TRUST} | {
                "Architectures": " ".join(
                    a for a in self.architectures if a == self.machine or f"-{a}/" in names
                ),
                "Targets": "Packages",
                "PDiffs": "no",
                "By-Hash": "no",
                # An index that had expired before it was bundled is still refused.
                "Valid-Until-Min": str(
                    math.ceil((age + _VALID_WHEN_FETCHED).total_seconds() / 86400) * 86400
                ),
            }
            stanzas.append(
                _stanza(f"copy:{root}/{source.folder}", replace(source.entry, components=components), options)
            )
        return {"BUNDLE": root, "BUNDLE_SOURCES": "\n".join(stanzas)}

    def empty_system(self) -> dict[str, str]:
        if not shutil.which("apt-get"):
            raise Unusable("--offline needs apt on this machine to choose the packages. Install apt.")
        settings = [
            'Dir::State::status "/dev/null";',
            'Dir::State::extended_states "/dev/null";',
            f'APT::Architecture "{self.machine}";',
            "#clear APT::Architectures;",
            "#clear APT::Default-Release;",
        ]
        return {"EMPTY_SYSTEM": "\n".join(settings)}

    def package_in(self, file_name: str) -> str:
        return file_name.partition("_")[0]


def declared_files(target: Target) -> dict[str, str]:
    """The sources of a new host. The controller may lack their keys, and it is the host that checks them."""
    system = target.request.system
    (entry,) = apt_sources.entries(target.snapshot.files)
    suites = (f"{system.codename}{ending}" for ending in ("", "-updates", "-security"))
    lines = (f"deb [trusted=yes] {entry.uri} {suite} {' '.join(entry.components)}\n" for suite in suites)
    return {"/etc/apt/sources.list": "".join(lines)}


def _group(store: Store, source: Source) -> list[str]:
    return store.manifest.groups.get(source.folder, [])


def _stanza(uri: str, entry: Entry, options: Mapping[str, str]) -> str:
    fields = {"Types": "deb", "URIs": uri, "Suites": entry.suite, "Components": " ".join(entry.components)}
    return "".join(f"{name}: {value}\n" for name, value in {**fields, **options}.items() if value)


def _pinning_packages(store: Store, index: str) -> Iterator[tuple[str, str, int]]:
    """apt's dry run unpacks these, so they go with the index. Each has a few hundred bytes."""
    unpack = lzma.decompress if index.endswith(".xz") else gzip.decompress if index.endswith(".gz") else bytes
    for stanza in unpack(store.read(index)).decode(errors="replace").split("\n\n"):
        if re.search(r"^Package: nvidia-driver-pinning-\d+$", stanza, re.M):
            fields = dict(re.findall(r"^(Filename|SHA256|Size): (\S+)", stanza, re.M))
            yield posixpath.normpath(fields["Filename"]), fields["SHA256"], int(fields["Size"])
