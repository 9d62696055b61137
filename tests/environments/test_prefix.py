"""`prefix=` keeps the environments on another disk."""

import pytest
from support.stacks import WITH_EXTRA

FIELDS = f'{WITH_EXTRA}, prefix="/data/provision/"'
MOUNT = "mkdir /data; mount -t tmpfs -o mode=755,size=12g none /data"
IMPORT = "/opt/provision/envs/pytorch/bin/python -c 'import torch; print(torch.__file__)'"


@pytest.fixture
def machine(start, host_with_extra):
    return start(host_with_extra)


def test_a_new_host_builds_there_and_uninstall_leaves_the_disk_empty(start, gpu_host):
    machine = start(gpu_host)
    machine.run(MOUNT)
    result = machine.provision("apply", FIELDS, "--yes").expect(0, "verified")
    assert result.steps[0] == "Link /opt/provision to /data/provision"
    assert machine.run(IMPORT, "student").startswith("/data/provision/generations/pytorch/1/")
    machine.provision("plan", FIELDS, "--check").expect(0, "converged")
    machine.provision("uninstall", FIELDS, "--yes").expect(0)
    assert machine.run("find /data /opt -mindepth 1") == ""


def test_environments_move_once_nobody_uses_them_and_need_no_rebuild(machine):
    python = "/opt/provision/envs/pytorch/bin/python"
    machine.run(f"{MOUNT}; systemd-run --unit=job {python} -c 'import time; time.sleep(600)'; sleep 1")
    error = machine.provision("apply", FIELDS, "--yes").expect(4, "busy").host["error"]
    assert "the environments are to be moved" in error
    machine.run("systemctl stop job")
    result = machine.provision("apply", FIELDS, "--yes").expect(0, "verified")
    assert result.steps == ["Move /opt/provision to /data/provision"]
    assert machine.run(IMPORT, "student").startswith("/data/provision/")
    assert machine.run("ls /opt") == "provision"

    machine.run("umount /data")
    assert (
        "Is its disk mounted?" in machine.provision("plan", FIELDS).expect(3, "refused").host["conflicts"][0]
    )


def test_a_folder_that_is_missing_taken_or_open_to_others_is_refused(machine):
    for preparation, words in [
        (":", "/data does not exist"),
        ("mkdir -p /data/provision/thesis", "/data/provision is not empty"),
        ("rm -r /data/provision; chown student /data", "/data is writable by users other than root"),
    ]:
        machine.run(preparation)
        assert words in machine.provision("apply", FIELDS, "--yes").expect(3, "refused").host["conflicts"][0]
