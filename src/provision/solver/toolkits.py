"""Lists the system CUDA toolkits and cuDNN versions that fit, or explains why none does."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from provision.catalog.builds import Candidate
from provision.catalog.processors import ARM
from provision.solver.frameworks import serves
from provision.solver.request import Request
from provision.solver.stack import Toolkit
from provision.text import listed
from provision.versions import Dotted


def toolkit_is_asked_for(request: Request) -> bool:
    spec = request.spec
    if spec.toolkit is not None:
        return spec.toolkit
    builds = any(entry.is_built_by_user for entry in spec.framework)
    return not spec.framework or (builds and bool(request.system.toolkit))


def toolkit_is_only_adopted(request: Request, toolkit: Toolkit) -> bool:
    """With driver="existing", an installed toolkit is used as it is, and not completed."""
    return toolkit.home is not None and bool(request.spec.driver and request.spec.driver.existing)


def _known_toolkits(request: Request) -> list[Toolkit]:
    installed = {toolkit.cuda for toolkit in request.installed.toolkits}
    return list(request.installed.toolkits) + [
        Toolkit(version, None, offer.source)
        for offer in request.system.toolkit
        for version in offer.versions
        if version not in installed
    ]


def toolkit_options(request: Request) -> list[Toolkit]:
    """The toolkits that fit. `with_cudnn` adds cuDNN later, since it depends on the frameworks."""
    return [toolkit for toolkit in _known_toolkits(request) if not any(_conflicts(request, toolkit))]


def _conflicts(request: Request, toolkit: Toolkit) -> Iterator[str]:
    cuda, system = toolkit.cuda, request.system
    if request.spec.cuda and not cuda.within(request.spec.cuda):
        yield f"you asked for CUDA {request.spec.cuda}"
    if dropped := request.dropped_card_conflict(cuda):
        yield dropped
    for card in request.cards:
        if cuda < card.first_cuda:
            yield f"the {card} needs CUDA {card.first_cuda} or newer"
    driver = request.installed.driver
    if (
        toolkit.source == "distribution"
        and driver
        and driver.source == "existing"
        and not request.installed.stale
    ):
        yield "its packages would bring a second driver's libraries"
    limits = request.catalog.cudas.get(cuda)
    if limits and (
        toolkit.home is None or (request.spec.toolkit and not toolkit_is_only_adopted(request, toolkit))
    ):
        if system.gcc and request.host_compiler(cuda) is None:
            yield (
                f"its nvcc accepts GCC {limits.max_gcc} at most, "
                f"while {system.name} has nothing before GCC {min(system.gcc)}"
            )
        # Distributions patch their own packages for this.
        if (
            toolkit.source == "nvidia"
            and limits.max_glibc
            and system.glibc
            and system.glibc > limits.max_glibc
        ):
            yield f"its headers do not compile with the glibc {system.glibc} of {system.name}"


def suits(toolkit: Toolkit, candidate: Candidate) -> bool:
    if candidate.later_cuda:
        return toolkit.cuda[0] == candidate.cuda[0] and toolkit.cuda >= candidate.cuda
    return toolkit.cuda == candidate.cuda


def with_cudnn(request: Request, toolkit: Toolkit, users: Sequence[Candidate]) -> Toolkit | None:
    """The toolkit with a cuDNN that fits `users`, the frameworks that load it, or None."""

    def fits(version: Dotted) -> bool:
        pinned = request.spec.cudnn is None or version.agrees(request.spec.cudnn)
        return pinned and all(serves(version, user) for user in users) and not request.cudnn_conflict(version)

    offered = [
        r.version for r in request.catalog.cudnns if any(map(toolkit.cuda.within, r.cuda)) and fits(r.version)
    ]
    offered = [] if _lacks_cudnn_source(request) else offered
    lock = request.binding_lock
    locked = lock.toolkit.cudnn if lock and lock.toolkit else None
    installed = [c for c in request.installed.cudnns if fits(c.version) and _built_for(c.library, toolkit)]
    if request.spec.toolkit and offered and not toolkit_is_only_adopted(request, toolkit):
        installed = [cudnn for cudnn in installed if cudnn.has_headers]
    if request.afresh and offered and toolkit_is_asked_for(request):
        locked = offered[-1 if users else 0]
    if locked is not None and locked in offered:
        installed = [cudnn for cudnn in installed if cudnn.version.agrees(locked)]
        offered = [locked]
    if installed:
        # A library's name gives three parts of its version; the catalog may know the fourth.
        version = next(
            (full for full in offered if full[:3] == installed[0].version[:]), installed[0].version
        )
        return replace(toolkit, cudnn=version, cudnn_library=installed[0].library)
    # A framework gets the one nearest to what it was tested with.
    return replace(toolkit, cudnn=offered[-1 if users else 0]) if offered else None


def _lacks_cudnn_source(request: Request) -> bool:
    return request.processor.machine == ARM and not request.system.cudnn_packages


def _built_for(library: str, toolkit: Toolkit) -> bool:
    """Whether a cuDNN belongs to this toolkit. Only provision's folder names record the CUDA version."""
    if "-cuda" in library:
        return f"-cuda{toolkit.cuda[0]}/" in library.replace("\\", "/")
    # On Windows, people copy it into the toolkit that it is for.
    return toolkit.home is not None and library.startswith(("/", toolkit.home))


