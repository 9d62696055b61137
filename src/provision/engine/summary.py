"""What `provision status` shows: the system, cards and software that hosts have, and where they differ."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from provision.catalog import Catalog
from provision.catalog.frameworks import FRAMEWORKS
from provision.planner.steps import Step
from provision.snapshot import Snapshot
from provision.solver.observe import cards_of, installed_driver, system_of
from provision.spec import Host


@dataclass(frozen=True)
class Summary:
    os: str
    kernel: str | None
    cards: tuple[str, ...]
    driver: str | None
    cuda: tuple[str, ...]  # of toolkits and of environments
    frameworks: tuple[str, ...]
    pending_reboot: str | None


def summarize(snapshot: Snapshot, catalog: Catalog, without_gpu: bool, steps: Sequence[Step]) -> Summary:
    driver = installed_driver(snapshot, without_gpu)
    counts = Counter(gpu.device_id for gpu in snapshot.gpus) or Counter(
        c.device_id for c in snapshot.own_cards
    )
    environments = [
        (e, kind) for e in snapshot.environments.values() for kind in FRAMEWORKS if e.version_of(kind)
    ]
    cudas = {toolkit.version for toolkit in snapshot.toolkits} | {e.cuda_of(kind) for e, kind in environments}
    return Summary(
        os=system_of(snapshot, catalog).name,
        kernel=snapshot.kernel or None,
        cards=tuple(
            f"{count} x {card.name}" if (count := counts[card.device_id or ""]) > 1 else card.name
            for card in ([] if without_gpu else cards_of(snapshot, catalog))
        ),
        driver=str(driver.version) if driver else None,
        cuda=tuple(map(str, sorted(filter(None, cudas)))),
        frameworks=tuple(
            dict.fromkeys(f"{FRAMEWORKS[kind].title} {e.version_of(kind)}" for e, kind in environments)
        ),
        pending_reboot=None if without_gpu or snapshot.borrows_driver else _why_reboot(snapshot, steps),
    )


def _why_reboot(snapshot: Snapshot, steps: Sequence[Step]) -> str | None:
    """Leaves out a reboot that only a planned change of the driver would call for."""
    reboots = [step for step in steps if step.effects.reboots]
    if reboots and not any(step.effects.needs_reboot for step in steps):
        return reboots[0].reason
    upcoming = [kernel.release for kernel in snapshot.kernels if kernel.boots_next]
    if upcoming and snapshot.kernel not in upcoming:
        return f"kernel {upcoming[-1]} is installed, but not running"
    windows = snapshot.windows
    is_asked = (
        (windows.pending_reboot or windows.installer_asks_reboot) if windows else snapshot.upkeep.wants_reboot
    )
    return "an update has requested a reboot" if is_asked else None


_COMPARED: Mapping[str, Callable[[Summary], str | None]] = {
    "os": lambda found: found.os,
    "kernel": lambda found: found.kernel,
    "driver": lambda found: found.driver,
    "cuda": lambda found: ", ".join(found.cuda) or None,
    "frameworks": lambda found: ", ".join(sorted(found.frameworks)) or None,
}


@dataclass(frozen=True)
class Difference:
    group: str
    field: str  # of the Summary
    hosts_by_value: Mapping[str | None, Sequence[str]]  # the commonest value first

    def to_json(self) -> dict[str, object]:
        values = [{"value": value, "hosts": list(names)} for value, names in self.hosts_by_value.items()]
        return {"group": self.group, "field": self.field, "values": values}


def differences(hosts: Sequence[Host], found: Mapping[str, Summary]) -> Iterator[Difference]:
    """Compares the hosts of each inventory group. `found` has those that could be read."""
    members = defaultdict(list)
    for host in hosts:
        for group in host.groups if host.name in found else ():
            members[group].append(host.name)
    for group, names in members.items():
        for field, value_of in _COMPARED.items():
            by_value = defaultdict(list)
            for name in names:
                by_value[value_of(found[name])].append(name)
            if len(by_value) > 1:
                yield Difference(group, field, dict(sorted(by_value.items(), key=lambda one: -len(one[1]))))
