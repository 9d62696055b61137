"""Each command's --help: its options in groups, and examples."""

import re
from collections.abc import Sequence
from typing import Any

from typer.core import TyperCommand

EXAMPLES = {
    "init": {
        "provision init lab.py": "Write an inventory to fill in.",
        "provision init --from ws-01 ws-02 -o lab.py": "Describe two hosts as they are now.",
    },
    "resolve": {
        'provision resolve --os ubuntu-24.04 --gpu "RTX 4090" --framework pytorch': "What fits this card?",
        "provision resolve --os debian-13 --gpu A100 -r requirements.txt": "What does this project need?",
    },
    "plan": {
        "provision plan lab.py": "Show what would change on every host.",
        "provision plan lab.py --limit 'all,!ws-03' --verbose": "Leave one host out, and show every step.",
        "provision plan lab.py --offline": "Plan for new installations, before the machines exist.",
    },
    "apply": {
        "provision apply lab.py": "Show the plan, ask, and make the changes.",
        "provision apply lab.py --upgrade-driver --reboot --wait-idle --serial 4": (
            "Update the driver, four idle hosts at a time."
        ),
        "provision apply lab.py --limit ws-01 --rollback --reboot": "Restore the previous working stack.",
    },
    "bundle": {
        "provision bundle lab.py -o lab-bundle": "Download what the hosts lack.",
        "provision bundle lab.py -o lab-bundle --offline": "The same, for a site that you cannot reach.",
    },
    "status": {
        "provision status lab.py": "Show what each host has, and what it needs.",
        "provision status lab.py -o fleet.html": "Write a page for the browser.",
        "provision status lab.py --format prometheus -o provision.prom": "Write metrics for node_exporter.",
    },
    "verify": {
        "provision verify lab.py": "Compute on every GPU, and compare the result with the CPU's.",
        "provision verify lab.py --limit ws-01 --deep": "Also test one host's hardware.",
    },
    "doctor": {
        "provision doctor": "Find out why this machine's GPU does not work.",
        "provision doctor lab.py --limit ws-01 --save ws-01.json": "Examine a host, and save what was read.",
    },
    "explain": {"provision explain train.log": "Name the cause of an error in a program's output."},
    "release": {"provision release lab.py --limit ws-01": "Prepare a host for an upgrade of its system."},
    "uninstall": {
        "provision uninstall lab.py --dry-run": "Show what would be removed.",
        "provision uninstall lab.py --limit ws-01 --driver": "Remove everything, with the driver.",
    },
    "lock": {
        "provision lock lab.py": "Record the exact versions, so that every apply installs the same.",
        "provision lock lab.py --upgrade": "Move to the newest versions that fit.",
    },
    "test": {
        "provision test lab.py": "Rehearse each kind of host in a container.",
        "provision test lab.py --backend vagrant": "The same in VMs, which can load modules and reboot.",
    },
    "box": {"provision box debian-13": "Make the Vagrant box for rehearsals of Debian 13."},
}
# Any other option is particular to its command, and is listed first.
_GROUPS = {
    "Which hosts": "--limit --offline --without-gpu --parallel",
    "What to change": "--upgrade-driver --rollback --rollback-on-failure --prune --bundle",
    "What is allowed": "--yes --reboot --manual-reboot --replace-existing --ignore-logins",
    "Rolling changes and waiting": "--serial --max-failures --wait-idle --wait-minutes --reboot-minutes",
    "Versions, which are otherwise chosen for you": "--python --cuda --cudnn --driver --toolkit",
    "Output": "--verbose --format --json --log-dir --help",
}
_OWN = "Options"


def group_of(command: str | None, flags: list[str]) -> str:
    found = next((title for title, names in _GROUPS.items() if set(flags) & set(names.split())), _OWN)
    return _OWN if found.startswith("Versions") and command != "resolve" else found


def usage_error(message: str, arguments: Sequence[str]) -> str:
    """Typer's message, with a pointer to the help of the command that was meant."""
    message = message.replace("Value error, ", "")
    message += "" if message.endswith((".", "?", "?)")) else "."
    command = [word for word in arguments[:1] if word in EXAMPLES]
    return f"{message} See `{' '.join(['provision', *command])} --help`."


def _plain(text: str) -> str:
    """Without the notation for Python's types and ranges that Typer adds."""
    return re.sub(r"\bx>=", "at least ", re.sub(r" <[\w\[\]]+>$", "", text))


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (one for one in self.get_params(ctx) if one.param_type_name == "argument")
        return ["[OPTIONS]", *(one.metavar or str(one.name).upper() for one in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Arguments", _OWN, *_GROUPS)}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                is_argument = parameter.param_type_name == "argument"
                title = "Arguments" if is_argument else group_of(self.name, parameter.opts)
                sections[title].append((_plain(record[0]), _plain(record[1])))
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Examples"):
            for line, meaning in EXAMPLES[self.name or ""].items():
                formatter.write(f"  # {meaning}\n  {line}\n")
