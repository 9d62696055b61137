"""The solver's entry point for a spec whose environments may declare packages."""

import re
from collections.abc import Iterator
from dataclasses import replace

from packaging.version import Version

from provision.catalog.frameworks import WORKLOADS, framework_behind, framework_named
from provision.solver.locked import PackageSet, Question
from provision.solver.packages import entries
from provision.solver.packages.collisions import collisions
from provision.solver.packages.index import (
    Index,
    Query,
    Unresolved,
    name_of,
    source_dependencies,
    uv_variables,
)
from provision.solver.packages.repinning import other_pins
from provision.solver.packages.resolution import NoStack, Resolver
from provision.solver.request import Request
from provision.solver.search import Search
from provision.solver.solve import solve
from provision.solver.stack import Environment, Refusal, Solution
from provision.solver.workloads import applying
from provision.spec import Framework, models
from provision.spec.projects.reading import INVENTORY
from provision.text import listed


def solve_with_packages(request: Request, index: Index | None) -> tuple[Request, Solution | Refusal]:
    """Also returns the request as the packages have completed it. Without an index, the catalog decides.

    The index is asked only about an environment that neither the lock nor the host has as it is declared.
    """
    if not any(map(_has_packages, request.spec.framework)):
        return request, solve(request)
    declared = request
    for entry in filter(_has_packages, declared.spec.framework):
        if colliding := tuple(collisions(request, entry)):
            return request, Refusal(colliding)
        try:
            request = _with_framework(request, entry, index)
        except Unresolved as error:
            return request, Refusal((str(error),))
    answer, resolved, warnings, reasons = solve(request), {}, list[str](), list[str]()
    for name in request.projects:
        if isinstance(answer, Refusal):
            break
        environment = answer.stack.environment(name)
        if index is None or environment is None or environment.pins or _is_installed(request, environment):
            continue
        try:
            resolution = Resolver(name, index).resolve(request)
        except NoStack as error:
            refusal = solve(error.request)
            return request, Refusal(
                (str(error), *(refusal.conflicts if isinstance(refusal, Refusal) else ()))
            )
        except Unresolved as error:
            if error.is_conflict:
                return request, Refusal((_conflict(request, name, error),))
            warnings.append(
                f"The packages of the environment {name} are left to the host, "
                f"since the controller cannot resolve them: {error}"
            )
            continue
        request, resolved[name] = resolution.request, resolution.packages
        warnings += resolution.warnings
        reasons += resolution.reasons
        answer = solve(request)
    if isinstance(answer, Refusal):
        return request, _with_other_pins(declared, request, answer)
    environments = tuple(_completed(request, e, resolved.get(e.name)) for e in answer.stack.environments)
    scripts = {e.name: e.check_script for e in declared.spec.framework if isinstance(e, models.Environment)}
    environments = tuple(replace(e, check=scripts.get(e.name)) for e in environments)
    notes = (note for environment in environments for note in _notes(request, environment))
    return request, replace(
        answer,
        stack=replace(answer.stack, environments=environments),
        warnings=tuple(dict.fromkeys([*answer.warnings, *notes, *warnings])),
        reasons=(*answer.reasons, *reasons),
    )


def _has_packages(entry: Framework) -> bool:
    return bool(entry.packages) or isinstance(entry, models.Environment)


def _with_framework(request: Request, entry: Framework, index: Index | None) -> Request:
    name = entry.name or ""
    kind = entry.kind or entries.declared_framework(request, entry) or _kept_framework(request, entry)
    plain, project = entries.as_framework(request, entry, kind or _framework_by_index(request, entry, index))
    lock = request.binding_lock
    locked = lock.environments[name].packages if lock and name in lock.environments else None
    compiles = locked and (
        locked.has_extensions
        or any(
            rule.needs_nvcc
            for package in locked.versions
            for rule in request.catalog.package_rules.get(package, ())
            if Version(locked.versions[package]) in rule.versions
        )
    )
    return replace(
        request,
        spec=request.spec.changed(
            framework=tuple(plain if e.name == name else e for e in request.spec.framework)
        ),
        projects={**request.projects, name: project},
        with_extensions=request.with_extensions | ({name} if compiles else set()),
    )


