"""Upgrades, rollback and pruning through real PowerShell."""

import json
import re
import subprocess
import sys

import pytest
from support.cli import REPOSITORY
from support.windows.base import MACHINE, PASSWORD
from support.windows.downloads import driver_path
from support.windows.host import ENVIRONMENT, PATH

ROOT = r"C:\ProgramData\provision"
DRIVER_ALONE = "toolkit=False"
CHANGE = "--yes", "--reboot"
STUDENT = {"user": "student", "sid": "S-1-5-21-1-1002"}


def own(host, path=""):
    return host.c / "ProgramData/provision" / path


def kept(host):
    """Each kept installer, with the driver that it really installs."""
    return {
        file.name: json.loads(file.read_text())["driver"] for file in own(host).glob("rollback/installers/*")
    }


def state(host):
    return json.loads(own(host, "rollback/record.json").read_text())["state"]


def notes(result):
    return " ".join(result.host["warnings"])


def leftovers(result):
    return {one["path"].removeprefix(f"{ROOT}\\"): one["kept_because"] for one in result.host["leftovers"]}


def with_installer(downloads, name, **does):
    downloads.installer(f"own/{name}", **does)
    return f"{DRIVER_ALONE}, installers={{'driver': '{downloads.plain}/own/{name}'}}"


@pytest.fixture(scope="module")
def own_582_90(downloads):
    return with_installer(downloads, "582.90.exe", driver="582.90")


@pytest.fixture(scope="module")
def upgraded(windows_after, own_582_90):
    """From a driver that came with the host."""

    def prepare(host):
        return host.provision("apply", own_582_90, "--upgrade-driver", *CHANGE).expect(0, "verified")

    return windows_after(prepare, driver="582.78")


@pytest.fixture(scope="module")
def rolled_back(windows_after, upgraded, own_582_90, downloads):
    def prepare(host):
        before = len(downloads.requests)
        host.provision("apply", own_582_90, "--rollback", *CHANGE).expect(0, "verified")
        return downloads.requests[before:]

    return windows_after(prepare, upgraded)


@pytest.fixture
def host(windows, rolled_back):
    return windows(rolled_back)


def test_the_installer_of_a_driver_that_came_with_the_host_is_fetched_before_an_upgrade(upgraded):
    host, result = upgraded.origin, upgraded.result
    assert result.steps[:2] == ["Keep the installer of driver 582.78", "Upgrade driver 580"]
    assert host.read("machine")["driver"] == "582.90"
    assert kept(host) == {"582.78.exe": "582.78", "582.90.exe": "582.90"}
    assert (len(host.calls("setup.exe")), state(host)) == (1, "settled")


def test_a_rollback_needs_no_network_and_leaves_only_the_notice(host, rolled_back, own_582_90):
    requests = rolled_back.result
    assert (host.read("machine")["driver"], requests) == ("582.78", [])
    assert (kept(host), state(host)) == ({"582.78.exe": "582.78"}, "settled")
    assert host.provision("plan", own_582_90).expect(0, "converged").host["update"] == "582.90"


def test_prune_leaves_what_it_did_not_make_and_follows_no_junction(host):
    files = [
        host.c / "data/1/unlinked",
        own(host, "envs/mine/notes"),
        own(host, "generations/old/7/notes"),
    ]
    for file in [*files, own(host, "generations/old/1/unlinked")]:
        file.parent.mkdir(parents=True)
        file.write_text("1234")
    links = {
        "envs/elsewhere": "data",
        "envs/old": "ProgramData/provision/generations/old/1",
        "generations/linked": "data",
        "generations/old/8": "data/1",
        "generations/old/1/data": "data",
    }
    for link, target in links.items():
        own(host, link).symlink_to(f"/windows/c/{target}")
    host.hand_over()
    result = host.provision("apply", DRIVER_ALONE, "--prune", "--yes").expect(0, "verified")
    assert result.steps == ["Remove the environment old"]
    assert leftovers(result) == dict.fromkeys(
        [
            r"envs\elsewhere",
            r"envs\mine",
            r"generations\linked",
            r"generations\old\7",
            r"generations\old\8",
        ],
        "provision did not make it",
    )
    assert all(file.read_text() == "1234" for file in files)
    assert not own(host, "envs/old").is_symlink()
    assert not own(host, "generations/old/1").exists()
    assert not own(host, ".pruned").exists()


