"""The stock pyinfra command, with its own SSH connector, on deploys/; and a host's own deploys."""

import re
import subprocess
import sys

import pytest
from support.cli import REPOSITORY

DEPLOYS = REPOSITORY / "deploys"


def pyinfra(machine, deploy, *options, **variables):
    ssh = machine.connection
    data = {"ssh_port": ssh.port, "ssh_user": ssh.user, "ssh_key": ssh.key, "ssh_config_file": ssh.config}
    data |= {f"provision_{name}": value for name, value in variables.items()}
    (machine.folder / "hosts.py").write_text(f"hosts = [({ssh.host!r}, {data!r})]")
    command = [sys.executable, "-m", "pyinfra", "hosts.py", DEPLOYS / deploy, *options]
    done = subprocess.run(
        command, cwd=machine.folder, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, done.stderr


def outcomes(said):
    return re.findall(r"\] (?:nested )?(Success|No changes|Error)", said)


@pytest.fixture(scope="module")
def data(wheels):
    mirrors = {"python_index": f"file://{wheels}/simple"}
    return {"framework": "pytorch==2.10.0", "user": "student", "mirrors": mirrors}


@pytest.fixture
def machine(start, gpu_host):
    return start(gpu_host)


@pytest.fixture(scope="module")
def workstation(gpu_host_without_python, data):
    return gpu_host_without_python.after(lambda machine: pyinfra(machine, "workstation.py", "--yes", **data))


def test_a_dry_run_shows_the_plan_and_changes_nothing(machine, data):
    before = machine.fingerprint()
    code, said = pyinfra(machine, "stack.py", "--dry", **data)
    assert code == 0, said
    assert "Build the environment pytorch: it does not exist yet. It gets PyTorch 2.10.0" in said
    assert machine.fingerprint() == before


def test_it_converges_among_other_operations_and_then_changes_nothing(start, workstation, data):
    machine = start(workstation)
    code, said = workstation.result
    assert code == 0, said
    assert said.count("ok: stage 3-pytorch") == 2
    assert "/opt/provision/envs" in machine.run("cat /etc/motd")
    before = machine.fingerprint()
    code, said = pyinfra(machine, "workstation.py", "--yes", **data)
    assert (code, outcomes(said)) == (0, ["No changes"] * 5), said
    assert machine.fingerprint() == before


def test_verification_is_no_change_and_fails_on_a_fault(start, workstation, data):
    machine = start(workstation)
    code, said = pyinfra(machine, "verify.py", "--yes", **data)
    assert (code, outcomes(said)) == (0, ["No changes"]), said
    machine.run("echo FAULT=second-gpu-wrong >/etc/environment")
    code, said = pyinfra(machine, "verify.py", "--yes", **data)
    assert code == 1
    assert "FAILED: stage 1-driver on Tesla T4 at 0000:0b:00.0" in said


@pytest.mark.parametrize(
    ("variables", "words"), [({"gpu": "RTX 3090"}, "but the host has"), ({"framwork": "jax"}, "framework")]
)
def test_a_spec_that_does_not_fit_fails_that_host(machine, variables, words):
    code, said = pyinfra(machine, "stack.py", "--yes", **variables)
    assert (code, outcomes(said)) == (1, ["Error"])
    assert words in said


def test_the_driver_alone_is_repaired_and_gets_no_environment(debian_with_driver):
    with debian_with_driver() as machine:
        machine.run("apt-mark unhold libcuda1; rm /etc/modules-load.d/provision-nvidia.conf")
        runs = [
            pyinfra(
                machine, "driver.py", "--yes", "--data", "without_gpu=true", gpu="T4", framework="pytorch"
            )
            for _ in range(2)
        ]
        assert [(code, outcomes(said)) for code, said in runs] == [(0, ["Success"] * 3), (0, ["No changes"])]
        assert "libcuda1" in machine.run("test ! -e /opt/provision; apt-mark showhold")


BEFORE = """
from pyinfra import config, host
from pyinfra.operations import files, server

config.SUDO = True
files.put("accounts.py", "/srv/accounts.py")
server.user(f"{host.name}-{host.groups[0]}")
"""
AFTER = """
from pyinfra.operations import files, server

def link():
    files.link("/srv/torch", target="/opt/provision/envs/pytorch", _sudo=True)

def broken():
    server.shell("echo no such licence >&2; false", name="Check the licence")
"""


@pytest.mark.slow
def test_a_hosts_own_deploys_run_around_the_stack(machine, mirrors):
    (machine.folder / "accounts.py").write_text(BEFORE)
    fields = 'framework="pytorch==2.9.1", groups="gpu", before="accounts.py", after='

    def run(command, after, *options):
        return machine.provision(command, fields + after, *options, preamble=mirrors + AFTER)

    def ran(result):
        return [(step["name"], step["outcome"]) for step in result.host["steps"]]

    first = ran(run("apply", "link", "--yes").expect(0, "verified"))
    assert [first[0], *first[-3:]] == [
        ("Run your deploy accounts.py", "changed"),
        ("Build the environment pytorch", "changed"),
        ("Offer the environments to the host's users", "changed"),
        ("Run your deploy link", "changed"),
    ]
    machine.run("id lab-gpu; test -x /srv/torch/bin/python")
    assert {outcome for _, outcome in ran(run("apply", "link", "--yes").expect(0))} == {"unchanged"}
    assert len(run("plan", "link", "--check").expect(0, "converged").host["deploys"]) == 2
    run("apply", "link").expect(2)
    error = run("apply", "broken", "--yes").expect(1, "failed").host["error"]
    assert "Check the licence" in error
    assert "no such licence" in error
