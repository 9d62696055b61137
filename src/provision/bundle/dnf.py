"""dnf's repositories in a bundle: upstream's repodata, under the host's own ids, keys and exclusions."""

import re
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

from provision.bundle.download import DownloadFailed, Remote
from provision.bundle.filling import Filling
from provision.bundle.sources import Source, Sources, folder_by_address, on_the_web, system_key
from provision.bundle.store import Store, Unusable
from provision.controller.archives import FEDORA_REPOSITORIES, archive_of, variable_for
from provision.planner.linux.dnf import entries
from provision.planner.linux.repositories import Name, repository
from provision.planner.steps import Step
from provision.planner.target import Target

_FOLDERS = ("/usr/share/dnf5/repos.d/", "/etc/yum.repos.d/", "/etc/dnf/repos.override.d/")
_ADDRESSES = ("baseurl", "metalink", "mirrorlist")
_FOR_THE_NETWORK = re.compile(r"baseurl|metalink|mirrorlist|proxy.*|ssl.*|username|password|countme")
# What dnf loads. The databases, the changelogs and the zchunk copies are left out.
_METADATA = ("primary", "filelists", "modules", "group", "group_gz", "updateinfo", "prestodelta")
_OWN: Mapping[str, tuple[Name, ...]] = {
    "fedora": ("nvidia", "container_toolkit"),
    "el": ("nvidia", "epel", "almalinux_nvidia", "container_toolkit"),
}
_SAME_EVERYWHERE = re.compile(r"fedora|updates|baseos|appstream|crb|powertools|provision-[\w-]+")
_EL_REPOSITORIES = {name.lower(): f"$releasever/{name}/$basearch/os" for name in ("BaseOS", "AppStream")}
_MIRRORS_TRIED = 3


@dataclass(frozen=True)
class DnfSource(Source):
    """Its title is its id."""

    is_list: bool = False  # whether the address is that of a metalink or a list of mirrors
    signs_index: bool = False


