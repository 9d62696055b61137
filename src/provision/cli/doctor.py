"""`provision doctor`: diagnoses this machine, an inventory's hosts, or a saved snapshot."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from provision.catalog import Catalog, load_catalog
from provision.cli import render
from provision.cli.commands import print_json
from provision.cli.console import messages, results, say
from provision.cli.display import make_display
from provision.cli.inventories import load_inventory
from provision.cli.output_files import SNAPSHOT, require_same_kind
from provision.controller.log import new_log_folder
from provision.doctor.diagnose import diagnose
from provision.engine.report import HostReport, build_report, exit_code
from provision.engine.results import Outcome
from provision.problems import InvalidInput, Problem
from provision.snapshot.saved import read_saved, saved_text
from provision.spec import Host, PyTorch
from provision.spec.models import LOCAL


def doctor(
    inventory: Path | None,
    limit: Sequence[str],
    pythons: Sequence[str],
    save: Path | None,
    saved: Path | None,
    without_gpu: bool,
    as_json: bool,
    log_dir: Path | None,
) -> int:
    if saved and (inventory or pythons or save or limit):
        raise InvalidInput(
            [Problem("cannot be combined with an inventory, --python or --save", field="--from")]
        )
    if inventory and sys.platform == "win32":
        why = "on Windows, doctor examines only this machine: leave the inventory out, or run it from WSL"
        raise InvalidInput([Problem(why, str(inventory))])
    if limit and not inventory:
        raise InvalidInput(
            [Problem("needs an inventory, as in `provision doctor lab.py --limit ws-01`", field="--limit")]
        )
    if save:
        require_same_kind(save, SNAPSHOT, "--save")
    if saved:
        reports = _from_file(saved, without_gpu)
    else:
        loaded = load_inventory(inventory).limited(limit) if inventory else None
        hosts = [_with_pythons(host, pythons) for host in (loaded.hosts if loaded else [Host(name=LOCAL)])]
        reports = _from_hosts(hosts, loaded.catalog if loaded else load_catalog(), save, without_gpu, log_dir)
    if as_json:
        print_json(reports)
    else:
        render.diagnoses(results(), reports)
    return exit_code(reports)


def _from_file(path: Path, without_gpu: bool) -> list[HostReport]:
    snapshots, catalog = read_saved(path), load_catalog()
    try:
        outcomes = [Outcome.diagnosed(diagnose(one, catalog, without_gpu), one) for one in snapshots]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InvalidInput([Problem(f"a section of it is damaged ({error!r})", str(path))]) from None
    return [build_report(f"host-{number}", outcome) for number, outcome in enumerate(outcomes, 1)]


def _with_pythons(host: Host, pythons: Sequence[str]) -> Host:
    """Adds the environments of --python. On this machine, the default is the active one."""
    if not host.is_local:
        paths = list(pythons)
    else:
        active = [os.environ[name] for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)]
        # Many on Windows use no environment. The python in WindowsApps only leads to the Store.
        if sys.platform == "win32" and (python := shutil.which("python.exe")) and "WindowsApps" not in python:
            active.append(str(Path(python).parent))
        paths = [
            _interpreter(path)
            for path in pythons or ([] if host.framework else filter(os.path.isdir, active[:1]))
        ]
    try:
        return host.changed(framework=(*host.framework, *(PyTorch(interpreter=path) for path in paths)))
    except ValidationError as error:
        raise InvalidInput(Problem.from_validation(error, "--python")) from None


def _interpreter(text: str) -> str:
    """The path of an environment's Python. Links are not resolved: a venv's points outside it."""
    path = Path(os.path.normpath(Path(shutil.which(text) or text).expanduser().absolute()))
    if path.is_dir():
        # On Windows, conda has it at the top.
        places = ["Scripts/python.exe", "python.exe"] if sys.platform == "win32" else ["bin/python"]
        path /= next((place for place in places if (path / place).exists()), places[0])
    if not os.path.lexists(path) or not path.name.lower().startswith(("python", "pypy")):
        raise InvalidInput(
            [
                Problem(
                    f"{path} is not a Python environment: name its folder or its interpreter",
                    field="--python",
                )
            ]
        )
    return str(path)


def _from_hosts(
    hosts: Sequence[Host], catalog: Catalog, save: Path | None, without_gpu: bool, log_dir: Path | None
) -> list[HostReport]:
    from provision.engine.fleet import open_fleet

    display, logs = make_display([host.name for host in hosts]), new_log_folder("doctor", log_dir)
    with open_fleet(hosts, catalog, logs, display.show, without_gpu=without_gpu) as fleet, display:
        fleet.examine()
    if save and (snapshots := list(filter(None, (run.outcome.first_snapshot for run in fleet.runs)))):
        try:
            save.write_text(saved_text(snapshots), encoding="utf-8")
        except OSError as error:
            raise InvalidInput([Problem(f"cannot be written: {error.strerror}", str(save))]) from None
        say(
            messages(),
            f"Wrote {save}, without secrets or personal names. `provision doctor --from {save}` reads it.",
        )
    return fleet.reports
