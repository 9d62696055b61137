"""Has a package manager plan with a bundle's indexes, and works out which of its files that takes."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from urllib.parse import quote, unquote

from provision.bundle.apt import AptSources
from provision.bundle.dnf import DnfSources
from provision.bundle.download import DownloadFailed, Remote
from provision.bundle.filling import Filling
from provision.bundle.places import Place
from provision.bundle.sources import Sources, system_key
from provision.bundle.store import Store, Unusable
from provision.planner.linux.planner import Linux
from provision.planner.linux.steps import RepairDriverFiles
from provision.planner.simulation import Download, Simulation
from provision.planner.steps import Step
from provision.planner.target import Plan, Target
from provision.shell import Script
from provision.text import listed, printable

_NEED = re.compile(r"(\S+) (\d{1,12})(?: (?i:sha256):([0-9a-f]{64})| .*)?")


def sources_of(target: Target, steps: Sequence[Step], variables: Mapping[str, str]) -> Sources:
    return (AptSources if target.planner.manager_name == "apt" else DnfSources)(target, steps, variables)


class Packages:
    """For one plan of one host. With a `Filling`, keys and indexes are fetched as they are asked for."""

    def __init__(self, store: Store, place: Place) -> None:
        self.store, self.place = store, place
        self.addresses: dict[str, str] = {}  # of each folder that the bundle serves
        self.left_out: dict[str, str] = {}  # why, for each other source by its title
        self._last: Script | None = None

    def keys(self, target: Target, urls: Sequence[str]) -> dict[str, Download]:
        """The plan checks each one's fingerprint, as it does for a download."""
        self.require_system(target)
        names = {url: f"{system_key(target)}/keys/{url.rpartition('/')[2]}" for url in urls}
        if isinstance(self.store, Filling):
            authority = target.request.spec.mirrors.certificate_authority
            for url, name in names.items():
                self.store.fetch(Remote(name, url, authority=authority), afresh=True)
        self.store.require(names.values())
        return {url: Download(self.store.read(name)) for url, name in names.items()}

    def simulate(self, target: Target, plan: Plan) -> Simulation:
        assert plan.simulate
        self._last = plan.simulate
        return self._ask(target, plan, plan.simulate)

    def require_system(self, target: Target) -> None:
        key, known = system_key(target), self.store.manifest.systems
        if isinstance(self.store, Filling):
            known += [key] * (key not in known)
        elif key not in known:
            raise Unusable(
                f"The bundle was made for {listed(known) if known else 'no system'}, and this host is {key}."
            )

    def needed(
        self, target: Target, plan: Plan, more: Sequence[str] = ()
    ) -> tuple[list[Remote], frozenset[str]]:
        """The package files for the plan, and for `more` packages. Also those of `more` that were found."""
        answers, found = [target.simulation] if target.simulation else [], frozenset[str]()
        for step in plan.steps:
            if (
                isinstance(step, RepairDriverFiles)
                and isinstance(target.planner, Linux)
                and target.planner.manager
            ):
                query = target.planner.manager.query("obtainable", step.packages, step.variables)
                answers.append(self._ask(target, plan, query))
        # One at a time, since two versions of a package cannot be installed together.
        for package, query in ((one, replace(self._last, arguments=[one])) for one in more if self._last):
            answer = self._ask(target, plan, query)
            answers.append(answer)
            found |= {package} if answer.asked and not answer.error else set()
        lines = dict.fromkeys(line for answer in answers for line in answer.needs)
        return list(self._files(target, list(lines))), found

    def _ask(self, target: Target, plan: Plan, script: Script) -> Simulation:
        self.require_system(target)
        sources = sources_of(target, plan.steps, script.variables)
        self._serve(sources)
        root = self.place.folder_with(self.store, self.indexes)
        variables = {**script.variables, **sources.variables_for(self.store, root, self.addresses)}
        output = self.place.run(replace(script, variables=variables), sources)
        return target.planner.read_simulation(target, output)

    def _serve(self, sources: Sources) -> None:
        for source in sources.found:
            if isinstance(self.store, Filling):
                try:
                    self.addresses[source.folder] = sources.fetch_index(self.store, source)
                except DownloadFailed as error:
                    if self.store.restore_group(source.folder):
                        raise
                    self.left_out[source.title] = str(error)
            elif source.folder in self.store.manifest.groups:
                self.addresses[source.folder] = source.address
            else:
                self.left_out[source.title] = "the bundle has no index for it"
        self.store.require(self.indexes)

    @property
    def indexes(self) -> list[str]:
        return [name for folder in self.addresses for name in self.store.manifest.groups[folder]]

    def _files(self, target: Target, lines: Sequence[str]) -> Iterator[Remote]:
        """The lines are a host's, so each must name a file in one of the repositories."""
        authority, root = target.request.spec.mirrors.certificate_authority, self.place.folder
        for found in filter(None, map(_NEED.fullmatch, lines)):
            name = posixpath.normpath(unquote(found[1])).removeprefix(f"{root}/")
            if folder := next((one for one in self.addresses if name.startswith(f"{one}/")), None):
                address = self.addresses[folder] + quote(name.removeprefix(folder))
                yield Remote(name, address, found[3], int(found[2]), authority)

    def notes(self) -> Iterator[str]:
        for title, why in self.left_out.items():
            yield printable(f"The bundle leaves out the package source {title}: {why}.")
