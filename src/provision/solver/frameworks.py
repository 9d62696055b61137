"""Lists the framework builds that fit the cards and pins (best first), or explains why none does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packaging.version import Version

from provision.catalog.builds import Candidate
from provision.catalog.frameworks import FRAMEWORKS
from provision.catalog.processors import ARM
from provision.layout import environment_path, interpreter_path
from provision.solver.locked import LockedEnvironment
from provision.solver.request import Request
from provision.solver.source_builds import PREREQUISITES, candidates_for
from provision.solver.stack import NVCC_IN_WHEELS_FROM, Address, Environment
from provision.solver.workloads import Fit, applying, fit_packages
from provision.spec import Framework
from provision.text import listed
from provision.versions import Dotted

# Used if the system's Python does not fit: recent, but with wheels for most other packages.
PREFERRED_PYTHON = Dotted("3.13")
# Pinned through NVIDIA's cuda-toolkit package, so that they all come from one toolkit.
_TOOLKIT_EXTRAS = "cublas,cudart,cufft,cupti,cusolver,cusparse,nvcc,nvjitlink,nvrtc"


@dataclass(frozen=True)
class Option:
    """One possible environment for a framework entry. An adopted environment has no candidate."""

    environment: Environment
    candidate: Candidate | None = None
    kept: int = 0  # 2: as locked; 1: as installed

    @property
    def needs_toolkit(self) -> bool:
        return self.environment.system_libraries


@dataclass(frozen=True)
class _Pins:
    python: Dotted | None
    cuda: Dotted | None
    cudnn: Dotted | None
    entry: Framework

    @classmethod
    def of(cls, request: Request, entry: Framework) -> "_Pins":
        return cls(
            entry.python or request.spec.python, entry.cuda or request.spec.cuda, request.spec.cudnn, entry
        )


def framework_options(request: Request, entry: Framework) -> list[Option]:
    """The best option for each distinct requirement on the driver and the toolkit."""
    if entry.interpreter:
        adopted = request.installed.environments.get(entry.name or "")
        return [Option(adopted)] if adopted and not any(_adoption_conflicts(entry, adopted)) else []
    pins, matching = _Pins.of(request, entry), _matching(request, entry)
    options = list(_kept_options(request, entry, matching))
    seen = set()
    runnable = [
        c for c in _without_advisories(matching) if all(c.has_code_for(x.capability) for x in request.cards)
    ]
    for candidate in _by_preference(request, entry, runnable):
        demand = (
            (candidate.cuda, candidate.later_cuda, candidate.cudnn)
            if candidate.system_libraries
            else candidate.cuda[0]
        )
        if demand not in seen and _fits(request, candidate, pins):
            seen.add(demand)
            options.append(_option(request, entry, candidate, pins))
    return options


def _matching(request: Request, entry: Framework) -> list[Candidate]:
    candidates = candidates_for(request, entry)
    if not entry.version:
        return list(candidates)
    allowed = set(entry.version.filter({candidate.version for candidate in candidates}))
    return [candidate for candidate in candidates if candidate.version in allowed]


def _without_advisories(matching: list[Candidate]) -> list[Candidate]:
    return [candidate for candidate in matching if not candidate.advisories] or matching


def _by_preference(request: Request, entry: Framework, candidates: list[Candidate]) -> list[Candidate]:
    def suits(candidate: Candidate) -> tuple[object, ...]:
        knows_cards = candidate.later_cuda or all(candidate.cuda >= card.first_cuda for card in request.cards)
        return candidate.version, knows_cards, candidate.variant is None, candidate.verified, candidate.cuda

    ordered = sorted(candidates, key=suits, reverse=True)
    if nearest_to := request.nearest_to.get(entry.name or ""):
        ordered.sort(key=lambda candidate: _distance(candidate.version, nearest_to))
    return ordered


def _distance(version: Version, nearest_to: Version) -> tuple[int, int]:
    series = abs((version.major - nearest_to.major) * 100 + version.minor - nearest_to.minor)
    # Before 1.0, as with JAX 0.4, the third number counts releases that differ in more than fixes.
    return series, abs(version.micro - nearest_to.micro) if version.major == series == 0 else 0


def _kept_options(request: Request, entry: Framework, matching: Sequence[Candidate]) -> Iterator[Option]:
    """The locked and the installed release, with as much of their Python, CUDA and cuDNN as still fits."""
    if request.afresh:
        return
    pins = _Pins.of(request, entry)
    locked = request.locked.environments.get(entry.name or "") if request.locked else None
    for kept, known in ((2, locked), (1, request.installed.environments.get(entry.name or ""))):
        if known is None or known.framework != entry.kind:
            continue
        same = [c for c in matching if c.version == known.version and _fits(request, c, pins)]
        same = _by_preference(request, entry, same)
        for candidate in sorted(same, key=lambda c: known.cuda not in _cudas(request, c)):
            yield _option(request, entry, candidate, pins, known, kept)


def _cudas(request: Request, candidate: Candidate) -> list[Dotted]:
    """The CUDA versions that it can run on, newest first."""
    if not candidate.later_cuda:
        return [candidate.cuda]
    known = reversed(request.catalog.cudas) if candidate.system_libraries else request.catalog.cuda_wheels
    later = (cuda for cuda in known if cuda[0] == candidate.cuda[0] and cuda >= candidate.cuda)
    return [cuda for cuda in later if cuda <= (candidate.max_cuda or cuda)] or [candidate.cuda]


def _cudnns(request: Request, candidate: Candidate) -> list[Dotted]:
    """The cuDNN versions that it can run on, newest first."""
    if not candidate.uses_cudnn:
        return []
    if candidate.cudnn_range is not None:
        return request.catalog.cudnn_wheels_in(candidate.cuda[0], candidate.cudnn_range)
    if candidate.system_libraries:
        return [row.version for row in request.catalog.cudnns if serves(row.version, candidate)]
    return [candidate.cudnn] if candidate.cudnn else []


def serves(cudnn: Dotted, candidate: Candidate) -> bool:
    """A system cuDNN must have the major version that the build had, and no older minor one."""
    if not candidate.uses_cudnn:
        return True
    return candidate.cudnn is not None and cudnn[0] == candidate.cudnn[0] and cudnn >= candidate.cudnn


def _pinned(versions: Sequence[Dotted], pin: Dotted | None) -> Sequence[Dotted]:
    if pin is None:
        return versions
    # Where the catalog knows only the major version, it cannot promise a minor one.
    return [version for version in versions if version.agrees(pin) and (version[1:] or not pin[1:])]


def _fits(request: Request, candidate: Candidate, pins: _Pins) -> bool:
    """The first three checks reject most candidates, and are much cheaper than formatting conflicts."""
    return (
        (pins.python is None or pins.python in candidate.pythons)
        and all(candidate.has_code_for(card.capability) for card in request.cards)
        and bool(_pinned(_cudas(request, candidate), pins.cuda))
        and not any(_conflicts(request, candidate, pins))
    )


def _conflicts(request: Request, candidate: Candidate, pins: _Pins) -> Iterator[str]:
    for card in request.cards:
        if not candidate.has_code_for(card.capability):
            built = listed(
                c for c in candidate.capabilities if candidate.has_code_for(c) or c[0] != card.capability[0]
            )
            yield (
                f"{candidate} for CUDA {candidate.cuda} is compiled for compute capability {built}, "
                f"and cannot run on the {card}"
            )
            break
    else:
        cuda = (_pinned(_cudas(request, candidate), pins.cuda) or [candidate.cuda])[-1]
        if dropped := request.dropped_card_conflict(cuda):
            yield f"{candidate} needs CUDA {cuda}, but {dropped}"
        cudnns = _pinned(_cudnns(request, candidate), pins.cudnn)
        if cudnns and all(map(request.cudnn_conflict, reversed(cudnns))):
            yield f"{candidate} would run on cuDNN {cudnns[-1]}, but {request.cudnn_conflict(cudnns[-1])}"
    if not _pinned(_cudas(request, candidate), pins.cuda):
        siblings = request.catalog.candidates(candidate.framework, request.system.platform)
        cudas = sorted(
            {cuda for c in siblings if c.version == candidate.version for cuda in _cudas(request, c)}
        )
        yield f"{candidate} needs CUDA {listed(cudas, 'or')}, but you asked for CUDA {pins.cuda}"
    if candidate.uses_cudnn and not _pinned(cudnns := _cudnns(request, candidate), pins.cudnn):
        wanted = f"you asked for cuDNN {pins.cudnn}" if pins.cudnn else "the catalog has none"
        needed = _span(cudnns[::-1]) if cudnns else candidate.cudnn or candidate.cudnn_range
        yield f"{candidate} for CUDA {candidate.cuda} needs cuDNN {needed}, but {wanted}"
    if pins.python and pins.python not in candidate.pythons:
        limit = (
            f"{candidate.pythons[-1]} at most"
            if pins.python > candidate.pythons[-1]
            else _span(candidate.pythons)
        )
        yield f"{candidate} needs Python {limit}, but you asked for Python {pins.python}"
    if candidate.glibc and request.system.glibc and request.system.glibc < candidate.glibc:
        yield (
            f"{candidate} needs glibc {candidate.glibc}, but {request.system.name} has {request.system.glibc}"
        )
    if candidate.system_libraries and request.spec.toolkit is False:
        yield f"{candidate} takes CUDA and cuDNN from the system, but you set toolkit=False"
    yield from _project_conflicts(request, candidate, pins)


def _project_conflicts(request: Request, candidate: Candidate, pins: _Pins) -> list[str]:
    project = request.project(pins.entry)
    if not (project.demands or project.pythons):
        return []
    pythons, fewest = _pythons(request, candidate, pins), None
    if project.pythons and not (pythons or pins.python):
        allowed = _span(project.pythons).removesuffix(" to 3.29")
        return [
            f"{candidate} needs Python {_span(candidate.pythons)}, "
            f"but {project.python_place} asks for {allowed}"
        ]
    for python in pythons:
        conflicts = fit_packages(request, pins.entry, candidate, python).conflicts
        if not conflicts:
            return []
        fewest = min(fewest or conflicts, conflicts, key=len)
    return fewest or []


def _pythons(request: Request, candidate: Candidate, pins: _Pins) -> list[Dotted]:
    """The best first. The spec's pin goes before the project's."""
    allowed = None if pins.python else request.project(pins.entry).pythons
    return sorted(
        (
            python
            for python in _pinned(candidate.pythons, pins.python)
            if allowed is None or python in allowed
        ),
        key=lambda python: (python != request.system.python, abs(python[1] - PREFERRED_PYTHON[1])),
    )


def fitting_pythons(request: Request, entry: Framework, candidate: Candidate) -> list[Dotted]:
    pythons = _pythons(request, candidate, _Pins.of(request, entry))
    return [python for python in pythons if not fit_packages(request, entry, candidate, python).conflicts]


def fitting_candidates(request: Request, entry: Framework) -> list[Candidate]:
    pins = _Pins.of(request, entry)
    return [c for c in _without_advisories(_matching(request, entry)) if _fits(request, c, pins)]


def _span(versions: Sequence[Dotted]) -> str:
    return f"{versions[0]} to {versions[-1]}" if len(versions) > 1 else str(versions[0])


def _option(
    request: Request,
    entry: Framework,
    candidate: Candidate,
    pins: _Pins,
    known: Environment | LockedEnvironment | None = None,
    kept: int = 0,
) -> Option:
    def choose(fitting: Sequence[Dotted], previous: Dotted | None) -> Dotted:
        return previous if previous is not None and previous in fitting else fitting[0]

    cudas = [
        c for c in _pinned(_cudas(request, candidate), pins.cuda) if not request.dropped_card_conflict(c)
    ]
    cudnns = [c for c in _pinned(_cudnns(request, candidate), pins.cudnn) if not request.cudnn_conflict(c)]
    project = request.project(entry)
    pythons = (
        fitting_pythons(request, entry, candidate) if project.demands else _pythons(request, candidate, pins)
    )
    python = choose(pythons, known.python if known else None)
    fit = fit_packages(request, entry, candidate, python)
    cuda = cudas[-1] if candidate.system_libraries else choose(cudas, known.cuda if known else None)
    cudnn = choose(cudnns, known.cudnn if known else None) if candidate.uses_cudnn else None
    path = environment_path(entry.name or entry.kind, request.system.platform)
    environment = Environment(
        name=entry.name or entry.kind,
        framework=entry.kind,
        version=candidate.version,
        python=python,
        cuda=cuda,
        cudnn=cudnn,
        path=path,
        interpreter=interpreter_path(path, request.system.platform),
        requirements=tuple(
            dict.fromkeys(
                [*requirements(candidate, cuda, cudnn), *fit.requirements, *_for_nvcc(candidate, cuda, fit)]
            )
        ),
        variant=candidate.variant,
        system_libraries=candidate.system_libraries,
        from_source=candidate.from_source,
        packages=()
        if candidate.from_source
        else ((candidate.package, str(candidate.version)), *fit.packages.items()),
        addresses=tuple(Address(d.text) for d in applying(request, project.demands, python) if d.is_address),
        constraints=tuple(one.text for one in applying(request, project.constraints, python)),
        chosen=tuple(fit.chosen),
        links=candidate.links,
        needs_nvcc=fit.needs_nvcc,
        has_triton=candidate.triton_from is not None
        and all(card.capability >= candidate.triton_from for card in request.cards),
    )
    return Option(environment, candidate, kept)


def _for_nvcc(candidate: Candidate, cuda: Dotted, fit: Fit) -> Iterator[str]:
    if fit.needs_nvcc:
        yield from ("ninja", "setuptools", *candidate.build_pins)
        if cuda[0] >= NVCC_IN_WHEELS_FROM:
            yield f"cuda-toolkit[cccl,crt,cudart,nvcc,nvvm]=={cuda}.*"


def requirements(candidate: Candidate, cuda: Dotted, cudnn: Dotted | None) -> Iterator[str]:
    if candidate.from_source:
        yield from (*PREREQUISITES, *candidate.pins)
        return
    extra = f"[{candidate.extra}]" if candidate.extra else ""
    yield f"{candidate.package}{extra}=={candidate.version}" + (
        f"+{candidate.variant}" if candidate.variant else ""
    )
    if not (candidate.system_libraries or candidate.variant or candidate.bundles_cuda):
        if cudnn:
            yield f"nvidia-cudnn-cu{cuda[0]}=={cudnn}" + ".*" * (len(cudnn) == 1)
        if candidate.later_cuda:
            yield f"cuda-toolkit[{_TOOLKIT_EXTRAS}]=={cuda}.*"
    yield from candidate.pins


def _adoption_conflicts(entry: Framework, adopted: Environment) -> Iterator[str]:
    has = f"The environment of {entry.interpreter}, which is never changed, has"
    if not entry.version.contains(adopted.version, prereleases=True):
        yield f"{has} {adopted.title}, but you asked for {entry.version}"
    for name, found, pin in (("Python", adopted.python, entry.python), ("CUDA", adopted.cuda, entry.cuda)):
        if found and pin and not found.agrees(pin):
            yield f"{has} {name} {found}, but you asked for {name} {pin}"


def why_not_newer(request: Request, entry: Framework, chosen: Version) -> str | None:
    """What rules out the next release, if the cards, the system or the pins do."""
    newer = [c for c in _by_preference(request, entry, _matching(request, entry)) if c.version > chosen]
    following = [c for c in newer if c.version == newer[-1].version]
    if following and following[0].advisories:
        return following[0].advisories[0].removesuffix(".")
    following.sort(key=lambda c: not all(c.has_code_for(card.capability) for card in request.cards))
    objections = [next(_conflicts(request, c, _Pins.of(request, entry)), None) for c in following]
    return objections[0] if objections and all(objections) else None


def why_no_option(request: Request, entry: Framework) -> list[str]:
    title = FRAMEWORKS[entry.kind].title
    if entry.interpreter:
        adopted = request.installed.environments.get(entry.name or "")
        if adopted:
            return list(_adoption_conflicts(entry, adopted))
        return [
            f"The inventory adopts {title} from {entry.interpreter}, but the login user sees no {title} there"
        ]
    pins = _Pins.of(request, entry)
    matching = _by_preference(request, entry, _without_advisories(_matching(request, entry)))
    if not matching:
        return [_no_such_release(request, entry)]
    if direct := list(_pin_conflicts(request, entry, matching)):
        return direct
    matching = [c for c in matching if suits_packages(request, entry, c)] or matching
    # Only the last patch of a series can be the nearest, unless it has dropped a Python.
    matching = list({(c.version.release[:2], c.cuda, c.pythons): c for c in reversed(matching)}.values())
    matching = _by_preference(request, entry, matching)
    # The build that the user's CUDA pin points at explains more than one that it rules out.
    _, conflicts = min(
        ((c, list(_conflicts(request, c, pins))) for c in matching),
        key=lambda pair: (
            len(pair[1]),
            not _pinned(_cudas(request, pair[0]), pins.cuda),
        ),
    )
    if len({candidate.version.release[:2] for candidate in matching}) > 1:
        return [
            f"No release of {title} fits. The closest one fails because of this: {conflict}"
            for conflict in conflicts
        ]
    return conflicts


def suits_packages(request: Request, entry: Framework, candidate: Candidate) -> bool:
    """Whether each package that is built for certain releases has one for this."""
    for demand in request.project(entry).demands:
        known = request.catalog.package_releases.get(demand.name, ()) if not demand.is_address else ()
        allowed = [one for one in known if one.version in demand.requirement.specifier]
        if allowed and not any(candidate.version in one.requires for one in allowed):
            return False
    return True


def _pin_conflicts(request: Request, entry: Framework, matching: Sequence[Candidate]) -> Iterator[str]:
    """Conflicts of the CUDA and cuDNN pins that apply to every release."""
    pins = _Pins.of(request, entry)
    if pins.cuda and (dropped := request.dropped_card_conflict(pins.cuda)):
        yield f"You asked for CUDA {pins.cuda}, but {dropped}"
    uses_cudnn = FRAMEWORKS[entry.kind].uses_cudnn
    if uses_cudnn and pins.cudnn and pins.cudnn[1:] and (conflict := request.cudnn_conflict(pins.cudnn)):
        yield f"You asked for cuDNN {pins.cudnn}, but {conflict}"
    cudas = sorted({cuda for candidate in matching for cuda in _cudas(request, candidate)})
    if pins.cuda and not _pinned(cudas, pins.cuda) and len({c.version.release[:2] for c in matching}) > 1:
        near = [c for c in cudas if c < pins.cuda][-1:] + [c for c in cudas if c > pins.cuda][:1]
        title = f"{FRAMEWORKS[entry.kind].title}{entry.version}"
        yield (
            f"You asked for CUDA {pins.cuda}, but no {title} is built for that; "
            f"the nearest is CUDA {listed(near, 'or')}"
        )


def _no_arm_build(request: Request, entry: Framework) -> str | None:
    title, here = FRAMEWORKS[entry.kind].title, request.catalog.candidates(entry.kind, "linux")
    if not here:
        others = (row.title for row in FRAMEWORKS.values() if request.catalog.candidates(row.name, "linux"))
        return f"{title} has no CUDA build for {ARM}, and would compute on the CPU. {listed(others)} have one"
    if any(row.framework == entry.kind and row.version in entry.version for row in request.catalog.releases):
        span = f"CUDA builds exist for releases {here[-1].version} to {here[0].version}"
        return f"You asked for {title} {entry.version}, but that has no CUDA build for {ARM}. {span}"
    return None


def _no_such_release(request: Request, entry: Framework) -> str:
    title = FRAMEWORKS[entry.kind].title
    if request.processor.machine == ARM and (on_arm := _no_arm_build(request, entry)):
        return on_arm
    if entry.is_built_by_user:
        known = sorted(candidate.version for candidate in candidates_for(request, entry))
        has = f"only for {known[0]} to {known[-1]}" if known else f"for none on {request.system.name}"
        return (
            f"You asked to build {title} {entry.version} from source, "
            f"but the catalog lists its tested build tools {has}"
        )
    on_linux = [candidate.version for candidate in request.catalog.candidates(entry.kind, "linux")]
    wanted = max(entry.version.filter(on_linux), default=None)
    if wanted is None:
        return (
            f"You asked for {title} {entry.version}, "
            f"but no such release is among those from {on_linux[-1]} to "
            f"{on_linux[0]} in the catalog of {request.catalog.date}. A catalog file of your own can add one"
        )
    here = request.catalog.candidates(entry.kind, request.system.platform)
    last = f" (the last that has one is {here[0].version})" if here and here[0].version < wanted else ""
    return (
        f"{title} {wanted} has no GPU build for native Windows{last}, "
        f"but the system is {request.system.name}. It runs in WSL 2"
    )
