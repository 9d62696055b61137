"""The backends that run twins: containers, or Vagrant's virtual machines."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from provision.catalog import Catalog
from provision.catalog.schema import System
from provision.controller.log import HostLog
from provision.problems import InvalidInput, Problem
from provision.spec import Host
from provision.spec.models import VAGRANT
from provision.testbed import TwinError, libvirt
from provision.testbed.boxes.choice import Box, NoBox, choose_box, ways_to_a_box
from provision.testbed.claims import abandoned, claimed
from provision.testbed.container import container, remove_abandoned_container
from provision.testbed.distributions import twin_root, why_no_root
from provision.testbed.passthrough import LentCard, lend
from provision.testbed.providers import choose_provider
from provision.testbed.record import Kept, Record
from provision.testbed.root import unmet_needs, workshop
from provision.testbed.vagrant import (
    VirtualMachine,
    apart_from_users_project,
    installed_boxes,
    twins_folder,
    uninterrupted,
)
from provision.transport.vagrant import command_in


class Backend(ABC):
    name: str
    has_own_kernel: bool

    def __init__(self, keep: bool) -> None:
        self.keep = keep
        self.kept: list[Kept] = []

    @abstractmethod
    def why_not(self, family: str) -> str | None: ...

    @abstractmethod
    def prepare(self, hosts: Sequence[Host], catalog: Catalog) -> None:
        """Checks the backend's prerequisites before any twin starts, and reports all that are missing."""

    @abstractmethod
    def _twins_folder(self) -> Path: ...

    @abstractmethod
    def _remove_twin_in(self, folder: Path, logs: Path) -> None: ...

    def remove_abandoned(self, logs: Path) -> Iterator[str]:
        """Removes the twins that killed runs have left, and yields a notice for each."""
        for folder in abandoned(self._twins_folder()):
            try:
                self._remove_twin_in(folder, logs)
                yield f"Removed the twin that a killed run had left in {folder}."
            except (TwinError, OSError) as error:
                yield f"The twin that a killed run left in {folder} could not be removed: {error}"

    def lends_card(self, host: Host, catalog: Catalog) -> bool:
        return False

    @abstractmethod
    def twin(
        self, spec: Host, catalog: Catalog, record: Record, logs: Path, announce: Callable[[str], None]
    ) -> AbstractContextManager[Host]:
        """Starts a twin, and yields the spec with the twin's connection settings."""


def _plain_name(spec: Host) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", spec.name.removeprefix(VAGRANT)).strip("-")[:40] or "twin"


class Containers(Backend):
    name, has_own_kernel = "container", False

    def why_not(self, family: str) -> str | None:
        return why_no_root(family)

    def prepare(self, hosts: Sequence[Host], catalog: Catalog) -> None:
        families = {catalog.system(host.os or "").family for host in hosts}
        if needs := unmet_needs(families):
            raise InvalidInput(Problem(need, field="--backend") for need in needs)

    def _twins_folder(self) -> Path:
        return workshop()

    def _remove_twin_in(self, folder: Path, logs: Path) -> None:
        remove_abandoned_container(folder)

    @contextmanager
    def twin(
        self, spec: Host, catalog: Catalog, record: Record, logs: Path, announce: Callable[[str], None]
    ) -> Iterator[Host]:
        system = catalog.system(spec.os or "")
        record.image = f"a bare {system.name}"
        # Under its own name, the engine would take it for the real host.
        name = f"{_plain_name(spec)}-twin" if spec.is_local or spec.vagrant_machine else spec.name
        with ExitStack() as cleanup:
            with record.stage("start"):
                announce(f"Building a bare {system.name}")
                base = twin_root(system)
                announce("Starting its twin")
                twin = cleanup.enter_context(container(base, self.keep))
            if self.keep:
                record.kept = Kept(spec.name, twin.root.parent, twin.entry, twin.removal)
                self.kept.append(record.kept)
            yield spec.changed(name=name, connection=twin.connection)
            if not self.keep:
                with record.stage("remove"):
                    announce("Removing the twin")
                    cleanup.close()


