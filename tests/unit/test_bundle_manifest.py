"""A bundle's manifest and folder as bad input: each is refused before any host is asked."""

import hashlib
import json
import shutil
from datetime import UTC, datetime

import pytest
from support.cli import REPOSITORY, write_inventory

from provision.bundle import manifest
from provision.bundle.filling import opened
from provision.bundle.store import Store
from provision.cli.app import run
from provision.problems import InvalidInput

ENTRY = {"sha256": "0" * 64, "size": 1}
RELEASED = REPOSITORY / "tests/unit/formats/bundle-1.json"


@pytest.fixture
def refusal(tmp_path, capsys):
    def call(*arguments):
        inventory = write_inventory(tmp_path / "lab.py", 'Host("a", os="debian-13", gpu="T4")')
        command, *options = arguments or ("apply", "--yes", "--bundle", tmp_path)
        assert run([command, str(inventory), *map(str, options)]) == 2
        return capsys.readouterr().err

    return call


def write(folder, **fields):
    """With a checksum that is right, as someone who edits it on purpose would make."""
    now = datetime.now(UTC).isoformat()
    rest = json.dumps({"format": 1, "made": now, "indexes_from": now, **fields})[1:]
    (folder / "manifest.json").write_text(
        f'{{"checksum": "{hashlib.sha256(rest.encode()).hexdigest()}",\n{rest}'
    )


def test_a_manifest_of_format_1_opens(tmp_path):
    shutil.copy(RELEASED, tmp_path / "manifest.json")
    store = Store.open(tmp_path, "")
    assert store.manifest.systems == ["ubuntu-24.04-x86_64"]
    assert store.lock["lab"].driver.branch == 580
    manifest.write(tmp_path / "again.json", store.manifest)
    assert (tmp_path / "again.json").read_bytes() == RELEASED.read_bytes()


def test_every_changed_byte_of_a_manifest_is_refused(tmp_path):
    sound = RELEASED.read_bytes()
    for place in range(len(sound)):
        (tmp_path / "manifest.json").write_bytes(
            sound[:place] + bytes([sound[place] ^ 1]) + sound[place + 1 :]
        )
        with pytest.raises(InvalidInput, match="is damaged"):
            Store.open(tmp_path, "")


@pytest.mark.parametrize(
    "files",
    [
        *(
            {name: ENTRY}
            for name in ("../x/y", "a/../../b", "/etc/passwd", "a/.ssh", "a\\..\\b/c", "a/b c", "a/b\n")
        ),
        {"a/b": {"sha256": "../../../etc/passwd", "size": 1}},
        {"a/b": {**ENTRY, "path": "/etc/passwd"}},
    ],
)
def test_no_entry_reaches_outside_the_folder(tmp_path, refusal, files):
    write(tmp_path, files=files)
    assert "manifest.json is damaged: files" in refusal()


@pytest.mark.parametrize("text", ["", "[]", "null", '{"format": "x"}', "[" * 100_000, "\ufeff{}"])
def test_what_is_no_manifest_names_the_command_that_makes_one(tmp_path, refusal, text):
    (tmp_path / "manifest.json").write_text(text)
    assert f"run `provision bundle {tmp_path}/lab.py -o {tmp_path}`" in refusal()


def test_a_newer_format_is_neither_read_nor_replaced(tmp_path, refusal):
    write(tmp_path, format=2, anything="new")
    (tmp_path / "files").mkdir()
    before = (tmp_path / "manifest.json").read_text()
    assert "has format 2, and this provision reads 1" in refusal()
    assert "has format 2" in refusal("bundle", "--offline", "-o", tmp_path)
    assert (tmp_path / "manifest.json").read_text() == before


def test_other_mistakes_on_the_command_line(tmp_path, refusal):
    assert "none is not a folder" in refusal("plan", "--offline", "--bundle", tmp_path / "none")
    assert "holds no finished bundle" in refusal("plan", "--offline", "--bundle", tmp_path)
    (tmp_path / "files").mkdir()
    assert "contains other files and is not a bundle" in refusal("bundle", "--offline", "-o", tmp_path)
    assert "is not the name of a package" in refusal("bundle", "-o", tmp_path / "new", "--add", "a;b")
    write(tmp_path)
    assert "--bundle: cannot be combined with --offline" in refusal("plan", "--offline", "--bundle", tmp_path)


def test_a_bundle_is_not_begun_on_a_disk_that_is_too_small(tmp_path):
    with opened(tmp_path) as filling, pytest.raises(InvalidInput, match="free, and the downloads need"):
        filling.require_space(10**18)


def test_nothing_that_no_manifest_names_is_removed(tmp_path):
    (tmp_path / "files").mkdir()
    (tmp_path / "files" / ("a" * 64)).write_text("kept")
    (tmp_path / "manifest.json").write_text("of another program")
    with opened(tmp_path) as filling:
        filling.finish()
    assert (tmp_path / "files" / ("a" * 64)).read_text() == "kept"
    assert (tmp_path / "manifest.damaged").read_text() == "of another program"
