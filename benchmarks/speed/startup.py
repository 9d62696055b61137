"""The commands that need no host, beside an interpreter that only imports typer."""

import sys
from pathlib import Path

from .measure import Meter, median, program
from .table import COST_COLUMNS, Table, costs

ROUNDS = 21
YARDSTICK = 'python -c "import typer"'
RESOLVE = "resolve --os ubuntu-24.04 --gpu H100 --framework pytorch"
MOST_RATIOS = {"--help": 3, RESOLVE: 5}


def compare(meter: Meter) -> Table:
    commands: list[list[str | Path]] = [[sys.executable, "-c", "import typer"]]
    commands += [[program("provision"), *arguments.split()] for arguments in MOST_RATIOS]
    # In turns, so that all meet the same machine. The first round only fills the bytecode caches.
    rounds = [[meter.run(command) for command in commands] for _ in range(ROUNDS + 1)][1:]
    yardstick, *ours = zip(*rounds, strict=True)
    base = median(yardstick)
    table = Table("Start-up", "Command", *COST_COLUMNS, "Ratio", "Ratio of CPU", "Target")
    table.add(f"`{YARDSTICK}`", *costs(yardstick, base), "", "", "")
    for (arguments, most), runs in zip(MOST_RATIOS.items(), ours, strict=True):
        typical = median(runs)
        ratio = typical.seconds / base.seconds
        table.add(
            f"`provision {arguments}`",
            *costs(runs, typical),
            f"{ratio:.2f}",
            f"{typical.cpu_seconds / base.cpu_seconds:.2f}",
            table.verdict(f"at most {most}", ratio <= most),
        )
    return table
