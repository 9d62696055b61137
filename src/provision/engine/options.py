"""What a command line decides for all of its hosts."""

from dataclasses import dataclass, field
from pathlib import Path

from provision.catalog.schema import System
from provision.solver.lockfile import Lock


@dataclass(frozen=True)
class Options:
    without_gpu: bool = False
    lock: Lock = field(default_factory=dict)
    afresh: bool = False
    replace_existing: bool = False
    applies: bool = False
    driver_only: bool = False
    upgrade_driver: bool = False
    rollback: bool = False
    rollback_on_failure: bool = False
    prune: bool = False
    ignore_logins: bool = False
    wait_minutes: float = 0  # for a busy host
    reboot_minutes: float = 20
    parallel: int = 32
    serial: int | None = None
    max_failures: int | None = None
    folder: Path | None = None  # the inventory's, which paths in its deploys count from
    as_os: System | None = None
