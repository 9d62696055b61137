"""Warnings about a chosen stack: advisories, held-back versions and unverified catalog rows."""

from collections.abc import Iterator, Sequence

from provision.catalog.frameworks import FRAMEWORKS
from provision.solver.drivers import driver_ceiling, offer_of
from provision.solver.frameworks import Option
from provision.solver.request import Request
from provision.solver.search import Choice, Search, toolkit_is_verified
from provision.solver.stack import SOURCES
from provision.spec import Framework


def cautions(search: Search, choice: Choice) -> Iterator[str]:
    request = search.request
    for name in request.unseen_environments:
        yield f"The adopted environment {name} is not shown, since its contents can only be read on the host."
    if request.driver_is_guessed:
        yield (
            f"The existing driver is assumed to be branch {choice.driver.branch}, "
            "since its version can only be read on the host."
        )
        if request.system.platform == "linux" and request.system.glibc is None:
            yield f"The glibc of {request.system.name} is not known, so the wheels may be too new for it."
    for entry, option, options in zip(request.spec.framework, choice.options, search.options, strict=True):
        yield from _build_warnings(request, option, choice)
        if not option.kept and option.candidate:
            yield from _held_back(search, entry, option, options, choice)
    if request.system.is_derivative and request.system.like:
        parent = request.catalog.systems[request.system.like].name
        yield f"{request.system.name} is treated as its parent, {parent}. It has not been tested itself."
    offer = offer_of(request, choice.driver)
    if offer and choice.driver.flavor in offer.advisories and not request.installed.driver_works:
        yield offer.advisories[choice.driver.flavor]
    yield from (f"Unverified: {fact}." for fact in _unverified(request, choice))


def _build_warnings(request: Request, option: Option, choice: Choice) -> Iterator[str]:
    environment, candidate = option.environment, option.candidate
    if candidate is None or environment.cuda is None:
        return
    yield from candidate.advisories
    if environment.from_source and not option.needs_toolkit:
        yield (
            f"{candidate} is built with CUDA {environment.cuda[0]}, which Bazel will download: "
            "the host gets no such toolkit."
        )
    for card in request.cards:
        if not option.needs_toolkit and environment.cuda < card.first_cuda:
            yield (
                f"CUDA {environment.cuda} is older than the {card}: {candidate} runs on it, "
                "but cannot compile kernels for it."
            )
    toolkit = choice.toolkit
    if (
        toolkit
        and request.spec.toolkit
        and FRAMEWORKS[environment.framework].builds_extensions
        and toolkit.cuda[0] != environment.cuda[0]
    ):
        yield (
            f"{candidate} uses CUDA {environment.cuda}, "
            f"so its extensions cannot be built with toolkit {toolkit.cuda}."
        )


def _held_back(
    search: Search, entry: Framework, option: Option, options: Sequence[Option], choice: Choice
) -> Iterator[str]:
    request, chosen = search.request, option.environment
    best = max((other.environment for other in options), key=lambda environment: environment.version)
    if best.version > chosen.version and best.cuda and not request.runs(choice.driver, best.cuda):
        could_move = any(request.runs(driver, best.cuda) for driver in search.drivers)
        reason = (
            f"driver {choice.driver.branch} is kept" if could_move else driver_ceiling(request, choice.driver)
        )
        yield (
            f"The driver holds {FRAMEWORKS[entry.kind].title} back at {chosen.version}: "
            f"{best.version} needs driver {request.driver_floor(best.cuda)[0]}, but {reason}."
        )
    if request.system.platform == "windows":
        native, linux = (
            request.catalog.candidates(entry.kind, platform) for platform in ("windows", "linux")
        )
        if chosen.version == native[0].version and any(
            c.version > chosen.version and c.version in entry.version for c in linux
        ):
            yield (
                f"{chosen.title} is the last with a GPU build for native Windows. For anything newer, "
                "use WSL 2."
            )


def _unverified(request: Request, choice: Choice) -> Iterator[str]:
    if not request.installed.driver_works:
        yield from (f"the limits of the {card}" for card in request.cards if not card.verified)
    offer = offer_of(request, choice.driver)
    if offer and not offer.verified and choice.driver.version is None:
        yield f"that {SOURCES[offer.source]} has driver {offer.branch} for {request.system.name}"
    if choice.toolkit and not toolkit_is_verified(request, choice.toolkit):
        yield f"that CUDA toolkit {choice.toolkit.cuda} can be had for {request.system.name}"
    for option in choice.options:
        if option.candidate and not option.candidate.verified:
            yield f"which cards {option.candidate} for CUDA {option.candidate.cuda} is compiled for"