class DnfSources(Sources):
    found: Sequence[DnfSource]

    def __init__(self, target: Target, steps: Sequence[Step], variables: Mapping[str, str]) -> None:
        super().__init__(target, steps, variables)
        self.settings = variables.get("SETTINGS", "")
        parsed = entries.parsed(
            *(t for f in _FOLDERS for path, t in self.files.items() if path.startswith(f))
        )
        self.sections = {n: dict(parsed[n]) for n in parsed.sections() if any(map(parsed[n].get, _ADDRESSES))}
        for_now = dict(re.findall(r"--setopt=(\S+)\.enabled=(\d)", self.settings))
        self.found = [
            self._source(name, options)
            for name, options in self.sections.items()
            if _is_on(for_now.get(name, options.get("enabled", "1"))) and not _is_local(options)
        ] + [
            DnfSource(f"{system_key(target)}/{name.removeprefix('provision-')}", address, name)
            for name, address in re.findall(r"--repofrompath=([^,]+),(\S+)", self.settings)
        ]

    def _source(self, name: str, options: Mapping[str, str]) -> DnfSource:
        kind = next(kind for kind in _ADDRESSES if options.get(kind))
        address = self._expanded(options[kind].replace(",", " ").split()[0])
        if login := ":".join(filter(None, map(options.get, ("username", "password")))):
            address = address.replace("://", f"://{login}@", 1)
        own = (
            one
            for one in (repository(self.target, n, "rpm") for n in _OWN[self.target.request.system.family])
            if one
        )
        usual = next(
            (one.stem for one in own if name in entries.standing_for(self.target, one)), name.lower()
        )
        if usual.startswith("rpmfusion-nonfree"):
            usual = usual.replace("rpmfusion-nonfree", "provision-rpmfusion")
        folder = (
            f"{system_key(self.target)}/{usual.removeprefix('provision-')}"
            if _SAME_EVERYWHERE.fullmatch(usual)
            else folder_by_address(self.target, address)
        )
        return DnfSource(folder, address, name, kind != "baseurl", _is_on(options.get("repo_gpgcheck", "0")))

    def _expanded(self, address: str) -> str:
        release, machine = self.target.request.system.release, self.target.request.processor.machine
        minor = self.target.snapshot.os_version.partition(".")[2]
        values = {"releasever": release, "releasever_major": release, "releasever_minor": minor}
        values |= {"basearch": machine, "arch": machine}
        values |= {
            p.rpartition("/")[2]: t.strip() for p, t in self.files.items() if p.startswith("/etc/dnf/vars/")
        }

        def value(found: re.Match[str]) -> str:
            name, sign, word = found[1] or found[4], found[2], found[3]
            if sign == "+":
                return word if values.get(name) else ""
            return values.get(name) or word if sign else values.get(name, found[0])

        return re.sub(r"\$\{(\w+)(?::([+-])([^}]*))?\}|\$(\w+)", value, address)

    def fetch_index(self, filling: Filling, source: Source) -> str:
        assert isinstance(source, DnfSource)
        return filling.once(("index", source.folder), lambda: self._from_a_mirror(filling, source))

    def _from_a_mirror(self, filling: Filling, source: DnfSource) -> str:
        failure = DownloadFailed(source.address, "its mirror list is empty")
        for address in list(self._mirrors(filling, source))[:_MIRRORS_TRIED]:
            try:
                filling.group(source.folder, self._repodata(filling, source, address))
            except DownloadFailed as error:
                failure = error
            else:
                return address
        raise failure

    def _mirrors(self, filling: Filling, source: DnfSource) -> Iterator[str]:
        on_the_web(source.address)
        if not source.is_list:
            yield source.address.rstrip("/")
            return
        name = filling.fetch(
            Remote(f"{source.folder}/mirrors", source.address, authority=self.authority), True
        )
        for address in re.findall(
            r"(?:^|>)(https?://[^\s<]+)", filling.read(name).decode(errors="replace"), re.M
        ):
            yield self._expanded(address).removesuffix("repodata/repomd.xml").rstrip("/")

    def _repodata(self, filling: Filling, source: DnfSource, address: str) -> list[str]:
        def fetch(path: str, sha256: str | None = None) -> str:
            remote = Remote(f"{source.folder}/{path}", f"{address}/{path}", sha256, None, self.authority)
            return filling.fetch(remote, afresh=sha256 is None)

        names = [fetch(f"repodata/repomd.xml{ending}") for ending in ("", *[".asc"] * source.signs_index)]
        try:
            index = ElementTree.fromstring(filling.read(names[0]))
        except ElementTree.ParseError:
            raise DownloadFailed(f"{address}/repodata/repomd.xml", "it is not a repository's index") from None
        for data in index.iterfind("{*}data"):
            if data.get("type") in _METADATA and (place := data.find("{*}location")) is not None:
                sha256 = data.findtext("{*}checksum[@type='sha256']") or ""
                names.append(
                    fetch(place.get("href", ""), sha256 if re.fullmatch(r"[0-9a-f]{64}", sha256) else None)
                )
        return names

    def variables_for(self, store: Store, root: str, served: Collection[str]) -> dict[str, str]:
        addresses = {s.title: f"file://{root}/{s.folder}" for s in self.found if s.folder in served}
        text = ""
        for name, options in self.sections.items():
            if not _is_local(options):
                options = {
                    key: value for key, value in options.items() if not _FOR_THE_NETWORK.fullmatch(key)
                }
                # One that the bundle lacks keeps its id, since the transaction's settings may name it.
                options["baseurl"] = addresses.get(name, f"file://{root}/absent")
                options |= {} if name in addresses else {"enabled": "0", "skip_if_unavailable": "1"}
            text += f"[{name}]\n" + "".join(
                f"{key}={' '.join(value.split())}\n" for key, value in options.items()
            )
        settings = re.sub(
            r"(--repofrompath=([^,]+),)\S+",
            lambda found: found[1] + addresses.get(found[2], f"file://{root}/absent"),
            self.settings,
        )
        return {"BUNDLE": root, "BUNDLE_SOURCES": text, "SETTINGS": settings}

    def empty_system(self) -> dict[str, str]:
        if (program := shutil.which("dnf4") or shutil.which("dnf-3") or shutil.which("dnf")) is None:
            raise Unusable("--offline needs dnf 4 on this machine to choose the packages. Install dnf.")
        system, machine = self.target.request.system, self.target.request.processor.machine
        platform = f"platform:{'f' if system.family == 'fedora' else 'el'}{system.release}"
        options = (
            f"--releasever={system.release} --forcearch={machine} --setopt=module_platform_id={platform}"
        )
        return {
            "EMPTY_SYSTEM": f"{options} --disableplugin=versionlock",
            "DNF_PROGRAM": program,
        }

    def package_in(self, file_name: str) -> str:
        return file_name.removesuffix(".rpm")


def declared_files(target: Target) -> dict[str, str]:
    """The repositories of a new host."""
    system = target.request.system
    distribution = system.id.rpartition("-")[0]
    if not (address := archive_of(distribution) or "").startswith("http"):
        variable = variable_for(distribution)
        raise Unusable(f"Name an HTTP mirror of the packages of {system.name} in the variable {variable}.")
    paths = FEDORA_REPOSITORIES if system.family == "fedora" else _EL_REPOSITORIES
    return {
        "/etc/yum.repos.d/system.repo": "".join(
            f"[{n}]\nname={n}\nbaseurl={address}/{p}\n" for n, p in paths.items()
        )
    }


def _is_on(value: str) -> bool:
    return value.lower() in ("1", "true", "yes", "on")


def _is_local(options: Mapping[str, str]) -> bool:
    return options.get("baseurl", "").startswith("file:")
