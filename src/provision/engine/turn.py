"""One controller at a time changes a host. turn.sh holds the lock there, for as long as it hears from us."""

import datetime
import getpass
import os
import re
import socket
from contextlib import suppress
from functools import cache
from typing import Any

import gevent

from provision.engine.connectors import ShellConnector
from provision.engine.errors import TurnTaken, Unreachable
from provision.operations.commands import script

_HEARTBEAT_SECONDS = 10
_ANSWER_SECONDS = 120


@cache
def _who() -> str:
    user = str(os.getuid())
    with suppress(KeyError, OSError):
        user = getpass.getuser()
    return (
        f"{user}@{socket.gethostname()}, pid {os.getpid()}, since {datetime.datetime.now():%Y-%m-%d %H:%M:%S}"
    )


class Turn:
    def __init__(self, connector: ShellConnector) -> None:
        self.connector = connector
        self.process: Any = None
        self.heart: Any = None

    def take(self) -> str | None:
        """Who had it before, unless we still have it."""
        if self.process and self.process.poll() is None:
            return None
        self.release()
        self.process = self.connector.converse(script("turn.sh", _who()).text)
        answer = None
        with gevent.Timeout(_ANSWER_SECONDS, False):
            lines = (line.decode(errors="replace") for line in self.process.stdout)
            answer = next(filter(None, (re.match(r"(turn|taken) (.*)", line) for line in lines)), None)
        if answer and answer[1] == "turn":
            self.heart = gevent.spawn(self._beat, self.process)
            return answer[2]
        self.release()
        raise (
            TurnTaken(answer[2])
            if answer
            else Unreachable("the host's lock in /run/provision could not be taken")
        )

    @staticmethod
    def _beat(process: Any) -> None:
        with suppress(OSError, ValueError):
            while True:
                gevent.sleep(_HEARTBEAT_SECONDS)
                process.stdin.write(b".\n")
                process.stdin.flush()

    def release(self) -> None:
        process, self.process = self.process, None
        if self.heart:
            self.heart.kill()
        if process:
            with suppress(OSError):
                process.stdin.close()
            with gevent.Timeout(5, False):
                process.wait()
            with suppress(OSError):
                process.kill()
            process.stdout.close()
