"""The order of work on every Linux distribution that provision can install on."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from provision.catalog.schema import System
from provision.planner import environments, network, rollback_record, updates
from provision.planner.linux import (
    containers,
    driver_packages,
    loading,
    protections,
    releases,
    repairs,
    rollback,
    secure_boot,
    toolkit,
)
from provision.planner.linux.driver_packages import DriverWork
from provision.planner.linux.environments import compilers, source_build
from provision.planner.linux.kernels import KernelPackages, KernelWork, kernel_work
from provision.planner.linux.package_manager import PackageManager
from provision.planner.linux.planner import Linux
from provision.planner.linux.steps import (
    BeginEnvironment,
    BuildModule,
    InstallPackages,
    RefreshInitramfs,
    WriteFile,
)
from provision.planner.linux.toolkit import Compilers
from provision.planner.linux.transaction import Wanted, add_transaction
from provision.planner.simulation import Simulation
from provision.planner.steps import BuildEnvironment, InstallUv, Step
from provision.planner.target import Plan, Target
from provision.solver import Environment
from provision.solver.drivers import offer_of, packagings_of
from provision.text import listed
from provision.versions import Dotted


class Distribution(Linux, Compilers):
    """A subclass names its kernel packages, compilers and signing certificate."""

    can_install = True
    manager: PackageManager
    xz_package: str

    def __init__(self, manager: PackageManager) -> None:
        self.manager, self.manager_name = manager, manager.name

    @abstractmethod
    def kernel_packages(self, target: Target, work: DriverWork) -> KernelPackages: ...

    @abstractmethod
    def signing_certificate(self, target: Target) -> str:
        """The path of the certificate that modules built on the host are signed with."""

    def driver_work(self, target: Target) -> DriverWork:
        return driver_packages.driver_work(target)

    def python_package(self, target: Target) -> str:
        return "python3"

    def second_choice(self, target: Target) -> Target | None:
        """The same driver from NVIDIA's repository, which keeps every release and builds for any kernel."""
        request, driver, installed = target.request, target.stack.driver, target.request.installed.driver
        other = replace(driver, source="nvidia", version=None, release=target.pinned_release)
        offer = offer_of(request, other)
        if driver.source != "distribution" or request.spec.driver_source:
            return None
        if not (offer and driver.flavor in offer.flavors and packagings_of(request, offer)):
            return None
        if not (
            target.simulation
            and target.simulation.offers
            and (lack := self.why_not_from_distribution(target))
        ):
            return None
        if installed and other.same_choice(installed) and target.pinned_release in (None, installed.version):
            other = installed
        return replace(
            target, stack=replace(target.stack, driver=other), simulation=None, first_choice_lacked=lack
        )

    def why_not_from_distribution(self, target: Target) -> str | None:
        return releases.why_not_on_offer(target)

    def read_simulation(self, target: Target, output: str) -> Simulation:
        return self.manager.read_simulation(target, output)

    def holds(self, target: Target) -> list[Step]:
        return self.manager.holds(target, with_kernel=target.request.spec.freeze_kernel)

    def cuda_variables(self, target: Target, environment: Environment) -> dict[str, str]:
        return compilers.cuda_variables(target, environment, self)

    def module_settings(self, target: Target, work: DriverWork, kernels: KernelWork) -> Iterable[WriteFile]:
        """Files that steer the module's build, and so must be in place before its packages are."""
        return ()

    def add_module_notes(
        self, target: Target, plan: Plan, names: KernelPackages, kernels: KernelWork
    ) -> None:
        """Says where the modules come from, on a system that has a choice."""

    def add_release_steps(self, target: Target, plan: Plan) -> None:
        self.manager.add_release_steps(target, plan)

    def steps_to_start_early(self, target: Target, step: Step, later: Sequence[Step]) -> list[Step]:
        """Environments are downloaded while a transaction compiles the module."""
        compiles = isinstance(step, InstallPackages) and any(isinstance(one, BuildModule) for one in later)
        if not compiles or "ca-certificates" in step.names:
            return []
        own = target.request.system.python
        begun = [
            BeginEnvironment(
                build=build,
                python=f"/usr/bin/python{own}"
                if "python3" in step.names and build.environment.python == own
                else None,
                reason=build.reason,
            )
            for build in later
            # One that compiles needs the transaction's compilers.
            if isinstance(build, BuildEnvironment) and not build.environment.builds_packages
        ]
        return [*(one for one in later if isinstance(one, InstallUv)), *begun]

    def add_system_steps(self, target: Target, plan: Plan) -> None:
        request, driver, old = target.request, target.stack.driver, target.request.installed.driver
        is_handmade = old and old.source == "existing" and not driver.same_choice(old)
        if is_handmade and not target.snapshot.upkeep.has_uninstaller:
            plan.conflicts.append(
                f"The stack needs {driver}, but the host has {old}, "
                "which has neither a package nor an uninstaller. "
                "Remove it by hand, or name its branch in driver= to keep it."
            )
            return
        enrolment: list[Step] = []
        wanted, kernels, work = Wanted(), KernelWork(), DriverWork()
        if driver.source != "existing" and not request.driver_fixed_by:
            work = self.driver_work(target)
            target = driver_packages.as_new(target) if work.is_new else target
            kernels = self.add_driver_packages(target, plan, wanted, work)
            if secure_boot.must_enrol(target, work, kernels):
                secure_boot.add_packages(target, plan, wanted, work)
                enrolment = [secure_boot.step(target, self.signing_certificate(target))]
        wanted.for_driver = wanted.packages
        if secure_boot.would_lose_driver(target, work):
            plan.steps, enrolment = plan.steps + enrolment, []
        repairs.clear_wsl(target, wanted)
        toolkit.add_packages(target, wanted, self)
        source_build.add_packages(target, plan, wanted, self)
        containers.add_packages(target, wanted)
        for name in self._tools(target):
            wanted.add(next(iter(wanted.purposes), name), [name])
        compilers.add_packages(target, wanted, self)
        repairs.add_driver_files(target, plan, self.manager)
        plan.steps += repairs.before_packages(target, work, bool(wanted.purposes))
        self._add_package_steps(target, plan, wanted, work, kernels)
        builds_instead = work.replaces_loaded and not any(step.effects.needs_reboot for step in plan.steps)
        plan.steps += (replace(build, replaces_loaded_driver=builds_instead) for build in kernels.builds)
        plan.warnings += [*wanted.warnings, *kernels.warnings]
        plan.conflicts += kernels.conflicts
        if not request.driver_fixed_by:
            plan.steps += (
                *repairs.unblock_modules(target),
                *protections.protections(target, self.holds(target)),
                *enrolment,
            )
            if any(isinstance(step, RefreshInitramfs) for step in plan.steps):
                plan.steps = list(map(_deferring_initramfs, plan.steps))
            loading.add_steps(target, plan, kernels.reboot_reason, work, self.signing_certificate(target))
        toolkit.add_steps(target, plan, self)
        source_build.add_steps(target, plan, self)
        containers.add_steps(target, plan)
        plan.conflicts += _closed_folders(target, plan)

    def add_driver_packages(self, target: Target, plan: Plan, wanted: Wanted, work: DriverWork) -> KernelWork:
        names = self.kernel_packages(target, work)
        kernels, works = kernel_work(target, names), not target.snapshot.missing_modules
        # A frozen kernel that has a prebuilt module will never need another.
        is_served = names.prebuilt and target.request.spec.freeze_kernel and not kernels.builds
        with_module = names.has_module_package and not is_served
        driver_packages.add_packages(target, wanted, work, with_module)
        wanted.offers += driver_packages.main_packages(target, work, with_module)
        if target.first_choice_lacked and work.is_new and not releases.why_not_on_offer(target):
            plan.lasting_warnings.append(
                f"{target.first_choice_lacked} So the driver comes from NVIDIA's repository."
            )
        wanted.needs_components |= wanted.add("its signed modules", kernels.prebuilt, protection=works)
        wanted.add("kernel headers", kernels.packages, protection=works)
        wanted.fragile += kernels.prebuilt
        self.add_module_notes(target, plan, names, kernels)
        return kernels

    def _tools(self, target: Target) -> Iterator[str]:
        """The packages of the programs that later steps need."""
        snapshot, request, building = target.snapshot, target.request, environments.to_build(target)
        adopts = any(environment.adopted for environment in target.stack.environments)
        lacks_python = not snapshot.pythons and (request.spec.containers or not adopts)
        if not snapshot.installed(self.python_package(target)) and (
            lacks_python
            or any(e.python == request.system.python and e.python not in snapshot.pythons for e in building)
        ):
            yield self.python_package(target)
        unpacks = toolkit.needs_cudnn_archive(target)
        downloads = unpacks or any(environment.from_source for environment in building)
        if (building or downloads) and not snapshot.installed("ca-certificates"):
            yield "ca-certificates"
        programs = {"curl": "curl"} if downloads else {}
        programs |= {"xz": self.xz_package, "tar": "tar"} if unpacks else {}
        yield from (package for program, package in programs.items() if program not in snapshot.programs)

    def _add_package_steps(
        self, target: Target, plan: Plan, wanted: Wanted, work: DriverWork, kernels: KernelWork
    ) -> None:
        snapshot, manager, first = target.snapshot, self.manager, len(plan.steps)
        files = [*manager.settings(target, plan, wanted), *self.module_settings(target, work, kernels)]
        plan.steps += (
            replace(file, protection=wanted.only_protects and not work.is_new)
            for file in files
            if not target.snapshot.has_file(file.path, file.content, file.mode)
        )
        if not (wanted.purposes or wanted.swap.old_driver):
            return
        step = InstallPackages(
            title=f"Install {listed(wanted.purposes)}"
            if wanted.purposes
            else "Remove the Linux driver's packages",
            packages=wanted.packages,
            manager=self.manager.name,
            replaces_loaded_driver=work.replaces_loaded,
            replaces_driver=work.replaces,
            trial_kernels=tuple(_trial_kernels(target, kernels)) if work.replaces else (),
            for_driver=(*wanted.swap.pinning, *wanted.for_driver),
            is_whole_driver=work.is_new and not target.upgrades_driver,
            swap=wanted.swap,
            variables=network.variables(target) | self.manager.variables(target),
            reason=_reason(target, work),
            protection=wanted.only_protects and not wanted.swap.old_driver,
            licence=wanted.licence,
        )
        keeps = work.replaces and rollback_record.is_worth_keeping(target)
        to_keep = snapshot.driver.published if keeps else ()
        module = None if work.is_new else snapshot.driver.module
        fixed = [f"{module.name}={module.version}"] if module else []
        simulate = manager.simulation_script(step, files, wanted, to_keep, fixed)
        plan.conflicts += [
            *repairs.broken_packages(target),
            *manager.hold_conflicts(target, _moving(target, work)),
        ]
        add_transaction(target, plan, step, simulate, manager.archives(target))
        # Before the sources change, since that can put the old driver out of reach.
        if keeps and not plan.simulate and (keeping := list(rollback.keeping(target, plan, step))):
            plan.steps[first:first] = keeping
            plan.steps = [
                replace(s, keeps_old_driver=True) if isinstance(s, InstallPackages) else s for s in plan.steps
            ]


