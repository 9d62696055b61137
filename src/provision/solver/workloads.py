"""Fits an environment's declared packages to one build of its framework, by what the catalog knows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from provision.catalog.builds import Candidate
from provision.catalog.frameworks import FRAMEWORKS, WORKLOADS, FrameworkRow, framework_named
from provision.catalog.schema import PackageRelease, PackageRule
from provision.solver.request import Request
from provision.solver.stack import NVCC_IN_WHEELS_FROM
from provision.spec import Framework
from provision.spec.projects.project import Demand
from provision.versions import Dotted


@dataclass
class Fit:
    requirements: list[str] = field(default_factory=list)
    packages: dict[str, str | None] = field(default_factory=dict)
    chosen: list[str] = field(default_factory=list)
    needs_nvcc: bool = False
    conflicts: list[str] = field(default_factory=list)


def applying(request: Request, demands: Sequence[Demand], python: Dotted) -> list[Demand]:
    return [one for one in demands if one.applies(request.system.platform, request.processor.machine, python)]


def exact_version(specifier: SpecifierSet) -> Version | None:
    """conda's `=1.11.0` becomes `==1.11.0.*`, which names one release too."""
    for clause in specifier:
        bare = clause.version.removesuffix(".*")
        if clause.operator == "==" and (bare == clause.version or bare.count(".") >= 2):
            return Version(bare)
    return None


def fit_packages(request: Request, entry: Framework, candidate: Candidate, python: Dotted) -> Fit:
    result = Fit(needs_nvcc=entry.name in request.with_extensions)
    for demand in applying(request, request.project(entry).demands, python):
        if demand.is_address:
            if demand.wheel and demand.wheel.python not in (None, python):
                result.conflicts.append(
                    f"The wheel of {demand.name} ({demand.place}) "
                    f"needs Python {demand.wheel.python}, and not {python}"
                )
            continue
        row = framework_named(demand.name)
        if row and row.name == candidate.framework:
            result.requirements += [demand.text] if demand.name == candidate.package else []
            # The release was chosen by the markers of the likeliest Python.
            if demand.marker and candidate.version not in demand.requirement.specifier:
                result.conflicts.append(f"{demand} applies to Python {python}, and rules out {candidate}")
        # Beside another framework, plain onnxruntime is asked for on purpose. Plain cupy has no wheel.
        elif row and row.joins and demand.name not in row.cpu_builds:
            _join(request, demand, row, candidate, python, result)
        else:
            _add(request, entry, demand, candidate, python, result)
    if result.needs_nvcc:
        result.conflicts += _compiler_conflicts(request, candidate)
    return result


def _join(
    request: Request, demand: Demand, row: FrameworkRow, host: Candidate, python: Dotted, result: Fit
) -> None:
    """Picks the build of a library such as CuPy that uses the framework's CUDA."""
    known = request.catalog.candidates(row.name, request.system.platform)
    matching = [
        c
        for c in known
        if c.version in demand.requirement.specifier and demand.name in (c.package, *row.namesakes)
    ]
    fitting = (
        c
        for c in matching
        if c.cuda[0] == host.cuda[0]
        and python in c.pythons
        and all(c.has_code_for(card.capability) for card in request.cards)
    )
    if build := next(fitting, None):
        extra = f"[{build.extra}]" if build.extra else ""
        result.requirements.append(f"{build.package}{extra}{demand.requirement.specifier}")
        _choose(result, build.package, build.version)
        result.needs_nvcc |= build.system_libraries  # for the toolkit's headers and libraries
    elif matching:
        result.conflicts.append(
            f"{demand} has no build for the CUDA {host.cuda[0]} of {host}, "
            f"with Python {python} and these cards"
        )
    else:
        _pass_on(demand, result)


def _choose(result: Fit, name: str, version: Version) -> None:
    result.packages[name] = str(version)
    result.chosen.append(f"{name}=={version}")


def _pass_on(demand: Demand, result: Fit) -> None:
    version = exact_version(demand.requirement.specifier)
    result.requirements.append(demand.text)
    result.packages[demand.name] = result.packages.get(demand.name) or (str(version) if version else None)


