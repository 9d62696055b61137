"""The real apt, dnf 4 and dnf5 install from a bundle, on hosts that reach no mirror."""

import hashlib
import re
import shlex
import shutil
import tempfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from support import el, fedora
from support.repositories.mirror import cached_mirror
from support.repositories.packages import Key
from support.ubuntu import T4, installed

from provision.bundle import manifest

BARE = "--without-gpu"
slow = pytest.mark.slow


@pytest.fixture
def isolated(start, upstream, mirror):
    def make(image, mirror=mirror):
        if not any(upstream.folder.iterdir()):
            upstream.offer(mirror.folder)
        upstream.isolate(machine := start(image), mirror)
        return machine

    return make


@pytest.fixture
def machine(isolated, ubuntu):
    return isolated(ubuntu)


@pytest.fixture
def el_mirror():
    return replace(cached_mirror(el.enterprise_linux), origins=el.ORIGINS)


def own_sources(machine):
    folders = "/etc/apt/sources.list.d /var/lib/apt/lists /etc/yum.repos.d"
    return machine.run(f"find {folders} -type f ! -name 'provision-*' -exec cksum {{}} + 2>/dev/null | sort")


def test_nvidias_driver_toolkit_and_cudnn_come_from_a_bundle(machine, bundle):
    fields, before = 'gpu="T4", driver=620, cuda="13.5", cudnn="9.28", toolkit=True', own_sources(machine)
    unchanged = machine.fingerprint()
    made = bundle.make(machine, fields, BARE).expect(0, "bundled")
    assert re.search(r"To download: \d+ kB, in \d+ files", made.stderr)
    planned = bundle.run("plan", machine, fields, BARE).expect(0, "changes")
    assert (planned.steps[0], machine.fingerprint()) == ("Copy files from the bundle", unchanged)
    assert "The bundle was made today" in planned.stderr
    bundle.converge(machine, fields, BARE)
    assert installed(machine, "nvidia-dkms") == {"nvidia-dkms-open": "620.70.06-1"}
    assert machine.run("ls /opt/provision/cuda/13.5/include/cudnn.h")
    assert own_sources(machine) == before
    assert "bundle" not in machine.run("cat /etc/apt/sources.list.d/*")


def test_a_changed_byte_is_refused_and_a_second_run_fetches_only_that_file(machine, bundle, upstream):
    bundle.make(machine, T4, BARE).expect(0, "bundled")
    bundle.change_a_byte("/libnvidia-compute")
    said = bundle.refusal(machine, T4, BARE)
    assert "damaged or missing: libnvidia-compute" in said
    assert f"-o {bundle.folder} --without-gpu`" in said
    bundle.make(machine, T4, BARE).expect(0, "bundled")
    assert [path.split("/")[-1].split("_")[0] for path, *_ in upstream.sent] == [
        "InRelease",
        "libnvidia-compute-580",
    ]
    bundle.converge(machine, T4, BARE)


@slow
def test_the_host_still_checks_signatures_and_hashes_if_the_manifest_is_forged_too(machine, bundle):
    bundle.make(machine, T4, BARE).expect(0, "bundled")
    forged = manifest.read(bundle.folder / "manifest.json")
    (name,) = (name for name in forged.files if name.endswith("InRelease"))
    data = bundle.path_of(name).read_bytes().replace(b"Codename: noble", b"Codename: noble\nLabel: x")
    forged.files[name] = manifest.Entry(sha256=hashlib.sha256(data).hexdigest(), size=len(data))
    (bundle.folder / "files" / forged.files[name].sha256).write_bytes(data)
    manifest.write(bundle.folder / "manifest.json", forged)
    assert "BADSIG" in bundle.refusal(machine, T4, BARE)


def test_an_offline_bundle_names_the_command_that_adds_what_a_hosts_kernel_needs(machine, bundle, upstream):
    fields, archive = f'os="noble", {T4}', {"PROVISION_ARCHIVE_UBUNTU": f"{upstream.address}/ubuntu"}
    bundle.make(machine, fields, "--offline", env=archive).expect(0, "bundled")
    said = bundle.refusal(machine, fields, BARE)
    assert "It was made for another kernel" in said
    bundle.make(machine, fields, *shlex.split(said.split("`")[1])[5:], env=archive).expect(0, "bundled")
    bundle.converge(machine, fields, BARE)


@slow
@pytest.mark.parametrize(("days_in_the_bundle", "installs"), [(30, True), (0, False)])
def test_an_index_that_has_expired_in_the_bundle_installs_but_not_one_that_had_before(
    start, ubuntu, mirror, upstream, bundle, days_in_the_bundle, installs
):
    shutil.copytree(mirror.folder / "ubuntu", upstream.folder / "ubuntu")
    release, now = upstream.folder / "ubuntu/dists/noble/InRelease", datetime.now(UTC)
    signed, until = (format_datetime(now - timedelta(days=days), usegmt=True) for days in (32, 25))
    text = release.read_text().split("\n\n")[1].partition("-----BEGIN")[0]
    with tempfile.TemporaryDirectory() as keyring:
        key = Key(keyring)
        release.write_bytes(
            key.sign(re.sub("Date: .*", f"Date: {signed}\nValid-Until: {until}", text).encode())
        )
        key.close()
    upstream.isolate(machine := start(ubuntu), mirror)
    machine.write("/etc/ubuntu-archive.asc", key.public)
    machine.write("/etc/apt/apt.conf.d/99dates", 'Acquire::Check-Date "false";')
    bundle.make(machine, T4, BARE).expect(0, "bundled")
    machine.write(
        "/etc/apt/apt.conf.d/99dates", 'Acquire::Check-Date "true"; Acquire::Check-Valid-Until "true";'
    )
    made = now - timedelta(days=days_in_the_bundle)
    aged = manifest.read(bundle.folder / "manifest.json").model_copy(
        update={"made": made, "indexes_from": made}
    )
    manifest.write(bundle.folder / "manifest.json", aged)
    if installs:
        assert "was made 30 days ago" in bundle.converge(machine, T4, BARE).stderr
    else:
        assert "is expired" in bundle.refusal(machine, T4, BARE)


