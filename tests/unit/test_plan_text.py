"""A plan as a person reads it, in a terminal of 80 columns."""

import io
from dataclasses import replace

import pytest
from rich.console import Console
from support.cli import write_inventory

from provision.cli import render
from provision.cli.inventories import load_inventory
from provision.engine.journal import StepReport
from provision.engine.offline import plan_offline
from provision.engine.preflight import Kind, Obstacle
from provision.engine.solving import SolveOptions
from provision.planner.linux.steps import InstallPackages
from provision.planner.steps import Reboot

KINDS = {
    "ws": 'os="ubuntu-24.04", gpu="RTX 4090", framework="pytorch"',
    "node": 'os="rocky-9", gpu="8x H100", nvswitch=True, framework=["pytorch", "jax"], toolkit=True',
    "old": 'os="debian-12", gpu="GTX 1080", framework="tensorflow"',
    "win": 'os="windows-11", gpu="RTX 3090", framework="pytorch"',
}


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    hosts = (f'Host("{kind}", {fields})' for kind, fields in KINDS.items())
    inventory = load_inventory(write_inventory(tmp_path_factory.mktemp("plan") / "lab.py", *hosts))
    planned = plan_offline(inventory, SolveOptions())
    return [replace(one, name=f"{one.name}-{number:03}") for one in planned for number in range(1, 101)]


def shown(reports, **options):
    render.plans(Console(file=(text := io.StringIO()), width=80), reports, **options)
    return text.getvalue()


def test_400_hosts_of_four_kinds_fit_in_50_lines_and_verbose_gives_the_rest(reports):
    lines = shown(reports).splitlines()
    assert len(lines) <= 50 and max(map(len, lines)) <= 80, "\n".join(lines)
    assert "node-[001-100] (100 hosts): changes" in lines and "400 hosts to change." in lines
    assert "Keep nouveau off the card" not in shown(reports)
    assert "Keep nouveau off the card" in shown(reports, verbose=True)


def test_it_ends_with_what_a_person_must_weigh(reports):
    swap = InstallPackages(
        title="Install driver 595",
        packages=("new",),
        manager="apt",
        removes=("old-driver",),
        replaces_loaded_driver=True,
        download=3 * 10**8,
        reason="",
    )
    risky = replace(
        reports[0],
        steps=[StepReport(swap), StepReport(Reboot(reason=""))],
        obstacles=[Obstacle(Kind.IN_USE, "the GPU is in use", "Wait", "python")],
    )
    summary = shown([risky, *reports[1:]]).partition("400 hosts to change.\n")[2].splitlines()
    assert summary[0] == "  Removes:   old-driver on ws-001"
    assert {
        "  Disturbs:  no GPU job can run meanwhile on ws-001",
        "  Downloads: 300 MB of system packages, drivers for Windows and the wheels of",
        "  Obstacle:  in-use on ws-001",
    } <= set(summary), summary
    assert summary[1].startswith("  Reboots:   ws-001")


def test_one_host(reports):
    assert "\n1 host to change.\n" in shown(reports[:1])


def test_two_hosts_with_the_same_plan_share_it(reports):
    text = shown(reports[:2])
    assert (
        text.startswith("ws-001 and ws-002 (2 hosts): changes\n") and text.count("Rebuild the initramfs") == 1
    )


@pytest.mark.parametrize(("hosts", "verbose", "notes"), [(4, False, 12), (20, True, 60), (20, False, 8)])
def test_only_the_outline_of_many_hosts_leaves_out_notes_and_it_counts_them(reports, hosts, verbose, notes):
    noted = [
        replace(one, warnings=[f"Disk {n} of {one.name} is odd." for n in "abc"]) for one in reports[:hosts]
    ]
    text = shown(noted, verbose=verbose)
    assert text.count("is odd.") == notes
    assert ("--json lists 52 more messages about single hosts." in text) == (notes < 3 * hosts)