def _kept_framework(request: Request, entry: Framework) -> str | None:
    """That of the lock or the host, if the environment there has every declared package."""
    name, lock = entry.name or "", request.binding_lock
    wanted = {
        demand.name for demand in entry.project.demands if not (demand.marker or demand.is_optional)
    } - {""}
    locked = lock.environments.get(name) if lock else None
    if locked and locked.packages and wanted <= locked.packages.versions.keys():
        return locked.framework
    found = request.installed.contents.get(name)
    return (
        request.installed.environments[name].framework if found and wanted <= found.packages.keys() else None
    )


def _framework_by_index(request: Request, entry: Framework, index: Index | None) -> str:
    project, name = entry.project, entry.name or ""
    if index is None:
        raise Unresolved(entries.without_framework(entry, (), has_index=False))
    request = replace(request, projects={name: entries.as_framework(request, entry, "pytorch")[1]})
    failures = []
    for python in entries.likely_pythons(request, entry, project):
        demands = applying(request, project.demands, python)
        wanted = tuple(one.text for one in demands if not one.is_address)
        question = Question(
            wanted,
            python,
            Question.platform_of(request.system, request.processor),
            tuple(one.text for one in applying(request, project.constraints, python)),
            tuple(one.text for one in demands if one.is_address),
        )
        query = Query(
            question,
            order=wanted,
            optional=frozenset(one.name for one in demands if one.is_optional),
            dependencies=source_dependencies(request),
            variables=tuple(uv_variables(request, name).items()),
        )
        try:
            answer = index(query)
        except Unresolved as error:
            failures.append(error)
            if error.another_python_may_help:
                continue
            break
        if kind := entries.leading_framework(answer.versions):
            return kind
        raise Unresolved(entries.without_framework(entry, (one.text for one in demands), has_index=True))
    raise Unresolved(_conflict(request, name, failures[0]))


def _is_installed(request: Request, environment: Environment) -> bool:
    """Whether the host has it as it is declared. A lock with other requirements must be resolved again."""
    found = request.installed.contents.get(environment.name)
    return bool(
        found
        and not (request.afresh or environment.preferred)
        and found.runs
        and found.python == environment.python
        and all(map(found.satisfies, environment.requirements))
        and all(address.declared in found.addresses for address in environment.addresses)
    )


def _completed(request: Request, environment: Environment, resolved: PackageSet | None) -> Environment:
    if resolved:
        return resolved.given_to(environment)
    if (
        environment.pins
        or environment.name not in request.projects
        or not _is_installed(request, environment)
    ):
        return environment
    versions = request.installed.contents[environment.name].packages
    return replace(
        environment, packages=tuple((name, str(versions[name])) for name, _ in environment.packages)
    )


def _notes(request: Request, environment: Environment) -> Iterator[str]:
    if (project := request.projects.get(environment.name)) is None:
        return
    # Once the lock or the host has the environment, these have been read.
    if not _is_installed(request, environment):
        yield from project.notes
        yield from _unchecked(request, environment)
    for demand in project.demands:
        if demand.name in environment.left_out:
            yield f"{demand.place}: {demand.text} is left out, since the package index does not have it."
    for address in environment.addresses:
        if environment.pins and not address.pinned:
            yield (
                f"The controller could not read {address.declared}. The host will build "
                "whatever that address holds, without its dependencies. List those in packages."
            )
    yield from _held_back_workloads(request, environment)