def _add(
    request: Request, entry: Framework, demand: Demand, candidate: Candidate, python: Dotted, result: Fit
) -> None:
    _pass_on(demand, result)
    version = exact_version(demand.requirement.specifier)
    if releases := _releases(request, entry, demand, candidate):
        objections = [(one, list(_release_conflicts(request, one, candidate, python))) for one in releases]
        # Of those that fit equally badly, one that is built for this release explains the most.
        release, conflicts = min(
            objections, key=lambda pair: (candidate.version not in pair[0].requires, len(pair[1]))
        )
        _choose(result, demand.name, version := release.version)
    else:
        conflicts = list(rule_conflicts(request, demand.name, version, candidate))
    result.conflicts += (
        f"{demand.name}{f' {version}' * bool(version)} ({demand.place}) {one}" for one in conflicts
    )
    for rule in rules_for(request, demand.name, version, candidate):
        result.requirements += rule.pins
        result.needs_nvcc |= rule.needs_nvcc


def _releases(
    request: Request, entry: Framework, demand: Demand, candidate: Candidate
) -> list[PackageRelease]:
    """The catalog's releases that it allows, the newest first. Empty where only the index can tell."""
    known = request.catalog.package_releases.get(demand.name, [])
    if entry.version and not any(candidate.version in one.requires for one in known):
        # A workload's releases are known from some point on. One for a later framework does not exist yet.
        floors = (Version(clause.version.removesuffix(".*")) for one in known for clause in one.requires)
        if demand.name not in WORKLOADS or all(candidate.version < floor for floor in floors):
            return [one for one in known if one.version == exact_version(demand.requirement.specifier)]
    return [
        one
        for one in known
        if one.version in demand.requirement.specifier
        and f"{demand.name}=={one.version}" not in request.passed_over
    ]


def _release_conflicts(
    request: Request, release: PackageRelease, candidate: Candidate, python: Dotted
) -> Iterator[str]:
    title = FRAMEWORKS[candidate.framework].title
    if request.catalog.framework_of(release.name) not in (None, candidate.framework):
        return
    if candidate.version not in release.requires:
        built_for = str(release.requires).removeprefix("==")
        yield f"is built for {title} {built_for}, and not for {candidate.version}"
    if not release.python.contains(str(python)):
        yield f"needs Python {release.python}, and not {python}"
    yield from rule_conflicts(request, release.name, release.version, candidate)


def rules_for(
    request: Request, name: str, version: Version | None, candidate: Candidate
) -> list[PackageRule]:
    return [
        rule
        for rule in request.catalog.package_rules.get(name, ())
        if (not rule.versions or (version and version in rule.versions)) and candidate.version in rule.beside
    ]


def rule_conflicts(
    request: Request, name: str, version: Version | None, candidate: Candidate
) -> Iterator[str]:
    """Each continues a sentence that begins with the package."""
    system = request.system
    for rule in rules_for(request, name, version, candidate):
        if system.platform not in rule.platforms:
            yield f"does not run on {system.name}. It runs in WSL 2"
        for card in request.cards:
            if rule.lowest_capability and card.capability < rule.lowest_capability:
                yield f"needs compute capability {rule.lowest_capability}, more than the {card} has"
        if rule.glibc and system.glibc and system.glibc < rule.glibc:
            yield f"needs glibc {rule.glibc}, but {system.name} has {system.glibc}"
        if rule.cuda and rule.cuda != candidate.cuda[0]:
            yield f"is built for CUDA {rule.cuda}, and not for the CUDA {candidate.cuda} of {candidate}"
        if candidate.version not in rule.requires:
            yield f"needs {FRAMEWORKS[candidate.framework].title} {rule.requires}, since {rule.why}"


def _compiler_conflicts(request: Request, candidate: Candidate) -> Iterator[str]:
    system, limits = request.system, request.catalog.cudas.get(candidate.cuda)
    if system.platform == "windows":
        yield "Some of the packages compile CUDA code, which provision prepares only on Linux"
    elif candidate.cuda[0] >= NVCC_IN_WHEELS_FROM:
        if limits and limits.max_glibc and system.glibc and system.glibc > limits.max_glibc:
            yield (
                f"Some of the packages compile against {candidate}, "
                f"but the headers of its CUDA {candidate.cuda} "
                f"do not compile with the glibc {system.glibc} of {system.name}"
            )
    elif request.spec.toolkit is False:
        yield (
            f"Some packages need the nvcc of a CUDA {candidate.cuda[0]} toolkit, but you set toolkit=False"
        )
