"""Cards, systems, patterns and suggestions, as people write and read them."""

from dataclasses import replace

import pytest
from support.snapshots import snapshot, solved

from provision import Host
from provision.catalog import UnknownName
from provision.catalog.card_names import count_and_model
from provision.engine.solving import SolveOptions, solve_offline
from provision.problems import InvalidInput
from provision.snapshot.model import Gpu
from provision.spec.patterns import selected

WITH_T4 = snapshot("debian-12-vm")


@pytest.mark.parametrize(
    ("typed", "count", "same_as"),
    [
        ("2x A100", 2, "A100"),
        ("8xH100", 8, "H100"),
        ("4 \u00d7 L40S", 4, "L40S"),
        ("A100 x4", 4, "A100"),
        ("RTX 3090 (x2)", 2, "RTX 3090"),
        ("2x 10de:2684", 2, "RTX 4090"),
        ("0x10de:0x2684", None, "RTX 4090"),
        ("A100 PCIe x16", None, "A100 PCIe"),
        ("TITAN Xp", None, "TITAN Xp"),
        ("V100 32 GB", None, "V100 32GB"),
        ("A100 80 GiB", None, "A100 80GB"),
        ("H100 Tensor Core GPU", None, "H100"),
        ("Tesla K40", None, "Tesla K40m"),
        ("RTX 4090 Founders Edition", None, "RTX 4090"),
        ("ASUS TUF RTX 4090 OC", None, "RTX 4090"),
        ("MSI GeForce RTX 4070 Ti SUPER 16G VENTUS 3X OC", None, "RTX 4070 Ti SUPER"),
        ("EVGA GeForce GTX 1080 Ti FTW3 GAMING 11GB GDDR5X", None, "GTX 1080 Ti"),
        ("PNY NVIDIA RTX 6000 Ada Generation", None, "RTX 6000 Ada"),
        ("RTX 6000 Pro", None, "RTX PRO 6000"),
        ("NVIDIA Corporation Device 2684", None, "RTX 4090"),
        ("01:00.0 VGA compatible controller: NVIDIA Corporation Device 2684 (rev a1)", None, "RTX 4090"),
        ("01:00.0 3D controller: NVIDIA Corporation TU104GL [Tesla T4] (rev a1)", None, "T4"),
        ("A40-48Q", None, "A40"),
        ("GRID T4-16Q", None, "T4"),
        ("GRID V100DX-16C", None, "V100"),
        ("NVIDIA A100-1-5C", None, "A100"),
    ],
)
def test_a_card(catalog, typed, count, same_as):
    assert count_and_model(typed)[0] == count
    assert catalog.cards.by_name(typed) == catalog.cards.by_name(same_as)


@pytest.mark.parametrize("typed", ["RTX 4091", "DGX Spark", "Radeon RX 7900", "ASUS RTX 4090 Ti", "Z100"])
def test_no_other_card_is_taken_or_suggested(catalog, typed):
    with pytest.raises(UnknownName) as caught:
        catalog.cards.by_name(typed)
    assert "nearest" not in str(caught.value)


def test_a_typo_in_a_cards_series_gets_a_suggestion(catalog):
    with pytest.raises(UnknownName, match="the nearest is 'RTX 4090'"):
        catalog.cards.by_name("RTZ 4090")


@pytest.mark.parametrize(
    ("typed", "system"),
    [
        ("Ubuntu Server 24.04 LTS", "ubuntu-24.04"),
        ("Ubuntu Desktop 22.04.5 LTS (64-bit)", "ubuntu-22.04"),
        ("Fedora Linux 43 (Workstation Edition)", "fedora-43"),
        ("Fedora Workstation 44", "fedora-44"),
        ("Microsoft Windows 11 Pro", "windows-11"),
        ("Windows 10 Enterprise LTSC 2021", "windows-10"),
        ("Windows 11 Education 24H2", "windows-11"),
        ("Microsoft Windows Server 2022 Datacenter", "windows-server-2022"),
        ("Rocky Linux release 9.6 (Blue Onyx)", "rocky-9"),
        ("Red Hat Enterprise Linux Server 8.10", "rhel-8"),
        ("centos-stream-8", "centos-8"),
    ],
)
def test_a_system_with_its_edition(catalog, typed, system):
    assert catalog.system(typed).id == system