def _moving(target: Target, work: DriverWork) -> list[str]:
    """The packages that the transaction changes, as far as that is known."""
    simulation, parts = target.simulation, target.snapshot.driver.parts if work.replaces else ()
    return [
        *(part.name for part in parts),
        *((*simulation.installs, *simulation.removes) if simulation else ()),
    ]


def _trial_kernels(target: Target, kernels: KernelWork) -> Iterator[str]:
    building = {build.kernel for build in kernels.builds}.intersection(kernels.built_on_host)
    return (kernel.release for kernel in target.snapshot.kernels if kernel.release in building)


def _deferring_initramfs(step: Step) -> Step:
    return replace(step, defers_initramfs=True) if isinstance(step, InstallPackages) else step


def _closed_folders(target: Target, plan: Plan) -> Iterator[str]:
    """A file in such a folder would seem to be missing after every apply."""
    folders = (step.path.rpartition("/")[0] for step in plan.steps if isinstance(step, WriteFile))
    for folder in filter(target.snapshot.cannot_look_into, dict.fromkeys(folders)):
        yield (
            f"Only root can read {folder}, so provision cannot check its files there. "
            f"Run `chmod a+rx {folder}` on the host, or log in as root."
        )


def own_python(system: System) -> dict[Dotted, str]:
    return {system.python: f"/usr/bin/python{system.python}"} if system.python else {}


def _reason(target: Target, work: DriverWork) -> str:
    if target.upgrades_driver and target.pinned_release:
        return f"the inventory asks for that release, and the host has {target.driver_release}"
    if target.upgrades_driver:
        return f"--upgrade-driver replaces release {target.upgrade_from}"
    if work.replaces:
        return (
            f"{target.stack.driver} replaces {target.request.installed.driver}{updates.why_replaced(target)}"
        )
    if work.is_new:
        cards = listed(card.name for card in target.request.cards)
        return (
            f"the host has no driver, and this branch's {target.stack.driver.flavor} module fits the {cards}"
        )
    return "the stack needs them"
