"""Turns an environment's declared packages into the framework, versions and CUDA that the search takes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from provision.catalog.frameworks import (
    FRAMEWORKS,
    FrameworkRow,
    framework_behind,
    framework_named,
    has_gpu_builds,
)
from provision.solver.frameworks import PREFERRED_PYTHON
from provision.solver.request import Request
from provision.solver.workloads import applying, exact_version
from provision.spec import Environment, Framework
from provision.spec.models import CLASSES
from provision.spec.projects.project import Demand, IndexLine, Place, Project, cuda_in
from provision.spec.projects.reading import INVENTORY
from provision.text import listed, printable
from provision.versions import Dotted

OLDEST_DOWNLOADABLE_PYTHON = Dotted("3.8")


def likely_pythons(request: Request, entry: Framework, project: Project) -> list[Dotted]:
    """The Pythons to think of before the framework is known, the best first."""
    if pinned := entry.python or request.spec.python:
        return [pinned]
    usual = [request.system.python, *(Dotted(f"3.{n}") for n in range(PREFERRED_PYTHON[1], 7, -1))]
    allowed = [python for python in dict.fromkeys(usual) if python and python in (project.pythons or usual)]
    return allowed or [max(OLDEST_DOWNLOADABLE_PYTHON, *(project.pythons or ())[:1])]


def _likely_demands(request: Request, entry: Framework, demands: Sequence[Demand]) -> list[Demand]:
    """Those for the best Python whose markers leave a framework."""
    choices = [applying(request, demands, one) for one in likely_pythons(request, entry, entry.project)]
    return next((one for one in choices if any(framework_behind(d.name) for d in one)), choices[0])


def leading_framework(names: Iterable[str]) -> str | None:
    """Of several, TensorFlow is often there only for its tools, and a library such as CuPy joins another."""
    rows = sorted(
        filter(None, map(framework_behind, names)),
        key=lambda row: (row.joins, row.name != "pytorch", row.name),
    )
    return rows[0].name if rows else None


def declared_framework(request: Request, entry: Framework) -> str | None:
    """The framework that the packages name or, by the catalog, are built on."""
    project = entry.project
    demands = _likely_demands(request, entry, project.demands)
    for demand in (*demands, *project.replaced):
        row = None if demand.is_address else framework_named(demand.name)
        # Whoever asks for JAX's CUDA extra computes with JAX.
        if row and row.gpu_plugins and any(map(cuda_in, demand.requirement.extras)):
            return row.name
    built_on = (
        FRAMEWORKS[kind].distributions[0] for d in demands if (kind := request.catalog.framework_of(d.name))
    )
    return leading_framework([*(demand.name for demand in demands), *built_on])


def as_framework(request: Request, entry: Framework, kind: str) -> tuple[Framework, Project]:
    """An entry of the framework's own class, and the project as the search is to read it."""
    project, row = entry.project, FRAMEWORKS[kind]
    demands = _likely_demands(request, entry, (*project.demands, *project.constraints))
    own = [one for one in demands if not one.is_address and framework_named(one.name) == row]
    version = entry.version
    for demand in own:
        version &= _public(demand.requirement.specifier)
    version = _with_core(request, row, version, demands)
    notes = [*project.notes, *_notes_on_frameworks(row, demands)]
    cuda = entry.cuda
    if not (cuda or request.spec.cuda):
        cuda = _cuda(request, kind, version, _cuda_mentions(request, project, row, demands), notes)
    pythons = project.pythons
    if pythons and pythons[-1] < OLDEST_DOWNLOADABLE_PYTHON and not (entry.python or request.spec.python):
        known = (c for c in request.catalog.candidates(kind, request.system.platform) if c.version in version)
        if any(OLDEST_DOWNLOADABLE_PYTHON in candidate.pythons for candidate in known):
            notes.append(
                f"{project.python_place}: "
                f"Python {OLDEST_DOWNLOADABLE_PYTHON} is used instead of {pythons[-1]}, "
                "which uv no longer downloads."
            )
            pythons = (OLDEST_DOWNLOADABLE_PYTHON,)
    indexes = tuple(_indexes(request, entry, project, notes))
    kept = (one for one in project.demands if not (one in own and one.requirement.extras))
    project = replace(
        project,
        demands=tuple(map(without_build, kept)),
        constraints=tuple(map(without_build, project.constraints)),
        pythons=pythons,
        indexes=indexes,
        notes=tuple(notes),
    )
    plain = (
        CLASSES[kind].model_construct(name=entry.name, python=entry.python)
        if isinstance(entry, Environment)
        else entry
    )
    return plain.model_copy(update={"version": version, "cuda": cuda}), project


def _public(specifier: SpecifierSet) -> SpecifierSet:
    """Without a build's label such as +cu117. pip's `===` compares text, and is taken as `==`."""
    return SpecifierSet(",".join(str(clause).partition("+")[0].replace("===", "==") for clause in specifier))


