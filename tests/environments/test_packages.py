"""Declared packages: built from source, imported, and checked by the user's own script."""

import ast

import pytest

ENVIRONMENT = "/opt/provision/envs/pytorch"


@pytest.fixture
def machine(start, host_with_extra):
    return start(host_with_extra)


def apply(machine, settings):
    return machine.provision("apply", f'framework=Environment("pytorch", {settings})', "--yes")


def test_a_source_package_is_built_against_the_framework_and_not_by_root(machine):
    result = apply(machine, 'packages=["torch==2.10.0", "extension"]').expect(0, "verified")
    assert result.host["stack"]["environments"][0]["packages"] == {"torch": "2.10.0", "extension": "1.0"}
    built = machine.run(f"{ENVIRONMENT}/bin/python -c 'import extension; print(extension.BUILT)'", "student")
    user, torch, jobs = ast.literal_eval(built)
    assert (user > 60000, torch, jobs >= 1) == (True, "2.10.0", True)
    assert machine.run("find /opt/provision/ ! -user root") == ""
    assert apply(machine, 'packages=["torch==2.10.0", "extension"]').expect(0, "verified").steps == []


@pytest.mark.parametrize(
    ("package", "words"),
    [
        ("uncompilable", 'does not build: kernel.cu(12): error: identifier "half2" is undefined'),
        ("unimportable", "unimportable does not import: OSError: undefined symbol"),
    ],
)
def test_a_package_that_fails_leaves_the_old_generation_in_use(machine, package, words):
    state = f"readlink {ENVIRONMENT}; ls /opt/provision/ /opt/provision/generations/pytorch"
    before = machine.run(state)
    assert (
        words in apply(machine, f'packages=["torch==2.10.0", "{package}"]').expect(1, "failed").host["error"]
    )
    assert machine.run(state) == before


def test_the_check_script_decides_and_does_not_run_as_root(machine):
    settings, script = 'packages=["torch==2.10.0", "extra"], check="check.py"', machine.folder / "check.py"
    script.write_text("import extra, os\nassert os.getuid() != 0\n")
    apply(machine, settings).expect(0, "verified")
    script.write_text("raise SystemExit('the model is missing')\n")
    error = apply(machine, settings).expect(1, "failed").host["error"]
    assert "the check script ended with status 1: the model is missing" in error

    script.write_text("import extra\n")
    before = machine.run(f"readlink {ENVIRONMENT}")
    error = apply(machine, settings.replace('2.10.0", "extra"', '2.9.1"')).expect(1).host["error"]
    assert "the new build of the environment was discarded" in error
    assert machine.run(f"readlink {ENVIRONMENT}") == before


def test_a_package_from_another_folder_is_not_verified(machine):
    machine.write("/srv/other/extra.py", "")
    machine.run("echo 'export PYTHONPATH=/srv/other' >>/home/student/.profile")
    fields = 'framework=PyTorch("2.10.0", packages="extra"), user="student"'
    assert (
        "extra comes from /srv/other" in machine.provision("verify", fields).expect(1, "failed").host["error"]
    )
