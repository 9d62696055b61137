"""Several hosts: rollouts, and faults that must stay with one host."""

import json
from pathlib import Path

import pytest
from support.fake.host import NEW, OLD
from support.fake.results import reports, statuses

UPGRADE = "apply --yes --reboot --upgrade-driver"


@pytest.fixture
def fleet(hosts):
    return [hosts[f"ws-{number}"] for number in (1, 2, 3)]


def test_a_bad_driver_reaches_only_the_first_batch(provision, fleet):
    for host in fleet:
        host.miscomputing = {NEW}
    result = provision(f"{UPGRADE} --serial=1 --rollback-on-failure").expect(1)
    assert statuses(result) == ["failed", "skipped", "skipped"]
    assert reports(result)[1]["error"] == "the rollout stopped after ws-1"
    assert [host.driver for host in fleet] == [OLD] * 3
    assert fleet[1].changes == fleet[2].changes == []


def test_repeating_a_stopped_rollout_breaks_no_further_host(provision, fleet):
    for host in fleet:
        host.miscomputing = {NEW}
    for option in ("--max-failures=0", "--serial=1"):
        assert statuses(provision(f"{UPGRADE} {option}").expect(1)) == ["failed", "skipped", "skipped"]


def test_max_failures_lets_a_rollout_pass_that_many(provision, fleet):
    fleet[0].miscomputing = {NEW}
    result = provision(f"{UPGRADE} --serial=1 --max-failures=1").expect(1)
    assert statuses(result) == ["failed", "verified", "verified"]


def test_a_busy_or_unreachable_host_does_not_stop_a_rollout(provision, fleet):
    fleet[0].gpu_processes, fleet[1].is_up = ["train"], False
    assert statuses(provision(f"{UPGRADE} --serial=1").expect(1)) == ["busy", "unreachable", "verified"]


def test_a_host_that_waits_holds_no_other_up(provision, fleet):
    fleet[0].gpu_processes = ["train"]
    fleet[1].before("launch.sh", fleet[0].gpu_processes.clear)
    assert statuses(provision(f"{UPGRADE} --wait-idle").expect(0)) == ["verified"] * 3


def test_a_wrong_sudo_password_is_tried_on_one_host_only(provision, fleet, monkeypatch):
    for host in fleet:
        host.without_driver().sudo_password = "right"
    monkeypatch.setenv("PASSWORD", "wrong")
    assert statuses(provision("apply --yes", 'sudo_password=env("PASSWORD")').expect(1)) == ["failed"] * 3
    assert sum(host.rejected_passwords for host in fleet) == 1
    monkeypatch.setenv("PASSWORD", "right")
    provision("apply --yes", 'sudo_password=env("PASSWORD")').expect(0)


def test_a_log_that_cannot_be_written_stops_no_host(provision, fleet, tmp_path):
    def break_log():
        (log,) = Path(tmp_path).glob("logs/*/ws-1.log")
        log.unlink()
        log.symlink_to("/dev/full")

    fleet[0].before("apt-install.sh", break_log)
    result = provision(f"{UPGRADE} --log-dir={tmp_path}/logs").expect(0)
    assert statuses(result) == ["verified"] * 3
    assert ["No space left on device" in " ".join(r["warnings"]) for r in reports(result)] == [
        True,
        False,
        False,
    ]


def test_ssh_is_asked_for_its_settings_only_if_they_may_accept_a_changed_key(provision, fleet, tmp_path):
    (tmp_path / "config").write_text(f"Include {tmp_path}/*.conf\n# StrictHostKeyChecking no\n")
    fields = f'connection=SSH(config="{tmp_path}/config")'
    provision("plan", fields).expect(0)
    assert [host.settings_queries for host in fleet] == [0] * 3
    (tmp_path / "lax.conf").write_text("Host ws-2\n  stricthostkeychecking=no\n")
    provision("plan", fields).expect(0)
    assert all(host.settings_queries for host in fleet)


def test_status_shows_where_the_hosts_of_a_group_differ(provision, hosts):
    assert {hosts[name].driver for name in ("node-1", "node-2", "node-3")} == {OLD}
    fields = 'groups=["nodes", "cluster"]'
    assert json.loads(provision("status", fields).expect(0).stdout)["differences"] == []
    provision("apply --yes --upgrade-driver --reboot --limit node-2", fields).expect(0)
    values = [{"value": OLD, "hosts": ["node-1", "node-3"]}, {"value": NEW, "hosts": ["node-2"]}]
    assert json.loads(provision("status", fields).stdout)["differences"] == [
        {"group": group, "field": "driver", "values": values} for group in ("nodes", "cluster")
    ]
    shown = provision("status", fields, as_json=False).stdout
    assert f"The hosts of nodes and cluster differ in their driver:\n  {OLD}: node-1" in shown


def test_the_text_ends_with_what_to_do_about_failed_and_unreachable_hosts(provision, fleet):
    fleet[0].miscomputing, fleet[1].is_up = {NEW}, False
    text = provision(UPGRADE, as_json=False).expect(1).stdout
    assert "Check that you can log in to ws-2, and run the command again." in text
    assert Path(text.partition("To see what ran on ws-1, read ")[2].partition(". Fix")[0]).is_file()


def test_status_names_unreachable_hosts_together_and_ends_with_counts_and_a_next_step(provision, fleet):
    fleet[0].is_up = fleet[1].is_up = False
    text = provision("status", as_json=False).expect(1).stdout
    assert "ws-1 and ws-2 (2 hosts): unreachable\n" in text
    assert "\n2 hosts unreachable, 1 " in text and text.endswith("run the command again.\n")
