"""One row's figures as Markdown, and the verdict on its targets."""

import sys
from collections.abc import Sequence

from .measure import Run

# A ratio says little about the tools where the machine was busy and the controller was not.
COST_COLUMNS = ("Runs", "Time", "Controller CPU", "Machine busy", "Load")


def costs(runs: Sequence[Run], typical: Run) -> list[str]:
    return [
        str(len(runs)),
        duration(typical.seconds),
        duration(typical.cpu_seconds),
        f"{typical.busy:.0%}",
        f"{typical.load:.1f}",
    ]


def duration(seconds: float) -> str:
    return f"{1000 * seconds:.0f} ms" if seconds < 1 else f"{seconds:.2f} s"


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Table:
    def __init__(self, title: str, *columns: str) -> None:
        self.title = title
        self.rows: list[Sequence[object]] = [columns, ["---"] * len(columns)]
        self.notes: list[str] = []
        self.holds = True

    def add(self, *cells: object) -> None:
        self.rows.append(cells)

    def verdict(self, target: str, holds: bool) -> str:
        self.holds &= holds
        return f"{target}: {'holds' if holds else '**missed**'}"

    def __str__(self) -> str:
        lines = "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in self.rows)
        return "\n\n".join([f"### {self.title}", lines, *self.notes])
