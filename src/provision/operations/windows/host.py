"""A Windows host."""

from collections.abc import Callable, Sequence

from provision.operations.commands import SNAPSHOT_SECONDS
from provision.operations.errors import StepFailed
from provision.operations.host import ManagedHost
from provision.operations.registry import WINDOWS
from provision.operations.windows import commands, processes
from provision.planner.windows.planner import authorities
from provision.snapshot import Snapshot, SnapshotError
from provision.snapshot.windows import NotAdministrator, parse_windows_snapshot, windows_snapshot_script
from provision.transport.errors import LoginRefused, Unreachable
from provision.transport.winrm.client import NEEDS_ADMINISTRATOR, ScriptFailed
from provision.verify.job import GpuJob


class WindowsHost(ManagedHost):
    registry = WINDOWS
    usage_script = processes.USAGE
    booted_script = commands.script("booted")

    def snapshot(self, sections: Sequence[str] = (), health: bool = False) -> Snapshot:
        call = windows_snapshot_script(
            self.spec.interpreters,
            list(authorities(self.spec)),
            measures=not sections,
            health=health and not self.without_gpu,
            is_local=self.spec.is_local,
        )
        self.log(f"$ {call}")
        try:
            return parse_windows_snapshot(self.connection.run(call, SNAPSHOT_SECONDS)[1])
        except NotAdministrator:
            user = self.connection.host.connector.data.get("winrm_user")
            raise LoginRefused(f"the account {user} {NEEDS_ADMINISTRATOR}") from None

    def await_tasks(self, announce: Callable[[str], None]) -> None:
        commands.await_tasks(self.connection.run, announce)

    def _launch(self, job: GpuJob, user: str, as_root: bool) -> str:
        return commands.launch(self.connection.host, job, user, keeps_path=self.spec.is_local)

    def _users_of(self, paths: Sequence[str]) -> tuple[str, ...]:
        users = processes.users_of(self.connection.host, paths)
        if users is None:
            raise SnapshotError(f"provision could not find out whether a process uses {paths[0]}")
        return users

    def _request_reboot(self) -> None:
        self.await_tasks(self.log)
        try:
            succeeded, output = self.connection.run(commands.script("reboot"), 120)
        except (Unreachable, ScriptFailed):
            return  # it went down before it had answered
        if not succeeded:
            raise StepFailed(output)
