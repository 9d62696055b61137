"""Arm servers: the builds and packages that exist there, and the machines that are refused."""

import json

import pytest
from support import broken
from support.cli import write_inventory

from provision.cli.app import run
from provision.doctor.diagnose import diagnose
from provision.engine.solving import SolveOptions, solve_host, solve_offline
from provision.planner.planning import plan
from provision.planner.steps import InstallUv, packages_in
from provision.snapshot.parser import from_sections
from provision.spec import Host

KERNEL, TRACKER = "6.8.0-1031-nvidia-64k", "nvidia-64k-hwe-24.04"


def grace(*system_rows, has_driver=False):
    """A GH200 under Ubuntu 24.04, made of the snapshot of an x86_64 machine."""
    kernels = (
        f"linux-image-{name}\t6.8.0-1031.34\tii \tlinux-meta\tubuntu.com" for name in (KERNEL, TRACKER)
    )
    bare = {
        **broken.UNLOADED,
        "libcuda": "",
        "packages": "\n".join(kernels),
        "kernels": f"{KERNEL}\tavailable\t1",
    }
    return from_sections(
        broken.host(
            ("machine\tx86_64", "machine\taarch64"),
            {"os-release": 'ID=ubuntu\nVERSION_ID="24.04"', "+system": "\n".join(system_rows)},
            *([] if has_driver else [bare, (f"kernel\t{broken.KERNEL}", f"kernel\t{KERNEL}")]),
            {"pci": "0009:01:00.0\t0x2342\t0x030200\t", "gpus": ""},
        )
    )


@pytest.fixture
def resolve(capsys):
    def call(options, code=0):
        assert run(["resolve", "--json", "--no-index", *options.split()]) == code
        return json.loads(capsys.readouterr().out)

    return call


@pytest.mark.parametrize("machine", ["--gpu GH200", "--gpu GB200", "--gpu GB10", "--gpu A100 --arch ARM64"])
def test_tensorflow_is_refused_with_what_has_a_build(resolve, machine):
    answer = resolve(f"--os noble {machine} --framework tensorflow", 3)
    assert "no CUDA build for aarch64" in answer["conflicts"][0]
    assert {"framework": "pytorch"} in answer["suggestions"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--os noble --gpu GH200 --framework pytorch==2.5", "CUDA builds exist for releases 2.7.0"),
        ("--os noble --gpu GH200 --framework jax==0.4.38", "no CUDA build for aarch64"),
        ("--os noble --gpu T4 --arch aarch64 --framework pytorch", "cannot run on the Tesla T4"),
        (
            "--os fedora-44 --gpu GB10 --framework jax --driver 595",
            "only adopts a working driver on Fedora 44 on aarch64",
        ),
        ("--os trixie --gpu GH200", "has none for Debian 13 on aarch64"),
    ],
)
def test_what_does_not_exist_on_arm_is_refused(resolve, options, words):
    assert words in " ".join(resolve(options, 3)["conflicts"])


def test_a_pytorch_whose_default_wheel_is_for_the_cpu_comes_from_its_own_index(catalog):
    def requirement(version, **fields):
        spec = Host("a", os="noble", gpu="A100", framework=f"pytorch=={version}", **fields)
        return solve_offline(spec, catalog, SolveOptions()).target.stack.environments[0].requirements[0]

    assert requirement("2.10.0") == "torch==2.10.0"
    assert requirement("2.10.0", arch="aarch64") == "torch==2.10.0+cu130"
    assert requirement("2.11.0", arch="aarch64") == "torch==2.11.0"


@pytest.mark.parametrize("system", ["ubuntu-24.04", "debian-13"])
def test_nothing_in_a_plan_is_for_x86_64(catalog, system):
    spec = Host("a", os=system, gpu="GH200", framework="jax", driver_source="nvidia", containers=True)
    target = solve_offline(spec, catalog, SolveOptions()).target
    steps = plan(target).steps
    assert target.stack.driver.flavor == "open" and "/sbsa" in repr([vars(step) for step in steps])
    assert [step.platform for step in steps if isinstance(step, InstallUv)] == ["aarch64-manylinux_2_17"]
    assert [step.name for step in steps if any(x in repr(vars(step)) for x in ("x86_64", "amd64"))] == []


def test_a_64k_kernel_gets_its_own_modules_and_stays(catalog):
    target = solve_host(Host("a", toolkit=False), grace("page_size\t65536"), catalog, SolveOptions()).target
    result = plan(target)
    packages = packages_in(result.steps)
    assert f"linux-modules-nvidia-580-open-{TRACKER}" in packages
    assert not any("generic" in name for name in packages) and result.lasting_warnings == []


def test_small_pages_and_memory_that_stays_offline_are_warned_of(catalog):
    snapshot = grace("page_size\t4096", "memory_onlining\toffline", has_driver=True)
    warnings = " ".join(diagnose(snapshot, catalog).warnings)
    assert "pages of 4 KB" in warnings and "needs online_movable" in warnings


def test_a_vendors_driver_is_adopted_unless_another_is_pinned(catalog):
    snapshot = grace("vendor_image\tyes", has_driver=True)
    refusal = solve_host(Host("a", toolkit=False), snapshot, catalog, SolveOptions())
    assert "comes with the vendor's system image" in refusal.conflicts[0]
    pinned = solve_host(Host("a", toolkit=False, driver=595), snapshot, catalog, SolveOptions())
    assert pinned.target.changes_driver


def test_a_jetson_and_another_processor_than_the_declared_one_are_refused(catalog, resolve):
    jetson = solve_host(Host("a"), grace("jetson\tyes"), catalog, SolveOptions())
    assert jetson.conflicts[0].startswith("Jetson is not supported")
    assert "JetPack" in resolve("--os noble --gpu Orin", 3)["conflicts"][0]
    assert solve_host(Host("a", arch="amd64"), grace(), catalog, SolveOptions()).suggestions == (
        {"arch": "aarch64"},
    )
    assert "only in aarch64" in resolve("--os noble --gpu GH200 --arch x86_64", 2)["errors"][0]["message"]


def test_an_arm_host_gets_no_x86_64_twin(tmp_path, capsys):
    assert run(["test", str(write_inventory(tmp_path / "lab.py", 'Host("a", os="noble", gpu="GH200")'))]) == 2
    assert "this host is aarch64" in capsys.readouterr().err


def test_windows_on_arm_is_not_taken_for_another_linux(resolve):
    said = resolve("--os windows-11 --gpu GH200 --framework pytorch", 3)["conflicts"]
    assert "Windows 11 on aarch64" in " ".join(said)
