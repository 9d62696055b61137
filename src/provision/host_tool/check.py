"""Answers "is it me or the machine?", by running a GPU job with and without the user's own settings."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from provision.host_tool.job import Outcome, Setting, run_job
from provision.host_tool.layer import is_layer_of
from provision.host_tool.shared import Shared
from provision.verify.workload import Workload

_LOGIN = ("HOME", "USER", "LOGNAME")
_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
# These are tried first, and their values are shown. Others may hold secrets.
_USUAL_CAUSES = re.compile(r"CUDA|LD_|PYTHON|NVIDIA_|XLA_|JAX_|TF_|TORCH|TRITON_|CC$|CXX$|PATH$")


@dataclass(frozen=True)
class Difference:
    """One way in which the user's setting differs from a clean one."""

    description: str
    remedy: str
    variable: str | None = None
    python: Path | None = None
    folder: Path | None = None


def run(shared: Shared) -> int:
    differences, clean = _differences(shared), _clean(shared)
    print(f"Checking {shared.name} ({shared})", flush=True)

    if other := _other_python(shared):
        print(
            f"Your `python` is {other}, which is not {shared.name}. "
            f"To use that: source {shared.folder}/bin/activate"
        )

    def with_first(count: int) -> Outcome:
        return _compute(shared, _applied(clean, differences[:count]))

    own = with_first(len(differences))
    if own.fault is None:
        print(f"It works for you, on {own.gpus} GPU{'s' * (own.gpus != 1)}.")
        return 0
    print(f"It fails for you: {own.fault}\nTrying without your own settings", flush=True)
    if fault := with_first(0).fault:
        print(_blame_machine(shared, clean, fault))
        return 1
    passing, failing = 0, len(differences)
    while failing - passing > 1:
        middle = (passing + failing) // 2
        passing, failing = (passing, middle) if with_first(middle).fault else (middle, failing)
    cause = differences[failing - 1]
    print(f"It is you: the machine works, and the job fails with {cause.description}. {cause.remedy}.")
    return 1


def _other_python(shared: Shared) -> str | None:
    """That of an active environment which is neither the shared one nor a layer on it."""
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    if not active or is_layer_of(Path(active), shared):
        return None
    is_shared = Path(active).resolve().parent == shared.folder.resolve().parent
    return None if is_shared else f"{active}/bin/python"


def _clean(shared: Shared) -> Setting:
    # Under a scheduler, the choice of GPUs is not the user's to drop.
    kept = (*_LOGIN, "CUDA_VISIBLE_DEVICES") if "SLURM_JOB_ID" in os.environ else _LOGIN
    variables = {name: os.environ[name] for name in kept if name in os.environ}
    return Setting(shared.python, {**variables, "PATH": _PATH})


def _differences(shared: Shared) -> list[Difference]:
    active, clean, here = Path(os.environ.get("VIRTUAL_ENV", "/")), _clean(shared).variables, Path.cwd()
    found = [Difference(f"the files in {here}", "Rename the one that has the name of a package", folder=here)]
    if is_layer_of(active, shared):
        remedy = "`pip list --local` shows what you have added to it"
        found.append(Difference(f"your layer {active}", remedy, python=active / "bin/python"))
    for name in sorted(os.environ, key=lambda name: (not _USUAL_CAUSES.match(name), name)):
        if os.environ[name] != clean.get(name):
            shown = f"{name}={os.environ[name]!r}" if _USUAL_CAUSES.match(name) else name
            remedy = "Look for where your login sets it" if name == "PATH" else f"Try `unset {name}`"
            found.append(Difference(f"your {shown}", remedy, variable=name))
    return found


def _applied(setting: Setting, differences: Sequence[Difference]) -> Setting:
    for one in differences:
        variables = {one.variable: os.environ[one.variable]} if one.variable else {}
        setting = Setting(
            one.python or setting.python, {**setting.variables, **variables}, one.folder or setting.folder
        )
    return setting


def _compute(shared: Shared, setting: Setting) -> Outcome:
    description, workload = shared.description, Workload.random()
    # A layer may have its own releases of everything but the framework.
    others = description["packages"] if setting.python == shared.python else []
    request: dict[str, object] = {
        "job": f"on_{description['framework']}",
        "tensors": workload.tensors,
        "packages": dict.fromkeys([shared.distribution, *others]),
        "folder": str(shared.folder),
    }
    if description["check"]:
        request["check"] = description["check"]
    if (
        description["compile"]
        and any("triton" in name for name in shared.versions)
        and shutil.which("g++", path=_PATH)
    ):
        request["compile"] = True
    return run_job(setting, request, workload.results(description["results"]))


def _blame_machine(shared: Shared, clean: Setting, fault: str) -> str:
    workload = Workload.random()
    driver = run_job(clean, {"job": "on_driver", "values": workload.values}, workload.squares)
    if driver.fault and shared.python.exists():
        cause = f"the NVIDIA driver does not work for your account: {driver.fault}"
    else:
        cause = f"{shared.name} fails without your settings too: {fault}"
    return f"It is the machine: {cause}\nSend this to the administrator, who can run `provision doctor`."
