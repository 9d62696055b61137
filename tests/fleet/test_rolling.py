"""Rollouts, busy hosts and status, on two real containers with stand-in packages and cards."""

import json
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.cli import COMMAND, provision, write_inventory
from support.stacks import FEIGN_COMPILERS
from support.ubuntu import installed, offer

from provision.testbed.access import free_port, ssh_command

FIELDS = 'gpu="T4", toolkit=False, driver=595'
UPGRADE = ("--yes", "--reboot", "--upgrade-driver")


@pytest.fixture
def machine(start, ubuntu_with_cards):
    return start(ubuntu_with_cards)


@pytest.fixture
def pair(start, ubuntu_with_cards):
    return start(ubuntu_with_cards), start(ubuntu_with_cards)


def inventory_of(*machines, more=()):
    hosts = (
        f'Host("ws-{number}", connection=SSH(**{machine.connection.model_dump()!r}), {FIELDS})'
        for number, machine in enumerate(machines, 1)
    )
    return write_inventory(machines[0].folder / "lab.py", *hosts, *more, preamble=machines[0].preamble)


def hosts(result):
    return json.loads(result.stdout)["hosts"]


def driver_of(machine):
    return installed(machine, "libnvidia-compute")["libnvidia-compute-595"].partition("-")[0]


@contextmanager
def running(machine, command, *ssh_options):
    words = [*ssh_command(machine.connection)[:-1], *ssh_options, machine.connection.host]
    with subprocess.Popen([*words, command], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        try:
            yield
        finally:
            process.communicate(b"\n")


@pytest.mark.slow
def test_a_bad_driver_reaches_only_the_canary(pair):
    for machine in pair:
        offer(machine, "ubuntu", "miscomputing")
    result = provision(
        "apply", inventory_of(*pair), *UPGRADE, "--serial=1", "--rollback-on-failure", "--json"
    )
    assert [host["status"] for host in hosts(result.expect(1))] == ["failed", "skipped"]
    assert hosts(result)[1]["error"] == "the rollout stopped after ws-1"
    assert "595.99" not in pair[1].run("cat /var/log/dpkg.log")
    assert [driver_of(machine) for machine in pair] == ["595.91.07"] * 2


@pytest.mark.slow
def test_repeating_a_stopped_rollout_breaks_no_further_host(pair):
    for machine in pair:
        offer(machine, "ubuntu", "miscomputing")
    for options in ("--max-failures=0", "--serial=1"):
        result = provision("apply", inventory_of(*pair), *UPGRADE, options, "--json").expect(1)
        assert [host["status"] for host in hosts(result)] == ["failed", "skipped"]
    shown = provision("status", inventory_of(*pair), env={"COLUMNS": "80"}).stdout
    assert {"unverified", "Frameworks", driver_of(pair[0])} <= set(shown.split())
    assert "ws-1: The last apply changed this host but did not verify it" in shown
    provision("apply", inventory_of(*pair), "--yes", "--reboot", "--rollback", "--limit=ws-1").expect(0)
    assert [driver_of(machine) for machine in pair] == ["595.91.07"] * 2


def test_status_shows_what_is_there_with_one_command_each(pair):
    for machine in pair:
        offer(machine, "ubuntu", "sound")
    provision("apply", inventory_of(*pair), "--yes").expect(0)
    pair[0].run("apt-get update; apt-mark unhold libnvidia-compute-595")
    gone = f'Host("ws-3", connection=SSH("127.0.0.1", port={free_port()}))'
    first, second, third = hosts(provision("status", inventory_of(*pair, more=[gone]), "--json").expect(1))
    assert [host["status"] for host in (first, second, third)] == ["changes", "converged", "unreachable"]
    assert first["found"] | {"pending_reboot": None} == {
        "os": "Ubuntu 24.04",
        "cards": ["2 x Tesla T4"],
        "driver": "595.91.07",
        "cuda": [],
        "frameworks": [],
        "kernel": pair[0].run("uname -r"),
        "pending_reboot": None,
    }
    assert "is installed, but not running" in first["found"]["pending_reboot"]
    with Path(first["log"]).open() as log:
        assert log.read().count(" $ ") == 1
    row = " ".join(provision("status", inventory_of(*pair)).expect(0).stdout.split())
    assert "ws-1 changes Ubuntu 24.04 2 x Tesla T4 595.91.07 (update) - - 1 step pending" in row


def test_jobs_and_people_are_named_and_a_monitor_is_neither(machine):
    offer(machine, "ubuntu", "sound")
    hold = "sh -c 'exec 3</dev/nvidia-uvm; echo; read line'"
    machine.run("cp /bin/sh /usr/local/bin/train; cp /bin/sh /usr/local/bin/nvtop")
    with (
        running(machine, hold.replace("sh", "nvtop", 1)),
        running(machine, hold.replace("sh", "train", 1)),
        running(machine, "echo; read line", "-tt"),
    ):
        error = machine.provision("apply", FIELDS, *UPGRADE).expect(4, "busy").host["error"]
    assert "in use by train (pid" in error
    assert "logged in: admin (pts/" in error
    assert "nvtop" not in error
    assert driver_of(machine) == "595.91.07"


def test_a_job_that_begins_during_the_download_keeps_its_driver(machine):
    offer(machine, "ubuntu", "sound")
    job = "systemd-run --unit=train -p StandardInput=file:/dev/nvidia-uvm sleep 300"
    machine.write("/etc/apt/apt.conf.d/50job", f'APT::Update::Post-Invoke {{ "{job} || :"; }};')
    result = machine.provision("apply", FIELDS, *UPGRADE, "--wait-minutes=0.02").expect(4, "busy")
    assert "only downloaded: the GPU is in use by sleep (pid" in result.host["error"]
    assert "has not changed in 0.02 minutes" in result.host["error"]
    assert driver_of(machine) == "595.91.07"


@pytest.mark.slow
def test_wait_idle_goes_on_when_the_job_ends_and_holds_no_other_host_up(pair):
    for machine in pair:
        offer(machine, "ubuntu", "sound")
    pair[0].run("cp /bin/sh /usr/local/bin/train")
    command = [*COMMAND, "apply", inventory_of(*pair), *UPGRADE, "--wait-idle", "--ignore-logins"]
    with running(pair[0], "echo; read line", "-tt"):
        with running(pair[0], "train -c 'exec 3</dev/nvidia-uvm; echo; read line'"):
            controller = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
            )
            while "595.97.01" not in pair[1].run("dpkg-query -W libnvidia-compute-595"):
                assert controller.poll() is None, controller.stdout.read()
                time.sleep(0.5)
            assert driver_of(pair[0]) == "595.91.07"
        said = controller.communicate()[0]
    assert controller.returncode == 0, said
    assert "ws-1: Waiting, since the GPU is in use by train" in said
    assert [driver_of(machine) for machine in pair] == ["595.97.01"] * 2


