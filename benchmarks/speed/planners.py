"""Asks each tool what it would change."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

from . import PEERS, Unsound
from .lab import Lab
from .measure import Meter, Run, program
from .wanted import write_inventory


@dataclass(frozen=True)
class Planned:
    run: Run
    changes: int


Planner = Callable[[Meter, Lab, Sequence[str]], Planned]


def provision(meter: Meter, lab: Lab, names: Sequence[str], sample_memory: bool = False) -> Planned:
    connections = {name: {"config": str(lab.ssh_config)} for name in names}
    inventory = write_inventory(meter.scratch / "fleet.py", connections, lab.index)
    run = meter.run([program("provision"), "plan", inventory, "--without-gpu", "--json"], {}, sample_memory)
    hosts = json.loads(run.output)["hosts"]
    _expect_all("provision", names, sum(host["status"] in ("converged", "changes") for host in hosts))
    return Planned(run, sum(len(host["steps"]) for host in hosts))


def ansible(meter: Meter, lab: Lab, names: Sequence[str]) -> Planned:
    variables = meter.scratch / "variables.json"
    variables.write_text(json.dumps(_peer_data(lab)))
    run = meter.run(
        [
            *(program("ansible-playbook"), PEERS / "playbook.yml", "--check", f"--forks={len(names)}"),
            *(f"--inventory={','.join(names)},", f"--extra-vars=@{variables}"),
            f"--ssh-common-args=-F {lab.ssh_config}",
        ],
        {"ANSIBLE_CONFIG": str(PEERS / "ansible.cfg"), "ANSIBLE_HOME": str(meter.scratch / "ansible")},
    )
    changes = re.findall(r" changed=(\d+) +unreachable=0 +failed=0 ", run.output)
    _expect_all("Ansible", names, len(changes))
    return Planned(run, sum(map(int, changes)))


def pyinfra(meter: Meter, lab: Lab, names: Sequence[str]) -> Planned:
    data = {"ssh_config_file": str(lab.ssh_config), **_peer_data(lab)}
    inventory = meter.scratch / "pyinfra_inventory.py"
    inventory.write_text(f"hosts = ({list(names)!r}, {data!r})\n")
    before = lab.commands_served()
    run = meter.run(
        [
            *(program("pyinfra"), inventory, PEERS / "deploy.py", "--dry", "--json"),
            *(f"--parallel={len(names)}", "--fail-percent=0"),
        ]
    )
    operations = json.loads(run.output)["plan"]
    # Its plan does not name the hosts that need nothing.
    if not operations or lab.commands_served() - before < len(operations) * len(names):
        raise Unsound("pyinfra did not read every host")
    return Planned(run, sum(len(operation["hosts_with_change"]) for operation in operations))


def expect_converged(planned: Planned) -> Run:
    if planned.changes:
        raise Unsound(f"changes were planned for converged hosts:\n{planned.run.output[-4000:]}")
    return planned.run


def _expect_all(tool: str, names: Sequence[str], answered: int) -> None:
    if answered != len(names):
        raise Unsound(f"{tool} planned {answered} of {len(names)} hosts")


def _peer_data(lab: Lab) -> dict[str, object]:
    return {"wanted": asdict(lab.wanted), "index": lab.index, "uv_source": str(program("uv"))}
