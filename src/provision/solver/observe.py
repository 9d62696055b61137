"""Checks a snapshot against the declared system and cards, and builds the solver's Request from both."""

import re
from collections.abc import Iterator
from dataclasses import replace

from packaging.version import Version

from provision.catalog import Card, Catalog
from provision.catalog.card_names import count_and_model, physical_model
from provision.catalog.frameworks import FRAMEWORKS
from provision.catalog.processors import ARM, PROCESSORS, is_jetson
from provision.catalog.schema import Flavor, Platform, System
from provision.layout import AKMODS_MACROS, environment_of, environment_path, interpreter_path
from provision.snapshot import Snapshot
from provision.solver.adoption import JETSON, why_system_keeps_driver
from provision.solver.request import EXISTING, IN_WSL, VIRTUAL, Installed, Request
from provision.solver.stack import Driver, Environment, Refusal, Suggestion, Toolkit
from provision.solver.staleness import staleness
from provision.spec import Framework, Host
from provision.text import listed
from provision.versions import Dotted, branch_of

ONLY_OPEN_FROM = 615
HUNG = (
    "nvidia-smi did not answer within 15 seconds: the driver or a card hangs, which usually needs a reboot."
)


def observe(spec: Host, snapshot: Snapshot, catalog: Catalog, without_gpu: bool) -> Request | Refusal:
    if snapshot.jetson or any(map(is_jetson, spec.gpu)):
        return JETSON
    catalog = catalog.for_arch(snapshot.machine)
    system = system_of(snapshot, catalog)
    found = [] if without_gpu else cards_of(snapshot, catalog)
    conflicts: list[str] = []
    corrections: dict[str, str | list[str] | None] = {}
    if spec.os and catalog.system(spec.os).id not in _names_for(system):
        conflicts.append(
            f"The inventory declares {catalog.system(spec.os).name}, but the host runs {system.name}."
        )
        is_known = catalog.system_running(snapshot.os_id, snapshot.os_version)
        corrections["os"] = system.id if is_known else None
    if spec.arch not in (None, snapshot.machine):
        conflicts.append(
            f"The inventory declares {spec.arch}, but the host's processor is {snapshot.machine}."
        )
        corrections["arch"] = snapshot.machine
    if found and spec.gpu and not _are_declared(found, spec, catalog):
        conflicts.append(
            f"The inventory declares {listed(spec.gpu)}, but the host has {listed(c.name for c in found)}."
        )
        names = [catalog.cards.spelling(card) for card in found]
        corrections["gpu"] = None if None in names else names[0] if len(names) == 1 else list(map(str, names))
    elif found and (miscounted := dict(_miscounted(spec, snapshot, catalog))):
        conflicts += (
            f"The inventory declares {name}, but the host has {count}." for name, count in miscounted.items()
        )
        fixed = [
            f"{miscounted[name]}x {count_and_model(name)[1]}" if name in miscounted else name
            for name in spec.gpu
        ]
        corrections["gpu"] = fixed[0] if len(fixed) == 1 else fixed
    obstacles = list(_obstacles(spec, snapshot, catalog, found, without_gpu))
    if conflicts or obstacles:
        suggestions: tuple[Suggestion, ...] = () if obstacles else (corrections,)
        return Refusal((*conflicts, *obstacles), suggestions, is_not_as_declared=bool(conflicts))
    return Request(
        spec=spec,
        catalog=catalog,
        system=system,
        cards=tuple(found or dict.fromkeys(map(catalog.cards.by_name, spec.gpu))),
        installed=installed_on(spec, snapshot, catalog, without_gpu),
        processor=PROCESSORS[snapshot.machine],
        nvswitch=has_nvswitch(snapshot, found) if spec.nvswitch is None else spec.nvswitch,
        laptop=bool(snapshot.windows and snapshot.windows.laptop),
        driver_fixed_by=_why_driver_is_fixed(spec, snapshot, without_gpu)
        or why_system_keeps_driver(system, catalog),
    )


def _names_for(system: System) -> tuple[str | None, ...]:
    """A derivative may be declared as its parent."""
    return system.id, system.id.removeprefix("wsl-"), system.like if system.is_derivative else None


