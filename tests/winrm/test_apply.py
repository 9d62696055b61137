"""`provision apply` through the real pypsrp and real PowerShell."""

import os
import shutil
import signal
import subprocess
import threading
import time

import pytest
from support.cli import COMMAND
from support.nvml import answers
from support.windows.base import PASSWORD
from support.windows.downloads import CUDNN, TOOLKIT, driver_path
from support.windows.host import ENVIRONMENT, PATH, shim

HOME = r"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA\v11.2"
DRIVER_ALONE = "toolkit=False"
TENSORFLOW = 'os="windows-10", gpu="GTX 1080", framework="tensorflow"'
PYTORCH = 'os="windows-11", gpu="RTX 4090", framework="pytorch"'


def stages(result):
    return list(dict.fromkeys(check["stage"] for check in result.host["checks"]))


def runs_no_operation(host, fields, **options):
    before = len(host.accounts), host.endpoint.opened
    result = host.provision("apply", fields, **options).expect(0, "verified")
    assert result.steps == []
    assert set(host.accounts[before[0] :]) == {"S-1-5-19"}
    assert host.endpoint.opened == before[1] + 1


@pytest.fixture
def host(windows):
    return windows()


@pytest.fixture(scope="module")
def gtx_1080(windows_after):
    def prepare(host):
        (host.c / "Older CUDA").mkdir()
        host.set_variable("CUDA_PATH", r"C:\Older CUDA")

    return windows_after(prepare, card="1b80", build=19045)


@pytest.fixture(scope="module")
def after_bad_hash(windows_after, gtx_1080, downloads):
    def prepare(host):
        runtime = {"runtime": "v14.44.35211.00", "signer": "Microsoft Corporation", "exit": 3010}
        with (
            downloads.changed(TOOLKIT, cuda="11.2", tampered=True),
            downloads.changed("runtime/vc_redist.x64.exe", **runtime),
        ):
            return host.provision("apply", TENSORFLOW, "--yes").expect(1, "failed")

    return windows_after(prepare, gtx_1080)


@pytest.fixture(scope="module")
def with_tensorflow(windows_after, after_bad_hash, downloads):
    def prepare(host):
        # As any user can. If uv read it, no wheel would arrive.
        (host.c / "ProgramData/uv.toml").write_text("offline = true\n")
        with downloads.broken_once(CUDNN) as resumed:
            return host.provision("apply", TENSORFLOW, "--yes").expect(0, "verified"), resumed

    return windows_after(prepare, after_bad_hash)


@pytest.fixture(scope="module")
def awaiting_reboot(windows_after, downloads, certificates):
    def prepare(host):
        host.preamble = downloads.settings(downloads.secure, certificate_authority=certificates[1])
        with downloads.changed(driver_path("621.24"), driver="621.24", exit=1):
            return host.provision("apply", PYTORCH, "--yes").expect(4, "needs-person")

    return windows_after(prepare, https=True)


@pytest.fixture(scope="module")
def with_pytorch(windows_after, awaiting_reboot):
    return windows_after(
        lambda host: host.provision("apply", PYTORCH, "--yes", "--reboot").expect(0, "verified"),
        awaiting_reboot,
    )


def test_plan_finds_every_compiler_and_changes_nothing(windows, gtx_1080):
    host = windows(gtx_1080)
    finder = host.c / "Program Files (x86)/Microsoft Visual Studio/Installer/vswhere.exe"
    finder.parent.mkdir(parents=True)
    finder.write_text(shim("vswhere.exe"))
    finder.chmod(0o755)
    result = host.provision("plan", TENSORFLOW).expect(0, "changes")
    assert not any("Visual Studio" in warning for warning in result.host["warnings"])
    assert "-latest" not in host.calls("vswhere.exe")[0]
    assert result.steps[:4] == [
        "Install driver 580",
        "Install the Visual C++ runtime",
        "Install CUDA toolkit 11.2",
        "Install cuDNN 8.1.0.77",
    ]
    assert not list((host.c / "ProgramData").iterdir())


def test_a_bad_hash_is_never_run_and_a_wish_for_a_reboot_is_passed_on(after_bad_hash):
    host, report = after_bad_hash.origin, after_bad_hash.result.host
    assert "but the catalog says" in report["error"]
    assert any("vc_redist.x64.exe asks for a reboot" in warning for warning in report["warnings"])
    assert not any("cuda_11.2" in call[1] for call in host.calls("setup.exe"))
    assert not list(host.c.glob("ProgramData/provision/downloads/*"))


def test_it_ends_verified_and_a_broken_download_is_resumed(with_tensorflow):
    host, (result, resumed) = with_tensorflow.origin, with_tensorflow.result
    assert stages(result) == ["1-driver", "1-peers", "2-cudnn", "3-tensorflow"]
    assert result.host["stack"]["environments"][0]["version"] == "2.10.1"
    assert resumed[-2:] == [False, True]
    assert not list(host.c.glob("ProgramData/provision/jobs/*/order.json"))
    assert PASSWORD not in result.log + (host.folder / "lab.lock").read_text()


