"""Scripts, tasks and the snapshot, as the operations for Windows use them."""

import io
import json
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pyinfra.api import FactBase, Host, OperationError, StringCommand

from provision.layout import WINDOWS_ROOT
from provision.operations.commands import SNAPSHOT_SECONDS, Command, Run
from provision.operations.errors import StepFailed, StillRunning
from provision.operations.tasks import DetachedTask
from provision.operations.windows.secrets import without_logins
from provision.planner.windows.planner import LOCAL_SERVICE
from provision.shell import PowerShell, Script
from provision.snapshot import Snapshot
from provision.snapshot.windows import parse_windows_snapshot, windows_snapshot_script
from provision.tags import tagged
from provision.transport.remote import ScriptCommand, observer_of, run_script, tell
from provision.verify.job import GpuJob

SCRIPTS = "operations/windows/scripts"
_SYSTEM = "S-1-5-18"
# The scheduler ends a task after this long, so that none holds the task lock for good.
_TASK_HOURS = 4
_QUOTED_LINES = 3


def script(name: str, *shown: str, **given: object) -> PowerShell:
    """A call of a PowerShell script. The log gets `shown`, and none of the `given` values."""
    return PowerShell(f"{SCRIPTS}/{name}.ps1", shown, libraries=[f"{SCRIPTS}/library.ps1"], given=given)


class WindowsSnapshot(FactBase[Snapshot | None]):
    """The host's cards, driver, toolkits and environments."""

    def command(self, thumbprints: Sequence[str] = ()) -> StringCommand:
        return ScriptCommand(windows_snapshot_script(thumbprints=thumbprints))

    def process(self, output: Iterable[str]) -> Snapshot:
        return parse_windows_snapshot("\n".join(output))


def await_tasks(run: Callable[[Script, float], tuple[bool, str]], announce: Callable[[str], None]) -> None:
    """Waits for any task of an earlier run, since the host's state is not final until that ends."""

    def is_taken() -> bool:
        return run(script("task-lock"), 120)[1] == "taken"

    deadline = time.monotonic() + _TASK_HOURS * 3600
    if is_taken():
        announce("Waiting for an earlier step that is still running here")
        while is_taken():
            if time.monotonic() > deadline:
                raise StillRunning(f"it is still running after {_TASK_HOURS} hours")


def read_host(host: Host, thumbprints: Sequence[str] = ()) -> Snapshot:
    """A fresh snapshot. Every operation begins with this, so none acts while an installer runs."""
    await_tasks(partial(run_script, host), partial(tell, host))
    snapshot: Snapshot | None = host.get_fact(
        WindowsSnapshot, thumbprints=thumbprints, _timeout=SNAPSHOT_SECONDS
    )
    if snapshot is None:
        raise OperationError("the host's state could not be read")
    return snapshot


class ScheduledTask(DetachedTask):
    """A scheduled task. It outlives the WinRM shell, and has none of a network logon's limits."""

    def __init__(self, call: PowerShell, account: str = _SYSTEM, only_reads: bool = False) -> None:
        """One that changes the host waits for any other such task."""
        super().__init__(call)
        self.account = account
        self._logins: list[str] = []
        given = without_logins(call.given, self._logins)
        self.order = {"Script": call.text, "Given": given, "Alone": not only_reads}

    def start(self, host: Host, arguments: dict[str, Any]) -> tuple[bool, str]:
        call = script(
            "task-start",
            Runner=script("task-runner").text,
            Order=json.dumps(self.order),
            Account=self.account,
            Hours=_TASK_HOURS,
        )
        return run_script(host, replace(call, secrets=self._logins), 300, **arguments)

    def poll(self, folder: str, offset: int) -> Script:
        return script("task-poll", Job=folder, Offset=offset)


class Upload(Command):
    def __init__(self, source: str | Callable[[], bytes], path: str) -> None:
        super().__init__()
        self.source, self.path = source, path

    def run(self, host: Host, arguments: dict[str, Any]) -> None:
        Run(script("folder", Path=self.path.rpartition("\\")[0])).run(host, arguments)
        host.put_file(self.source if isinstance(self.source, str) else io.BytesIO(self.source()), self.path)


class ReadBack(Command):
    """Checks the host's state after an installer, whose exit code proves neither success nor failure."""

    def __init__(
        self,
        file: str,
        task: DetachedTask,
        holds: Callable[[Snapshot], bool],
        found: Callable[[Snapshot], str],
    ) -> None:
        super().__init__()
        self.file, self.task, self.holds, self.found = file, task, holds, found

    def run(self, host: Host, arguments: dict[str, Any]) -> None:
        snapshot = parse_windows_snapshot(run_script(host, windows_snapshot_script(), SNAPSHOT_SECONDS)[1])
        output = "\n".join(self.task.lines)
        code = next(iter(tagged(output, "installer-code")), None)
        if self.holds(snapshot):
            if code:
                observer_of(host).warning(f"{self.file} ended with {code}, but has installed what it should.")
            return
        ending = f"ended with {code}, and" if code else "reported success, but"
        lines = [
            f"{self.file} {ending} what it should have installed is not on the host, "
            f"which has {self.found(snapshot)}"
        ]
        if errors := tagged(output, "installer-log"):
            lines += [rf"Its log, in {WINDOWS_ROOT}\installer-logs, says:", *errors[-_QUOTED_LINES:]]
        raise StepFailed("\n".join(lines))


def launch(host: Host, job: GpuJob, user: str, keeps_path: bool = False) -> str:
    call = script(
        "gpu-job",
        Job=job.standard_input(),
        Interpreter=job.interpreter,
        Options=job.options,
        Seconds=job.seconds,
        KeepsPath=keeps_path,
    )
    if user != LOCAL_SERVICE:
        return run_script(host, call, job.seconds + 90)[1]
    task = ScheduledTask(call, LOCAL_SERVICE, only_reads=True)
    try:
        task.run(host, {})
    except StepFailed as error:
        return str(error)
    return "\n".join(task.lines)
