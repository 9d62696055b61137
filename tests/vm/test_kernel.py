"""The real kernel and NVIDIA's real modules."""

import pytest
from support.machines import T4
from support.vms.qemu import reboot, save_state, virtual_machine

pytestmark = pytest.mark.slow

# Leaves the driver as a hand installation would: packages only.
UNPROTECT = """
    systemctl disable provision-nvidia-devices
    rm /etc/modules-load.d/provision-* /etc/modprobe.d/provision-* /etc/systemd/system/provision-*
    apt-mark unhold $(apt-mark showhold)
    systemctl disable nvidia-persistenced"""
BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
# The same module but for its version, as after an upgrade without a reboot.
OLDER_MODULE = """
    systemctl stop nvidia-persistenced; rmmod nvidia_drm nvidia_modeset 2>/dev/null || :
    rmmod nvidia_uvm nvidia
    version=$(modinfo -F version nvidia-current)
    sed "s/$version/535.100.01/g" $(modinfo -n nvidia-current) >/run/old.ko
    insmod /run/old.ko; modprobe --ignore-install nvidia-current-uvm
    grep 535.100.01 /proc/driver/nvidia/version"""
# An open file of the driver's keeps it from being unloaded.
PIN_MODULE = "systemd-run --property=StandardInput=file:/dev/nvidiactl sleep infinity"
USABLE = (
    "test -d /sys/module/nvidia_uvm; for node in nvidia-uvm nvidiactl nvidia0; "
    "do test -r /dev/$node -a -w /dev/$node; done"
)


@pytest.fixture(scope="module")
def saved_hand_installed(driver_root, tmp_path_factory):
    with virtual_machine(driver_root.path, tmp_path_factory.mktemp("vm"), UNPROTECT) as booted:
        yield save_state(booted)


@pytest.fixture(scope="module")
def saved_first_boot(driver_root, tmp_path_factory):
    with virtual_machine(driver_root.path, tmp_path_factory.mktemp("vm")) as booted:
        yield save_state(booted)


@pytest.fixture
def hand_installed(saved_hand_installed):
    return saved_hand_installed()


@pytest.fixture
def machine(saved_first_boot):
    """The first boot, with a card, of a root that was provisioned without one."""
    return saved_first_boot()


def is_only_unverified(machine):
    """The stand-in card cannot compute, so a host that needs no step still has not passed its GPU job."""
    planned = machine.provision("plan", T4).expect(0, "changes")
    return planned.steps == [] and "did not verify it" in " ".join(planned.host["warnings"])


def fails_at_stage_one(result):
    result.expect(1, "failed")
    assert [(check["stage"], check["ok"]) for check in result.host["checks"]] == [("1-driver", False)]
    return result


def test_reading_a_hand_installed_host_tells_what_it_lacks_and_does_not_hide_the_missing_module(
    hand_installed,
):
    machine = hand_installed
    assert "nvidia_uvm" in fails_at_stage_one(machine.provision("verify", T4)).host["error"]
    assert "Load nvidia_uvm" in machine.provision("plan", T4).expect(0, "changes").steps
    assert machine.run("ls /dev /sys/module | grep -E 'nvidia.uvm' || true") == ""

    result = machine.provision("plan", f'{T4}, driver="existing"').expect(0, "converged")
    assert "load nvidia and nvidia_uvm at boot" in " ".join(result.host["warnings"])


def test_apply_gives_an_ordinary_user_the_real_module_and_its_nodes_also_after_a_reboot(hand_installed):
    machine = hand_installed
    result = fails_at_stage_one(machine.provision("apply", T4, "--yes"))
    assert "cuInit returned" in result.host["error"]
    assert not any(step["reboot"] or step["packages"] for step in result.host["steps"])
    machine.run(USABLE, user="student")
    assert is_only_unverified(machine)

    reboot(machine)
    machine.run(USABLE, user="student")
    assert is_only_unverified(machine)


