"""The real uv, with stand-in wheels and a stand-in driver."""

import re
import subprocess

import pytest
from support.cli import provision
from support.repositories.wheels import add_wheel

from provision.operations.linux.commands import environment_script
from provision.testbed.access import ssh_command

ENVIRONMENT = "/opt/provision/envs/pytorch"


def pytorch(settings='"2.10.0"'):
    return f'framework=PyTorch({settings}), user="student"'


@pytest.fixture(scope="module")
def with_pytorch(gpu_host_without_python):
    """On a host that is as unhelpful as they come: umask 077 everywhere, and homes that cannot be written."""

    def prepare(machine):
        machine.write("/etc/sudoers.d/umask", "Defaults umask=0077\n", 0o440)
        machine.run("sed -i '1i umask 077' /home/admin/.bashrc")
        machine.run_at_every_boot("for home in /root /home; do mount --bind -o ro $home $home; done")
        return machine.provision("apply", pytorch(), "--yes").expect(0, "verified")

    return gpu_host_without_python.after(prepare)


@pytest.fixture
def machine(start, with_pytorch):
    return start(with_pytorch)


@pytest.fixture
def apply(machine):
    return lambda fields: machine.provision("apply", fields, "--yes")


def test_a_host_without_python_ends_verified_on_every_gpu(with_pytorch):
    first_apply = with_pytorch.result
    assert first_apply.steps == [
        *(
            "Install python3 and the tools for torch.compile",
            "Install uv 0.13.15",
            "Build the environment pytorch",
        ),
        "Offer the environments to the host's users",
    ]
    assert [(check["stage"], check["gpu"]) for check in first_apply.host["checks"]] == [
        (stage, f"Tesla T4 at 0000:0{bus}:00.0")
        for stage in ("1-driver", "1-peers", "3-pytorch")
        for bus in "ab"
    ]


def test_a_build_beside_the_packages_waits_until_dpkg_has_finished_its_python(machine):
    machine.write(
        "/srv/await.sh", environment_script("environment.sh", "await_python", "/usr/bin/python3.11").text
    )
    order = machine.run(
        "sed -i '/^Package: libpython3.11-stdlib$/,/^Status/s/ok installed/ok unpacked/' "
        "/var/lib/dpkg/status; { sleep 2; echo configuring; dpkg --configure -a >/dev/null; } & "
        "sh /srv/await.sh; echo building; wait"
    )
    assert order.split() == ["configuring", "building"]


def test_a_lost_lock_is_written_again_without_a_change(machine, apply):
    lock = machine.folder / "inventory.lock"
    lock.unlink()
    assert apply(pytorch()).expect(0, "verified").steps == []
    assert '"numpy==2.3.0"' in lock.read_text()


def test_a_second_account_can_use_it_but_not_change_it(machine):
    command = f". {ENVIRONMENT}/bin/activate; python -c 'import torch; print(torch.__version__)'"
    assert machine.run(command, user="student") == "2.10.0"
    assert (
        machine.run(
            "find /opt/provision/generations ! -type l \\( -writable -o ! -readable \\)", user="student"
        )
        == ""
    )


def test_a_second_apply_does_nothing_and_ends_with_how_to_activate(machine):
    result = provision("apply", machine.inventory(pytorch())).expect(0)
    assert result.stdout.splitlines()[-1].strip() == f"source {ENVIRONMENT}/bin/activate"
    assert "Build the environment" not in result.stderr


