"""Fetches uv on the controller, so that a host needs no pip, Python or curl to get it."""

import sys
import tempfile
import zipfile
from pathlib import Path, PureWindowsPath

from gevent import subprocess
from gevent.lock import RLock

from provision.folders import cache_folder
from provision.operations.errors import StepFailed
from provision.package_index import trust_variables, uv_command, uv_environment
from provision.planner.steps import InstallUv

_FETCH_MINUTES = 15
_fetching = RLock()
_programs: dict[str, bytes] = {}


def program_of(step: InstallUv) -> bytes:
    with _fetching:
        if step.sha256 not in _programs:
            _programs[step.sha256] = _unpack(step, step.wheel) if step.wheel else _fetch(step)
    return _programs[step.sha256]


def _unpack(step: InstallUv, wheel: Path) -> bytes:
    with zipfile.ZipFile(wheel) as archive:
        return archive.read(f"uv-{step.version}.data/scripts/{PureWindowsPath(step.path).name}")


def _fetch(step: InstallUv) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        requirement = Path(folder, "requirements.txt")
        requirement.write_text(f"uv=={step.version} --hash=sha256:{step.sha256}\n")
        command = uv_command(
            *("pip", "install", "--require-hashes", "--only-binary", ":all:", "--link-mode", "copy"),
            *("--python-platform", step.platform, "--target", folder, "-r", str(requirement)),
            *("--python", sys.executable, "--cache-dir", str(cache_folder() / "uv")),
        )
        variables = uv_environment(step.index) | trust_variables(step.authority, Path(folder))
        try:
            done = subprocess.run(
                command,
                env=variables,
                cwd=folder,
                capture_output=True,
                text=True,
                timeout=_FETCH_MINUTES * 60,
            )
        except subprocess.TimeoutExpired:
            raise StepFailed(
                f"the controller could not fetch uv {step.version} within {_FETCH_MINUTES} minutes. "
                "Check its access to the package index"
            ) from None
        if done.returncode != 0:
            raise StepFailed(f"the controller could not fetch uv {step.version}: {done.stderr.strip()}")
        return Path(folder, "bin", PureWindowsPath(step.path).name).read_bytes()
