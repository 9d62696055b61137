"""Whole answers for projects and workloads, from the catalog alone."""

import json
from pathlib import Path

import pytest

from provision.cli.app import run

OLD_CONDA = """dependencies:
  - python=3.7.13
  - cudatoolkit=11.6
  - pytorch=1.12.1
  - torchvision
  - pip: [submodules/rasterizer, "-e git+https://example.org/metrics.git#egg=metrics"]
"""
POETRY = """[tool.poetry.dependencies]
python = "~3.10"
torch = "~2.3"
"""
TWO_INDEXES = """[project]
dependencies = ["torch==2.6.0"]
[tool.uv]
sources.torch = { index = "new" }
index = [
    { name = "old", url = "https://download.pytorch.org/whl/cu118" },
    { name = "new", url = "https://download.pytorch.org/whl/cu126" },
]
"""
MARKERS = "torch==2.0.1; python_version < '3.10'\ntorch==2.5.1; python_version >= '3.10'"
WHEEL = "torch==2.4.1\nhttps://example.org/ops-1.0+cu121-cp310-cp310-linux_x86_64.whl"
OLD_PROJECTS = [
    ("e.yml", OLD_CONDA, "pytorch 1.12.1 11.6 3.8"),
    ("e.yml", "dependencies: [pytorch=1.9.1=py3.8_cuda11.1_cudnn8.0.5_0]", "pytorch 1.9.1 11.1 3.8"),
    ("p.toml", POETRY, "pytorch 2.3.1 12.1 3.10"),
    ("p.toml", TWO_INDEXES, "pytorch 2.6.0 12.6 3.12"),
    ("r.txt", "torch==2.0.1+cu118\ntorchvision==0.15.2+cu118", "pytorch 2.0.1 11.8 3.11"),
    ("r.txt", "torchvision==0.12.0", "pytorch 1.11.0 11.5 3.10"),
    ("r.txt", MARKERS, "pytorch 2.5.1 12.4 3.12"),
    ("r.txt", WHEEL, "pytorch 2.4.1 12.1 3.10"),
    ("r.txt", "torch\njax[cuda12_pip]==0.4.25", "jax 0.4.25 12.9 3.12"),
    ("r.txt", "jax\njaxlib==0.4.30\ntensorflow-cpu", "jax 0.4.30 12.9 3.12"),
]