def test_a_running_job_keeps_its_generation(machine, apply):
    program = "import torch; print(flush=True); input(); import torch.late as late; print(late.VERSION)"
    command = [*ssh_command(machine.connection), f"{ENVIRONMENT}/bin/python -c '{program}'"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
        job.stdout.readline()
        apply(pytorch('"2.9.1"')).expect(0, "verified")
        assert job.communicate("\n")[0].strip() == "2.10.0"
    assert machine.run(f"{ENVIRONMENT}/bin/python -c 'import torch; print(torch.__version__)'") == "2.9.1"


@pytest.mark.parametrize(
    ("package", "words"),
    [
        ("breaks-import", "libcudnn.so.9: cannot open"),
        ("falls-back", "fell back to the CPU"),
    ],
)
def test_the_link_stays_when_a_new_generation_is_no_good(machine, apply, package, words):
    state = f"readlink {ENVIRONMENT}; ls /opt/provision/generations/pytorch"
    before = machine.run(state)
    result = apply(pytorch(f'"2.10.0", packages="{package}"')).expect(1, "failed")
    assert words in result.host["error"]
    assert machine.run(state) == before


def test_an_unknown_package_is_refused_before_anything_changes(machine, apply):
    before = machine.fingerprint()
    result = apply(pytorch('"2.10.0", packages="not-on-the-index"')).expect(3, "refused")
    assert "not-on-the-index" in result.host["conflicts"][0]
    assert machine.fingerprint() == before


def test_loosening_a_pin_moves_nothing(machine, apply):
    assert apply(pytorch("")).expect(0, "verified").steps == []


def test_a_variant_comes_from_pytorchs_index_and_lives_beside_the_other(machine, apply):
    result = apply('framework=[PyTorch("2.10.0"), PyTorch("2.10.0", name="older-cuda", cuda="12.6")]')
    versions = {
        check["stage"]: check["versions"].get("pytorch")
        for check in result.expect(0, "verified").host["checks"]
    }
    assert (versions["3-pytorch"], versions["3-older-cuda"]) == ("2.10.0", "2.10.0+cu126")


def test_a_verified_run_writes_the_lock_which_rebuilds_a_wiped_host(machine, apply, wheels):
    lock = machine.folder / "inventory.lock"
    before = lock.read_text()
    assert '"numpy==2.3.0" = ["' in before
    add_wheel(machine.root / wheels.relative_to("/") / "simple", "numpy", "2.4.0")
    machine.run("rm -r /opt/provision/envs /opt/provision/generations")
    apply(pytorch("")).expect(0, "verified")
    assert machine.run(f"cd {ENVIRONMENT}/lib/*/site-packages; echo numpy-* torch-*").split() == [
        "numpy-2.3.0.dist-info",
        "torch-2.10.0.dist-info",
    ]
    apply(pytorch('packages="extra"')).expect(0, "verified")
    assert all(pin in lock.read_text() for pin in ('"numpy==2.3.0"', '"extra==1.0"'))


def test_an_environment_whose_python_has_gone_is_rebuilt_with_what_people_added(machine, apply, wheels):
    machine.run(f"""
        cd {ENVIRONMENT}; echo mine >notes.txt; chmod 644 notes.txt; uv=$(ls /opt/provision/tools/*/uv)
        (umask 022; $uv -n pip install -p bin/python --default-index file://{wheels}/simple added)
        $uv -n pip install -p bin/python --no-deps {wheels}/simple/falls-back/*.whl
        ln -sf /usr/bin/python3.1 bin/python""")
    old = machine.run(f"readlink {ENVIRONMENT}")
    assert machine.provision("doctor", pytorch()).expect(1, "broken").causes == ["environment-python-gone"]
    assert machine.provision("verify", pytorch()).expect(1, "failed").causes == ["environment-python-gone"]
    warnings = " ".join(apply(pytorch()).expect(0, "verified").host["warnings"])
    assert f"stay only in {old}: falls-back" in warnings
    machine.run(
        f"{ENVIRONMENT}/bin/python -c 'import torch, added'; grep mine {old}/notes.txt", user="student"
    )
    assert apply(pytorch()).expect(0, "verified").steps == []
    machine.provision("doctor", pytorch()).expect(0, "healthy")


def test_a_package_that_strays_from_the_lock_is_drift(machine, apply):
    machine.run(f"cd {ENVIRONMENT}/lib/*/site-packages; mv numpy-2.3.0.dist-info numpy-2.2.0.dist-info")
    drift = machine.provision("plan", pytorch(), "--check").expect(5, "changes")
    assert "the lock has numpy==2.3.0, and the host 2.2.0" in drift.host["steps"][0]["reason"]
    apply(pytorch()).expect(0, "verified")
    machine.provision("plan", pytorch(), "--check").expect(0, "converged")
    assert machine.provision("plan", "toolkit=False", "--check").expect(5, "converged").host["moved"]


def test_a_file_with_another_hash_than_locked_is_not_installed(machine, apply):
    lock = machine.folder / "inventory.lock"
    lock.write_text(re.sub(r'("numpy==2.3.0" = \[")\w+', rf"\g<1>{'0' * 64}", lock.read_text()))
    machine.run(f"rm {ENVIRONMENT}")
    assert "Hash mismatch" in apply(pytorch()).expect(1, "failed").host["error"]


def test_nothing_is_built_where_another_user_could_swap_it(machine, apply):
    machine.run("chown student /opt/provision/generations")
    result = apply(pytorch('"2.10.0", packages="extra"'))
    assert "is writable by users other than root" in result.expect(1, "failed").host["error"]