def _obstacles(
    spec: Host, snapshot: Snapshot, catalog: Catalog, found: list[Card], without_gpu: bool
) -> Iterator[str]:
    if snapshot.machine not in PROCESSORS:
        known = listed(PROCESSORS)
        yield f"The host's processor is {snapshot.machine}, but the catalog describes {known} only."
    elif snapshot.machine == ARM and (snapshot.windows or snapshot.wsl):
        yield f"The host is Windows on {ARM}, which has no CUDA builds in the catalog."
    for card in map(catalog.cards.by_name, spec.gpu if without_gpu else ()):
        if card.arch not in (None, snapshot.machine):
            yield f"The {card.name} exists only in {card.arch} machines, and this one is {snapshot.machine}."
    if not snapshot.account_exists:
        yield f"The inventory runs the GPU job as {spec.user!r}, but the host has no such account."
    if without_gpu and snapshot.wsl:
        yield "--without-gpu would install a Linux driver, but WSL must use the driver of Windows."
    elif without_gpu:
        if not spec.gpu:
            yield (
                "--without-gpu ignores the host's cards, "
                "so the inventory must declare the gpu that it will have."
            )
    elif unknown := [
        c for c in snapshot.own_cards if not snapshot.gpus and not catalog.cards.by_id(c.device_id)
    ]:
        yield (
            f"The card 10de:{unknown[0].device_id} is not in the catalog of {catalog.date}, "
            "and no working driver "
            "reports its compute capability. A catalog file of your own can add it."
        )
    elif not found and snapshot.nvidia_smi_hangs:
        yield HUNG
    elif not found and snapshot.wsl:
        yield (
            "WSL sees no GPU. Install NVIDIA's driver in Windows, never in the distribution, "
            "and run `wsl --shutdown`."
        )
    elif not found:
        aside = " that is not set aside for a virtual machine" if snapshot.cards else ""
        yield (
            f"The host has no NVIDIA card{aside}. To prepare it for one, "
            "declare its gpu and pass --without-gpu."
        )


def has_nvswitch(snapshot: Snapshot, found: list[Card]) -> bool:
    if not found or snapshot.borrows_driver:
        return False
    # From the B200 on, NVSwitches are behind Mellanox bridges, which look like network cards.
    hidden = (
        any(card.capability[0] == 10 for card in found) and snapshot.mellanox and len(snapshot.own_cards) >= 8
    )
    return snapshot.nvswitch or hidden


def _why_driver_is_fixed(spec: Host, snapshot: Snapshot, without_gpu: bool) -> str | None:
    if spec.driver and spec.driver.existing:
        return EXISTING
    if snapshot.wsl:
        return IN_WSL
    if any(map(physical_model, (*spec.gpu, *(gpu.name for gpu in snapshot.gpus)))):
        return VIRTUAL
    is_pinned = spec.driver or spec.driver_source
    if snapshot.vendor_image and snapshot.machine == ARM and snapshot.driver.module and not is_pinned:
        return "it comes with the vendor's system image"
    if snapshot.container and not without_gpu:
        return "a container uses the driver of the system outside it"
    if "uek" in snapshot.kernel and not snapshot.container:
        return "provision builds no module for Oracle's UEK kernel, only for its Red Hat compatible one"
    return None


def system_of(snapshot: Snapshot, catalog: Catalog) -> System:
    """The host's catalog row. An unknown system gets one without packages, so it can only be adopted."""
    name, catalog = f"{snapshot.os_id}-{snapshot.os_version}".strip("-"), catalog.for_arch(snapshot.machine)
    in_wsl = catalog.systems.get(f"wsl-{name}") if snapshot.wsl else None
    known = in_wsl or catalog.system_running(snapshot.os_id, snapshot.os_version)
    if known and known.id not in catalog.systems:
        known = _later_derivative(known, snapshot, catalog)
    system = known or System.model_construct(
        id=name, name=snapshot.os_name or name or "an unknown system", family="other"
    )
    python = system.python or max(snapshot.pythons, default=None)
    return system.model_copy(update={"glibc": snapshot.glibc or system.glibc, "python": python})


def _later_derivative(system: System, snapshot: Snapshot, catalog: Catalog) -> System:
    """A release of Linux Mint or Pop!_OS that has no row yet names its parent itself."""
    rows = catalog.systems.values()
    earlier = next(
        (row for row in rows if row.is_derivative and row.id.startswith(f"{snapshot.os_id}-")), None
    )
    parent = next((row for row in rows if row.codename == snapshot.ubuntu_codename and not row.like), None)
    if not (earlier and parent):
        return system
    own = {"id": system.id, "name": system.name, "own_driver": earlier.own_driver}
    return parent.model_copy(update={**own, "like": parent.id, "is_derivative": True})


def cards_of(snapshot: Snapshot, catalog: Catalog) -> list[Card]:
    """The distinct card models. A container sees all cards on the bus, but may use only its own."""
    reported = {gpu.device_id: gpu for gpu in snapshot.gpus}
    on_bus = [] if snapshot.borrows_driver and reported else [card.device_id for card in snapshot.own_cards]
    cards = []
    for device_id in dict.fromkeys([*on_bus, *reported]):
        card, gpu = catalog.cards.by_id(device_id), reported.get(device_id)
        if gpu and gpu.capability and (card is None or card.capability != gpu.capability):
            card = replace(catalog.cards.by_capability(gpu.name, gpu.capability), device_id=device_id)
        if card:
            cards.append(card)
    return cards