def found_toolkit(request: Request, usable: Sequence[Toolkit]) -> Toolkit | None:
    """An installed toolkit that the spec does not require. It is verified all the same."""
    toolkit = next((toolkit for toolkit in usable if toolkit.home), None)
    if toolkit is None or request.spec.toolkit is False:
        return None
    complete = with_cudnn(request, toolkit, ())
    return complete if complete and complete.cudnn_library else toolkit


def why_no_toolkit(request: Request, user: Candidate | None) -> list[str]:
    """Why no toolkit fits. Empty if the cards, system and pins allow one: then the driver is the cause."""
    known, pin = _known_toolkits(request), request.spec.cuda
    wanted = [t for t in known if (user is None or suits(t, user)) and (pin is None or t.cuda.within(pin))]
    if not wanted:
        if user:
            need = f"{user} needs CUDA toolkit {pin or user.cuda}"
        elif pin:
            need = f"The host needs CUDA toolkit {pin}"
        elif request.spec.framework or request.spec.toolkit:
            need = "The host needs a CUDA toolkit"
        else:
            need = "A host with no framework gets the CUDA toolkit"
        if request.system.family == "other":
            return [f"{need}, but provision installs no system packages on {request.system.name}"]
        versions = sorted({toolkit.cuda for toolkit in known})
        return [
            f"{need}, but {request.system.name} can get "
            f"{'only ' + listed(versions, 'or') if versions else 'none'}"
        ]
    usable = [toolkit for toolkit in wanted if not any(_conflicts(request, toolkit))]
    if not usable:
        nearest = min(wanted, key=lambda toolkit: len(list(_conflicts(request, toolkit))))
        lead = (
            f"The nearest toolkit{f' for {user}' if user else ''} on "
            f"{request.system.name} is CUDA {nearest.cuda}"
        )
        return [f"{lead}, but {conflict}" for conflict in _conflicts(request, nearest)]
    if not any(with_cudnn(request, toolkit, [user] if user else []) for toolkit in usable):
        if _lacks_cudnn_source(request):
            return [
                f"A toolkit comes with cuDNN, but the catalog has none for {request.system.name} on {ARM}"
            ]
        pinned = request.spec.cudnn
        if pinned and (conflict := request.cudnn_conflict(pinned)):
            return [f"You asked for cuDNN {pinned}, but {conflict}"]
        cuda = usable[-1].cuda
        archives = sorted(r.version for r in request.catalog.cudnns if any(map(cuda.within, r.cuda)))
        need = f"you asked for cuDNN {pinned}" if pinned else f"none suits {user or listed(request.cards)}"
        return [f"For CUDA toolkit {cuda} the catalog has cuDNN {listed(archives)}, but {need}"]
    return []
