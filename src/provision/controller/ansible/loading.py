"""Loads the hosts of an Ansible inventory file or folder."""

import atexit
import json
import os
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from provision.controller.ansible.program import list_sources
from provision.controller.ansible.templates import rendered
from provision.problems import InvalidInput, Problem, read_text, shallow
from provision.spec.ansible.connection import InventoryContext
from provision.spec.ansible.hosts import inventory_from
from provision.spec.ansible.listing import is_listing, listed_hosts
from provision.spec.ansible.settings import read_defaults
from provision.spec.formats import imports_provision, is_python, layers_of, named
from provision.spec.inventory import Inventory


def load_ansible_inventory(given: Path) -> Inventory:
    """Of several layers, the last has the lock, and relative paths count from it."""
    layers = list(map(named, layers_of(given)))
    path = layers[-1]
    if absent := [Problem("no such file", str(layer)) for layer in layers if not layer.exists()]:
        raise InvalidInput(absent)
    if layers[1:] and (python := [layer for layer in layers if layer.is_file() and is_python(layer)]):
        raise InvalidInput(
            [Problem("only Ansible's inventories can be layered, and this is Python", str(python[0]))]
        )
    files = (file for layer in layers for file in sorted(layer.glob("*.py")))
    if own := [file for file in files if file.is_file() and imports_provision(file)]:
        # Ansible would execute the Python files in this folder as dynamic inventories.
        message = f"Is a directory that holds Python inventories: name one, such as {own[0]}"
        raise InvalidInput([Problem(message, str(path))])
    context = InventoryContext(path, read_defaults(), _keep_ssh_configuration)
    saved = _saved_listing(path) if path.is_file() and not layers[1:] else None
    document, notes = (saved, []) if saved else list_sources(layers, path)
    return inventory_from(rendered(listed_hosts(document, str(path)), path), context, notes)


def _saved_listing(path: Path) -> dict[str, Any] | None:
    """Parses saved `ansible-inventory --list` output, which Ansible itself cannot read."""
    text = read_text(path)
    if text.startswith("#!") and path.suffix in (".py", ".sh") and not os.access(path, os.X_OK):
        raise InvalidInput([Problem(f"a dynamic inventory must be executable: chmod +x {path}", str(path))])
    try:
        document: dict[str, Any] = shallow(json.loads, text, str(path))
    except json.JSONDecodeError as error:
        if path.suffix.lower() == ".json":
            raise InvalidInput([Problem(f"not valid JSON: {error.msg}", str(path), error.lineno)]) from None
        return None
    return document if is_listing(document) else None


@cache
def _keep_ssh_configuration(text: str) -> str:
    """Writes an SSH configuration to a private temporary file, which is removed at exit."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="provision-ssh-", delete=False) as file:
        file.write(text)
    atexit.register(Path(file.name).unlink, missing_ok=True)
    return file.name
