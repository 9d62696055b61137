"""A second run of `bundle` never makes a bundle worse, and a bundle changes no choice that was made."""

import shutil

import pytest
from support.cli import provision, write_inventory
from support.ubuntu import T4

BARE = "--without-gpu"


@pytest.fixture
def machine(start, ubuntu, mirror, upstream):
    shutil.copytree(mirror.folder / "ubuntu", upstream.folder / "ubuntu")
    upstream.isolate(machine := start(ubuntu), mirror)
    return machine


def content(bundle):
    return (bundle.folder / "manifest.json").read_text(), {p.name for p in bundle.folder.glob("files/*")}


def publish_again(upstream):
    release = upstream.folder / "ubuntu/dists/noble/InRelease"
    release.write_text(
        release.read_text().replace(
            "BEGIN PGP SIGNATURE-----\n", "BEGIN PGP SIGNATURE-----\nComment: later\n"
        )
    )
    return release


def test_a_failed_run_leaves_the_bundle_as_it_was(machine, bundle, upstream):
    bundle.make(machine, T4, BARE).expect(0, "bundled")
    manifest, files = content(bundle)
    release = publish_again(upstream)
    whole = release.read_text()
    # As on a mirror that is being synchronised: the index that InRelease names has not arrived.
    release.write_text(whole.replace(bundle.path_of("/main/binary-amd64/Packages").name, "0" * 64))
    failed = bundle.make(machine, T4, BARE).expect(3, "refused")
    assert "hash or size is wrong" in failed.host["conflicts"][0]
    assert "The earlier bundle stays in use" in failed.stderr
    assert content(bundle)[0] == manifest and content(bundle)[1] >= files
    bundle.run("plan", machine, T4, BARE).expect(0, "changes")
    release.write_text(whole)
    bundle.make(machine, T4, BARE).expect(0, "bundled")
    assert len(content(bundle)[1]) == len(files)
    bundle.run("plan", machine, T4, BARE).expect(0, "changes")


def test_a_copy_that_lost_its_manifest_or_its_files_is_completed(machine, bundle, upstream):
    bundle.make(machine, T4, BARE).expect(0, "bundled")
    files = content(bundle)[1]
    (bundle.folder / "manifest.json").unlink()
    assert "not finished" in bundle.make(machine, f"{T4}, driver=340", BARE).stderr
    assert {path.name for path in bundle.folder.glob("files/*")} == files
    bundle.make(machine, T4, BARE).expect(0, "bundled")
    assert not [path for path, *_ in upstream.sent if path.endswith(".deb")]
    shutil.rmtree(bundle.folder / "files")
    bundle.make(machine, T4, BARE).expect(0, "bundled")
    assert content(bundle)[1] == files


def test_newer_indexes_name_the_hosts_that_a_run_left_out(machine, bundle, upstream, tmp_path):
    hosts = (f'Host("{name}", connection=SSH(**{machine.connection.model_dump()!r}), {T4})' for name in "ab")
    inventory = write_inventory(tmp_path / "two.py", *hosts, preamble=machine.preamble)
    command = ("bundle", inventory, "-o", bundle.folder, BARE, "--limit")
    provision(*command, "a").expect(0)
    assert "left out" not in provision(*command, "b").expect(0).stderr
    publish_again(upstream)
    assert "this run left out a." in " ".join(provision(*command, "b").expect(0).stderr.split())


def test_an_offline_bundle_keeps_the_driver_that_a_host_has(start, ubuntu, mirror, upstream, bundle):
    upstream.offer(mirror.folder)
    (machine := start(ubuntu)).prepare(f"{T4}, driver=595").expect(0)
    upstream.isolate(machine, mirror)
    fields, archive = f'os="noble", {T4}', {"PROVISION_ARCHIVE_UBUNTU": f"{upstream.address}/ubuntu"}
    bundle.make(machine, fields, "--offline", env=archive).expect(0, "bundled")
    assert any("libnvidia-compute-580" in name for name in bundle.files)
    assert bundle.run("plan", machine, fields, BARE).expect(0, "converged").steps == []
