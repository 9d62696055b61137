"""A plan for converged hosts: provision, Ansible's check mode and pyinfra's dry run."""

import shlex
from collections.abc import Sequence
from importlib.metadata import version

from . import Unsound, planners, target
from .lab import Lab
from .measure import Meter, Run, median
from .table import COST_COLUMNS, Table, costs, duration, progress

PLANNERS: dict[str, planners.Planner] = {
    "provision": planners.provision,
    "pyinfra": planners.pyinfra,
    "Ansible": planners.ansible,
}
LEAST_RATIOS = {"pyinfra": 5, "Ansible": 15}
# A tool that has taken this long for one table line is not run again.
_ENOUGH_SECONDS = 12


def compare(meter: Meter, lab: Lab, fleets: Sequence[int], repeats: int) -> Table:
    _expect_drift_to_be_seen(meter, lab)
    table = Table(
        "`plan` on converged hosts",
        *("Hosts", "Added delay", "Tool", "Commands a host", *COST_COLUMNS, "Ratio", "Target"),
    )
    for count in fleets:
        for delay in sorted({0, lab.delay}):
            runs, commands = _in_turns(meter, lab, lab.names(count, delay), repeats)
            for tool in PLANNERS:
                typical = median(runs[tool])
                ratio = typical.seconds / median(runs["provision"]).seconds
                if tool == "provision":
                    verdict = table.verdict("1 command", commands[tool] == 1)
                elif delay:
                    verdict = table.verdict(f"at least {LEAST_RATIOS[tool]}", ratio >= LEAST_RATIOS[tool])
                else:
                    verdict = ""
                figures = f"{commands[tool]:g}", *costs(runs[tool], typical), f"{ratio:.1f}"
                table.add(count, f"{delay} ms", tool, *figures, verdict)
    table.notes.append(
        f"ansible-core {version('ansible-core')}, pyinfra {version('pyinfra')}. "
        f"The relay was measured to add {lab.measured_delay:.1f} ms to a round trip."
    )
    return table


def _in_turns(
    meter: Meter, lab: Lab, names: Sequence[str], repeats: int
) -> tuple[dict[str, list[Run]], dict[str, float]]:
    """Each tool's runs, and the most commands that sshd saw from it for a host."""
    runs: dict[str, list[Run]] = {tool: [] for tool in PLANNERS}
    commands: dict[str, float] = {}
    for _ in range(repeats):
        for tool, planner in PLANNERS.items():
            if sum(run.seconds for run in runs[tool]) < _ENOUGH_SECONDS:
                before = lab.commands_served()
                runs[tool].append(planners.expect_converged(planner(meter, lab, names)))
                commands[tool] = max(commands.get(tool, 0), (lab.commands_served() - before) / len(names))
                progress(f"{tool}, {len(names)} like {names[0]}: {duration(runs[tool][-1].seconds)}")
    return runs, commands


def _expect_drift_to_be_seen(meter: Meter, lab: Lab) -> None:
    """A tool that looked at nothing would report no change too. This also fills the bytecode caches."""
    wanted, twin = lab.wanted, lab.twins[0]
    file, held, unit = map(shlex.quote, (wanted.files[-1].path, wanted.held[0], wanted.services[0]))
    site = f"cd {shlex.quote(wanted.environment)}/lib/python3*/site-packages"
    faults = {
        f"cp -p {file} /root/kept; echo >>{file}": f"mv /root/kept {file}",
        f"apt-mark unhold {held}": f"apt-mark hold {held}",
        f"systemctl disable {unit}": f"systemctl enable {unit}",
        f"{site}; mv torch-*.dist-info /root": f"{site}; mv /root/torch-*.dist-info .",
    }
    target.as_root(twin, "\n".join(faults))
    for tool, planner in PLANNERS.items():
        planned = planner(meter, lab, lab.names(1, 0))
        if planned.changes < len(faults):
            raise Unsound(f"{tool} saw {planned.changes} of {len(faults)} faults:\n{planned.run.output}")
    target.as_root(twin, "\n".join(faults.values()))
