"""Drivers that administrators installed, in each of the forms that Ubuntu and NVIDIA have published."""

import pytest
from support.repositories.mirror import PLAIN
from support.repositories.ubuntu import NEW_KERNEL, OLD_KERNEL
from support.ubuntu import T4, installed, offer

INSTALL = "apt-get update; apt-get -y --no-install-recommends install linux-headers-6.8.0-90-generic"
slow = pytest.mark.slow


@pytest.fixture
def machine(start, ubuntu):
    return start(ubuntu)


def adopted(machine):
    """Applies, and checks that no installed part of the driver has moved."""
    before = installed(machine, "nvidia")
    result = machine.prepare(T4).expect(0, "installed")
    assert installed(machine, "nvidia").items() >= before.items()
    assert machine.prepare(T4).expect(0, "installed").steps == []
    return result


def driver(result):
    return tuple(result.host["stack"]["driver"].values())


@slow
def test_the_libraries_alone_are_no_driver(machine):
    machine.run(f"{INSTALL} nvidia-utils-580")
    assert driver(machine.converge(T4)) == (580, "open", "distribution")
    assert machine.module(NEW_KERNEL) == ("580.178.04", "Dual MIT/GPL")


def test_a_headless_driver_stays_although_its_branch_has_become_transitional(machine):
    offer(machine, "ubuntu", "earlier")
    names = ["headless", "headless-no-dkms", "dkms", "kernel-source", "kernel-common", "compute-utils"]
    parts = [*(f"nvidia-{name}" for name in names), "libnvidia-compute", "libnvidia-cfg1"]
    machine.run(f"{INSTALL} {' '.join(f'{part}-570=570.211.01-0ubuntu0.24.04.2' for part in parts)}")
    offer(machine, "ubuntu")
    result = adopted(machine)
    assert driver(result) == (570, "proprietary", "distribution")
    assert "stays without nvidia-utils-570" in " ".join(result.host["warnings"])
    assert not installed(machine, "580")


@slow
@pytest.mark.parametrize(
    ("packages", "flavor"),
    [
        ("nvidia-driver-570-open", "open"),
        ("nvidia-headless-580-server", "proprietary"),
        ("nvidia-headless-no-dkms-580-server-open linux-modules-nvidia-580-server-open-generic", "open"),
        ("nvidia-driver-580 linux-modules-nvidia-580-generic libnvidia-compute-580:i386", "proprietary"),
    ],
)
def test_a_working_driver_is_adopted_as_it_is(machine, packages, flavor):
    machine.run(f"dpkg --add-architecture i386; {INSTALL} {packages}")
    assert driver(adopted(machine)) == (580, flavor, "distribution")
    assert machine.module(OLD_KERNEL)[0] == "580.178.04"


@slow
def test_prebuilt_modules_of_a_dropped_release_hold_neither_driver_nor_kernel(machine):
    machine.run(f"{INSTALL} nvidia-driver-580-open linux-modules-nvidia-580-open-generic")
    offer(machine, "sound")
    assert "--upgrade-driver` fixes that" in " ".join(adopted(machine).host["warnings"])
    assert machine.run("apt-mark showhold") == ""


@slow
def test_nvidias_older_debs_are_known_as_nvidias(machine):
    entry = f"deb [signed-by=/etc/ubuntu-archive.asc] {PLAIN}/nvidia/ubuntu2404/x86_64/ /\n"
    machine.write("/etc/apt/sources.list.d/cuda.list", entry)
    machine.run(f"{INSTALL} nvidia-driver-535")
    assert driver(adopted(machine)) == (535, "proprietary", "nvidia")
    assert "Candidate: 535.104.05" in machine.run("apt-cache policy nvidia-driver-535")


@slow
def test_a_field_chooses_the_source_and_the_variant(start, ubuntu_with_580):
    machine = start(ubuntu_with_580)
    machine.converge(f'{T4}, driver_source="ubuntu-server"')
    assert "/nvidia-580srv-open/" in machine.run(f"modinfo -n -k {NEW_KERNEL} nvidia")
    machine.provision("apply", T4, "--yes", "--without-gpu", "--rollback").expect(0, "installed")
    assert not installed(machine, "580-server")
    assert driver(machine.converge(f'{T4}, driver=595, driver_source="nvidia"')) == (595, "open", "nvidia")
