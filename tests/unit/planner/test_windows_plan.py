"""Windows and WSL: snapshots in, steps out."""

from dataclasses import replace

import pytest
from support.cli import write_inventory
from support.snapshots import names, planned, snapshot, solved

from provision import PyTorch
from provision.engine.offline import plan_offline
from provision.engine.solving import SolveOptions
from provision.planner.linux.steps import InstallPackages
from provision.planner.steps import BuildEnvironment
from provision.planner.windows.steps import Payload
from provision.snapshot import Snapshot
from provision.snapshot.model import Gpu, PciCard, SystemCudnn, Toolkit, Windows
from provision.snapshot.windows import driver_version
from provision.spec.inventory import load_inventory
from provision.versions import Dotted

TOOLKITS = r"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA"


def windows(device_id, release="11", laptop=False, **changes):
    cards = (PciCard("PCI", device_id, None),)
    return Snapshot(
        os_id="windows", os_version=release, cards=cards, windows=Windows(laptop=laptop), **changes
    )


def wsl(driver, name="debian-12-bare", **changes):
    gpus = (Gpu("0000:01:00.0", "2684", Dotted(driver), "RTX 4090", None),) if driver else ()
    return snapshot(name, kernel="6.6.87.2-microsoft-standard-WSL2", container=False, gpus=gpus, **changes)


@pytest.mark.parametrize(
    ("reported", "meant"), [("32.0.15.6094", "560.94"), ("32.0.16.1692", "616.92"), ("32.0.16.101", "601.01")]
)
def test_windows_spelling_of_a_driver(reported, meant):
    assert str(driver_version(reported)) == meant


@pytest.mark.parametrize(
    ("found", "file"),
    [
        (windows("2684"), "621.24-desktop-"),
        (windows("28e0", laptop=True), "621.01-notebook-"),
        (windows("1b80", "10"), "582.78-desktop-"),
        (windows("2230"), "582.78-quadro-rtx-"),
        (windows("1eb8", "server-2025"), "582.70-data-center-"),
        (windows("1eb8"), "580.88-data-center-tesla-desktop-win10-win11-"),
    ],
)
def test_each_kind_of_card_gets_its_own_installer(found, file):
    assert planned(found).steps[0].payload.name.startswith(file)


def test_a_download_that_the_catalog_lacks_asks_for_a_file():
    assert 'installers={"driver": ...}' in planned(windows("2230", "server-2025")).conflicts[0]
    result = planned(
        windows("1b80", "10"), toolkit=None, framework="tensorflow==2.3", installers={"cuda": "/cuda.exe"}
    )
    (conflict,) = result.conflicts
    assert "cuDNN 7.6 for CUDA 10.1" in conflict


def test_an_own_file_is_checked_by_the_catalogs_hash_or_else_by_its_signer():
    def payload(file):
        result = planned(windows("1b80"), toolkit=True, cuda="11.2", installers={"cuda": file})
        return next(step.payload for step in result.steps if step.name == "Install CUDA toolkit 11.2")

    assert payload("/x/cuda_11.2.2_461.33_win10.exe").sha256.startswith("e572654a")
    assert payload("/x/other.exe").signer == "NVIDIA Corporation"


@pytest.mark.parametrize(
    ("role", "file", "advice"),
    [
        ("driver", "/582.78-desktop.exe", "Pin driver=580."),
        ("driver", "https://mirror.lab.example/582.78.exe", "Pin driver=580."),
        ("driver", "/nvidia_566.36.exe", "Name one of 470, 580"),
        ("cuda", "/cuda_12.6.3_561.17_windows.exe", 'Pin cuda="12.6".'),
        ("cuda", "/cuda_12.0.1_528.33_windows.exe", "Name the installer of 13."),
    ],
)
def test_a_file_whose_name_gives_another_version_is_refused(role, file, advice):
    (conflict,) = planned(windows("2684"), toolkit=True, installers={role: file}).conflicts
    assert advice in conflict