@slow
def test_a_change_of_branch_from_a_bundle_can_be_rolled_back(isolated, ubuntu_with_580, bundle):
    machine, fields = isolated(ubuntu_with_580), f"{T4}, driver=595"
    machine.run("apt-get clean")
    bundle.make(machine, fields, BARE).expect(0, "bundled")
    bundle.converge(machine, fields, BARE)
    machine.provision("apply", T4, "--yes", BARE, "--rollback").expect(0, "installed")
    assert list(installed(machine, "libnvidia-compute")) == ["libnvidia-compute-580"]


@slow
def test_a_deleted_library_is_restored_from_a_bundle(isolated, ubuntu_with_580, bundle):
    machine = isolated(ubuntu_with_580)
    machine.run("apt-get clean; rm /usr/lib/x86_64-linux-gnu/libcuda.so.580.*")
    bundle.make(machine, T4, BARE).expect(0, "bundled")
    bundle.converge(machine, T4, BARE)
    assert machine.diagnosis().causes == []


def test_el_9_converges_from_a_bundle_with_its_streams(isolated, rocky_9, el_mirror, bundle):
    machine = isolated(rocky_9, el_mirror)
    before = own_sources(machine)
    bundle.make(machine, el.BRANCH_580, BARE).expect(0, "bundled")
    bundle.run("plan", machine, el.BRANCH_580, BARE, login="student").expect(0, "changes")
    bundle.converge(machine, el.BRANCH_580, BARE)
    assert machine.module(el.RELEASE[9])[0] == "580.178.04"
    assert own_sources(machine) == before


@slow
def test_an_older_minor_release_gets_the_vaults_headers_from_a_bundle(
    start, el_without_release, el_mirror, bundle
):
    el.install_system(machine := start(el_without_release), "rocky", "9.6")
    bundle.upstream.offer(el_mirror.folder)
    bundle.upstream.isolate(machine, el_mirror)
    bundle.make(machine, el.BRANCH_580, BARE).expect(0, "bundled")
    bundle.converge(machine, el.BRANCH_580, BARE)
    assert "el9_6" in machine.run("rpm -q kernel-devel")


@slow
def test_an_offline_bundle_serves_el_9_and_no_other_system(
    isolated, rocky_9, ubuntu, el_mirror, mirror, bundle
):
    machine, fields = isolated(rocky_9, el_mirror), f'os="rocky-9", {el.BRANCH_580}'
    for name in ("BaseOS", "AppStream"):
        (folder := bundle.upstream.folder / f"rocky/9/{name}/x86_64").mkdir(parents=True)
        (folder / "os").symlink_to(el_mirror.folder / "el9" / name.lower())
    archive = {"PROVISION_ARCHIVE_ROCKY": f"{bundle.upstream.address}/rocky"}
    bundle.make(machine, fields, "--offline", env=archive).expect(0, "bundled")
    bundle.converge(machine, fields, BARE)
    said = bundle.refusal(isolated(ubuntu), T4, BARE)
    assert "was made for rocky-9-x86_64, and this host is ubuntu-24.04-x86_64" in said


@slow
@pytest.mark.parametrize("options", [[BARE], ["--offline"]])
def test_fedora_converges_from_a_bundle(isolated, request, mirror, bundle, options):
    machine = isolated(request.getfixturevalue("fedora"))
    (folder := bundle.upstream.folder / "linux/releases/44/Everything/x86_64").mkdir(parents=True)
    (folder / "os").symlink_to(mirror.folder / "fedora")
    archive = {"PROVISION_ARCHIVE_FEDORA": f"{bundle.upstream.address}/linux"}
    bundle.make(machine, fedora.RTX, *options, env=archive).expect(0, "bundled")
    if "--offline" in options:
        said = bundle.refusal(machine, fedora.RTX, BARE)
        bundle.make(machine, fedora.RTX, *shlex.split(said.split("`")[1])[5:], env=archive).expect(
            0, "bundled"
        )
    bundle.converge(machine, fedora.RTX, BARE)
    assert machine.module(fedora.RELEASE)[0] == "615.78.08"


@slow
def test_a_mistyped_added_package_is_an_error_and_the_rest_is_kept(machine, bundle):
    made = bundle.make(machine, T4, BARE, "--add", "linux-haeders-generic").expect(2)
    assert "the bundle was written without linux-haeders-generic" in made.stderr
    bundle.converge(machine, T4, BARE)


@slow
def test_a_mistyped_added_package_is_named_although_a_download_failed(machine, bundle, upstream):
    upstream.cut_after = {".deb": 10}
    made = bundle.make(machine, T4, BARE, "--add", "linux-haeders-generic").expect(1, "failed")
    assert "--add: linux-haeders-generic was not found" in made.stderr
