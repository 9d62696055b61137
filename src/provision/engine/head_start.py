"""Asks for hosts' first snapshots while the rest of the program loads, so that the logins hide that."""

import atexit
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from provision.catalog import Catalog
from provision.engine.openssh import BOOTSTRAP, Link, encoded, spawn
from provision.snapshot.script import script_for
from provision.spec import SSH, Host, WinRM


@dataclass
class Ahead:
    link: Link
    stdin: bytes
    process: Any

    def abandon(self) -> None:
        with self.process:
            self.process.kill()


_begun: dict[str, Ahead] = {}


def begin(hosts: Sequence[Host], catalog: Catalog, without_gpu: bool) -> None:
    atexit.register(_abandon_unclaimed)
    for spec in hosts:
        is_windows = isinstance(spec.connection, WinRM) or (
            spec.os and catalog.system(spec.os).platform == "windows"
        )
        if spec.is_local or spec.vagrant_machine or is_windows:
            continue
        link = Link(spec.name, spec.connection if isinstance(spec.connection, SSH) else SSH())
        stdin = encoded(script_for(spec, without_gpu=without_gpu).text)
        # Whatever is wrong is met again, and reported, in the host's own run.
        with suppress(OSError):
            ahead = Ahead(link, stdin, spawn(link.program(BOOTSTRAP)))
            if _is_taken_at_once(ahead):
                _begun[spec.name] = ahead
                continue
            ahead.abandon()
        link.close()


def _is_taken_at_once(ahead: Ahead) -> bool:
    """ssh reads nothing until it has logged in, so all must fit the pipe."""
    try:
        return os.write(ahead.process.stdin.fileno(), ahead.stdin) == len(ahead.stdin)
    except OSError:
        return False


def claim(name: str) -> Ahead | None:
    return _begun.pop(name, None)


def _abandon_unclaimed() -> None:
    for ahead in _begun.values():
        ahead.abandon()
        ahead.link.close()
