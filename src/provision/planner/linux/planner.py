"""What is the same on every Linux. On a distribution without a subclass, a working driver is only adopted."""

from provision.catalog.processors import Processor
from provision.catalog.schema import System
from provision.layout import cuda_home
from provision.planner.linux import loading, protections, rollback, uninstall
from provision.planner.linux.environments import compilers, prefix, publishing
from provision.planner.linux.grace import grace_warnings
from provision.planner.linux.package_manager import PackageManager
from provision.planner.linux.steps import WriteInstallRecord
from provision.planner.linux.toolkit import gathered
from provision.planner.steps import Step
from provision.planner.target import Plan, Planner, Target
from provision.planner.updates import UPGRADE_ADVICE
from provision.snapshot import Snapshot, faults
from provision.snapshot.packages import upstream_of
from provision.snapshot.rollback import RestorePoint
from provision.solver import Environment, Toolkit


class Linux(Planner):
    manager: PackageManager | None = None

    def add_system_steps(self, target: Target, plan: Plan) -> None:
        """Nothing can be installed without a package manager."""

    def add_prefix_steps(self, target: Target, plan: Plan) -> None:
        prefix.add_steps(target, plan)

    def add_steps_for_users(self, target: Target, plan: Plan) -> None:
        publishing.add_steps(target, plan)

    def add_rollback_steps(self, target: Target, plan: Plan, point: RestorePoint) -> None:
        rollback.add_steps(target, plan, point, self.manager)

    def add_uninstall_steps(self, target: Target, plan: Plan, with_driver: bool) -> None:
        uninstall.add_steps(target, plan, with_driver, self.manager)

    def hardware_warnings(self, target: Target) -> list[str]:
        return list(grace_warnings(target.request.cards, target.snapshot))

    def migrations(self, target: Target) -> list[Step]:
        record = target.snapshot.install_record
        return [WriteInstallRecord(record=record, reason="")] if record.is_inferred else []

    def holds(self, target: Target) -> list[Step]:
        return []

    def withheld_protections(self, target: Target) -> list[Step]:
        if target.snapshot.borrows_driver:
            return []
        return [*protections.protections(target, self.holds(target)), *loading.daemons(target, False, [])]

    def missing_tools(self, target: Target, environment: Environment) -> list[str]:
        return list(compilers.missing_tools(target, environment))

    def cuda_variables(self, target: Target, environment: Environment) -> dict[str, str]:
        return compilers.cuda_variables(target, environment, None)

    def fresh_install(self, system: System, processor: Processor) -> Snapshot:
        return Snapshot()

    def default_job_user(self, snapshot: Snapshot) -> str:
        if not snapshot.is_root:
            return snapshot.login
        return snapshot.sudo_user if snapshot.sudo_user not in ("", "root") else "nobody"

    def gpu_addresses(self, snapshot: Snapshot) -> list[str]:
        reported = [gpu.address for gpu in snapshot.gpus]
        on_bus = [card.address for card in snapshot.own_cards]
        return (reported or on_bus) if snapshot.borrows_driver else (on_bus or reported)

    def startup_arguments(self, target: Target, toolkit: Toolkit) -> tuple[object, ...]:
        if gathered(target):
            return (cuda_home(toolkit.cuda),)
        # Debian scatters its toolkit over /usr, and links nvvm/libdevice here.
        return ("/usr/lib/cuda" if toolkit.home == "/usr" else toolkit.home or "",)

    def is_driver_sound(self, target: Target) -> bool:
        installed, snapshot = target.request.installed, target.snapshot
        version = installed.driver.version if installed.driver else None
        return not (
            version is None
            or installed.stale
            or faults.dpkg_is_in_the_way(snapshot)
            or faults.kernels_without_module(snapshot, version, target.is_image)
        )

    def newer_release(self, target: Target) -> str | None:
        snapshot, module = target.snapshot, target.snapshot.driver.module
        if module is None or target.changes_driver or (snapshot.borrows_driver and not target.without_gpu):
            return None
        return snapshot.updates.get(module.name)

    def update_notice(self, target: Target, newer: str) -> str:
        version = upstream_of(newer)
        if version and version[0] != target.stack.driver.branch:
            advice = f"That is another branch: driver={version[0]} installs it"
        elif target.request.driver_fixed_by:
            advice = f"provision leaves it, because {target.request.driver_fixed_by}"
        elif target.pinned_release:
            advice = f"provision leaves it, because the inventory asks for release {target.pinned_release}"
        else:
            advice = UPGRADE_ADVICE
        return (
            f"The host's package sources have driver {newer}, and it runs {target.driver_release}. {advice}."
        )

    def why_no_upgrade(self, target: Target) -> str:
        branch = target.stack.driver.branch
        if target.simulation and target.simulation.index_errors:
            return (
                f"No newer release of driver {branch} was found, "
                f"but refreshing the sources gave: {target.simulation.index_errors[0]}"
            )
        return f"{target.driver_release} is the newest release of driver {branch} that the host can get."
