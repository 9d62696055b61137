"""Loads a Python or Ansible inventory, and prints its warnings."""

from collections.abc import Sequence
from pathlib import Path

from provision.spec import inventory as python_inventory
from provision.spec.formats import is_python
from provision.text import folded


def load_hosts(
    path: Path,
    limit: Sequence[str] | None,
    read_ahead: int = 0,
    without_gpu: bool = False,
    health: bool = False,
) -> python_inventory.Inventory:
    """Loads and limits the inventory, and prefetches the snapshots of the first `read_ahead` hosts."""
    inventory = load_inventory(path).limited(limit or [])
    if read_ahead:
        from provision.transport import prefetch

        prefetch.begin(inventory.hosts[:read_ahead], inventory.catalog, without_gpu, health)
    return inventory


def load_inventory(path: Path) -> python_inventory.Inventory:
    if is_python(path):
        return python_inventory.load_inventory(path)
    # Imported late, so that a Python inventory loads faster.
    from provision.cli.console import messages, say
    from provision.controller.ansible.loading import load_ansible_inventory

    inventory = load_ansible_inventory(path)
    for note in inventory.notes:
        say(messages(), f"Note: {note}", "yellow")
    if names := list(inventory.left_out):
        say(
            messages(),
            "Note: these hosts are left out, since no provision_* variable makes them GPU hosts: "
            f"{folded(names)}.",
        )
    return inventory
