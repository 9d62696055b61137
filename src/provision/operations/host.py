"""One host, as the engine works with it. `LinuxHost` and `WindowsHost` fill in what differs."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

import gevent

from provision.operations.commands import SNAPSHOT_SECONDS, take_failure
from provision.operations.errors import StepFailed
from provision.operations.hooks import run_hook
from provision.operations.registry import Registry
from provision.planner.steps import RunHook, Step
from provision.shell import Script
from provision.snapshot import Snapshot
from provision.snapshot.slurm import SlurmNode
from provision.snapshot.usage import HostUsage
from provision.spec import Host
from provision.tags import tagged
from provision.transport import remote
from provision.transport.connection import Connection
from provision.transport.errors import LoginRefused
from provision.transport.observer import Observer
from provision.transport.pyinfra_adapter import PyinfraError, run_operation
from provision.verify.job import GpuJob


class ManagedHost(ABC):
    registry: Registry
    usage_script: Script
    booted_script: Script  # prints "booted" and the boot's id, once the host is ready

    def __init__(
        self, spec: Host, connection: Connection, log: Callable[[str], None], without_gpu: bool
    ) -> None:
        self.spec, self.connection, self.log, self.without_gpu = spec, connection, log, without_gpu

    @abstractmethod
    def snapshot(self, sections: Sequence[str] = (), health: bool = False) -> Snapshot:
        """`health` adds the hardware's readings to the same command."""

    @abstractmethod
    def _launch(self, job: GpuJob, user: str, as_root: bool) -> str: ...

    @abstractmethod
    def _request_reboot(self) -> None: ...

    def await_tasks(self, announce: Callable[[str], None]) -> None:  # noqa: B027
        """Waits for the tasks of an earlier run, on a system whose snapshot does not list them."""

    def running_tasks(self) -> Sequence[str]:
        """The tasks that an earlier run has left running, where they can be followed. Needs root."""
        return ()

    def follow_task(self, task: str, observer: Observer) -> None:
        """Returns when one of `running_tasks` has ended, or raises StillRunning."""
        raise NotImplementedError

    def slurm_node(self) -> SlurmNode:
        """As it is now, with its jobs. Only a host whose snapshot has shown a node is asked."""
        raise NotImplementedError

    def tell_slurm(self, action: Literal["drain", "register", "resume", "forget"], *reason: str) -> None:
        """Raises StepFailed. Needs root."""
        raise NotImplementedError

    def kernel_log(self) -> str | None:
        return None

    def login_screen(self) -> str:
        """Waits for the login screen. Returns showing, running (but showing nothing) or down."""
        return "showing"

    def run(self, script: Script, seconds: float, as_root: bool = False) -> str:
        self.log(f"$ {script}")
        _, output = self.connection.run(script, seconds, as_root)
        self.log(output)
        return output

    def usage(self, paths: Sequence[str] = ()) -> HostUsage:
        """With the processes that use these paths."""
        usage = HostUsage.parse(self.run(self.usage_script, SNAPSHOT_SECONDS, self.connection.has_root))
        return replace(usage, path_users=self._users_of(paths)) if paths else usage

    @abstractmethod
    def _users_of(self, paths: Sequence[str]) -> tuple[str, ...]: ...

    def launch(self, job: GpuJob, user: str, as_root: bool) -> str:
        """Runs a GPU job, and returns its output."""
        self.log(f"$ {job}, as {user}, with {job.interpreter}")
        remote.observe(self.connection.host, None)
        output = self._launch(job, user, as_root)
        self.log(output)
        return output

    def carry_out(self, step: Step, observer: Observer) -> bool:
        """Runs the step's operation. Returns whether that changed anything, or raises StepFailed."""
        host, operation = self.connection.host, self.registry.operations[type(step)]
        remote.observe(host, observer)
        try:
            return run_operation(
                host, lambda: operation(step, name=step.name, **self.connection.arguments(True))
            )
        except PyinfraError as error:
            raise take_failure(host) or StepFailed(str(self.connection.last_error or error)) from None

    def run_hook(self, step: RunHook, observer: Observer) -> bool:
        remote.observe(self.connection.host, observer)
        try:
            return run_hook(self.connection.host, step, self.spec, observer.output)
        except StepFailed as error:
            raise StepFailed(str(self.connection.last_error or error)) from None

    def reboot(self, boot_id: str, minutes: float) -> None:
        """Returns once the host is up with another boot id. The host lock is lost."""
        self._request_reboot()
        deadline, last_error = time.monotonic() + minutes * 60, "it never shut down"
        while time.monotonic() < deadline:
            # Afresh each time: a connection made while the host goes down can hang for minutes.
            self.connection.reset()
            gevent.sleep(3)
            try:
                _, output = self.connection.run(self.booted_script, min(60, minutes * 60))
            except LoginRefused:
                raise
            except OSError as error:  # also a script that the shutdown has stopped
                last_error = str(error)
                continue
            if tagged(output, "booted") not in ((), (boot_id,)):
                return
            last_error = "it never shut down" if tagged(output, "booted") else "it answers, but is not ready"
        raise StepFailed(f"the host is not back after {minutes:g} minutes: {last_error}")