@pytest.fixture
def resolve(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(*options, gpu="RTX 3090", system="ubuntu-24.04", code=0):
        assert run(["resolve", "--os", system, "--gpu", gpu, "--no-index", "--json", *options]) == code
        return json.loads(capsys.readouterr().out)

    return call


def file(text, name="r.txt"):
    Path(name).write_text(text)
    return "-r", name


def environment(answer):
    (found,) = answer["stack"]["environments"]
    return found


def summary(answer):
    return " ".join(environment(answer)[key] for key in ("framework", "version", "cuda", "python"))


def flags(suggestion):
    packages = [f"--package={one}" for one in suggestion.get("packages", ())]
    return [*packages, *(f"--{name}={value}" for name, value in suggestion.items() if name != "packages")]


@pytest.mark.parametrize(("name", "text", "expected"), OLD_PROJECTS, ids=[row[2] for row in OLD_PROJECTS])
def test_an_old_project_runs_on_ampere_and_is_offered_pins_that_run_on_blackwell(
    resolve, name, text, expected
):
    options = file(text, name)
    assert summary(resolve(*options)) == expected
    refusal = resolve(*options, gpu="RTX 5090", code=3)
    assert "RTX 5090" in refusal["conflicts"][0]
    repinned = resolve(*options, *flags(refusal["suggestions"][0]), gpu="RTX 5090")
    assert environment(repinned)["version"] in ("2.7.1", "0.6.2")


def test_a_refusal_names_the_lines_and_changes_only_the_pins_that_must(resolve):
    options = file("dependencies:\n- cudatoolkit=10.2\n- pytorch==1.7.0\n- torchvision=0.8.1", "e.yml")
    refusal = resolve(*options, code=3)
    assert refusal["conflicts"][1].endswith("asks for torch==1.7.0 (e.yml:3) and CUDA 10.2 (e.yml:2).")
    assert refusal["suggestions"] == [{"cuda": "11.0"}]
    assert resolve(*options, gpu="RTX 5090", code=3)["suggestions"] == [
        {"cuda": "12.8", "packages": ["torch==2.7.1", "torchvision==0.22.1"]}
    ]


@pytest.mark.parametrize(
    ("line", "offer"), [("jax==0.4.13", "jax==0.4.14"), ("onnxruntime==1.18.0", "onnxruntime-gpu==1.21.1")]
)
def test_a_release_before_the_catalog_is_offered_the_nearest(resolve, line, offer):
    assert resolve(*file(line), code=3)["suggestions"] == [{"packages": [offer]}]
    assert resolve(*file(line), "--package", offer)["ok"]


def test_an_offer_lifts_the_pins_that_belong_to_the_old_release(resolve):
    options = file("torch==2.0.1\ntriton==2.0.0\nnvidia-cudnn-cu11==8.5.0.96\ntqdm==4.65.0")
    (offer,) = resolve(*options, gpu="RTX 5090", code=3)["suggestions"]
    assert {"triton", "torch==2.7.1"} <= set(offer["packages"])
    assert not any("tqdm" in package for package in offer["packages"])


def test_a_python_that_cannot_be_downloaded_is_replaced_aloud(resolve):
    warnings = resolve(*file(OLD_CONDA, "e.yml"))["warnings"]
    assert "e.yml:2: Python 3.8 is used instead of 3.7, which uv no longer downloads." in warnings


@pytest.mark.parametrize(
    ("first", "second"),
    [("torch==2.4.1", "torch==2.5.1"), ("numpy==1.26.*", "NumPy>=2"), ("scipy<1.10", "scipy~=1.10.1")],
)
def test_lines_that_collide_are_both_named(resolve, first, second):
    (conflict,) = resolve(*file(f"torch\n{first}\n{second}"), code=3)["conflicts"]
    assert conflict.endswith(f"meets both {first} (r.txt:2) and {second} (r.txt:3).")


@pytest.mark.parametrize(
    "lines",
    [
        "a>1\na<1.0.1",
        "a>=1.7,<1.9\na!=1.7.*",
        "a>1.0a1\na<1.0a3",
        "a==1\na==2; os_name == 'nt'",
        "torch==2.4.1+cu118",
    ],
)
def test_lines_that_leave_a_version_do_not_collide(resolve, lines):
    assert environment(resolve(*file(f"torch==2.4.1\n{lines}")))["version"] == "2.4.1"


def test_a_companion_of_another_release_is_named_with_the_framework(resolve):
    refusal = resolve(*file("torch==2.4.1\ntorchvision==0.15.2"), code=3)
    assert refusal["conflicts"] == [
        "torchvision 0.15.2 (r.txt:2) is built for PyTorch 2.0.1, and not for 2.4.1.",
        "The environment project asks for torch==2.4.1 (r.txt:1).",
    ]
    assert refusal["suggestions"] == [{"packages": ["torchvision==0.19.1"]}]


def test_a_missing_file_is_bad_input(resolve):
    assert resolve("-r", "gone.txt", code=2)["errors"][0]["file"] == "gone.txt"


@pytest.mark.parametrize(
    ("workload", "oldest_card", "too_old"),
    [
        ("vllm", "V100", "GTX 1080"),
        ("sglang", "A100", "T4"),
        ("onnxruntime", "P100", "GTX 980"),
        ("cupy", "GTX 980", "K80"),
    ],
)
def test_each_workload_has_its_oldest_card(resolve, workload, oldest_card, too_old):
    found = environment(resolve("--framework", workload, gpu=oldest_card))
    assert any(name.startswith(workload) and version for name, version in found["packages"].items())
    assert resolve("--framework", workload, gpu=too_old, code=3)["conflicts"]


def test_vllm_on_volta_says_what_holds_it_back(resolve):
    answer = resolve("--framework", "vllm", gpu="V100")
    assert environment(answer)["packages"] == {"torch": "2.10.0", "vllm": "0.19.1"}
    assert any("vllm is held back at 0.19.1" in one and "V100" in one for one in answer["warnings"])


@pytest.mark.parametrize(
    ("torch", "cupy"), [("torch==2.8.0", "cupy-cuda12x"), ("torch==2.13.0", "cupy-cuda13x")]
)
def test_cupy_takes_the_cuda_of_the_framework(resolve, torch, cupy):
    assert list(environment(resolve(*file(f"cupy>=5\n{torch}")))["packages"]) == ["torch", cupy]


@pytest.mark.parametrize("line", ["vllm", "vllm==0.2.0", "onnxruntime-gpu==1.15.0"])
def test_a_release_that_the_catalog_cannot_check_is_reported(resolve, line):
    (warning,) = resolve(*file(f"torch==2.0.1\n{line}"))["warnings"]
    assert warning.startswith("r.txt:2: the catalog ")
    assert line in warning


def test_flash_attn_avoids_the_pytorch_that_it_cannot_compile_for(resolve):
    assert environment(resolve("--package", "flash-attn"))["version"] == "2.13.0"
    refusal = resolve(*file("torch==2.14.0\nflash_attn"), code=3)
    assert "(r.txt:2) needs PyTorch <2.14" in refusal["conflicts"][0]
    assert refusal["suggestions"] == [{"packages": ["torch==2.13.0"]}]
    assert "compute capability 8.0" in resolve("--package", "flash-attn", gpu="T4", code=3)["conflicts"][0]


def test_a_package_that_compiles_gets_a_toolkit_of_the_same_major_version(resolve):
    options = file("torch==2.0.1\ndeepspeed")
    assert resolve(*options, system="ubuntu-22.04")["stack"]["toolkit"]["cuda"].startswith("11.")
    assert "nvcc of a CUDA 11 toolkit" in resolve(*options, code=3)["conflicts"][0]
