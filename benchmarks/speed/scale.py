"""How the time and memory of a plan grow with the fleet."""

from collections.abc import Sequence

from . import planners
from .lab import Lab
from .measure import Meter, Run, median
from .table import COST_COLUMNS, Table, costs, duration, progress

# Ten times the hosts may take twelve times as long.
MOST_GROWTH = 1.2
MOST_MEGABYTES = 300


def compare(meter: Meter, lab: Lab, fleets: Sequence[int], repeats: int) -> Table:
    def planned(count: int, delay: int) -> Run:
        names = lab.names(count, delay)
        run = planners.expect_converged(planners.provision(meter, lab, names, sample_memory=True))
        progress(f"provision, {count} like {names[0]}: {duration(run.seconds)}")
        return run

    def memory(megabytes: float) -> str:
        return f"{megabytes:.0f} MB, " + table.verdict(f"under {MOST_MEGABYTES}", megabytes < MOST_MEGABYTES)

    few, many = fleets
    most = MOST_GROWTH * many / few
    table = Table(
        "`plan` on a large fleet",
        *("Hosts", "Added delay", *COST_COLUMNS, "Memory, provision alone", "With its ssh processes"),
        *("Ratio", "Target"),
    )
    planned(1, 0)  # fills the bytecode caches
    for delay in sorted({0, lab.delay}):
        # The large fleet runs once, amid the small one's runs, since a shared machine's speed drifts.
        small = [planned(few, delay) for _ in range(repeats // 2)]
        large = planned(many, delay)
        small += [planned(few, delay) for _ in range(repeats - len(small))]
        ratio = large.seconds / median(small).seconds
        for count, runs, conclusion in (
            (few, small, ("", "")),
            (many, [large], (f"{ratio:.1f}", table.verdict(f"at most {most:g}", ratio <= most))),
        ):
            peaks = max(run.own_mb for run in runs), max(run.family_mb for run in runs)
            table.add(count, f"{delay} ms", *costs(runs, median(runs)), *map(memory, peaks), *conclusion)
    return table
