"""Tasks: long scripts that run detached from the connection, so that losing it cannot cut dpkg short."""

import base64
import re
import time
from abc import abstractmethod
from collections import deque
from typing import Any

import gevent
from pyinfra.api import Host

from provision.operations.commands import Command
from provision.operations.errors import StepFailed, StillRunning
from provision.operations.excerpt import error_excerpt
from provision.shell import Script
from provision.tags import tagged
from provision.text import listed
from provision.transport.remote import observer_of, run_script, tell

_REATTACH_SECONDS = 300


class DetachedTask(Command):
    """Starts the script, and polls its log until it ends."""

    def __init__(self, call: Script, seconds: float = 3 * 3600) -> None:
        super().__init__()
        self.call, self.seconds = call, seconds
        self.lines: deque[str] = deque(maxlen=200)
        self.folder: str | None = None  # on the host, once it has begun

    def __repr__(self) -> str:
        return f"Task({self.call})"

    @abstractmethod
    def start(self, host: Host, arguments: dict[str, Any]) -> tuple[bool, str]: ...

    @abstractmethod
    def poll(self, folder: str, offset: int) -> Script: ...

    def begin(self, host: Host, arguments: dict[str, Any]) -> str:
        tell(host, f"$ {self.call}")
        succeeded, output = self.start(host, arguments)
        started = tagged(output, "task")
        if not (succeeded and started):
            raise StepFailed(error_excerpt(output.splitlines()))
        self.folder = started[0]
        return self.folder

    def run(self, host: Host, arguments: dict[str, Any]) -> None:
        folder = self.folder or self.begin(host, arguments)
        deadline, offset, unfinished, status = time.monotonic() + self.seconds, 0, b"", "running"
        while status == "running":
            if time.monotonic() > deadline:
                raise StillRunning(
                    f"it is still running after {self.seconds / 3600:g} hours: see {folder}/log on the host"
                )
            status, data, causes = _poll(host, self.poll(folder, offset), arguments)
            offset += len(data)
            *complete, unfinished = re.split(
                rb"[\r\n]", unfinished + data + (b"" if status == "running" else b"\n")
            )
            for line in filter(None, (raw.decode(errors="replace").rstrip() for raw in complete)):
                self.lines.append(line)
                tell(host, line)
                for text in tagged(line, "provision-warning"):
                    observer_of(host).warning(f"{text}.")
        if status == "lost":
            reason = f"since {listed(causes)}" if causes else "perhaps by a reset or a kill"
            raise StepFailed(f"it was cut off on the host, {reason}")
        if status != "0":
            raise StepFailed("\n".join([*causes, error_excerpt(self.lines)]))


def _poll(host: Host, call: Script, arguments: dict[str, Any]) -> tuple[str, bytes, tuple[str, ...]]:
    """The task's status, new output and causes of failure. It reconnects for a few minutes."""
    deadline = time.monotonic() + _REATTACH_SECONDS
    while True:
        try:
            _, output = run_script(host, call, 120, **arguments)
        except PermissionError:  # a login that was turned down, which more tries could lock
            raise
        except OSError as error:
            output = str(error)
            tell(host, "Waiting for the host, since the connection was lost")
        if reply := re.search(r"^status (\w+)\n([A-Za-z0-9+/=\n]*)^poll-end$", output, re.MULTILINE):
            return reply[1], base64.b64decode(reply[2]), tagged(output, "cause")
        if time.monotonic() > deadline:
            raise StillRunning(
                f"contact was lost, and the step may still be running on the host: {output[-300:]}"
            )
        gevent.sleep(3)
