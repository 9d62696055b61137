import json
import re
import subprocess
import sys

import pytest
from support.cli import REPOSITORY, write_inventory

from provision.cli import console, display, render
from provision.cli.app import run
from provision.controller import wheels
from provision.engine.events import Began, Ended, Progressed
from provision.engine.report import HostReport, exit_code
from provision.engine.status import Status
from provision.operations.progress import ProgressReader
from provision.spec.inventory import load_inventory

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def test_the_lab_plans_offline(capsys, monkeypatch):
    def no_index(*arguments):
        raise wheels.Unresolved("this test has no package index")

    monkeypatch.setattr(wheels, "_compile", no_index)
    assert run(["plan", str(REPOSITORY / "inventories/lab.py"), "--offline", "--json", "--check"]) == 5
    hosts = {host["name"]: host for host in json.loads(capsys.readouterr().out)["hosts"]}
    assert {host["status"] for host in hosts.values()} == {"changes", "converged"}
    assert hosts["old-01"]["stack"]["environments"][0]["cudnn"] == "9.10.2.21"
    assert all(step["reason"] for host in hosts.values() for step in host["steps"])


def test_what_an_inventory_prints_stays_out_of_the_json(tmp_path, capsys):
    path = write_inventory(
        tmp_path / "lab.py", "Host('a', os='debian-12', gpu='T4')", preamble="print('hello')"
    )
    assert run(["plan", str(path), "--offline", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["hosts"][0]["name"] == "a"


def test_init_writes_a_starter_and_keeps_an_existing_file(tmp_path):
    path = tmp_path / "lab.py"
    assert run(["init", str(path)]) == 0
    assert load_inventory(path).hosts[0].is_local
    path.write_text("mine")
    assert run(["init", str(path)]) == 2
    assert path.read_text() == "mine"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_in_the_docs_lead_somewhere(page):
    text = page.read_text()
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists()


@pytest.mark.parametrize(
    ("statuses", "code"),
    [
        (["verified", "changes", "skipped"], 5),
        (["changes", "needs-person"], 4),
        (["busy", "refused"], 3),
        (["refused", "unreachable", "needs-person"], 1),
    ],
)
def test_mixed_results_give_the_first_of_1_3_4_5(statuses, code):
    assert exit_code([HostReport("a", Status(status)) for status in statuses], drift_matters=True) == code


def test_a_host_cannot_draw_on_the_terminal_or_leak_a_mirrors_password(capsys):
    error = "\x1b[2J\x1b]0;title\x07[bold]see https://me:hunter2@mirror/x"
    render.outcomes(console.results(), [HostReport("a", Status.FAILED, error=error)])
    assert "  [bold]see https://***@mirror/x\n" in capsys.readouterr().out


def test_without_a_terminal_progress_is_plain_lines(capsys):
    with display.make_display(["a"]) as shown:
        for event in (Began("a", "Install"), Progressed("a", "compiling"), Ended("a", "changed")):
            shown.show(event)
    assert capsys.readouterr().err == "a: Install\na: Install: compiling (0:00)\na: Install: changed (0:00)\n"


def test_the_live_line_has_the_step_its_time_and_its_progress(capsys):
    live = display.LiveDisplay(["ws-01"])
    live.show(Began("ws-01", "Install"))
    live.show(Progressed("ws-01", "downloading 188 MB", 0.4))
    console.results().print(live._table())
    assert re.match(r"ws-01 +0:00 +Install: 40%, downloading 188 MB", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("lines", "progress"),
    [
        (["dlstatus:7:25.0000:Retrieving file 7 of 72"], ("downloading 188 MB", 0.25)),
        (["pmstatus:libc6:amd64:50.0:Configuring libc6 (amd64)"], ("configuring libc6 (amd64)", 0.5)),
        (["######          12.5%"], ("downloading 188 MB", 0.125)),
        (
            ["Downloading torch (768.0MiB)", "Downloading triton (256.0MiB)", " Downloaded triton"],
            ("downloading 1.1 GB", 0.25),
        ),
        (["Setting up dkms"], None),
    ],
)
def test_progress_is_read_from_the_tools_output(lines, progress):
    reader = ProgressReader(188_000_000)
    assert [reader.read(line) for line in lines][-1] == progress


@pytest.mark.subprocess
def test_the_generated_pages_are_current(tmp_path):
    subprocess.run([sys.executable, REPOSITORY / "scripts/generate_docs.py", tmp_path], check=True)
    pages = {page.name: page.read_text() for page in tmp_path.iterdir()}
    assert "compatibility.md" in pages
    assert pages == {name: (REPOSITORY / "docs" / name).read_text() for name in pages}


def test_a_mistake_that_many_hosts_share_is_shown_once_and_listed_for_each_in_json(tmp_path, capsys):
    (path := tmp_path / "lab.py").write_text(
        'from provision import Host\nhosts = [Host(f"ws-{n:02}", port=22) for n in range(30, 0, -1)]\n'
    )
    assert run(["plan", str(path), "--offline", "--json"]) == 2
    out, err = capsys.readouterr()
    assert len(json.loads(out)["errors"]) == 30
    assert (
        err == f"error: {path}:2: ws-[01-30]: port: Host has no such field; write connection=SSH(port=...)\n"
    )


def test_a_usage_error_points_to_the_commands_own_help(capsys):
    assert run(["status", "lab.py", "--format", "xml"]) == 2
    said = capsys.readouterr().err
    assert said.endswith("See `provision status --help`.\n") and "Value error" not in said


def test_resolve_says_which_of_several_cards_it_has_taken(capsys):
    for card, is_told in (("A100 80GB", True), ("RTX 4090", False)):
        assert run(["resolve", "--os", "noble", "--gpu", card]) == 0
        assert ("is treated as the" in capsys.readouterr().out) == is_told
