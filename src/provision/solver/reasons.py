"""Explains the choice of each layer of a stack."""

from collections.abc import Iterator

from provision.catalog import Card
from provision.solver.frameworks import Option, why_not_newer
from provision.solver.request import Request
from provision.solver.search import Choice, Search
from provision.solver.stack import SOURCES
from provision.spec import Framework
from provision.text import listed


def reasons(search: Search, choice: Choice) -> Iterator[str]:
    request = search.request
    yield from (_card(request, card) for card in request.cards)
    yield _driver(search, choice)
    if choice.toolkit:
        users = [option.environment.title for option in choice.options if option.needs_toolkit]
        why = (
            f"{listed(users)} takes CUDA and cuDNN from the system"
            if users
            else "some of the packages are compiled with its nvcc"
            if any(option.environment.needs_toolkit_to_compile for option in choice.options)
            else "it is on the host"
            if choice.toolkit.home
            else "you asked for a toolkit"
            if request.spec.toolkit
            else "no framework is named"
        )
        yield f"{choice.toolkit}, from {SOURCES[choice.toolkit.source]}: {why}."
        if request.system.gcc and (gcc := request.host_compiler(choice.toolkit.cuda)):
            yield (
                f"GCC {gcc}, for nvcc alone: "
                f"it is the newest on {request.system.name} that this nvcc accepts."
            )
    for entry, option in zip(request.spec.framework, choice.options, strict=True):
        yield _environment(request, entry, option)


def _card(request: Request, card: Card) -> str:
    def span(first: object, last: object) -> str:
        return f"{first} to {last}" if last else f"{first} or newer"

    has_flavors = len(card.flavors) == 1 and request.system.family not in ("windows", "wsl")
    module = f" with the {card.flavors[0]} kernel module" if has_flavors else ""
    return (
        f"The {card} works with driver {span(card.first_branch, card.last_branch)}{module}, "
        f"and CUDA {span(card.first_cuda, card.last_cuda)}."
    )


def _driver(search: Search, choice: Choice) -> str:
    request, driver = search.request, choice.driver
    cudas = [layer.cuda for layer in (*choice.stack.environments, choice.toolkit) if layer and layer.cuda]
    own = [o for o in request.system.driver if o.source != "nvidia"]
    if request.driver_fixed_by:
        why = request.driver_fixed_by
    elif request.spec.driver and request.spec.driver.branch:
        why = "you asked for it"
    elif driver.same_choice(request.locked_driver):
        why = "it is locked"
    elif driver.version:
        why = "it is installed"
    elif driver != search.drivers[0] and cudas:
        why = (
            f"CUDA {max(cudas)} needs driver {request.driver_floor(max(cudas))[0]} or newer, "
            f"which rules out driver {search.drivers[0].branch} from {SOURCES[search.drivers[0].source]}"
        )
    elif driver.source == "nvidia" and own:
        why = f"{request.system.name} itself has only driver {listed(sorted({o.branch for o in own}), 'and')}"
    else:
        why = f"it is the best-supported branch that fits, from {SOURCES[driver.source]}"
    return f"Driver {driver.branch}: {why}."


def _environment(request: Request, entry: Framework, option: Option) -> str:
    environment = option.environment
    if environment.adopted or option.kept:
        return f"{environment.title}: it is {'locked' if option.kept == 2 else 'installed'}."
    obstacle = why_not_newer(request, entry, environment.version)
    limits = "your requirement" if entry.version else "this host"
    build = f" Its {environment.variant} build comes from PyTorch's own index." if environment.variant else ""
    return (
        f"{environment.title} is the newest that fits {limits}{f': {obstacle}' if obstacle else ''}.{build}"
    )
