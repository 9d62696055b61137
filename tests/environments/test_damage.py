"""Deleted and edited files show as drift, and `apply` restores them."""

import pytest
from support.machines import T4
from support.stacks import WITH_EXTRA
from support.ubuntu import offer

ENVIRONMENT = "/opt/provision/envs/pytorch"
SITE = f"{ENVIRONMENT}/lib/python3.11/site-packages"


def drift(machine, fields=WITH_EXTRA, *options):
    planned = machine.provision("plan", fields, "--check", *options).expect(5, "changes")
    return planned.host["steps"][0]["reason"].partition(". It gets ")[0]


@pytest.fixture
def machine(start, host_with_extra):
    return start(host_with_extra)


def test_an_edit_does_not_reach_the_next_generation_through_the_cache(start, gpu_host):
    # Built here, since a file of an image's layer loses its hard link when it is written.
    machine = start(gpu_host)
    machine.provision("apply", WITH_EXTRA, "--yes").expect(0, "verified")
    machine.run(f"echo 'VERSION = None' >>{SITE}/torch/late.py; touch -d yesterday {SITE}/torch/late.py")
    assert machine.run("grep -rl 'VERSION = None' /opt/provision/cache")
    assert drift(machine).endswith("torch/late.py was edited")
    machine.provision("apply", WITH_EXTRA, "--yes").expect(0, "verified")
    assert machine.run(f"cat {SITE}/torch/late.py") == "VERSION = '2.10.0'"

    # Also when the damaged generation is gone.
    machine.run(f"echo 'broken(' >>{SITE}/extra.py; rm -r /opt/provision/envs /opt/provision/generations")
    machine.provision("apply", WITH_EXTRA, "--yes").expect(0, "verified")
    machine.provision("plan", WITH_EXTRA, "--check").expect(0, "converged")


@pytest.mark.parametrize("notes", ["", ".manifest"], ids=["with a manifest", "built by the first release"])
def test_deleted_files_come_back(machine, notes):
    machine.run(f"cd {ENVIRONMENT}; rm -f {notes} lib/*/site-packages/__pycache__/*; touch {SITE}/mine.py")
    machine.provision("plan", WITH_EXTRA, "--check").expect(0, "converged")
    machine.run(f"rm {SITE}/torch/late.py {SITE}/extra.py")
    assert drift(machine).endswith("was deleted, and 1 more file is damaged")
    machine.provision("apply", WITH_EXTRA, "--yes").expect(0, "verified")
    machine.run(f"ls {SITE}/torch/late.py {SITE}/extra.py")


class TestTheDriver:
    LIBCUDA = "$(find /usr/lib /usr/lib64/ -type f -name 'libcuda.so.[0-9][0-9][0-9]*' | head -n 1)"

    def test_on_debian_with_the_real_packages(self, start, debian_with_driver):
        machine, fields = start(debian_with_driver), T4
        library, state = (
            machine.run(f"echo {self.LIBCUDA}"),
            "dpkg --verify libcuda1 nvidia-smi | grep -v /share/",
        )
        machine.run(f"touch {library}; echo '/* for a new kernel */' >>$(ls /usr/src/nvidia-*/nvidia/nv.c)")
        machine.provision("plan", fields, "--without-gpu", "--check").expect(0, "converged")
        machine.run(f"rm {library}; echo edited >$(readlink -f /usr/bin/nvidia-smi)")
        assert "and 1 more file is damaged" in drift(machine, fields, "--without-gpu")
        assert machine.converge(fields).steps == ["Restore the driver's damaged files"]
        assert machine.run(state, check=False) == ""
        assert machine.run(
            "cat /var/lib/provision/backups/*nvidia-smi; tail -n 1 /usr/src/nvidia-*/nvidia/nv.c"
        ) == ("edited\n/* for a new kernel */")

    def test_on_fedora(self, start, fedora_with_driver):
        machine = start(fedora_with_driver)
        library = machine.run(f"echo {self.LIBCUDA}")
        machine.run(f"touch {library}")
        assert machine.prepare().expect(0, "installed").steps == []
        machine.run(f"rm {library}")
        assert machine.converge(T4).steps == ["Restore the driver's damaged files"]
        machine.run(f"ls {library}")

    def test_a_release_that_the_sources_have_dropped_is_a_warning(self, start, ubuntu_with_580):
        machine = start(ubuntu_with_580)
        offer(machine, "sound")
        machine.run("rm -f /etc/apt/sources.list.d/provision-*")
        machine.run(f"apt-get clean; apt-get update; rm {self.LIBCUDA}")
        result = machine.provision("plan", T4, "--without-gpu")
        assert "Restore the driver's damaged files" not in result.steps
        assert "was deleted, and the host's sources no longer have" in " ".join(result.host["warnings"])
