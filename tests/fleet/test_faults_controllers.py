"""A controller that is interrupted or killed, and two that meet on one host."""

import json
import re
import signal
import time
from pathlib import Path

import pytest
from support.faults import IMAGE, WITH_PYTORCH, until

ALONE = ("--limit", "victim")


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "SIGKILL"])
def test_the_controller_is_stopped_at_each_step_in_turn(lab, number):
    lab.fields = WITH_PYTORCH
    commands = lab.victim.root / "srv/commands"
    lab.victim.write("/srv/commands", "", 0o666)
    lab.victim.write("/etc/ssh/sshrc", "echo >>/srv/commands\n")
    stopped_at = []

    def stop_at_a_new_step(controller):
        def begun():
            steps = re.findall(
                r"^victim: (?!Reading|Simulating|Waiting|Re-attaching)([^:\n]*)\n", controller.said, re.M
            )
            return [step for step in steps if step not in stopped_at]

        controller.wait_for(begun)
        # A step's first command only reads, and the second acts.
        step, acting = begun()[0], commands.stat().st_size + 2
        until(lambda: commands.stat().st_size >= acting)
        stopped_at.append(step)
        return controller.interrupt(number)

    # Each run has to get past what the one before it left.
    while "Build the environment pytorch" not in stopped_at:
        result = stop_at_a_new_step(lab.apply())
        if number == signal.SIGINT:
            assert "Run the command again" in result.expect(130).stderr
            assert ": failed" not in result.stderr
    assert len(stopped_at) > 8
    assert lab.converges()
    lab.victim.run("/opt/provision/envs/pytorch/bin/python -c 'import torch'", user="admin")
    assert len(lab.victim.run("ls /opt/provision/generations/pytorch").split()) == 1


def test_a_dead_controller_blocks_nothing_and_the_next_rejoins_its_step(lab):
    lab.apply_until_mid_install().interrupt(signal.SIGKILL)
    second = lab.apply()
    second.says("victim: Re-attaching")
    lab.let_install_go_on()
    report = lab.outcome(second, 0, "installed")
    assert not any(step["packages"] for step in report["steps"])
    assert lab.is_whole()


@pytest.mark.slow
def test_ctrl_c_reports_finished_hosts_and_the_step_outlives_every_process_of_the_login(lab):
    controller = lab.apply_until_mid_install()
    controller.says("bystander: Reading the host again")
    until(lambda: lab.bystander.run("cat /run/provision/holder").startswith("ended"))
    time.sleep(1)
    reports = json.loads(controller.interrupt(signal.SIGINT).expect(130).stdout)["hosts"]
    assert [report["status"] for report in reports] == ["failed", "installed"]
    # As logind does with KillUserProcesses. Without logind, every login belongs to sshd's unit.
    lab.victim.run(
        "systemd-run sh -c 'sleep 0.5; systemctl kill -s KILL ssh; systemctl restart ssh; touch /srv/killed'"
    )
    until((lab.victim.root / "srv/killed").exists)
    lab.let_install_go_on()
    report = lab.outcome(lab.apply(), 0, "installed")
    assert not any(step["packages"] or "unconfigured" in step["reason"] for step in report["steps"])
    assert lab.is_whole()


def test_a_second_controller_waits_and_plans_again_while_readers_go_ahead(lab):
    first = lab.apply_until_mid_install()
    second = lab.apply("--wait-idle", *ALONE)
    reader = lab.start("status", "--without-gpu", *ALONE).result().expect(0)
    assert "Another run is changing this host" in " ".join(reader.host["warnings"])
    second.says(f"pid {first.process.pid}")
    lab.let_install_go_on()
    lab.outcome(first, 0, "installed")
    assert second.result().expect(0, "installed").steps == []
    assert lab.is_whole()


@pytest.mark.slow
def test_a_second_controller_stops_and_names_the_first(lab):
    first = lab.apply_until_mid_install(*ALONE)
    assert f"pid {first.process.pid}" in lab.outcome(lab.apply(), 4, "busy")["error"]
    lab.let_install_go_on()
    first.result().expect(0, "installed")
    assert lab.is_whole()


@pytest.mark.slow
def test_commands_that_only_read_take_no_lock(lab):
    lab.victim.run("rm -rf /run/provision")
    for command in ("plan", "status", "doctor"):
        assert lab.start(command, "--without-gpu", *ALONE).result().host["error"] is None
    lab.victim.run("test ! -e /run/provision")


@pytest.mark.slow
def test_two_names_for_one_host_take_turns(lab):
    lab.bystander = lab.victim
    result = lab.start("apply", *IMAGE, "--wait-idle").result().expect(0)
    hosts = json.loads(result.stdout)["hosts"]
    assert "another provision run is changing the host" in result.stderr
    assert sum(Path(host["log"]).read_text().count("$ apt-install.sh") for host in hosts) == 1


@pytest.mark.slow
def test_a_controller_that_was_overtaken_while_cut_off_plans_again(lab):
    first = lab.apply_until_mid_install()
    lab.relay.cut()
    lab.let_install_go_on()
    lab.victim.prepare(lab.fields).expect(0, "installed")
    lab.relay.mend()
    report = lab.outcome(first, 0, "installed")
    assert {step["outcome"] for step in report["steps"]} == {"changed", "skipped"}
    assert lab.is_whole()


@pytest.mark.slow
def test_a_note_of_a_step_whose_process_number_was_reused_blocks_nothing(lab):
    lab.victim.run("mkdir -p /run/provision; echo 1 >/run/provision/job-stale")
    assert lab.converges()
