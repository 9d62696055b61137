"""Each kind of input file, as editors and other systems save it, gives the same result as a clean one."""

import codecs
from pathlib import Path

import pytest
from support.cli import write_inventory

from provision.cli.app import run

HERE = Path(__file__).parent
RESOLVE = ["resolve", "--os", "noble", "--no-index"]
FILES = {
    "requirements.txt": (
        "torch==1.13.1+cu117\ntorchvision==0.14.1+cu117\n",
        [*RESOLVE, "--gpu", "RTX 3090", "-r", "requirements.txt"],
        "PyTorch 1.13.1",
    ),
    "environment.yml": (
        "dependencies:\n  - python=3.9\n  - pytorch=1.12.1\n  - cudatoolkit=11.3\n",
        [*RESOLVE, "--gpu", "RTX 3090", "-r", "environment.yml"],
        "PyTorch 1.12.1",
    ),
    "pyproject.toml": (
        '[project]\ndependencies = ["torch==2.1.2"]\n',
        [*RESOLVE, "--gpu", "RTX 3090", "-r", "pyproject.toml"],
        "PyTorch 2.1.2",
    ),
    "catalog.toml": (
        'format = 1\n[[card]]\nname = "RTX 6090"\nids = ["7001"]\ncapability = "12.0"\nfirst_branch = 620\n',
        [*RESOLVE, "--gpu", "RTX 6090", "--catalog", "catalog.toml"],
        "driver 620",
    ),
    "lab.lock": (
        (HERE / "formats/lock-1.toml").read_text(),
        ["plan", "lab.py", "--offline"],
        "PyTorch 2.10.0",
    ),
    "saved.json": (
        (HERE / "formats/snapshot-1.json").read_text(),
        ["doctor", "--from", "saved.json"],
        "Cause uvm-not-loaded",
    ),
    "train.log": (
        (HERE / "logs/driver-library-mismatch-1.txt").read_text(),
        ["explain", "train.log"],
        "Cause driver-library-mismatch",
    ),
}
SAVED_AS = {
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blank-lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "no-last-newline": lambda text: text.rstrip().encode(),
}


@pytest.fixture
def output(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    host = 'Host("ws-01", os="debian-12", gpu=["RTX 3090", "T4"], framework="pytorch", toolkit=True)'
    write_inventory(tmp_path / "lab.py", host)

    def of(name, data):
        Path(name).write_bytes(data)
        run(FILES[name][1])
        return "".join(capsys.readouterr())

    return of


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("name", FILES)
def test_the_result_is_the_same(output, name, form):
    text, _, expected = FILES[name]
    assert expected in output(name, SAVED_AS[form](text))


def test_a_damaged_snapshot_is_named_as_one_with_its_line(output):
    said = output("saved.json", b'{"format": 1,\n"snapshots": [{"os": "cut sho')
    assert "saved.json:2: this saved snapshot is damaged" in said


def test_an_empty_log_is_not_taken_for_one_without_a_known_cause(output):
    assert "The text is empty" in output("train.log", b"\n")
