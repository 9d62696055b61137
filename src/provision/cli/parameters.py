"""Arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

InventoryPath = Annotated[
    Path,
    typer.Argument(metavar="INVENTORY", help="A Python file that sets `hosts`, or an Ansible inventory."),
]
Limit = Annotated[
    list[str] | None,
    typer.Option(
        "--limit", "-l", metavar="PATTERN", help="Only these hosts or groups, as in Ansible: 'ws-*,!ws-03'."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
WithoutGpu = Annotated[
    bool, typer.Option("--without-gpu", help="Prepare a VM or image that has no card yet.")
]
Offline = Annotated[bool, typer.Option("--offline", help="Assume fresh installs, and connect to no host.")]
LogDir = Annotated[
    Path | None, typer.Option("--log-dir", metavar="FOLDER", help="Keep the hosts' logs under this folder.")
]
UpgradeDriver = Annotated[
    bool, typer.Option("--upgrade-driver", help="Move to the newest release of the driver's branch.")
]
Rollback = Annotated[
    bool, typer.Option("--rollback", help="Restore the previous working driver and environments.")
]
Prune = Annotated[
    bool, typer.Option("--prune", help="Remove environments and toolkits that the inventory no longer names.")
]
Bundle = Annotated[
    Path | None,
    typer.Option(
        "--bundle", metavar="FOLDER", help="Take all downloads from this bundle, and use no other network."
    ),
]
WaitIdle = Annotated[bool, typer.Option("--wait-idle", help="Wait for jobs, logins and other runs to end.")]
WaitMinutes = Annotated[
    float | None, typer.Option(min=0, metavar="N", help="Like --wait-idle, but for N minutes instead of 720.")
]
IgnoreLogins = Annotated[
    bool,
    typer.Option(
        "--ignore-logins", help="Change a host even if users are logged in. GPU jobs still stop it."
    ),
]
Parallel = Annotated[int, typer.Option(min=1, metavar="N", help="How many hosts to work on at a time.")]
Verbose = Annotated[
    bool, typer.Option("--verbose", "-v", help="Show every step, also for more than eight hosts.")
]
PARALLEL = 32


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    PROMETHEUS = "prometheus"
    HTML = "html"
