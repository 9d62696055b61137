"""The lock, with the real uv on an index of stand-in wheels."""

import contextlib
import json
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cli import REPOSITORY, write_inventory
from support.repositories.wheels import add_torch, add_wheel
from support.snapshots import snapshot, solved

from provision.cli.app import run
from provision.problems import InvalidInput
from provision.solver import Driver
from provision.solver.lock.file import lock_text, parse_lock, read_lock, update_lock
from provision.solver.locked import LockedHost

pytestmark = pytest.mark.subprocess

FORMAT_1 = (REPOSITORY / "tests/unit/formats/lock-1.toml").read_text()


class Lab:
    def __init__(self, folder, capsys):
        self.index, self.path, self.lock, self.capsys = (
            folder / "index",
            folder / "lab.py",
            folder / "lab.lock",
            capsys,
        )
        for version in ("2.9.1", "2.10.0"):
            add_torch(self.index, version, "12.8")
        for name, version in [("nvidia-cudnn-cu12", "9.10.2.21"), ("numpy", "2.3.0"), ("extra", "1.0")]:
            add_wheel(self.index, name, version)
        self.write()

    def write(self, names="ab", system="debian-12", gpu="T4", framework='"pytorch==2.9"'):
        hosts = (f'Host("{name}", os="{system}", gpu="{gpu}", framework={framework})' for name in names)
        write_inventory(self.path, *hosts, preamble=f'mirrors = Mirrors(python_index="file://{self.index}")')

    def run(self, command, *options, code=0):
        assert run([command, str(self.path), "--offline", "--json", *options]) == code
        return json.loads(self.capsys.readouterr().out)

    def pins(self, host):
        return [str(pin) for pin in read_lock(self.lock)[host].environments["pytorch"].packages.pins]


@pytest.fixture
def lab(tmp_path, capsys):
    made = Lab(tmp_path, capsys)
    assert {host["status"] for host in made.run("lock")["hosts"]} == {"locked"}
    return made


def test_it_holds_the_stack_and_hashed_packages_once_and_no_address(lab):
    document = tomllib.loads(lab.lock.read_text())
    assert document["hosts"]["a"]["driver"] == {
        "branch": 535,
        "flavor": "proprietary",
        "source": "distribution",
    }
    (packages,) = document["packages"].values()
    assert packages["sha256"]["numpy==2.3.0"][0] in (lab.index / "numpy/index.html").read_text()
    assert "://" not in lab.lock.read_text()


def test_nothing_moves_until_upgrade_which_respects_limit(lab):
    before = lab.lock.read_text()
    add_wheel(lab.index, "numpy", "2.4.0")
    lab.write(framework='"pytorch<2.11"')
    lab.run("lock")
    assert lab.lock.read_text() == before
    assert (
        "from PyTorch 2.9.1 to PyTorch 2.10.0"
        in lab.run("lock", "--upgrade", "--limit", "b")["hosts"][0]["moved"][0]
    )
    assert lab.pins("a") == ["numpy==2.3.0", "nvidia-cudnn-cu12==9.10.2.21", "torch==2.9.1"]
    assert lab.pins("b") == ["numpy==2.4.0", "nvidia-cudnn-cu12==9.10.2.21", "torch==2.10.0"]


def test_one_more_package_leaves_the_others_where_they_are(lab):
    add_wheel(lab.index, "numpy", "2.4.0")
    lab.write(framework='PyTorch("2.9", packages="extra")')
    assert lab.run("plan")["hosts"][0]["moved"] == ["the environment pytorch has other requirements"]
    lab.run("lock")
    assert lab.pins("a")[:2] == ["extra==1.0", "numpy==2.3.0"]


def test_a_host_that_left_the_inventory_goes_unless_the_run_is_limited(lab):
    lab.write(names="a")
    lab.run("lock", "--limit", "a")
    assert set(read_lock(lab.lock)) == {"a", "b"}
    lab.run("lock")
    assert set(read_lock(lab.lock)) == {"a"}


def test_a_failure_keeps_the_old_entry(lab):
    before = lab.lock.read_text()
    lab.write(framework='PyTorch("2.9", packages="nowhere")')
    assert "nowhere" in lab.run("lock", code=3)["hosts"][0]["conflicts"][0]
    assert lab.lock.read_text() == before


def test_a_new_system_keeps_every_layer_that_still_fits(lab):
    lab.write(system="debian-13", framework='"pytorch"')
    host = lab.run("plan")["hosts"][0]
    assert (host["moved"], host["stack"]["environments"][0]["python"]) == ([], "3.11")
    assert "from debian-12 to debian-13. The locked stack still fits" in host["warnings"][0]


def test_a_new_card_moves_only_what_must_move(lab):
    lab.write(gpu="GTX 1080", framework='"pytorch"')
    host = lab.run("plan")["hosts"][0]
    assert host["moved"] == [
        "the environment pytorch goes from CUDA 12.8 to CUDA 12.6 and goes from cuDNN 9.10.2.21 to cuDNN "
        "9.10.2"
    ]
    assert "the cards have changed from Tesla T4 to GeForce GTX 1080" in host["warnings"][0]


def test_the_driver_that_a_release_upgrade_brought_is_kept():
    locked = LockedHost("debian-11", ("Tesla T4",), Driver(470, "proprietary", "distribution"))
    assert solved(snapshot("debian-12-vm"), locked=locked, toolkit=False).target.stack.driver.branch == 535
    same_system = solved(snapshot("debian-12-vm"), locked=replace(locked, os="debian-12"), toolkit=False)
    assert same_system.target.stack.driver.branch == 470


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("format = 1", "format = 3", "needs a newer version of provision"),
        ("format = 1", "<<<<<<< HEAD", "not TOML"),
        ('"numpy==2.3.0"', '"--index-url=x==1"', "pattern"),
        ('packages = "pytorch', 'packages = "gone', "there is no [packages."),
    ],
)
def test_a_bad_lock_stops_every_command_and_is_left_alone(lab, old, new, words):
    lab.lock.write_text(damaged := lab.lock.read_text().replace(old, new))
    for command in ("plan", "lock"):
        assert words in lab.run(command, code=2)["errors"][0]["message"]
    assert lab.lock.read_text() == damaged


@given(st.integers(0, len(FORMAT_1)), st.integers(0, 40), st.text(max_size=6))
def test_a_garbled_lock_gives_a_lock_or_its_error(start, length, noise):
    with contextlib.suppress(InvalidInput):
        lock = parse_lock(FORMAT_1[:start] + noise + FORMAT_1[start + length :], "lock")
        assert parse_lock(lock_text(lock), "lock").keys() == lock.keys()


def test_writers_at_once_lose_nothing_and_leave_no_litter(tmp_path):
    entry = LockedHost("debian-12", ("Tesla T4",), None)
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(
                lambda n: update_lock(tmp_path / "a.lock", lambda lock: {**lock, f"h{n}": entry}), range(24)
            )
        )
    assert len(read_lock(tmp_path / "a.lock")) == 24
    assert [path.name for path in tmp_path.iterdir()] == ["a.lock"]


def test_a_write_that_fails_leaves_the_old_file(lab, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = lab.lock.read_text()
    monkeypatch.setattr("os.fsync", full)
    lab.write(names="a")
    assert "No space left" in lab.run("lock", code=2)["errors"][0]["message"]
    assert lab.lock.read_text() == before
