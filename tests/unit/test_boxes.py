"""`provision box` with a published image, which is served on loopback. tests/vm boots such a box."""

import hashlib
import lzma
import shutil
from urllib.parse import urlsplit

import pytest
from support.web import served

from provision.cli.app import run
from provision.testbed.boxes import choice
from provision.testbed.boxes.choice import published_image

CONTENT = bytes(10240)  # an empty tar archive
NAME = "Fedora-Cloud-44.box"
SHA256, SHA512 = hashlib.sha256(CONTENT).hexdigest(), hashlib.sha512(CONTENT).hexdigest()
OTHER = "0" * 64


@pytest.fixture
def box(tmp_path, monkeypatch, capsys):
    """Runs the command with this text as the published list of checksums."""
    site, work = tmp_path / "site", tmp_path / "work"
    for folder in (site, work):
        folder.mkdir()
    (site / NAME).write_bytes(CONTENT)
    monkeypatch.chdir(work)

    def call(checksums, *options, system="fedora-44", code=0):
        (site / "SUMS").write_bytes(checksums.encode())
        assert run(["box", system, "--output", "new.box", *options]) == code
        assert [file.read_bytes() for file in work.iterdir()] == ([] if code else [CONTENT])
        return " ".join(capsys.readouterr().err.split())

    with served(site) as address:
        row = {"libvirt": f"{address}/{NAME}", "checksums": f"{address}/SUMS"}
        monkeypatch.setattr(choice, "_table", lambda part: {"fedora-44": row})
        yield call


@pytest.mark.parametrize(
    "checksums",
    [
        f"{OTHER}  old-{NAME}\n{OTHER}  {NAME}.json\n{SHA512}  {NAME}\n",
        f"{SHA256} *{NAME}\n",
        f"-----BEGIN PGP SIGNED MESSAGE-----\n\n# {NAME}: 5 bytes\nSHA256 ({NAME}) = {SHA256}\n",
        f"\ufeff{SHA256.upper()}\t./{NAME}\r\n\r\n",
    ],
    ids=["as Debian", "as Ubuntu", "as Fedora", "saved on Windows"],
)
def test_the_published_checksum_is_found_in_its_list(box, checksums):
    assert "comparing its checksum" in box(checksums)


@pytest.mark.parametrize(
    "checksum", [SHA256, f"SHA512:{SHA512.upper()}", f"{SHA256}  {NAME}", "../site/SUMS"]
)
def test_a_file_of_the_users_own_is_taken_with_its_checksum(box, checksum):
    options = "--image", f"../site/{NAME}", "--checksum", checksum
    assert NAME in box(f"{SHA256}  {NAME}", *options, system="windows-11")


@pytest.mark.parametrize(
    ("checksums", "options", "code", "words"),
    [
        (f"{OTHER}  {NAME}", [], 1, f"wrong checksum, and was discarded. Expected {OTHER} Found {SHA256}"),
        (f"{SHA256}  {NAME}", ["--checksum", OTHER], 1, "wrong checksum"),
        (f"{SHA256}  another.box", [], 1, f"lists no SHA-256 or SHA-512 checksum for {NAME}"),
        ("", ["--checksum", SHA256[:32]], 1, "but this has 32"),
        (
            "",
            ["--image", "http://127.0.0.1:1/a.box", "--checksum", OTHER],
            1,
            "refused --image and --checksum",
        ),
        ("", ["--image", "absent.box", "--checksum", OTHER], 1, "absent.box could not be fetched"),
        ("", ["--image", "http://me:pw@127.0.0.1:1/a.box", "--checksum", OTHER], 1, "with a login"),
        ("", ["--image", "a.box"], 2, "add --checksum"),
        ("", ["--script", "../site/SUMS"], 2, "takes no script"),
    ],
)
def test_a_refused_image_leaves_no_file(box, checksums, options, code, words):
    assert words in box(checksums, *options, code=code)


@pytest.mark.subprocess
@pytest.mark.parametrize(
    ("name", "words"), [("a.box", "is not a Vagrant box"), ("a.qcow2.xz", "unpack it first")]
)
def test_a_file_of_another_kind_is_refused_although_its_checksum_fits(box, tmp_path, name, words):
    if not (name.endswith(".box") or shutil.which("qemu-img")):
        pytest.skip("it needs qemu-img")
    (tmp_path / name).write_bytes(content := lzma.compress(b"<html>"))
    options = "--image", str(tmp_path / name), "--checksum", hashlib.sha256(content).hexdigest()
    assert words in box("", *options, code=1)


def test_for_windows_it_says_how_to_supply_a_box(box):
    assert "vagrant box add --name provision-windows-11 FILE" in box("", system="windows-11", code=2)


@pytest.mark.parametrize("provider", ["libvirt", "virtualbox"])
def test_every_released_linux_has_an_image_and_checksums_at_its_distributions_address(catalog, provider):
    domains = {"debian": ".debian.org", "ubuntu": ".ubuntu.com", "fedora": ".fedoraproject.org"}
    for system in catalog.systems.values():
        if system.family in domains and system.id != "fedora-45" and not system.is_derivative:
            image = published_image(system, provider)
            for address in map(urlsplit, (image.source, image.checksum)):
                assert address.scheme == "https" and address.hostname.endswith(domains[system.family])
            assert system.id.partition("-")[2] in image.file_name
