"""Start-up time is mostly imports, and those can be held without a clock."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.subprocess

RUN_AND_LIST = "import sys; from provision.cli.app import run; print(run(sys.argv[1:]), *sys.modules)"
FOR_HOSTS = (
    *("pyinfra", "gevent", "paramiko", "requests", "pypsrp", "distro"),
    *(
        f"provision.{layer}"
        for layer in ("engine", "operations", "platforms", "snapshot", "doctor", "verify")
    ),
)


@pytest.mark.parametrize(
    ("arguments", "code", "also_unwanted"),
    [
        ("--help", 0, ("pydantic", "rich", "packaging", "provision.catalog", "provision.spec")),
        ("resolve --os ubuntu-24.04 --gpu H100 --framework pytorch", 0, ("rich.table",)),
        ("resolve --os windows-11 --gpu K80 --gpu B200 --framework jax", 3, ("rich.table",)),
    ],
)
def test_a_command_without_hosts_loads_only_what_it_needs(arguments, code, also_unwanted):
    output = subprocess.check_output([sys.executable, "-c", RUN_AND_LIST, *arguments.split()], text=True)
    returned, *modules = output.splitlines()[-1].split()
    assert int(returned) == code
    assert set(modules) & {*FOR_HOSTS, *also_unwanted} == set()
