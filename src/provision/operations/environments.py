"""The parts of building an environment that are the same on Linux and Windows."""

from abc import abstractmethod
from typing import Any

from pyinfra.api import Host

from provision.catalog.schema import Platform
from provision.health.occupancy import is_shortage
from provision.layout import interpreter_path
from provision.operations.commands import Command, Run
from provision.operations.errors import StepFailed
from provision.operations.tasks import DetachedTask
from provision.planner.environments import to_carry_over
from provision.planner.steps import BuildEnvironment
from provision.shell import Script, resource
from provision.snapshot import Snapshot
from provision.solver import Environment
from provision.tags import tagged
from provision.transport.remote import tell
from provision.verify.job import GpuJob, framework_job, import_job, with_packages
from provision.verify.judge import job_failure, judge
from provision.verify.workload import Workload


def base_python(environment: Environment, snapshot: Snapshot) -> str:
    """The path of the host's Python, or else the version for uv to download."""
    return (snapshot.pythons.get(environment.python) if environment.python else None) or str(
        environment.python
    )


def build_variables(step: BuildEnvironment, snapshot: Snapshot) -> dict[str, str]:
    environment = step.environment
    hashed = (f"{pin} {' '.join(f'--hash=sha256:{h}' for h in pin.hashes)}" for pin in environment.pins)
    addresses = "\n".join(one.pinned or one.declared for one in environment.addresses)
    return {
        "REQUIREMENTS": "\n".join(environment.requirements),
        "PINS": "\n".join(hashed),
        "PREFERRED": "\n".join(environment.preferred),
        "CONSTRAINTS": "\n".join((*environment.constraints, *environment.chosen)),
        "WITHOUT_WHEEL": " ".join(pin.name for pin in environment.pins if not pin.has_wheel),
        "ADDRESSES": addresses,
        "ADDRESSES_TO_BUILD": addresses,  # a bundle puts its own files here
        "DECLARED_ADDRESSES": "\n".join(one.declared for one in environment.addresses),
        "ADDED": " ".join(to_carry_over(snapshot.environments.get(environment.interpreter))),
        "STARTUP": resource("operations/linux/scripts/startup.py"),
        "STARTUP_CALL": step.startup,
        **step.variables,
    }


class Promote(Command):
    """Tests a new generation, and then links the environment to it or discards it."""

    platform: Platform

    def __init__(self, step: BuildEnvironment, build: DetachedTask, before: Snapshot) -> None:
        super().__init__()
        self.environment, self.build, self.user = step.environment, build, step.user
        self.declared_by = step.declared_by
        found = before.environments.get(step.environment.interpreter)
        self.gpus = step.gpus if found and found.runs else 0

    @abstractmethod
    def launch(self, host: Host, job: GpuJob, arguments: dict[str, Any]) -> str: ...

    @abstractmethod
    def conclusion(self, action: str, generation: str) -> Script:
        """The script that links or discards the generation."""

    def run(self, host: Host, arguments: dict[str, Any]) -> None:
        generation = tagged("\n".join(self.build.lines), "generation")[-1]
        tell(host, "Testing the new environment")
        fault = self._fault(host, interpreter_path(generation, self.platform), arguments)
        Run(self.conclusion("discard" if fault else "link", generation)).run(host, arguments)
        if fault:
            raise StepFailed(
                f"the new build of the environment was discarded, and any earlier one stays in use: {fault}"
            )

    def _fault(self, host: Host, interpreter: str, arguments: dict[str, Any]) -> str | None:
        def compute_fault(python: str, is_new: bool) -> str | None:
            job = framework_job(self.environment.name, self.environment.framework, python, Workload.random())
            if is_new:
                job = with_packages(job, self.environment).told(check=self.environment.check)
            checks = judge(job, self.launch(host, job, arguments), [""] * self.gpus)
            # A full GPU says nothing against the new generation.
            return next((one.error for one in checks if one.error and not is_shortage(one.error)), None)

        if self.environment.from_source:
            return None
        job = import_job(self.environment, interpreter)
        if failure := job_failure(job, self.launch(host, job, arguments)):
            return f"{job.subject} failed: {failure}"
        if (
            self.gpus
            and (fault := compute_fault(interpreter, is_new=True))
            and not compute_fault(self.environment.interpreter, is_new=False)
        ):
            return fault
        return None