def _with_core(
    request: Request, row: FrameworkRow, version: SpecifierSet, demands: list[Demand]
) -> SpecifierSet:
    """A pin of jaxlib alone stands for the release of JAX that has its number."""
    known = {candidate.version for candidate in request.catalog.candidates(row.name, "linux")}
    for demand in demands:
        pin = exact_version(_public(demand.requirement.specifier)) if demand.name == row.core else None
        if pin and pin in known and pin in version:
            return version & f"=={pin}"
    return version


def without_build(demand: Demand) -> Demand:
    if demand.is_address or "+" not in demand.text or not has_gpu_builds(demand.name):
        return demand
    return replace(demand, text=f"{demand.name}{_public(demand.requirement.specifier)}")


def _notes_on_frameworks(row: FrameworkRow, demands: list[Demand]) -> Iterator[str]:
    for demand in demands:
        other = framework_named(demand.name)
        if other == row and not demand.is_address:
            if demand.name in (*row.cpu_distributions, *row.cpu_builds) or "cpu" in demand.text:
                yield f"{demand.place}: {demand.text} is a CPU build, and provision installs one for the GPU."
            elif "+" in demand.text and not cuda_in(demand.text):
                yield f"{demand.place}: {demand.text} is not a CUDA build, so provision installs one instead."
        elif other and other != row and not other.joins:
            yield f"{demand.place}: {demand.name} is installed as named. Only {row.title} is set up for CUDA."


def _cuda_mentions(
    request: Request, project: Project, row: FrameworkRow, demands: list[Demand]
) -> Iterator[tuple[Dotted, Place]]:
    """The most binding first: a build's label, conda's packages, and then an index's address."""
    for demand in demands:
        if not demand.is_address and (framework_named(demand.name) == row or has_gpu_builds(demand.name)):
            # A label in the file gives way once the inventory names the framework itself.
            is_replaced = demand.place != INVENTORY and any(
                one.place == INVENTORY and framework_named(one.name) == row for one in demands
            )
            if (cuda := cuda_in(demand.text)) and not is_replaced:
                yield cuda, demand.place
    if project.cuda and project.cuda_place:
        yield project.cuda, project.cuda_place
    for line in project.indexes:
        if _is_frameworks_own(request, line) and (cuda := cuda_in(line.url)):
            yield cuda, line.place


def _cuda(
    request: Request,
    kind: str,
    version: SpecifierSet,
    mentions: Iterator[tuple[Dotted, Place]],
    notes: list[str],
) -> Dotted | None:
    """The CUDA that the project names, or the nearest that the framework is built for."""
    if (first := next(mentions, None)) is None:
        return None
    cuda, place = first
    notes += (
        f"{other}: CUDA {named} is overridden by the CUDA {cuda} of {place}."
        for named, other in mentions
        if not named.agrees(cuda)
    )
    builds = [c for c in request.catalog.candidates(kind, request.system.platform) if c.version in version]
    same_major = [c for c in builds if c.cuda[0] == cuda[0]]
    if not builds or any(c.cuda.agrees(cuda) or (c.later_cuda and c.cuda < cuda) for c in same_major):
        return cuda
    taken = f"one for another CUDA {cuda[0]}" if same_major else "another"
    notes.append(f"{place}: that {FRAMEWORKS[kind].title} has no build for CUDA {cuda}, so {taken} is used.")
    return cuda.first(1) if same_major else None


def _is_frameworks_own(request: Request, line: IndexLine) -> bool:
    known = (
        request.spec.mirrors.pytorch,
        request.catalog.addresses["pytorch"],
        request.catalog.addresses["jax"].rpartition("/")[0],
    )
    return any(f"{line.url}/".startswith(f"{address}/") for address in known if address)


def _indexes(request: Request, entry: Framework, project: Project, notes: list[str]) -> Iterator[IndexLine]:
    """Those that the inventory allows. A file's line only tells whether one is a flat page of links."""
    allowed = entry.indexes if isinstance(entry, Environment) else ()
    flat = {line.url.rstrip("/") for line in project.indexes if line.is_flat}
    yield from (IndexLine(url, INVENTORY, url in flat) for url in allowed)
    unused = [
        i for i in project.indexes if i.url.rstrip("/") not in allowed and not _is_frameworks_own(request, i)
    ]
    notes += (
        f"{line.place}: the index {printable(line.url)} is not used. "
        "To allow it, list it in the Environment's indexes."
        for line in unused
    )


def without_framework(entry: Framework, names: Iterable[str], has_index: bool) -> str:
    if not has_index:
        return (
            f"The environment {entry.name} names no framework, and only the package index can tell whether "
            "its packages bring one. Add the framework to its packages."
        )
    titles = listed((row.title for row in FRAMEWORKS.values()), "or")
    return (
        f"The packages of the environment {entry.name} ({listed(list(names)[:5])}) bring none of {titles}, "
        "so no GPU job could verify them. Add the one that they run on."
    )