def _unchecked(request: Request, environment: Environment) -> Iterator[str]:
    """Names the packages that are tied to a framework or a CUDA, in a release that the catalog lacks."""
    chosen = set(map(name_of, environment.chosen))
    for demand in request.projects[environment.name].demands:
        if demand.is_address or demand.name in chosen or demand.text not in environment.requirements:
            continue
        row = framework_named(demand.name)
        if row and row.joins and row.name != environment.framework and demand.name not in row.cpu_builds:
            yield (
                f"{demand.place}: the catalog lacks {demand.text}, "
                f"so it is not checked against CUDA {environment.cuda} or the cards."
            )
        elif demand.name in WORKLOADS and not environment.pins:
            yield (
                f"{demand.place}: the catalog has no {demand.text} for {environment.title}. "
                "Only the package index can tell which releases go together, and they may be old ones."
            )


def _held_back_workloads(request: Request, environment: Environment) -> Iterator[str]:
    versions = dict(environment.packages)
    for demand in request.projects[environment.name].demands:
        name = demand.name
        if name in WORKLOADS and not demand.is_address and (version := versions.get(name)):
            known = (one.version for one in request.catalog.package_releases.get(name, ()))
            usable = (one for one in known if f"{name}=={one}" not in request.passed_over)
            newest = next(iter(demand.requirement.specifier.filter(usable)), None)
            if newest and Version(version) < newest:
                yield f"{name} is held back at {version}. {_why_not(request, environment, name, str(newest))}"


def _why_not(request: Request, environment: Environment, package: str, version: str) -> str:
    """Solves again with that release pinned, and with the driver that the host is to keep."""
    project = request.projects[environment.name]
    demands = tuple(
        replace(one, text=f"{package}=={version}") if one.name == package else one for one in project.demands
    )
    pinned = replace(
        request, projects={**request.projects, environment.name: replace(project, demands=demands)}
    )
    answer = solve(pinned, reports_lock=False)
    if isinstance(answer, Refusal):
        return answer.conflicts[0]
    driver = answer.stack.driver
    if request.installed.driver and not driver.same_choice(request.installed.driver):
        return (
            f"{package} {version} needs driver {driver.branch}, "
            f"but driver {request.installed.driver.branch} is kept."
        )
    return f"It is locked or installed. `provision lock --upgrade` moves it to {version}."


def _conflict(request: Request, name: str, error: Unresolved) -> str:
    """uv's explanation, and the lines that ask for what it names."""
    project = request.projects[name]
    words = set(re.findall(r"[a-z0-9][a-z0-9-]*", str(error)))
    lines = [str(one) for one in (*project.demands, *project.constraints) if one.name in words]
    where = f" See {listed(lines[:6])}." if lines else ""
    return f"The packages of the environment {name} do not resolve. {error}{where}"


def _with_other_pins(declared: Request, request: Request, refusal: Refusal) -> Refusal:
    """An Environment has no `framework` to change, and its file's pins must be gone over, not dropped."""
    names = [entry.name for entry in declared.spec.framework if isinstance(entry, models.Environment)]
    if not names:
        return refusal
    repinned = (
        one for entry in request.spec.framework if entry.name in names for one in other_pins(request, entry)
    )
    general = (one for one in refusal.suggestions if not {"framework", "cuda"} & one.keys())
    lines = (one for name in names for one in _deciding_lines(declared, request, name))
    return replace(refusal, conflicts=(*refusal.conflicts, *lines), suggestions=(*repinned, *general))


def _deciding_lines(declared: Request, request: Request, name: str | None) -> Iterator[str]:
    """The search knows only the framework's version and CUDA, and not the lines that they came from."""
    before, entry = (next(e for e in one.spec.framework if e.name == name) for one in (declared, request))
    if Search(replace(request, spec=request.spec.changed(framework=(entry,)))).best():
        return
    project = before.project
    lines = [
        str(one)
        for one in (*project.demands, *project.constraints)
        if one.place != INVENTORY
        and not one.is_address
        and one.requirement.specifier
        and (row := framework_behind(one.name))
        and row.name == entry.kind
    ]
    if entry.cuda and not before.cuda and project.cuda:
        lines.append(f"CUDA {project.cuda} ({project.cuda_place})")
    if lines:
        yield f"The environment {name} asks for {listed(lines)}."
