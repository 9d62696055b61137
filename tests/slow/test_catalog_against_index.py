"""The catalog's claims about wheels, against what uv really picks from the package index."""

import re
import subprocess
import sys

import pytest
from support.cli import REPOSITORY
from support.specs import answer

from provision.catalog import load_catalog
from provision.package_index import uv_command, uv_environment
from provision.versions import Dotted

pytestmark = pytest.mark.slow

SERVED = [
    candidate
    for framework in ("pytorch", "tensorflow", "jax")
    for candidate in load_catalog().candidates(framework, "linux")
    if candidate.variant is None and candidate.links is None
]


def requirements_of(candidate):
    if candidate.system_libraries:  # no system of today has their toolkits, so none can be solved for
        return None, candidate.pythons[-1], [f"{candidate.package}=={candidate.version}", *candidate.pins]
    cuda = str(candidate.cuda[0] if candidate.later_cuda else candidate.cuda)
    card = "A100" if candidate.cuda[0] >= 11 else "V100"  # CUDA 10 is older than the A100
    found = answer(os="noble", gpu=card, framework=f"{candidate.framework}=={candidate.version}", cuda=cuda)
    (environment,) = found.stack.environments
    return environment, environment.python, environment.requirements


@pytest.mark.parametrize("candidate", SERVED, ids=lambda c: f"{c.framework}-{c.version}-cuda{c.cuda}")
def test_uv_picks_the_cuda_and_cudnn_that_the_catalog_claims(candidate, tmp_path):
    environment, python, requirements = requirements_of(candidate)
    done = subprocess.run(
        uv_command(
            *("pip", "compile", "-", "--no-header", "--no-annotate", "--python", sys.executable),
            *("--python-version", str(python), "--python-platform", "x86_64-manylinux_2_39"),
            # Building NVIDIA's source packages fetches from NVIDIA. Old TensorFlow needs others to be built.
            *(("--only-binary", ":all:") if environment else ()),
        ),
        input="\n".join(requirements),
        cwd=tmp_path,
        env=uv_environment(None),
        capture_output=True,
        text=True,
    )
    if any("may not install" in advisory for advisory in candidate.advisories):
        assert "tensorrt" in done.stderr
        return
    assert done.returncode == 0, done.stderr
    runtime = re.findall(r"^nvidia-cuda-runtime(?:-cu\d+)?==(\d+\.\d+)", done.stdout, re.MULTILINE)
    cudnn = re.findall(r"^nvidia-cudnn-cu\d+==(\S+)", done.stdout, re.MULTILINE)
    has_nvidias_wheels = environment and not candidate.bundles_cuda
    claimed = ([environment.cuda], [environment.cudnn]) if has_nvidias_wheels else ([], [])
    assert (list(map(Dotted, runtime)), list(map(Dotted, cudnn))) == claimed


def test_refreshing_gives_every_release_that_the_catalog_has(tmp_path):
    script = REPOSITORY / "scripts/refresh_catalog.py"
    subprocess.run([sys.executable, script, "--into", tmp_path, "releases"], check=True)
    assert set(load_catalog([tmp_path / "releases.toml"]).releases) >= set(load_catalog().releases)
    assert (tmp_path / "releases.toml").read_text().count("framework =") >= len(load_catalog().releases)