def test_installers_ran_as_system_and_the_toolkit_left_the_driver_alone(with_tensorflow):
    host = with_tensorflow.origin
    assert {call[0] for call in host.calls("setup.exe")} == {"S-1-5-18"}
    assert host.read("machine")["driver"] == "582.78"
    assert host.calls("setup.exe")[0][-1] == "Display.Driver"


def test_the_path_is_extended_once_and_not_expanded(with_tensorflow):
    host = with_tensorflow.origin
    added = rf";{HOME}\bin;C:\ProgramData\provision\cudnn\8.1.0.77-cuda11\bin"
    assert host.read("registry")[ENVIRONMENT]["Path"] == ["ExpandString", PATH + added]


def test_the_default_toolkit_stays_the_default_and_was_backed_up(with_tensorflow):
    host = with_tensorflow.origin
    assert host.read("registry")[ENVIRONMENT]["CUDA_PATH"] == ["String", r"C:\Older CUDA"]
    backups = {file.read_text() for file in host.c.glob("ProgramData/provision/backups/*")}
    assert {PATH, r"C:\Older CUDA"} <= backups


def test_a_second_apply_runs_no_operation(windows, with_tensorflow):
    host = windows(with_tensorflow)
    runs_no_operation(host, TENSORFLOW)


def test_status_reads_the_gpus_health(windows, with_tensorflow, standin_nvml):
    host = windows(with_tensorflow)
    # To Linux's loader, a Windows path is the name of a file.
    library = host.c / "Windows/System32" / r"C:\Windows\System32\nvml.dll"
    library.write_bytes(standin_nvml.read_bytes())
    library.with_suffix(".dll.answers").write_text(answers({"CurrPcieLinkWidth": 4}))
    health = host.provision("status", TENSORFLOW).expect(0).host["health"]
    levels = {one["check"]: one["level"] for one in health if one["gpu"].startswith("Tesla T4")}
    assert (levels["ecc"], levels["pcie-width"], levels["xid"]) == ("ok", "warning", "unknown")


def test_nothing_crossed_the_wire_in_the_clear(after_bad_hash, with_tensorflow):
    for wire in (after_bad_hash.origin.endpoint.wire, with_tensorflow.origin.endpoint.wire):
        assert wire
        assert not any(b"Envelope" in request or b"Basic" in request for request in wire)


def test_the_silent_fall_back_to_the_cpu_is_a_failure(windows, with_tensorflow):
    host = windows(with_tensorflow)
    next(host.c.rglob("cudart64_110.dll")).unlink()
    error = host.provision("verify", TENSORFLOW).expect(1, "failed").host["error"]
    assert "it sees no GPU" in error
    assert "CUDA toolkit 11.2 is missing or incomplete" in error


@pytest.mark.slow
def test_apply_brings_the_lost_dll_back(windows, with_tensorflow):
    host = windows(with_tensorflow)
    next(host.c.rglob("cudart64_110.dll")).unlink()
    before = host.read("registry")[ENVIRONMENT]["Path"]
    result = host.provision("apply", TENSORFLOW, "--yes").expect(0, "verified")
    assert result.steps == ["Install CUDA toolkit 11.2"]
    assert host.read("registry")[ENVIRONMENT]["Path"] == before


def test_an_installer_that_returns_one_needs_a_reboot_which_waits_for_consent(awaiting_reboot):
    result = awaiting_reboot.result
    assert "--reboot" in result.host["error"]
    assert result.steps[0].startswith("Trust the private")


def test_the_reboot_is_awaited_and_the_cuda_build_computes(with_pytorch):
    result = with_pytorch.result
    assert result.steps[:2] == ["Reboot", "Install the Visual C++ runtime"]
    assert result.host["checks"][-1]["versions"]["pytorch"] == "2.16.0+cu132"
    assert result.host["stack"]["toolkit"] is None


@pytest.mark.slow
def test_a_second_apply_over_https_runs_no_operation(windows, with_pytorch):
    host = windows(with_pytorch)
    runs_no_operation(host, PYTORCH)


def test_a_change_builds_a_new_generation_though_a_discarded_one_cannot_be_deleted(windows, with_pytorch):
    host = windows(with_pytorch)
    discarded = host.c / "ProgramData/provision/generations/pytorch/0"
    discarded.mkdir()
    discarded.chmod(0o777)
    (discarded / "unlinked").touch()
    (discarded / "unlinked").chmod(0o666)
    (discarded / "in use").mkdir()
    (discarded / "in use/loaded.dll").touch()
    host.provision("apply", 'framework=PyTorch(packages="extra")', "--yes").expect(0, "verified")
    assert (host.c / "ProgramData/provision/envs/pytorch").resolve().name == "2"
    assert (discarded / "unlinked").exists()
    assert (host.c / "ProgramData/provision/generations/pytorch/1/Scripts/python.exe").exists()


