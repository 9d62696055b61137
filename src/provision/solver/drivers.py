"""Lists the drivers that fit a host in order of preference, or explains why none does."""

from collections.abc import Iterator
from dataclasses import replace

from provision.catalog.schema import DriverOffer, Flavor, Packaging
from provision.solver.request import Installed, Request
from provision.solver.stack import Driver
from provision.spec.pins import DRIVER_SOURCES, DriverPin, DriverSource
from provision.text import listed

OPEN_BY_DEFAULT_FROM = 560


def driver_options(request: Request) -> list[Driver]:
    installed = request.installed.driver
    kept = [installed] if installed and not any(_conflicts(request, installed)) else []
    if request.driver_fixed_by:
        return kept
    stale = request.installed.stale
    kept = [] if stale else kept
    release = request.spec.driver.release if request.spec.driver else None
    offered = (
        Driver(offer.branch, flavor, offer.source, release=release)
        for offer in sorted(request.system.driver, key=lambda offer: _rank(request, offer), reverse=True)
        for flavor in _flavors(offer)
    )
    fitting = [
        kept[0] if kept and d.same_choice(installed) else d
        for d in offered
        if not any(_conflicts(request, d))
    ]
    if installed and stale and stale.package and not stale.needs_another:
        fitting.sort(
            key=lambda d: (
                d.source != installed.source,
                stale.package not in _modules(request, d),
                d.flavor != installed.flavor,
            )
        )
    elif installed and not request.afresh:
        # A change of flavour alone keeps the branch and its source.
        fitting.sort(key=lambda d: (d.branch, d.source) != (installed.branch, installed.source))
    return list(dict.fromkeys(fitting + kept if request.afresh else kept + fitting))


def _modules(request: Request, driver: Driver) -> list[str]:
    offer = offer_of(request, driver)
    return (
        [row.named(driver.branch, driver.flavor).module for row in packagings_of(request, offer)]
        if offer
        else []
    )


def offer_of(request: Request, driver: Driver) -> DriverOffer | None:
    matching = (o for o in request.system.driver if (o.source, o.branch) == (driver.source, driver.branch))
    return next(matching, None)


def _rank(request: Request, offer: DriverOffer) -> tuple[object, ...]:
    branch = request.catalog.branches[offer.branch]
    supported = branch.end_of_life is None or branch.end_of_life > request.catalog.date
    is_windows = request.system.platform == "windows"
    return (
        is_windows and (request.windows_driver_kind, offer.branch) in request.catalog.windows_drivers,
        offer.source != "nvidia",
        offer.verified,
        not offer.legacy,
        supported and branch.kind == "long-term",
        supported and branch.kind == "production",
        offer.branch,
    )


def _flavors(offer: DriverOffer) -> list[Flavor]:
    preferred = "open" if offer.branch >= OPEN_BY_DEFAULT_FROM else "proprietary"
    return sorted(offer.flavors, key=lambda flavor: flavor != preferred)


def _has_flavors(request: Request) -> bool:
    return request.system.family not in ("windows", "wsl")


def _conflicts(request: Request, driver: Driver) -> Iterator[str]:
    pin = request.spec.driver or DriverPin()
    is_other_release = pin.release and driver.version not in (None, pin.release)
    if pin.branch not in (None, driver.branch) or pin.flavor not in (None, driver.flavor) or is_other_release:
        yield f"You asked for driver {pin}, but the host has {driver}"
    if (source := request.spec.driver_source) and not _is_from_asked_source(request, driver):
        yield f'You set driver_source="{source}", but the host has {driver}'
    if not (driver is request.installed.driver and request.installed.driver_works):
        yield from _card_conflicts(request, driver.branch, driver.flavor)
    installed, stale = request.installed.driver, request.installed.stale
    if installed and stale and stale.needs_another and not request.driver_fixed_by:
        is_older = installed.source != "existing" and driver.branch < installed.branch
        # The open module compiles all of the proprietary one's source, and more.
        is_no_better = (driver.branch, driver.source) == (installed.branch, installed.source) and (
            driver.flavor in ("open", installed.flavor)
        )
        if is_older or is_no_better:
            yield f"The host has {installed}, but {stale.reason}"
    is_complete = driver.same_choice(request.installed.driver) and request.installed.has_fabric_manager
    offer = offer_of(request, driver)
    if (
        request.nvswitch
        and offer
        and not (request.driver_fixed_by or is_complete or packagings_of(request, offer))
    ):
        yield f"The host's NVSwitch needs a fabric manager, but {driver} has none"


def _is_from_asked_source(request: Request, driver: Driver) -> bool:
    asked, offer = request.spec.driver_source, offer_of(request, driver)
    if asked is None or request.driver_fixed_by:
        return True
    is_in_place = driver.same_choice(request.installed.driver) and not is_other_variant(request)
    has_packaging = asked.packaging in (None, *(offer.packaging if offer else ()))
    return driver.source == asked.source and (
        has_packaging or (is_in_place and request.system.family == "ubuntu")
    )


def is_other_variant(request: Request) -> bool:
    """Whether Ubuntu's installed driver must change between its plain and its -server packages."""
    asked, installed, driver = request.spec.driver_source, request.installed, request.installed.driver
    if request.system.family != "ubuntu" or driver is None or driver.source != "distribution":
        return False
    if asked and asked.packaging:
        return (asked.packaging == "ubuntu-server") != installed.is_server_variant
    # The fabric manager goes only with the -server variant.
    lacks_fabric = request.nvswitch and not (installed.has_fabric_manager or installed.is_server_variant)
    return lacks_fabric and offer_of(request, driver) is not None


