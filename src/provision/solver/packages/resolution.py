"""Resolves one environment's packages against the index. They may move its framework and its Python."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from provision.catalog.builds import Candidate
from provision.solver.frameworks import fitting_candidates, fitting_pythons
from provision.solver.locked import PackageSet
from provision.solver.packages import held_back
from provision.solver.packages.entries import OLDEST_DOWNLOADABLE_PYTHON
from provision.solver.packages.index import Index, Query, Unresolved, name_of, query_for
from provision.solver.request import Request
from provision.solver.search import Choice, Search
from provision.solver.stack import Environment, built_from_source
from provision.solver.workloads import exact_version, rule_conflicts, rules_for
from provision.spec import Framework
from provision.spec.projects.project import Demand
from provision.text import listed

_MOST_PASSED_OVER = 3


@dataclass(frozen=True)
class Resolution:
    request: Request  # with whatever the packages have decided
    packages: PackageSet
    warnings: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()


class NoStack(Exception):
    """The packages resolve, but need a stack that the host cannot have. Solving the request says why."""

    def __init__(self, request: Request, lead: str) -> None:
        super().__init__(lead)
        self.request = request


@dataclass(frozen=True)
class _Attempt:
    request: Request
    environment: Environment
    candidate: Candidate
    query: Query
    answer: PackageSet


class Resolver:
    def __init__(self, name: str, index: Index) -> None:
        self.name, self.index = name, index

    def resolve(self, request: Request) -> Resolution:
        """Raises Unresolved or NoStack."""
        warnings: list[str] = []
        # What the lock said of that may no longer hold.
        request = replace(request, with_extensions=request.with_extensions - {self.name})
        attempt, reasons = self._best(request, warnings)
        attempt = self._with_compiler(attempt)
        newest = self._newest(attempt)
        warnings += held_back.explanations(attempt.query, attempt.answer, newest, self.index)
        if unbuilt := _without_wheel(attempt):
            warnings += [
                built_from_source(attempt.answer.pins),
                f"If {listed(unbuilt)} has wheels only for Pythons before {attempt.environment.python}, "
                "set python= to one of those.",
            ]
        return Resolution(attempt.request, attempt.answer, tuple(warnings), reasons)

    def _best(self, request: Request, warnings: list[str]) -> tuple[_Attempt, tuple[str, ...]]:
        """With the catalog's choice of framework, unless a package loses its newest release by that."""
        first, failure = None, None
        try:
            first = self._passing_over(request, warnings)
        except Unresolved as error:
            if not error.is_conflict:
                raise
            failure = error
        if first and (self._is_kept(request) or not self._newest(first)):
            return first, ()
        try:
            led = self._led_by_packages(first.request if first else request, must_fit=first is not None)
            second = self._attempt(led) if led else None
        except Unresolved:
            second = None
        if second and not (first and second.environment.version == first.environment.version):
            return second, (
                f"The packages of the environment {self.name} "
                f"are at their newest with {second.environment.title}.",
            )
        if first:
            return first, ()
        raise failure or Unresolved("its packages do not resolve", is_conflict=True)

    def _passing_over(self, request: Request, warnings: list[str]) -> _Attempt:
        """A release that the catalog knows may have a dependency that the index lacks."""
        failures: list[tuple[str, Unresolved]] = []
        while True:
            try:
                attempt = self._attempt(request)
                break
            except Unresolved as error:
                culprit = next((one for one in self._open_choices(request) if one in str(error)), None)
                failures.append((culprit or "", error))
                request = replace(request, passed_over=request.passed_over | {culprit or ""})
                if not culprit or len(failures) > _MOST_PASSED_OVER or Search(request).best() is None:
                    raise failures[0][1] from None
        warnings += (f"{culprit.replace('==', ' ')} is skipped. {error}" for culprit, error in failures)
        return attempt

    def _open_choices(self, request: Request) -> Iterator[str]:
        exact = {one.name for one in self._demands(request) if exact_version(one.requirement.specifier)}
        environment, _ = self._chosen(request)
        known = request.catalog.package_releases
        return (one for one in environment.chosen if name_of(one) in known.keys() - exact)

    def _attempt(self, request: Request) -> _Attempt:
        """With the Python that leaves the fewest packages without a wheel."""
        environment, candidate = self._chosen(request)
        others = [
            python
            for python in fitting_pythons(request, self._entry(request), candidate)
            if python != environment.python and python >= OLDEST_DOWNLOADABLE_PYTHON
        ]
        attempts, failures = [], []
        for variant in (request, *(self._pinned(request, python=python) for python in others)):
            try:
                attempts.append(self._ask(variant))
            except Unresolved as error:
                failures.append(error)
                if not error.another_python_may_help:
                    break
            else:
                if self._is_kept(request) or not _avoidable_builds(attempts[-1]):
                    break
        if not attempts:
            raise failures[0]
        return min(attempts, key=_avoidable_builds)

    def _ask(self, request: Request) -> _Attempt:
        environment, candidate = self._chosen(request)
        query = query_for(request, environment, self._preferred(request))
        return _Attempt(request, environment, candidate, query, self.index(query))

    def _led_by_packages(self, request: Request, must_fit: bool) -> Request | None:
        """Lets the index choose among the framework's releases: first those that the host can run."""
        entry, (environment, candidate) = self._entry(request), self._chosen(request)
        if (
            len(
                {
                    c.version
                    for c in request.catalog.candidates(entry.kind, "linux")
                    if c.version in entry.version
                }
            )
            < 2
        ):
            return None
        drivers = (
            [self._choice(request).driver]
            if request.installed.driver and must_fit
            else Search(request).drivers
        )
        runnable = {
            c.version
            for c in fitting_candidates(request, entry)
            if any(request.runs(d, c.cuda) for d in drivers)
        }
        others = {c.version for c in request.catalog.candidates(entry.kind, "linux")} - runnable
        fitting = ",".join(
            [f">={min(runnable)}", f"<={max(runnable)}", *(f"!={one}" for one in sorted(others))]
        )
        declared = tuple(
            one for one in environment.requirements if name_of(one) in environment.other_packages
        )
        query = query_for(request, replace(environment, variant=None, chosen=()), ())
        for limits in (fitting, *([] if must_fit else [str(entry.version)])):
            wanted = (*declared, f"{candidate.package}{limits}")
            try:
                answer = self.index(
                    replace(query, question=replace(query.question, requirements=wanted), order=wanted)
                )
            except Unresolved:
                continue
            version = Version(answer.versions[candidate.package]).public
            led = self._pinned(request, version=SpecifierSet(f"=={version}"))
            if Search(led).best():
                return led
            if not must_fit:
                raise NoStack(
                    led, f"The packages of the environment {self.name} need {candidate.package} {version}."
                )
        return None

    def _with_compiler(self, attempt: _Attempt) -> _Attempt:
        """Checks what the packages have brought along, and adds nvcc if any of it needs that."""
        request, needs_nvcc = attempt.request, attempt.answer.has_extensions
        for name, text in attempt.answer.versions.items():
            version = Version(text)
            if conflict := next(rule_conflicts(request, name, version, attempt.candidate), None):
                raise Unresolved(f"They bring {name} {version}, which {conflict}.", is_conflict=True)
            needs_nvcc |= any(
                rule.needs_nvcc for rule in rules_for(request, name, version, attempt.candidate)
            )
        if attempt.environment.needs_nvcc or not needs_nvcc:
            return attempt
        exact = SpecifierSet(f"=={attempt.environment.version}")
        request = self._pinned(request, version=exact, python=attempt.environment.python)
        request = replace(request, with_extensions=request.with_extensions | {self.name})
        if Search(request).best() is None:
            names = (pin.name for pin in attempt.answer.pins if not pin.has_wheel)
            raise NoStack(request, f"The index has no wheel of {listed(names)}.")
        return self._ask(request)

    def _newest(self, attempt: _Attempt) -> dict[str, str]:
        return held_back.newest_releases(attempt.environment, attempt.query, attempt.answer, self.index)

    def _entry(self, request: Request) -> Framework:
        return next(entry for entry in request.spec.framework if entry.name == self.name)

    def _demands(self, request: Request) -> list[Demand]:
        return [one for one in request.project(self._entry(request)).demands if not one.is_address]

    def _pinned(self, request: Request, **pins: object) -> Request:
        entries = (e.model_copy(update=pins) if e.name == self.name else e for e in request.spec.framework)
        return replace(request, spec=request.spec.changed(framework=tuple(entries)))

    def _choice(self, request: Request) -> Choice:
        if (choice := Search(request).best()) is None:
            raise Unresolved("no stack fits", is_conflict=True)
        return choice

    def _chosen(self, request: Request) -> tuple[Environment, Candidate]:
        choice = self._choice(request)
        place = next(n for n, option in enumerate(choice.options) if option.environment.name == self.name)
        candidate = choice.options[place].candidate
        assert candidate, "an adopted environment has no packages to resolve"
        return choice.stack.environments[place], candidate

    def _is_kept(self, request: Request) -> bool:
        return any(
            option.kept for option in self._choice(request).options if option.environment.name == self.name
        )

    def _preferred(self, request: Request) -> tuple[str, ...]:
        """What is locked, or else installed. Once the framework moves, the declared packages move with it."""
        lock, found = (
            request.binding_lock,
            None if request.afresh else request.installed.contents.get(self.name),
        )
        locked = lock.environments.get(self.name) if lock else None
        installed = {name: str(version) for name, version in found.packages.items()} if found else {}
        versions = locked.packages.versions if locked and locked.packages else installed
        moving = () if self._is_kept(request) else [one.name for one in self._demands(request)]
        return tuple(f"{name}=={version}" for name, version in sorted(versions.items()) if name not in moving)


def _avoidable_builds(attempt: _Attempt) -> int:
    return len(_without_wheel(attempt))


def _without_wheel(attempt: _Attempt) -> list[str]:
    return [str(pin) for pin in attempt.answer.pins if not (pin.has_wheel or pin.is_extension)]