def test_with_those_pins_the_files_are_taken():
    files = {"driver": "/582.78.exe", "cuda": "/cuda_12.6.3_561.17_windows.exe"}
    assert not planned(windows("2684"), toolkit=True, driver=580, cuda="12.6", installers=files).conflicts


def test_a_download_is_saved_under_a_name_that_windows_runs():
    def saved(path):
        return Payload(f"https://mirror.lab.example/{path}").name_on_host(".exe")

    assert (saved("582.78.EXE"), saved("latest")) == ("582.78.exe", "latest.exe")
    assert saved("get?id=5").endswith(".exe")
    assert saved("get?id=5") != saved("get?id=6")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (["ml", "ML"], "share a folder"),
        (["aux"], "no folder"),
        (["COM1.x"], "no folder"),
        (["ml."], "no folder"),
    ],
)
def test_names_that_windows_cannot_keep_apart_are_refused(given, words):
    frameworks = [PyTorch(name=name) for name in (*given, "auxiliary")]
    (conflict,) = planned(windows("2684"), framework=frameworks).conflicts
    assert words in conflict


def test_an_interpreter_may_be_written_with_forward_slashes():
    assert PyTorch(interpreter="C:/envs/ml/python.exe").interpreter == r"C:\envs\ml\python.exe"


def test_an_old_toolkit_stays_and_the_environment_is_pointed_at_its_own():
    other = rf"{TOOLKITS}\v11.8"
    found = windows(
        "1b80",
        toolkits=(Toolkit(rf"{TOOLKITS}\v12.6", Dotted("12.6")), Toolkit(other, Dotted("11.8"))),
        cudnns=(SystemCudnn(rf"{TOOLKITS}\v12.6\bin\cudnn64_8.dll", Dotted("8.9.7")),),
    )
    result = planned(found, toolkit=None, framework="tensorflow")
    (build,) = (step for step in result.steps if isinstance(step, BuildEnvironment))
    assert not any("toolkit" in name for name in names(result))
    assert "Install cuDNN 8.1.0.77" in names(result)
    assert "v11.8" in build.startup
    assert "v12.6" not in build.startup


def test_wsl_gets_a_toolkit_from_nvidia_and_no_part_of_a_driver():
    for found, directory in (
        (wsl("582.78"), "debian12"),
        (wsl("582.78", os_id="ubuntu", os_version="24.04"), "wsl-ubuntu"),
    ):
        result = planned(found, toolkit=True)
        (step,) = (step for step in result.steps if isinstance(step, InstallPackages))
        assert step.packages[0].startswith("cuda-toolkit-")
        assert not any("nvidia" in name or "headers" in name for name in step.packages)
        assert f"/{directory}/x86_64" in result.keys_to_fetch[0]


def test_wsl_says_which_windows_driver_is_needed():
    said = solved(wsl("560.94"), framework="pytorch==2.16").conflicts[0]
    assert "needs driver 580 or newer" in said
    assert "WSL uses the driver of Windows" in said
    assert "Install NVIDIA's driver in Windows" in solved(wsl(None)).conflicts[0]
    assert "WSL" in solved(wsl("582.78"), gpu="T4", without_gpu=True).conflicts[0]
    assert solved(replace(wsl(None), container=True), gpu="T4", without_gpu=True).target


def test_a_host_can_be_planned_offline_before_it_has_a_connection(tmp_path):
    path = write_inventory(
        tmp_path / "lab.py", 'Host("w", os="windows-11", gpu="RTX 4090", framework="pytorch")'
    )
    (report,) = plan_offline(load_inventory(path), SolveOptions())
    assert report.steps
    assert any("connection=WinRM" in warning for warning in report.warnings)


def test_an_exact_release_that_the_catalog_lacks_needs_its_installer():
    (conflict,) = planned(windows("2684"), driver="581.15").conflicts
    assert "The inventory asks for driver 581.15, but the catalog has only" in conflict
