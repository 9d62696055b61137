"""Finds and runs ansible-inventory."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from provision.controller.ansible import errors
from provision.controller.ansible.staging import staged_path
from provision.problems import InvalidInput, Problem

_PROGRAM = "ansible-inventory"
_SECONDS = 600
_YAML_ENDINGS = (".yaml", ".yml", ".json")
# These override the user's ansible.cfg.
_SETTINGS = {
    # Otherwise an unparsable file gives only a warning, and its hosts are missing.
    "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true",
    "ANSIBLE_INVENTORY_EXPORT": "false",
    "ANSIBLE_VERBOSITY": "0",
    "ANSIBLE_DEBUG": "false",
    "ANSIBLE_FORCE_COLOR": "false",
    "ANSIBLE_NOCOLOR": "true",
}


def list_sources(
    layers: Sequence[Path], path: Path, own_plugins: bool = False
) -> tuple[dict[str, Any], list[str]]:
    """Returns the JSON of `ansible-inventory --list`, and warnings about what Ansible skipped.

    `path` is the inventory that messages name. `own_plugins` overrides the user's choice of plugins.
    """
    settings = {"ANSIBLE_INVENTORY_ENABLED": "auto,yaml"} if own_plugins else {}
    if capitals := {one.suffix for one in layers if one.suffix.lower() in _YAML_ENDINGS} - {*_YAML_ENDINGS}:
        settings["ANSIBLE_INVENTORY_PLUGIN_EXTS"] = ",".join([*_YAML_ENDINGS, *capitals])
    with tempfile.TemporaryDirectory(prefix="provision-ansible-") as scratch:
        sources = [staged_path(one.absolute(), Path(scratch, f"copy{n}")) for n, one in enumerate(layers)]
        done = _run(sources, {**settings, "ANSIBLE_LOCAL_TEMP": f"{scratch}/ansible"}, path)
    stderr = done.stderr
    for source, layer in zip(sources, layers, strict=True):
        stderr = stderr.replace(str(source.parent), str(layer.absolute().parent))
    if done.returncode != 0:
        culprit = next((one for one in layers if str(one.absolute()) in stderr), path)
        raise InvalidInput([errors.failure(stderr, culprit)])
    # A plugin may have printed before it.
    start = re.search(r"^\{$", done.stdout, re.MULTILINE)
    try:
        document, _ = json.JSONDecoder().raw_decode(done.stdout[start.start() if start else 0 :])
    except ValueError:
        document = None
    if not isinstance(document, dict):
        raise InvalidInput([Problem(f"{_PROGRAM} printed no inventory in JSON", str(path))])
    return document, errors.skipped(stderr)


def _run(sources: Sequence[Path], settings: dict[str, str], path: Path) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, **_SETTINGS, **settings}
    if sys.platform == "linux":
        # Ansible refuses a locale that is not UTF-8, or not installed, as under cron or over SSH.
        environment["LC_ALL"] = "C.UTF-8"
    try:
        return subprocess.run(
            [_find(path), *(word for source in sources for word in ("--inventory", str(source))), "--list"],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        message = f"{_PROGRAM} gave no answer within {_SECONDS // 60} minutes"
    except OSError as error:
        message = f"{error.filename} cannot be started: {error.strerror}"
    raise InvalidInput([Problem(message, str(path))])


def _find(path: Path) -> str:
    """Prefers the Ansible on PATH, which has the user's plugins, to the one installed as our extra."""
    if found := shutil.which(_PROGRAM) or shutil.which(_PROGRAM, path=sysconfig.get_path("scripts")):
        return found
    message = (
        f"this is read as an Ansible inventory, which needs {_PROGRAM}. Install provision with its extra "
        "[ansible], or run `pipx install ansible-core`, or give the JSON of `ansible-inventory --list`"
    )
    raise InvalidInput([Problem(message, str(path))])