def _miscounted(spec: Host, snapshot: Snapshot, catalog: Catalog) -> Iterator[tuple[str, int]]:
    """Each name with a count that is wrong, and the right one. A card may have fallen off the bus."""
    cards = snapshot.gpus if snapshot.borrows_driver or not snapshot.own_cards else snapshot.own_cards
    for name in spec.gpu:
        ids = {card.device_id for card in catalog.cards.matching(name)}
        present = sum(card.device_id in ids for card in cards)
        if count_and_model(name)[0] not in (None, present):
            yield name, present


def _are_declared(found: list[Card], spec: Host, catalog: Catalog) -> bool:
    meanings = [{card.device_id for card in catalog.cards.matching(name)} for name in spec.gpu]
    present = {card.device_id for card in found}
    return all(ids & present for ids in meanings) and present <= set().union(*meanings)


def installed_on(spec: Host, snapshot: Snapshot, catalog: Catalog, without_gpu: bool) -> Installed:
    as_image = snapshot.is_image(without_gpu)
    driver = installed_driver(snapshot, as_image)
    environments = list(filter(None, (_environment(entry, snapshot) for entry in spec.framework)))
    return Installed(
        driver=driver,
        stale=staleness(snapshot, driver, system_of(snapshot, catalog), catalog, as_image),
        driver_works=bool(snapshot.gpus) and not without_gpu,
        is_server_variant=snapshot.driver.is_server_variant,
        has_fabric_manager=snapshot.service("nvidia-fabricmanager.service").exists,
        gcc=frozenset(int(name[4:]) for name in snapshot.programs if re.fullmatch(r"g\+\+-\d+", name)),
        toolkits=tuple(Toolkit(found.version, None, "existing", found.home) for found in snapshot.toolkits),
        cudnns=tuple(cudnn for cudnn in snapshot.cudnns if not cudnn.lacks_zlib),
        environments={environment.name: environment for environment in environments},
        contents={e.name: snapshot.environments[e.interpreter] for e in environments if not e.adopted},
    )


def installed_driver(snapshot: Snapshot, without_gpu: bool) -> Driver | None:
    if snapshot.windows:
        version = snapshot.loaded_version
        return Driver(branch_of(version), "proprietary", "nvidia", version) if version else None
    flavor: Flavor = snapshot.loaded_flavor or "proprietary"
    package = snapshot.driver.module
    if package and package.upstream and (without_gpu or not snapshot.borrows_driver):
        version = package.upstream
        return Driver(version[0], _packaged_flavor(snapshot, version), snapshot.driver.source, version)
    if without_gpu:
        unowned = snapshot.library_version if snapshot.runfile else None
    else:
        reported = snapshot.gpus[0].driver_version if snapshot.gpus else None
        unowned = (
            reported or snapshot.loaded_version or (snapshot.library_version if snapshot.runfile else None)
        )
    return Driver(branch_of(unowned), flavor, "existing", unowned) if unowned else None


def _packaged_flavor(snapshot: Snapshot, version: Dotted) -> Flavor:
    if version[0] >= ONLY_OPEN_FROM:
        return "open"
    if snapshot.driver.builder != "akmods":
        return "open" if snapshot.driver.named_open else "proprietary"
    # One akmod builds either flavour. Before the build, provision's macro decides; the default is open.
    if snapshot.driver.module and snapshot.driver.module.name.endswith("xx"):
        return "proprietary"
    built = (
        flavor for k in reversed(snapshot.kernels) if k.has_driver(version) for flavor in sorted(k.flavors)
    )
    told = "_without_" in snapshot.files.get(AKMODS_MACROS, "")
    return next(built, "proprietary" if told else "open")


def _environment(entry: Framework, snapshot: Snapshot) -> Environment | None:
    platform: Platform = "windows" if snapshot.windows else "linux"
    path = (
        environment_of(entry.interpreter)
        if entry.interpreter
        else environment_path(entry.name or "", platform)
    )
    found = snapshot.environments.get(entry.interpreter or interpreter_path(path, platform))
    kind = entry.kind or next((name for name in FRAMEWORKS if found and found.version_of(name)), "")
    version = found.version_of(kind) if kind and found and (found.runs or not entry.interpreter) else None
    if found is None or version is None:
        return None
    return Environment(
        name=entry.name or entry.kind,
        framework=kind,
        version=Version(version.public),
        python=found.python if found.runs else None,
        cuda=found.cuda_of(kind),
        cudnn=found.cudnn,
        path=path,
        interpreter=found.interpreter,
        adopted=entry.interpreter is not None,
    )