class VirtualMachines(Backend):
    name, has_own_kernel = "vagrant", True

    def __init__(self, provider: str | None, passthrough: Sequence[str], keep: bool) -> None:
        super().__init__(keep)
        self.provider, self.passthrough = str(provider or ""), passthrough
        self.boxes: dict[str, Box] = {}
        self.cards: list[LentCard] = []

    def why_not(self, family: str) -> str | None:
        return "there is no Vagrant box for its system" if family in ("wsl", "other") else None

    def prepare(self, hosts: Sequence[Host], catalog: Catalog) -> None:
        try:
            with apart_from_users_project():
                self.provider = choose_provider(self.provider or ("libvirt" if self.passthrough else None))
                installed = installed_boxes(self.provider)
        except TwinError as error:
            raise InvalidInput([Problem(str(error), field="--backend")]) from None
        problems = []
        try:
            self._take_cards(hosts, catalog)
        except TwinError as error:
            problems.append(Problem(str(error), field="--passthrough"))
        lacking = set()
        for host in hosts:
            system = catalog.system(host.os or "")
            try:
                self.boxes[system.id] = choose_box(system, self.provider, installed)
            except NoBox as error:
                problems += [] if system.id in lacking else [Problem(str(error), host=host.name, field="os")]
                lacking.add(system.id)
        if problems:
            raise InvalidInput(problems)

    def _twins_folder(self) -> Path:
        return twins_folder()

    def _remove_twin_in(self, folder: Path, logs: Path) -> None:
        with apart_from_users_project():
            VirtualMachine.found_in(folder, HostLog(logs, folder.name)).destroy()

    def _take_cards(self, hosts: Sequence[Host], catalog: Catalog) -> None:
        if self.passthrough and self.provider != "libvirt":
            raise TwinError("only libvirt can pass a card through")
        self.cards = list(dict.fromkeys(lend(address, catalog) for address in self.passthrough))
        takers = [host for host in hosts if self.lends_card(host, catalog)]
        if self.cards and not takers:
            names = " and ".join(dict.fromkeys(lent.card.name for lent in self.cards))
            raise TwinError(f"a twin gets the cards that its host declares, and none declares just {names}")
        if self.keep and len(takers) > 1:
            raise TwinError("a twin that is kept keeps the card too: choose one host with --limit")

    def _cards_for(self, host: Host, catalog: Catalog) -> list[LentCard]:
        """The cards to pass through: every declared model or none, since other cards change the stack."""
        kinds = [{card.device_id for card in catalog.cards.matching(gpu)} for gpu in host.gpu if self.cards]
        fitting = [lent for lent in self.cards if any(lent.card.device_id in kind for kind in kinds)]
        return fitting if all(any(lent.card.device_id in kind for lent in fitting) for kind in kinds) else []

    def lends_card(self, host: Host, catalog: Catalog) -> bool:
        return bool(self._cards_for(host, catalog))

    @contextmanager
    def twin(
        self, spec: Host, catalog: Catalog, record: Record, logs: Path, announce: Callable[[str], None]
    ) -> Iterator[Host]:
        system, name = catalog.system(spec.os or ""), _plain_name(spec)
        box, is_windows = self.boxes[system.id], system.platform == "windows"
        devices = [function for lent in self._cards_for(spec, catalog) for function in lent.functions]
        log = HostLog(logs, VAGRANT + name)
        record.image, record.log = f"{box.name} on {self.provider}", log.path
        earlier = libvirt.volumes() if self.provider == "libvirt" else set()
        machine = VirtualMachine.describe(name, self.provider, box, is_windows, devices, log)
        with apart_from_users_project(), claimed(machine.folder):
            try:
                with record.stage("start"):
                    announce(f"Starting its twin from {box.name}")
                    self._start(machine, box, system)
                yield spec.changed(name=VAGRANT + name, vagrant=str(machine.folder))
            finally:
                with uninterrupted():
                    entry = command_in(machine.folder, "rdp" if is_windows else "ssh")
                    record.kept = Kept(spec.name, machine.folder, entry, machine.removal)
                    self.kept.append(record.kept)
                    if not self.keep:
                        with suppress(OSError):  # the terminal may be gone
                            announce("Removing the twin")
                        self._remove(machine, box, earlier, record)

    def _start(self, machine: VirtualMachine, box: Box, system: System) -> None:
        try:
            machine.up()
        except TwinError as error:
            if box.name in installed_boxes(self.provider):
                raise
            ways = ways_to_a_box(system, self.provider)
            raise TwinError(f"the box could not be fetched from its address. {error}\n{ways}") from None

    def _remove(self, machine: VirtualMachine, box: Box, earlier: set[str], record: Record) -> None:
        """Destroys the twin. It never raises, since that would hide an earlier failure or Ctrl-C."""
        with suppress(TwinError), record.stage("remove"):
            machine.destroy()
            self.kept.pop()
            record.kept = None
            if self.provider == "libvirt":
                libvirt.remove_box_copies(box.name, earlier)