def packagings_of(request: Request, offer: DriverOffer) -> list[Packaging]:
    """The offer's package sets that fit this host, best first."""
    asked = request.spec.driver_source and request.spec.driver_source.packaging
    known = (request.catalog.packagings[name] for name in offer.packaging if asked in (None, name))
    return [packaging for packaging in known if packaging.fabric or not request.nvswitch]


def _card_conflicts(request: Request, branch: int | None, flavor: Flavor | None) -> Iterator[str]:
    for card in request.cards:
        if branch and branch < card.first_branch:
            yield f"The {card} needs driver {card.first_branch} or newer, which rules out driver {branch}"
        if branch and card.last_branch and branch > card.last_branch:
            yield f"The last driver for the {card} is {card.last_branch}, which rules out driver {branch}"
        if flavor and flavor not in card.flavors and _has_flavors(request):
            yield (
                f"The {card} works only with the {card.flavors[0]} kernel module, "
                f"which rules out the {flavor} one"
            )


def why_no_driver(request: Request) -> list[str]:
    if request.driver_fixed_by:
        if request.installed.driver is None:
            return [
                f"The host has no NVIDIA driver, and none can be installed because {request.driver_fixed_by}"
            ]
        conflicts = _conflicts(request, request.installed.driver)
        return [
            f"{conflict}; the driver cannot change because {request.driver_fixed_by}"
            for conflict in conflicts
        ]
    pin, stale = request.spec.driver or DriverPin(), request.installed.stale
    if stale and stale.needs_another and driver_options(replace(request, installed=Installed())):
        why = f"you asked for driver {pin}" if request.spec.driver else "no newer driver fits the cards"
        return [
            f"The host's driver must be replaced, since {stale.reason}, but {why}. "
            "An older kernel would do too"
        ]
    return (
        list(_between_cards(request))
        or list(_card_conflicts(request, pin.branch, pin.flavor))
        or [_not_offered(request, pin)]
    )


def _between_cards(request: Request) -> Iterator[str]:
    for old in request.cards:
        for new in request.cards:
            if old.last_branch and old.last_branch < new.first_branch:
                yield (
                    f"One driver must serve all cards, but the {old} stops at driver {old.last_branch} "
                    f"and the {new} needs {new.first_branch} or newer"
                )
            elif old.flavors == ("proprietary",) and new.flavors == ("open",) and _has_flavors(request):
                yield (
                    f"One driver must serve all cards, but the {old} needs the proprietary kernel module "
                    f"and the {new} the open one"
                )


def _is_from(offer: DriverOffer, source: DriverSource) -> bool:
    return offer.source == source.source and source.packaging in (None, *offer.packaging)


def _not_offered(request: Request, pin: DriverPin) -> str:
    offers = list(request.system.driver)
    if source := request.spec.driver_source:
        offers = [offer for offer in offers if _is_from(offer, source)]
        if not offers:
            known = (
                f'"{one}"'
                for one in DRIVER_SOURCES.values()
                if any(_is_from(offer, one) for offer in request.system.driver)
            )
            others = listed(known, "or")
            return f'You set driver_source="{source}", but {request.system.name} has only {others}'
    if request.nvswitch:
        offers = [offer for offer in offers if packagings_of(request, offer)]
    if pin.flavor:
        offers = [offer for offer in offers if pin.flavor in offer.flavors]
    branches = sorted({offer.branch for offer in offers})
    kind = f"{pin.flavor} " if pin.flavor else ""
    has = f"{request.system.name} can get " + (
        f"only {kind}driver {listed(branches, 'or')}" if branches else f"no {kind}driver"
    )
    if source:
        has += f' with driver_source="{source}"'
    if request.nvswitch:
        has += " with the fabric manager that the host's NVSwitch needs"
    if pin.branch and pin.branch not in branches:
        return f"You asked for driver {pin}, but {has}"
    if pin.flavor and not branches:
        return f"You asked for the {pin.flavor} kernel module, but {has}"
    if source and not offers:
        return has
    if pin.branch:
        has = f"driver {pin.branch} on {request.system.name} lacks that module"
    needs = (
        f"the {card} needs "
        + (
            f"a driver from {card.first_branch} to {card.last_branch}"
            if card.last_branch
            else f"driver {card.first_branch} or newer"
        )
        + (
            f" with the {card.flavors[0]} kernel module"
            if len(card.flavors) == 1 and _has_flavors(request)
            else ""
        )
        for card in request.cards
    )
    return f"T{listed(needs)[1:]}, but {has}"


def driver_ceiling(request: Request, newest: Driver) -> str:
    """Why there is no driver newer than this one, as the end of a sentence."""
    if request.driver_fixed_by:
        return (
            f"the host has driver {newest.version or newest.branch}, "
            f"which stays because {request.driver_fixed_by}"
        )
    if request.spec.driver and request.spec.driver.branch:
        return f"you asked for driver {request.spec.driver}"
    for card in request.cards:
        if card.last_branch == newest.branch:
            return f"the last driver for the {card} is {card.last_branch}"
    return f"the newest driver for this host on {request.system.name} is {newest.branch}"
