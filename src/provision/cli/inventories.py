"""Loads an inventory of either kind, and tells what the user should know of it."""

from pathlib import Path

from provision.cli.console import messages, say
from provision.spec import inventory as python_inventory
from provision.spec.formats import is_python
from provision.text import listed

_MOST_NAMES = 8


def load_inventory(path: Path) -> python_inventory.Inventory:
    if is_python(path):
        return python_inventory.load_inventory(path)
    # Only now, so that an inventory in Python does not pay for it.
    from provision.engine.ansible.loading import load_ansible_inventory

    inventory = load_ansible_inventory(path)
    for note in inventory.notes:
        say(messages(), f"Note: {note}", "yellow")
    if names := list(inventory.left_out):
        if len(names) > _MOST_NAMES:
            names[_MOST_NAMES - 1 :] = [f"{len(names) - _MOST_NAMES + 1} more"]
        say(messages(), f"Note: not GPU hosts by their provision_* variables, and left out: {listed(names)}.")
    return inventory
