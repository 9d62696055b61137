"""A Linux host."""

from collections.abc import Sequence
from dataclasses import replace

from provision.operations.commands import SNAPSHOT_SECONDS
from provision.operations.errors import StepFailed, StillRunning
from provision.operations.excerpt import error_excerpt
from provision.operations.host import ManagedHost
from provision.operations.linux.commands import SCRIPTS, Task, launch, script
from provision.operations.registry import LINUX
from provision.shell import Script
from provision.snapshot import Snapshot, SnapshotError, parse_snapshot, snapshot_script
from provision.snapshot.script import SLURM_LIBRARY, script_for
from provision.snapshot.slurm import SlurmNode
from provision.tags import tagged
from provision.transport import remote
from provision.transport.observer import Observer
from provision.verify.job import GpuJob

_RUNNING_TASKS = script("task.sh", "running")


def _slurm_script(*arguments: str) -> Script:
    call = script("slurm.sh", *arguments)
    return replace(call, libraries=[*call.libraries, SLURM_LIBRARY])


class LinuxHost(ManagedHost):
    registry = LINUX
    usage_script = script("usage.sh")
    booted_script = Script(f"{SCRIPTS}/booted.sh")

    def snapshot(self, sections: Sequence[str] = (), health: bool = False) -> Snapshot:
        call = script_for(self.spec, sections, self.without_gpu, health)
        self.log(f"$ {call}")
        _, output = self.connection.run(call, SNAPSHOT_SECONDS)
        try:
            snapshot = parse_snapshot(output)
        except SnapshotError as error:
            self.log(output)
            said = output.strip().splitlines()[-1:] if "provision-snapshot" not in output else []
            raise SnapshotError(f"{error}. The host said: {said[0][:200]}" if said else str(error)) from None
        if snapshot.is_root:
            self.connection.note_root_login()
        return snapshot

    def kernel_log(self) -> str | None:
        _, output = self.connection.run(snapshot_script(["messages"]), SNAPSHOT_SECONDS, as_root=True)
        return parse_snapshot(output).symptoms.messages

    def slurm_node(self) -> SlurmNode:
        output = self.run(_slurm_script("describe"), SNAPSHOT_SECONDS, self.connection.has_root)
        return SlurmNode.parse(output) or SlurmNode(self.spec.name, error_excerpt(output.splitlines()))

    def tell_slurm(self, action: str, *reason: str) -> None:
        call = _slurm_script(action, *reason)
        self.log(f"$ {call}")
        succeeded, output = self.connection.run(call, SNAPSHOT_SECONDS, as_root=True)
        self.log(output)
        if not succeeded:
            raise StepFailed(error_excerpt(output.splitlines()).removeprefix("error: "))

    def login_screen(self) -> str:
        output = self.run(Script(f"{SCRIPTS}/display-manager.sh"), seconds=180)
        return next(iter(tagged(output, "display")), "running")

    def running_tasks(self) -> Sequence[str]:
        return tagged(self.connection.run(_RUNNING_TASKS, 120, as_root=True)[1], "task")

    def follow_task(self, task: str, observer: Observer) -> None:
        self.log(f"$ task.sh poll {task}")
        remote.observe(self.connection.host, observer)
        earlier = Task(_RUNNING_TASKS)
        earlier.folder = task
        try:
            earlier.run(self.connection.host, dict(self.connection.arguments(True)))
        except StillRunning:
            raise
        except StepFailed as error:
            # The next snapshot shows what it has left undone.
            self.log(f"The earlier step failed: {error}")

    def _users_of(self, paths: Sequence[str]) -> tuple[str, ...]:
        output = self.run(script("users.sh", *paths), SNAPSHOT_SECONDS, self.connection.has_root)
        if "provision-users-end" not in output.splitlines():
            raise SnapshotError(f"provision could not find out whether a process uses {paths[0]}")
        return tagged(output, "user")

    def _launch(self, job: GpuJob, user: str, as_root: bool) -> str:
        return launch(self.connection.host, job, user, **self.connection.arguments(as_root))

    def _request_reboot(self) -> None:
        succeeded, output = self.connection.run(script("reboot.sh"), 120, as_root=True)
        if not succeeded:
            raise StepFailed(output)
