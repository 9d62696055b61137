"""Real firmware, shim and MOK manager."""

import re

import pytest
from support.machines import T4
from support.roots import derived_root
from support.vms.qemu import BOOT_LOADERS, reboot, virtual_machine

pytestmark = pytest.mark.slow


@pytest.fixture
def machine(driver_root, boot, tmp_path_factory):
    script = f"apt-get -y --no-install-recommends install mokutil; {BOOT_LOADERS}"
    root = derived_root(boot, driver_root.path, "shim", script)
    with virtual_machine(root, tmp_path_factory.mktemp("vm"), secure_boot=True) as booted:
        assert booted.run("mokutil --sb-state") == "SecureBoot enabled"
        yield booted


def queued(machine):
    return machine.run("mokutil --list-new | grep Subject:", check=False)


def test_a_rejected_module_is_diagnosed_and_its_key_queued_twice_and_then_enrolled(machine):
    assert machine.provision("doctor", T4).expect(1, "broken").causes == ["secure-boot-rejects-module"]

    assert not queued(machine)
    result = machine.provision("apply", T4, "--yes", "--reboot").expect(4, "needs-person")
    assert "Enroll MOK" in result.host["error"]
    assert "DKMS module signing key" in queued(machine)
    (password,) = re.findall(r"is:\s+([a-z]{10})\b", result.stderr)
    assert password not in result.stdout + result.log
    assert "PRIVATE KEY" not in result.log

    again = machine.provision("apply", T4, "--yes").expect(4, "needs-person")
    assert "shown only this once" not in again.stderr
    assert queued(machine).count("Subject:") == 1

    # A missed prompt drops the request, as this does.
    machine.run("mokutil --revoke-import")
    fields = f'{T4}, enrolment_password=env("ENROL")'
    result = machine.provision("apply", fields, "--yes", env={"ENROL": "tr0ub4dor"}).expect(4, "needs-person")
    assert queued(machine)
    assert "tr0ub4dor" not in result.stdout + result.stderr + result.log

    second = ["\x1b[B", "\r"]
    dialogue = [
        ("Press any key", " "),
        ("Enroll MOK", second),
        ("View key 0", second),
        ("Enroll the key", second),
    ]
    reboot(machine, [*dialogue, ("Password:", "tr0ub4dor\r"), ("Reboot", "\r")])
    result = machine.provision("apply", T4, "--yes").expect(1, "failed")
    assert "cuInit returned" in result.host["error"]
    assert "secure-boot-rejects-module" not in result.causes
    assert machine.provision("plan", T4).expect(0, "converged").steps == []