@pytest.mark.slow
def test_a_job_holds_off_a_reboot_and_a_display_server_does_not(machine):
    machine.run(
        "cp /bin/sleep /srv/Xorg; systemd-run -p StandardInput=file:/dev/nvidia-uvm /srv/Xorg 300; "
        "echo 'nouveau 1 1 - Live 0x0' >/run/cards/modules; "
        "for card in /run/cards/bus/pci/devices/*; do ln -sfn ../../drivers/nouveau $card/driver; done"
    )
    with running(machine, "sh -c 'exec 3</dev/nvidia-uvm; echo; read line'"):
        error = machine.provision("apply", FIELDS, "--yes", "--reboot").expect(4, "busy").host["error"]
    assert "a reboot is needed, but nothing was changed: the GPU is in use by sh (pid" in error
    assert "Xorg" not in error


@pytest.mark.slow
def test_an_environment_is_built_while_the_module_compiles(ubuntu, wheels, mirror):
    with ubuntu() as machine:
        machine.copy_in(wheels)
        machine.run(FEIGN_COMPILERS)
        # This compiler ends only once the environment has been built.
        waits = "timeout 120 sh -c 'until ls /opt/provision/generations/*/1/.kilobytes; do sleep 1; done'"
        machine.write("/etc/apt/apt.conf.d/50slow", f'DPkg::Post-Invoke {{ "{waits}"; }};')
        index = mirror.settings(python_index=f"file://{wheels}/simple")
        result = machine.converge(f'{FIELDS}, python="3.11", framework="pytorch==2.10.0"', preamble=index)
        assert result.log.count("$ environment.sh build") == 1
