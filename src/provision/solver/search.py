"""Enumerates drivers, toolkits and builds, and takes the combination that is preferred."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from provision.catalog.builds import Candidate
from provision.solver import toolkits
from provision.solver.drivers import driver_ceiling, driver_options, why_no_driver
from provision.solver.frameworks import Option, framework_options, why_no_option
from provision.solver.request import Request
from provision.solver.stack import Driver, Stack, Toolkit
from provision.text import listed
from provision.versions import Dotted


@dataclass(frozen=True)
class Choice:
    driver: Driver
    toolkit: Toolkit | None
    options: tuple[Option, ...]

    @property
    def stack(self) -> Stack:
        environments = (
            replace(
                option.environment,
                cuda=self.toolkit.cuda,
                cudnn=option.environment.cudnn and self.toolkit.cudnn,
            )
            if option.needs_toolkit and self.toolkit
            else option.environment
            for option in self.options
        )
        return Stack(self.driver, self.toolkit, tuple(environments))


class Search:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.drivers = driver_options(request)
        self.toolkit_asked = toolkits.toolkit_is_asked_for(request)
        self.toolkits = toolkits.toolkit_options(request)

    @cached_property
    def options(self) -> list[list[Option]]:
        return [framework_options(self.request, entry) for entry in self.request.spec.framework]

    def best(self) -> Choice | None:
        if not self.drivers or (self.toolkit_asked and not self.toolkits):
            return None
        if not all(self.options):
            return None
        return max(self._choices(), key=self._preference, default=None)

    def _choices(self) -> Iterator[Choice]:
        request = self.request
        maybe_needed = self.toolkit_asked or any(
            o.needs_toolkit or o.environment.needs_toolkit_to_compile
            for options in self.options
            for o in options
        )
        for driver in self._distinct_drivers():
            runnable = [
                [o for o in options if self._runs(driver, o.environment.cuda)] for options in self.options
            ]
            usable = [toolkit for toolkit in self.toolkits if request.runs(driver, toolkit.cuda)]
            for toolkit in [*([] if self.toolkit_asked else [None]), *(usable if maybe_needed else [])]:
                chosen = self._fill(runnable, toolkit)
                if chosen is None:
                    continue
                if toolkit is None:
                    yield Choice(driver, toolkits.found_toolkit(request, usable), chosen)
                elif (self.toolkit_asked or _users(chosen)) and (
                    full := toolkits.with_cudnn(request, toolkit, _users(chosen))
                ):
                    yield Choice(driver, full, chosen)
                elif not (self.toolkit_asked or _users(chosen)) and any(
                    option.environment.needs_toolkit_to_compile for option in chosen
                ):
                    yield Choice(driver, toolkit, chosen)

    def _runs(self, driver: Driver, cuda: Dotted | None) -> bool:
        return cuda is None or self.request.runs(driver, cuda)

    def _distinct_drivers(self) -> Iterator[Driver]:
        """The best driver for each set of supported CUDA versions, and the locked driver."""
        floors = {row.driver_floor: cuda for cuda, row in self.request.catalog.cudas.items()}.values()
        seen = set()
        for driver in self.drivers:
            reach = tuple(self.request.runs(driver, cuda) for cuda in floors)
            if reach not in seen or self._is_locked(driver):
                seen.add(reach)
                yield driver

    def _is_locked(self, driver: Driver) -> bool:
        return driver.same_choice(self.request.locked_driver)

    def _fill(
        self, runnable: Sequence[Sequence[Option]], toolkit: Toolkit | None
    ) -> tuple[Option, ...] | None:
        chosen: list[Option] = []
        for options in runnable:
            option = next((option for option in options if self._served(option, chosen, toolkit)), None)
            if option is None:
                return None
            chosen.append(option)
        return tuple(chosen)

    def _served(self, option: Option, earlier: Sequence[Option], toolkit: Toolkit | None) -> bool:
        cuda = option.environment.cuda
        if option.environment.needs_toolkit_to_compile and not (
            toolkit and cuda and toolkit.cuda[0] == cuda[0]
        ):
            return False
        if not option.needs_toolkit:
            return True
        return bool(
            toolkit
            and option.candidate
            and toolkit.cuda >= (option.environment.cuda or toolkit.cuda)
            and toolkits.suits(toolkit, option.candidate)
            and toolkits.with_cudnn(self.request, toolkit, _users([*earlier, option]))
        )

    def _preference(self, choice: Choice) -> tuple[object, ...]:
        """Sort key: the lock, then what is installed, the newest frameworks, the driver and the toolkit."""
        return (
            self._is_locked(choice.driver),
            sum(option.kept == 2 for option in choice.options),
            self._has_locked_toolkit(choice),
            # A manually installed driver is replaced only if nothing else fits.
            choice.driver is self.request.installed.driver
            and (not self.request.afresh or choice.driver.source == "existing"),
            sum(option.kept == 1 for option in choice.options),
            [self._version_preference(option) for option in choice.options],
            -self.drivers.index(choice.driver),
            self._toolkit_preference(choice),
        )

    def _has_locked_toolkit(self, choice: Choice) -> bool:
        lock = self.request.binding_lock
        return bool(lock and lock.toolkit and choice.toolkit and lock.toolkit.cuda == choice.toolkit.cuda)

    def _version_preference(self, option: Option) -> object:
        nearest_to, version = self.request.nearest_to.get(option.environment.name), option.environment.version
        return (
            -abs((version.major - nearest_to.major) * 100 + version.minor - nearest_to.minor)
            if nearest_to
            else 0
        ), version

    def _toolkit_preference(self, choice: Choice) -> tuple[object, ...]:
        toolkit, request = choice.toolkit, self.request
        if toolkit is None:
            return ()
        cudas = [option.environment.cuda for option in choice.options if option.environment.cuda]
        limits = request.catalog.cudas.get(toolkit.cuda)
        return (
            toolkit.home is not None and not request.afresh,
            sum(cuda[0] == toolkit.cuda[0] for cuda in cudas),  # or extensions cannot be built
            sum(option.needs_toolkit and option.environment.from_source for option in choice.options),
            toolkit.source == "distribution",
            toolkit_is_verified(request, toolkit),
            cudas.count(toolkit.cuda),
            limits is not None and limits.branch <= choice.driver.branch,
            toolkit.cuda
            if limits is None or limits.branch <= choice.driver.branch
            else tuple(-n for n in toolkit.cuda),
        )

    def conflicts(self) -> list[str]:
        """Why `best` found nothing."""
        request = self.request
        found = [] if self.drivers else why_no_driver(request)
        for entry, options in zip(request.spec.framework, self.options, strict=True):
            found += self._option_conflicts(options) if options else why_no_option(request, entry)
        if self.toolkit_asked:
            cudas = [t.cuda for t in self.toolkits if toolkits.with_cudnn(request, t, ())]
            found += toolkits.why_no_toolkit(request, None) or self._too_old("The toolkit", min(cudas))
        if not found:
            needs = (
                f"{o[0].environment.title} needs CUDA {o[0].environment.cuda}"
                for o in self.options
                if o[0].needs_toolkit or o[0].environment.needs_toolkit_to_compile
            )
            found = [
                f"A host has one system toolkit and one cuDNN, and none suits all of these: {listed(needs)}"
            ]
        return [f"{conflict}." for conflict in dict.fromkeys(found)]

    def _option_conflicts(self, options: Sequence[Option]) -> list[str]:
        """Empty if any of one framework's options could run."""
        obstacles = []
        for option in options:
            cuda, missing = option.environment.cuda, []
            if option.needs_toolkit and option.candidate:
                missing = toolkits.why_no_toolkit(self.request, option.candidate)
            elif option.environment.needs_toolkit_to_compile and cuda:
                missing = self._no_nvcc(option.environment.title, cuda)
            obstacles.append(missing or (self._too_old(option.environment.title, cuda) if cuda else []))
        return obstacles[0] if all(obstacles) else []

    def _no_nvcc(self, title: str, cuda: Dotted) -> list[str]:
        if any(toolkit.cuda[0] == cuda[0] for toolkit in self.toolkits):
            return []
        return [
            f"Some of the packages compile against {title}, "
            f"which needs the nvcc of a CUDA {cuda[0]} toolkit, "
            f"but {self.request.system.name} can get none that fits"
        ]

    def _too_old(self, subject: str, cuda: Dotted) -> list[str]:
        newest = max(self.drivers, key=lambda driver: driver.branch, default=None)
        if newest is None or any(self.request.runs(driver, cuda) for driver in self.drivers):
            return []
        floor = self.request.driver_floor(cuda)
        return [
            f"{subject} uses CUDA {cuda}, which needs driver {floor} or newer, "
            f"but {driver_ceiling(self.request, newest)}"
        ]


def toolkit_is_verified(request: Request, toolkit: Toolkit) -> bool:
    return toolkit.home is not None or any(
        o.verified and toolkit.cuda in o.versions for o in request.system.toolkit
    )


def _users(options: Sequence[Option]) -> list[Candidate]:
    return [option.candidate for option in options if option.needs_toolkit and option.candidate]