@pytest.mark.parametrize("typed", ["DGX OS 7", "gentoo", "macOS 15"])
def test_a_system_that_is_like_none_gets_no_suggestion(catalog, typed):
    with pytest.raises(UnknownName) as caught:
        catalog.system(typed)
    assert "nearest" not in str(caught.value)


def test_a_typo_in_a_name_keeps_its_number(catalog):
    with pytest.raises(UnknownName, match=r"the nearest is 'ubuntu-24\.04'"):
        catalog.system("ubunut-24.04")
    with pytest.raises(UnknownName, match="the nearest is 'Tesla T4'"):
        catalog.cards.by_name("Telsa T4")
    hosts = {name: [] for name in ("ws-01", "ws-18", "gpu1.lab.example")}
    for typed, meant in (("ws-1", "ws-01"), ("gpu1", "gpu1.lab.example")):
        with pytest.raises(InvalidInput, match=f"the nearest is '{meant}'"):
            selected(hosts, [typed], ())


def test_closed_is_the_proprietary_module():
    assert Host("a", driver="580-closed").driver == Host("a", driver="580-proprietary").driver


def test_a_declared_count_is_checked_against_the_host():
    assert solved(WITH_T4, gpu="1x T4", toolkit=False).target
    refusal = solved(WITH_T4, gpu="2x T4", toolkit=False)
    assert refusal.conflicts == ("The inventory declares 2x T4, but the host has 1.",)
    assert refusal.suggestions == ({"gpu": "1x T4"},)


def test_a_virtual_gpus_guest_driver_is_never_replaced(catalog):
    guest = replace(WITH_T4, gpus=(Gpu("0000:00:02.0", "1eb8", WITH_T4.loaded_version, "GRID T4-16Q", None),))
    assert not solved(guest, toolkit=False).target.changes_driver
    assert "vGPU guest driver" in solved(guest, driver=580, toolkit=False).conflicts[0]
    offline = solve_offline(
        Host("a", os="noble", gpu="A40-48Q", framework="pytorch"), catalog, SolveOptions()
    )
    assert "vGPU guest driver" in " ".join(offline.solution.reasons)


GROUPS = {"ws-01": ["lab"], "ws-02": ["lab", "old"], "ws-03": ["lab"], "node": ["old"], "fe80::1": []}


@pytest.mark.parametrize(
    ("limit", "names"),
    [
        ("all", "ws-01 ws-02 ws-03 node fe80::1"),
        ("all,!ws-03", "ws-01 ws-02 node fe80::1"),
        ("!lab", "node fe80::1"),
        ("lab:&old", "ws-02"),
        ("lab:node:!old", "ws-01 ws-03"),
        ("!ws-01, ws-*", "ws-02 ws-03"),
        ("~ws-0(?:1|3)", "ws-01 ws-03"),
        ("fe80::1", "fe80::1"),
        ("ws-[02-03]", "ws-02 ws-03"),
        ("ws-0[13]", "ws-01 ws-03"),
        ("ws-[01:02]:node", "ws-01 ws-02 node"),
        ("all,!ws-[01-02]", "ws-03 node fe80::1"),
    ],
)
def test_a_limit(limit, names):
    assert selected(GROUPS, [limit], ()) == set(names.split())


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ("all,!ws-3", "the nearest is 'ws-03'"),
        ("ws-13", "called 'ws-13'$"),
        ("ws-01 ws-02", "separate names with commas"),
        ("lab[0:1]", "no host or group"),
        ("lab,&node", "leaves no host"),
        ("~(", "not a regular"),
        ("", "''"),
    ],
)
def test_a_limit_that_is_wrong(limit, words):
    with pytest.raises(InvalidInput, match=words):
        selected(GROUPS, [limit], ())
