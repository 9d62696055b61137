"""Environments from a bundle: wheels, source packages, and transfers that are cut."""

import json
import os
import re
import shutil
import subprocess
from urllib.parse import unquote

import pytest
from support.cli import provision, write_inventory
from support.repositories.wheels import add_source, add_wheel
from support.stacks import WITH_EXTRA

PYTHON = "/opt/provision/envs/pytorch/bin/python"
slow = pytest.mark.slow


@pytest.fixture
def isolated(start, gpu_host, upstream, wheels):
    shutil.copytree(wheels / "simple", upstream.folder / "simple")

    def make():
        (machine := start(gpu_host)).run(f"rm -r {wheels}")
        machine.preamble = f'mirrors = Mirrors(python_index="{upstream.address}/simple")'
        return machine

    return make


def with_packages(*names):
    return f'framework=Environment("pytorch", packages={["torch==2.10.0", *names]!r}), user="student"'


def bytes_sent(result):
    return sum(map(int, re.findall(r"^.*Sending (\d+) bytes", result.log, re.MULTILINE)))


def test_an_environment_is_built_and_a_rebuild_is_sent_only_the_new_wheel(isolated, bundle):
    machine = isolated()
    bundle.make(machine, WITH_EXTRA).expect(0, "bundled")
    bundle.change_a_byte("/torch-")
    assert "damaged or missing: torch-2.10.0" in bundle.refusal(machine, WITH_EXTRA)
    bundle.make(machine, WITH_EXTRA).expect(0, "bundled")
    bundle.converge(machine, WITH_EXTRA, status="verified")

    more = WITH_EXTRA.replace('"extra"', '["extra", "added"]')
    assert "The bundle lacks the packages of the environment pytorch" in bundle.refusal(machine, more)
    bundle.make(machine, more).expect(0, "bundled")
    result = bundle.converge(machine, more, status="verified")
    assert bytes_sent(result) == bundle.path_of("/added-").stat().st_size
    machine.provision("uninstall", more, "--yes").expect(0, "uninstalled")
    assert machine.run("ls -d /opt/provision /var/lib/provision 2>/dev/null || :") == ""


def test_a_host_that_was_added_since_is_served_like_the_others(isolated, bundle, tmp_path):
    bundle.make(machine := isolated(), WITH_EXTRA).expect(0, "bundled")
    added = f'Host("added", connection=SSH(**{machine.connection.model_dump()!r}), {WITH_EXTRA})'
    inventory = write_inventory(tmp_path / "later.py", added, preamble=machine.preamble)
    planned = provision("plan", inventory, "--bundle", bundle.folder).expect(0)
    megabytes = int(re.search(r"at most (\d+) MB is copied", planned.stdout)[1])
    assert megabytes >= bundle.path_of("/uv-").stat().st_size // 10**6
    provision("apply", inventory, "--bundle", bundle.folder, "--yes", "--json").expect(0, "verified")


def test_a_download_and_a_transfer_that_are_cut_both_go_on(isolated, bundle, upstream):
    machine, fields = isolated(), with_packages("large")
    add_wheel(
        upstream.folder / "simple", "large", "1.0", {"large.py": "", "large.bin": os.urandom(6 * 10**6)}
    )
    machine.provision("lock", fields).expect(0, "locked")
    upstream.cut_after = {"large-1.0": 10**6}
    assert "Run the command again" in bundle.make(machine, fields).expect(1, "failed").host["error"]
    upstream.cut_after = {}
    bundle.make(machine, fields).expect(0, "bundled")
    size = bundle.path_of("/large-").stat().st_size
    assert [(start, count) for path, start, count in upstream.sent] == [(10**6, size - 10**6)]

    # It ends the connection in the middle of that file, once.
    cutting = """#!/bin/sh
        [ "$2" -gt 5000000 ] 2>/dev/null || exec /usr/bin/head "$@"
        rm "$0"; /usr/bin/head -c 2000000; pkill -f '^sshd: .*@notty'"""
    machine.write("/usr/local/bin/head", cutting, 0o755)
    assert "connection was lost" in bundle.run("apply", machine, fields).expect(1, "failed").host["error"]
    result = bundle.converge(machine, fields, status="verified")
    assert size - 2 * 10**6 <= bytes_sent(result) < size - 10**6


def test_a_source_package_is_built_once_for_hosts_that_are_alike(isolated, bundle, upstream, tmp_path):
    machines = [isolated(), isolated()]
    add_source(upstream.folder / "simple", "unique", "1.0", "import uuid; text = f'ID = {uuid.uuid4().int}'")
    hosts = (
        f'Host("node-{n}", connection=SSH(**{machine.connection.model_dump()!r}), {with_packages("unique")})'
        for n, machine in enumerate(machines)
    )
    inventory = write_inventory(tmp_path / "lab.py", *hosts, preamble=machines[0].preamble)
    provision("bundle", inventory, "-o", bundle.folder).expect(0)
    upstream.is_up = False
    cache = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    result = provision("apply", inventory, "--bundle", bundle.folder, "--yes", "--json", env=cache).expect(0)
    assert [host["status"] for host in json.loads(result.stdout)["hosts"]] == ["verified"] * 2
    assert len({machine.run(f"{PYTHON} -c 'import unique; print(unique.ID)'") for machine in machines}) == 1


@slow
def test_a_package_from_git_comes_with_the_tools_that_build_it(isolated, bundle, upstream, tmp_path):
    machine, index, project = isolated(), upstream.folder / "simple", tmp_path / "project"
    add_source(tmp_path, "fromgit", "1.0", "import tool; text = f'BY = {tool.NAME!r}'")
    add_wheel(index, "tool", "1.0", {"tool.py": "NAME = 'the tool'"})
    shutil.unpack_archive(tmp_path / "fromgit/fromgit-1.0.tar.gz", project)
    settings = project / "fromgit-1.0/pyproject.toml"
    settings.write_text(settings.read_text().replace("requires = []", 'requires = ["tool"]'))
    script = (
        "git init -q; git add .; git -c user.name=lab -c user.email=lab@lab.test commit -qm first; git tag v1"
    )
    served = upstream.folder / "project.git"
    script += f"; git clone -q --bare . {served}; git -C {served} update-server-info"
    subprocess.run(["sh", "-ec", script], cwd=project, check=True)
    fields = with_packages(f"fromgit @ git+{upstream.address}/project.git@v1#subdirectory=fromgit-1.0")
    machine.run("ln -s /bin/false /usr/bin/git")
    bundle.make(machine, fields).expect(0, "bundled")
    bundle.converge(machine, fields, status="verified")
    assert machine.run(f"{PYTHON} -c 'import fromgit; print(fromgit.BY)'") == "the tool"


@slow
def test_a_python_is_bundled_under_the_name_that_uv_asks_for_and_its_hash_is_checked_on_the_host(
    isolated, bundle, upstream
):
    machine, fields = isolated(), f'{WITH_EXTRA}, python="3.12"'
    machine.preamble = machine.preamble.replace("(", f'(python_builds="{upstream.address}/pythons", ')
    error = bundle.make(machine, fields).expect(1, "failed").host["error"]
    path = re.search(r"/pythons/\d+/cpython-3\.12\.\S+-x86_64-unknown-linux-gnu\S+", error)[0]
    (file := upstream.folder / unquote(path).lstrip("/")).parent.mkdir(parents=True)
    shutil.copy(upstream.folder / "simple/extension/extension-1.0.tar.gz", file)
    bundle.make(machine, fields).expect(0, "bundled")
    assert "Hash mismatch for `cpython-3.12" in bundle.run("apply", machine, fields).expect(1).host["error"]
