"""Saved snapshots in, causes out."""

import json

import pytest
from support import broken
from support.broken import CASES, HEALTHY, UNLOADED, host, torch
from support.cli import REPOSITORY

from provision.doctor.diagnose import diagnose
from provision.doctor.findings import causes
from provision.problems import InvalidInput
from provision.snapshot.saved import read_saved, restored, saved_text


@pytest.fixture
def diagnosed(catalog, tmp_path):
    def through_a_file(sections):
        (tmp_path / "saved.json").write_text(saved_text([restored(sections)]))
        (found,) = read_saved(tmp_path / "saved.json")
        return diagnose(found, catalog)

    return through_a_file


def named(diagnosis):
    return [found.cause for found in diagnosis.findings]


@pytest.mark.parametrize("cause", causes())
def test_each_cause_is_named_alone_and_with_evidence(diagnosed, cause):
    diagnosis = diagnosed(CASES[cause])
    assert named(diagnosis) == [cause]
    assert diagnosis.findings[0].evidence


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_host_has_no_finding(diagnosed, name):
    diagnosis = diagnosed(HEALTHY[name])
    assert (diagnosis.findings, diagnosis.failures) == ([], [])


def test_a_real_gpu_host_has_no_finding_even_without_its_jobs(catalog):
    (found,) = read_saved(REPOSITORY / "tests/unit/snapshots/h200-doctor.json")
    from_files = {name: body for name, body in found.sections.items() if not name.startswith("job ")}
    assert not diagnose(found, catalog).is_broken
    assert not diagnose(restored(from_files), catalog).is_broken


def test_independent_causes_go_from_the_kernel_upwards(diagnosed):
    sections = host(UNLOADED, {"kernels": f"{broken.KERNEL}\tavailable\t1"}, torch(runs=False))
    assert named(diagnosed(sections)) == ["kernel-headers-missing", "environment-python-gone"]


def test_it_warns_before_a_reboot_and_says_what_it_could_not_see(diagnosed):
    warnings = " ".join(diagnosed(CASES["kernel-headers-missing"]).warnings)
    assert f"Kernel {broken.NEWER} boots next" in warnings
    assert "Not checked: the kernel log" in warnings


def test_a_system_too_old_to_provision_is_diagnosed_but_not_promised_a_repair(diagnosed):
    old = host(("ID=debian", "ID=centos"), ('VERSION_ID="12"', 'VERSION_ID="7"'), {"modules": "nvidia 1 0"})
    (found,) = diagnosed(old).findings
    assert (found.cause, found.automatic) == ("uvm-not-loaded", False)


def test_apply_is_not_promised_to_change_a_users_environment(diagnosed):
    (found,) = diagnosed(host(torch(runs=False, python="/srv/venv/bin/python"))).findings
    assert not found.automatic


def test_a_saved_snapshot_has_no_secret_and_no_personal_name():
    sections = host(
        ("admin", "ada"),
        torch(python="/home/grace/venv/bin/python"),
        {"+file /etc/apt/sources.list": "deb https://ada:hunter2@mirror.test/debian bookworm main"},
        {
            "job driver": "/home/alan/x.py: GPU-0a1b2c3d-1111-2222-3333-444455556666 at https://u:hunter2@x.test/"
        },
    )
    sections["messages"] = (
        "bob:hunter2@proxy 10.1.2.3 HF_TOKEN=hunter2 /tmp/torchinductor_ada /home/CORP/emmy/x"
    )
    text = saved_text([restored(sections)])
    private = ("ada", "grace", "alan", "emmy", "hunter2", "example", "0a1b2c3d", "10.1.2.3")
    assert [word for word in private if word in text] == []


def test_saving_keeps_two_peoples_environments_apart(diagnosed):
    cpu = broken.environment("torch-2.10.0+cpu", python="/home/ada/venv/bin/python")
    sections = host(cpu, torch(python="/home/bob/venv/bin/python"), ("adas-box", "kernels"))
    assert named(diagnosed(sections)) == ["cpu-only-build"]


def test_an_enrolled_key_is_not_blamed(diagnosed):
    sections = host(UNLOADED, broken.SECURE_BOOT, {"+symptoms": "key_enrolled\tyes"})
    assert named(diagnosed(sections)) == ["driver-not-loaded"]


@pytest.mark.parametrize(
    ("document", "said"),
    [
        ({"format": 2, "snapshots": []}, "needs a newer version of provision"),
        ({"format": 1, "snapshots": [{"system": 3}]}, "not a file that"),
        ({"format": 1, "snapshots": []}, "not a file that"),
        ([], "not a file that"),
    ],
)
def test_other_files_are_refused(tmp_path, document, said):
    (tmp_path / "saved.json").write_text(json.dumps(document))
    with pytest.raises(InvalidInput, match=said):
        read_saved(tmp_path / "saved.json")


def test_guesses_that_the_host_contradicts_are_dropped(catalog):
    said = "stage 3 (jax) failed: it sees no GPU, and would fall back to the CPU"
    contradicted = {"cpu-only-build", "cudnn-missing", "cuda-libs-missing"}
    assert contradicted <= set(named(diagnose(restored(host()), catalog, said=said)))
    assert not contradicted & set(named(diagnose(restored(host(torch())), catalog, said=said)))