def test_an_unloaded_module_is_the_only_step_and_is_repaired(machine):
    machine.run("rmmod nvidia_uvm")
    assert machine.provision("plan", T4).expect(0, "changes").steps == ["Load nvidia_uvm"]
    result = fails_at_stage_one(machine.provision("apply", T4, "--yes"))
    assert [step["outcome"] for step in result.host["steps"]] == ["changed"]
    machine.run(USABLE, user="student")


def repaired(machine, *options):
    """This card cannot compute, so that is all that may be left."""
    result = fails_at_stage_one(machine.provision("apply", T4, "--yes", *options))
    assert "cuInit returned" in result.host["error"]
    # The stand-in card lacks a real card's memory windows, and the driver logs that.
    assert {found["cause"] for found in result.host["findings"] if found["certain"]} <= {"pci-bar-unassigned"}
    assert is_only_unverified(machine)
    return result


def test_a_stale_alias_that_blocks_uvm_is_disabled(machine):
    settings = "/etc/modprobe.d/00-old.conf"
    machine.run(f"rmmod nvidia_uvm; printf 'install nvidia-uvm /bin/false\\n# mine\\n' >{settings}")
    machine.run("! modprobe nvidia-uvm")
    blocked = machine.provision("doctor", T4).expect(1, "broken")
    assert blocked.causes == ["uvm-not-loaded"]
    assert settings in " ".join(blocked.host["findings"][0]["evidence"])
    machine.run(f"echo 'alias nvidia-uvm nvidia_367_uvm' >>{settings}")
    repaired(machine)
    machine.run(USABLE, user="student")
    assert [line[0] for line in machine.run(f"cat {settings}").splitlines()] == ["#"] * 3


def test_libraries_newer_than_the_loaded_module_take_a_reload(machine):
    machine.run(OLDER_MODULE)
    assert machine.provision("doctor", T4).expect(1, "broken").causes == ["driver-library-mismatch"]
    before = machine.run(BOOT_ID)
    assert [step["outcome"] for step in repaired(machine).host["steps"][:2]] == ["changed", "skipped"]
    assert machine.run(BOOT_ID) == before


def test_a_needed_reboot_waits_for_consent_and_a_passphrase_and_is_then_followed_through(machine):
    machine.run(f"{OLDER_MODULE}; {PIN_MODULE}")
    before = machine.run(BOOT_ID)
    assert "--reboot" in machine.provision("apply", T4, "--yes").expect(4, "needs-person").host["error"]
    machine.run("echo 'vault /dev/vdz none luks' >/etc/crypttab")
    assert (
        "vault" in machine.provision("apply", T4, "--yes", "--reboot").expect(4, "needs-person").host["error"]
    )
    assert machine.run(f"rm /etc/crypttab; {BOOT_ID}") == before
    assert {step["name"]: step["outcome"] for step in repaired(machine, "--reboot").host["steps"]}[
        "Reboot"
    ] == "changed"
    assert machine.run(BOOT_ID) != before


def test_the_nodes_are_made_without_nvidia_modprobe_too(machine):
    nodes = "stat -c '%n %a %t:%T' /dev/nvidia0 /dev/nvidiactl /dev/nvidia-uvm*"
    before = machine.run(nodes)
    machine.run("mv /usr/bin/nvidia-modprobe /root/; rm /dev/nvidia0 /dev/nvidiactl /dev/nvidia-uvm*")
    assert fails_at_stage_one(machine.provision("apply", T4, "--yes")).steps == ["Create the device nodes"]
    assert machine.run(nodes) == before


def test_a_loaded_driver_is_not_changed_without_leave_to_reboot(machine):
    before = machine.fingerprint()
    result = machine.provision("apply", f'{T4}, driver="535-open"', "--yes").expect(4, "needs-person")
    assert "nvidia-kernel-dkms" in result.transaction["removes"]
    assert machine.fingerprint() == before