def test_an_environment_at_an_awkward_path_is_adopted(windows, with_pytorch):
    host = windows(with_pytorch)
    folder = "Jörg's $envs [ML] 深度"
    shutil.copytree(host.c / "ProgramData/provision/generations/pytorch/1", host.c / folder, symlinks=True)
    interpreter = rf"C:\{folder}\Scripts\python.exe"
    fields = f'driver="existing", user="admin", framework=PyTorch(interpreter={interpreter!r})'
    assert host.provision("apply", fields).expect(0, "verified").steps == []


def test_a_working_driver_is_changed_only_with_leave_and_never_under_a_job(windows, with_pytorch):
    host = windows(with_pytorch)
    fields, before = f"{DRIVER_ALONE}, driver=610", len(host.calls("setup.exe"))
    host.provision("apply", fields, "--yes").expect(4, "needs-person")
    host.change(process="C")
    host.provision("apply", fields, "--yes", "--reboot").expect(4, "busy")
    assert len(host.calls("setup.exe")) == before
    host.change(process="G")
    result = host.provision("apply", fields, "--yes", "--reboot").expect(0, "verified")
    assert [step["outcome"] for step in result.host["steps"]][:2] == ["changed", "skipped"]


def test_a_folder_that_a_user_prepared_is_not_trusted(host):
    python = host.c / "ProgramData/provision/python/cpython-3.13.0-windows/python.exe"
    python.parent.mkdir(parents=True)
    python.write_text("#!/bin/sh\ntouch /windows/c/ran\n")
    python.chmod(0o755)
    host.change(driver="621.24")
    commands = "plan", "apply", "verify", "doctor"
    results = [host.provision(command, f'{DRIVER_ALONE}, user="admin"') for command in commands]
    assert all("is writable by users other" in result.expect(1).host["error"] for result in results)
    assert not (host.c / "ran").exists()


@pytest.mark.parametrize(
    ("does", "words", "runs"),
    [
        (
            {"signer": "NVIDIA Corporation Fans", "driver": "621.24"},
            "must be signed by NVIDIA Corporation",
            0,
        ),
        (
            {},
            "reported success, but what it should have installed is not on the host, "
            "which has a card without",
            1,
        ),
        ({"exit": "never"}, "still running after 60 minutes, and was stopped", 1),
        ({"exit": -2147024891}, "0x80070005", 1),
    ],
)
def test_it_fails_with_the_reason(host, downloads, does, words, runs):
    with downloads.changed(driver_path("621.24"), **does):
        assert words in host.provision("apply", DRIVER_ALONE, "--yes").expect(1, "failed").host["error"]
    assert len(host.calls("setup.exe")) == runs
    assert does.get("exit") != "never" or host.calls("taskkill.exe")[0][-1] == "4242"


def test_a_file_from_the_controller_outlives_a_lost_connection(host, downloads):
    file = 'Jörg\'s "own" $files/NVIDIA Treiber ä (1).exe'
    downloads.installer(file, driver="621.24", seconds=6)

    def cut_in_the_middle():
        while not host.calls("setup.exe") and host.is_on:
            time.sleep(0.1)
        host.endpoint.cut()

    threading.Thread(target=cut_in_the_middle, daemon=True).start()
    fields = f"{DRIVER_ALONE}, installers={{'driver': {str(downloads.folder / file)!r}}}"
    result = host.provision("apply", fields, "--yes").expect(0, "verified")
    assert (len(host.calls("setup.exe")), host.endpoint.opened) == (1, 4)  # two shells, twice
    assert "Install Python 3.13" in result.steps


def test_its_own_folder_is_not_trusted_once_users_may_write_to_it(windows, with_pytorch):
    host = windows(with_pytorch)
    host.change(grant="(A;OICI;0x1301bf;;;BU)")
    result = host.provision("plan", DRIVER_ALONE)
    assert "is writable by users other" in result.expect(1).host["error"]


@pytest.mark.slow
def test_applying_again_after_ctrl_c_waits_for_the_installer_and_does_not_repeat_it(host, downloads):
    downloads.installer("own/slow.exe", driver="621.24", seconds=45)  # Ctrl-C waits for a poll of up to 20 s
    fields = f"{DRIVER_ALONE}, installers={{'driver': {str(downloads.folder / 'own/slow.exe')!r}}}"
    first = subprocess.Popen(
        [*COMMAND, "apply", host.inventory(fields), "--yes"],
        env={**os.environ, "SECRET": PASSWORD},
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    while not host.calls("setup.exe") and first.poll() is None:
        time.sleep(0.1)
    first.send_signal(signal.SIGINT)
    said = first.communicate()[1]
    assert "Interrupted." in said
    assert "KeyboardInterrupt" not in said
    result = host.provision("apply", fields, "--yes").expect(0, "verified")
    assert "Waiting for an earlier step" in result.log
    assert "Install driver 620" not in result.steps
    assert len(host.calls("setup.exe")) == 1