@pytest.mark.slow
def test_a_rollback_waits_for_consent_to_its_reboot_and_an_interrupted_one_is_finished(host, downloads):
    fields = f"{DRIVER_ALONE}, driver=610"
    host.provision("apply", fields, *CHANGE).expect(0, "verified")
    host.provision("apply", fields, "--rollback", "--yes").expect(4, "needs-person")
    installer = own(host, "rollback/installers/582.78.exe")
    whole = json.loads(installer.read_text())
    installer.write_text(json.dumps(whole | {"driver": "610.62"}))
    error = host.provision("apply", fields, "--rollback", *CHANGE).expect(1, "failed").host["error"]
    assert "582.78.exe reported success, but" in error
    assert state(host) == "changing"
    # A failed rollback is given up. One whose run was killed leaves this state.
    record = own(host, "rollback/record.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"state": "returning"}))
    installer.write_text(json.dumps(whole | {"exit": 1}))
    result = host.provision("apply", fields, *CHANGE).expect(0, "verified")
    assert [step["outcome"] for step in result.host["steps"]] == ["changed", "changed"]
    assert (host.read("machine")["driver"], state(host)) == ("582.78", "settled")
    assert "The inventory asks for another stack" in notes(result)


@pytest.mark.slow
def test_a_failure_before_the_new_drivers_reboot_is_undone_with_two_reboots(host, downloads):
    installer = own(host, "rollback/installers/582.78.exe")
    installer.write_text(json.dumps(json.loads(installer.read_text()) | {"exit": 1}))
    fields = with_installer(downloads, "582.91.exe", driver="582.91", exit=1)
    fields = f'{fields}, driver=580, framework=PyTorch("2.16.0", packages="breaks-import")'
    boot = host.read("machine")["boot"]
    result = host.provision("apply", fields, "--upgrade-driver", "--rollback-on-failure", *CHANGE)
    assert "back on its previous stack, and passes" in result.expect(1, "failed").host["error"]
    assert (host.read("machine")["driver"], host.read("machine")["boot"]) == ("582.78", boot + 120)
    assert kept(host) == {"582.78.exe": "582.78"}


@pytest.mark.slow
def test_a_kept_installer_that_lost_its_signature_is_not_run_and_blocks_no_later_run(host):
    fields = f"{DRIVER_ALONE}, driver=610"
    host.provision("apply", fields, *CHANGE).expect(0, "verified")
    own(host, "rollback/installers/582.78.exe").write_text('{"driver": "582.78"}')
    runs = len(host.calls("setup.exe"))
    error = host.provision("apply", fields, "--rollback", *CHANGE).expect(1, "failed").host["error"]
    assert "must be signed by NVIDIA Corporation" in error
    assert (
        host.provision("apply", fields, "--yes").expect(0, "verified").host["stack"]["driver"]["branch"]
        == 610
    )
    assert (len(host.calls("setup.exe")), state(host)) == (runs, "settled")


@pytest.mark.slow
def test_a_host_that_cannot_fetch_the_old_installer_still_takes_its_own(host, downloads):
    host.provision("apply", f"{DRIVER_ALONE}, driver=610", *CHANGE).expect(0, "verified")
    own(host, "rollback/installers/610.62.exe").unlink()
    fields = with_installer(downloads, "610.70.exe", driver="610.70")
    with downloads.changed(driver_path("610.62"), signer=None):
        result = host.provision("apply", fields, "--upgrade-driver", *CHANGE).expect(0, "verified")
    assert "A rollback cannot restore driver 610.62" in notes(result)
    assert kept(host) == {"610.70.exe": "610.70"}


@pytest.mark.slow
def test_stock_pyinfra_installs_a_driver_and_verifies(host, downloads):
    host.change(driver=None)
    data = {f"winrm_{name}": value for name, value in host.connection.items() if name != "host"}
    data |= {"winrm_password": PASSWORD, "provision_toolkit": False}
    data |= {"provision_mirrors": {"windows_driver": f"{downloads.plain}/drivers"}}
    (host.folder / "hosts.py").write_text(f"hosts = [('@winrm/127.0.0.1', {data!r})]")
    done = subprocess.run(
        [sys.executable, "-m", "pyinfra", "hosts.py", REPOSITORY / "deploys/stack.py", "--yes"],
        cwd=host.folder,
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
    )
    assert (done.returncode, host.read("machine")["driver"]) == (0, "621.24"), done.stderr
    assert "ok: stage 1-driver" in done.stderr
    assert state(host) == "settled"


@pytest.mark.slow
def test_a_rollback_moves_the_junctions_and_prune_then_removes_what_no_process_uses(windows):
    host = windows(driver="621.24")
    host.provision("apply", 'framework="pytorch"', "--yes").expect(0, "verified")
    both = 'framework=[PyTorch(name="pytorch", packages="extra"), PyTorch(name="new")]'
    host.provision("apply", both, "--yes").expect(0, "verified")
    assert own(host, "envs/pytorch").resolve().name == "2"
    result = host.provision("apply", 'framework="pytorch"', "--rollback", "--yes").expect(0, "verified")
    assert {link.name: link.resolve().name for link in own(host, "envs").iterdir()} == {"pytorch": "1"}
    assert result.host["checks"][-1]["stage"] == "3-pytorch"

    dll = rf"{ROOT}\GENERATIONS\pytorch\2\Lib\site-packages\torch\lib\c10.dll"
    job = {"pid": 4321, "name": "python.exe", "session": 0, "modules": [dll], **STUDENT}
    other = {"pid": 9, "name": "other.exe", "session": 0, "command": rf"other {ROOT}\generations\new\10"}
    host.change(processes=[*MACHINE["processes"], job, other])
    result = host.provision("apply", 'framework="pytorch"', "--prune", "--yes").expect(0, "verified")
    assert "Generation 2 of pytorch stays, in use by python.exe (pid 4321, student)." in notes(result)
    assert leftovers(result) == {r"generations\pytorch\2": None}
    assert result.host["leftovers"][0]["bytes"] > 10_000
    assert not own(host, "generations/new").exists()
    assert list(own(host, "cache").rglob("extra-1.0.dist-info"))
    host.change(processes=MACHINE["processes"])
    host.provision("apply", 'framework="pytorch"', "--prune", "--yes").expect(0, "verified")
    assert [folder.name for folder in own(host, "generations/pytorch").iterdir()] == ["1"]
    assert not list(own(host, "cache").rglob("extra-1.0.dist-info"))
    assert list(own(host, "cache").rglob("torch-*.dist-info"))


@pytest.mark.slow
def test_a_toolkit_leaves_the_path_on_rollback_and_only_its_cudnn_is_pruned(windows):
    host = windows(card="1b80", build=19045, driver="582.78")
    host.provision("apply", 'framework="tensorflow"', "--yes").expect(0, "verified")
    assert "cuda11" in host.read("registry")[ENVIRONMENT]["Path"][1]
    host.provision("apply", DRIVER_ALONE, "--rollback", "--yes").expect(0, "verified")
    assert host.read("registry")[ENVIRONMENT]["Path"] == ["ExpandString", PATH]
    host.set_variable("Path", rf"{PATH};{ROOT}\cudnn\8.1.0.77-cuda11\bin")
    result = host.provision("apply", DRIVER_ALONE, "--prune", "--yes").expect(0, "verified")
    (toolkit,) = result.host["leftovers"]
    assert (toolkit["kind"], toolkit["bytes"] > 0) == ("toolkit", True)
    assert list(host.c.rglob("nvcc.exe"))
    assert [*own(host, "cudnn").iterdir(), *own(host, "generations").iterdir()] == []
    assert host.read("registry")[ENVIRONMENT]["Path"] == ["ExpandString", PATH]


def test_a_busy_host_names_the_computing_programs_and_the_people_with_a_desktop(windows):
    host = windows(driver="621.24")
    away = {"user": "Jörg", "sid": "S-1-12-1-5"}
    busy = [
        {"pid": 10, "name": "csrss.exe", "session": 2},
        {"pid": 11, "name": "explorer.exe", "session": 2, "gpu": "C+G", **STUDENT},
        {"pid": 12, "name": "python.exe", "session": 2, "gpu": "C", **STUDENT},
        {"pid": 13, "name": "cmd.exe", "session": 3, **away},
    ]
    host.change(processes=[*MACHINE["processes"], *busy], process="C")
    error = host.provision("apply", f"{DRIVER_ALONE}, driver=610", *CHANGE).expect(4, "busy").host["error"]
    assert re.findall(r"(?:a program|\S+) \((?:pid|session) .*?\)", error) == [
        *("python.exe (pid 12, student)", "a program (pid 7777)"),
        *("student (session 2)", "Jörg (session 3)"),
    ]
