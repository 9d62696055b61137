"""Updates, rollback and leftovers on Windows: snapshots in, steps and notes out."""

import datetime
import json
from dataclasses import replace

import pytest
from support.snapshots import names, solved

from provision import PyTorch
from provision.health.occupancy import is_in_use
from provision.planner import updates
from provision.planner.leftovers import leftovers
from provision.planner.planning import plan
from provision.planner.rollback import plan_rollback
from provision.planner.rollback_record import record_before
from provision.snapshot.rollback import OldDriver, RestorePoint, RollbackRecord
from provision.snapshot.saved import restored, saved_text
from provision.snapshot.windows import parse_windows_snapshot

ROOT = r"C:\ProgramData\provision"
BACK = RestorePoint("windows-11", OldDriver(580, "proprietary", "nvidia", "582.28", ()))


def facts(driver="582.28", asks_reboot=False, **changes):
    """As the release before the record wrote them."""
    digits = driver.replace(".", "")
    card = {"id": r"PCI\VEN_10DE&DEV_2684", "compatible": "CC_0300", "problem": 0, "provider": "NVIDIA"}
    return {
        **{"administrator": True, "login": "admin", "machine": "AMD64", "name": "Windows 11", "build": 26100},
        **{"server": False, "boot": "1", "free": 10**11, "path": "", "vc_runtime": "v14.44"},
        **{name: [] for name in ("chassis", "toolkits", "cudnns", "environments", "tools", "trusted")},
        "cards": [card | {"version": f"32.0.1{digits[0]}.{digits[1:]}"}],
        "gpus": {"list": f"00000000:01:00.0, 0x268410DE, {driver}, RTX 4090", "processes": ""},
        "pythons": [{"version": "3.13", "path": r"C:\Python\python.exe"}],
        "pending_reboot": False,
        "reboot_asked_in": "1" * asks_reboot,
    } | changes


def found(*arguments, record=None, installers=(), stored=(), **changes):
    text = record.text if isinstance(record, RollbackRecord) else record or ""
    rollback = {"record": text, "installers": installers, "stored": stored}
    return parse_windows_snapshot(
        f"provision-snapshot-1 {json.dumps(facts(*arguments, rollback=rollback, **changes))}"
    )


def target_of(snapshot, file=None, upgrade=False, **fields):
    target = solved(
        snapshot, **{"toolkit": False, "installers": {"driver": file} if file else {}} | fields
    ).target
    return replace(target, upgrade_from=target.driver_release if upgrade else None)


def item(kind, path, name="", number=None):
    return {"kind": kind, "path": rf"{ROOT}\{path}", "size": 1, "ours": True, "name": name, "number": number}


def test_a_snapshot_of_the_earlier_release_opens_and_a_saved_one_has_no_record():
    assert restored({"windows": json.dumps(facts())}).rollback.record is None
    assert "secret-project" not in saved_text(
        [found(record=RollbackRecord(environments=("secret-project",)))]
    )


@pytest.mark.parametrize(
    ("driver", "fields", "words"),
    [
        ("582.28", {}, "The catalog has driver 582.78, and the host runs 582.28. `provision apply --upgrade"),
        ("582.78", {"file": "/582.90.exe"}, "The inventory's installer is of driver 582.90"),
        ("582.78", {"file": "/610.62.exe"}, "That is another branch: driver=610"),
        ("582.28", {"file": "/582.28.exe"}, "once the inventory no longer names 582.28.exe"),
        ("582.28", {"driver": "existing"}, "provision leaves it"),
    ],
)
def test_a_newer_release_is_noted_and_not_installed(driver, fields, words):
    snapshot = found(driver)
    target = (
        solved(snapshot, toolkit=False, **fields).target
        if "driver" in fields
        else target_of(snapshot, **fields)
    )
    assert words in next(updates.notices(target, datetime.date(2026, 1, 1)))
    assert plan(target).steps == []


@pytest.mark.parametrize(
    ("file", "words"),
    [
        (None, "the catalog has no release of driver 580 after 582.78"),
        ("/582.28.exe", "582.28.exe is not a release"),
        ("/610.62.exe", "610.62.exe is not a release"),
        ("/latest.exe", "does not say which release"),
    ],
)
def test_with_nothing_to_upgrade_to_the_way_back_stays(file, words):
    target = target_of(found("582.78", record=RollbackRecord(previous=BACK)), file, upgrade=True)
    result = plan(target)
    assert (result.steps, record_before(target, result.steps)) == ([], None)
    assert words in result.lasting_warnings[0]


@pytest.mark.parametrize(
    ("rollback", "words"),
    [
        ({"installers": ["582.28.exe"]}, None),
        ({"installers": ["after-none.exe"]}, None),
        ({"installers": ["after-582.28.exe"]}, "its installer is not on the host"),
        ({}, "its installer is not on the host"),
        ({"installers": ["582.28.exe"], "record": '{"format": 2}'}, "newer version of provision"),
    ],
)
def test_the_plan_says_when_there_is_no_way_back(rollback, words):
    result = plan(target_of(found(**rollback), upgrade=True))
    assert names(result) == ["Upgrade driver 580", "Reboot"]
    assert [words in text for text in result.lasting_warnings] == [True] * bool(words)


def test_a_driver_that_does_not_work_or_never_passed_is_no_way_back():
    for snapshot in (
        found("582.78", gpus={"list": "", "processes": ""}, record=RollbackRecord(previous=BACK)),
        found("582.78", record=RollbackRecord("changing", BACK)),
    ):
        target = target_of(snapshot, driver=610)
        assert names(plan(target)) == ["Install driver 610", "Reboot"]
        assert record_before(target, plan(target).steps).previous == BACK


def test_a_rollback_without_the_installer_is_refused():
    result = plan_rollback(target_of(found("582.78", record=RollbackRecord(previous=BACK))))
    assert result.conflicts == ["A rollback cannot restore driver 582.28: its installer was not kept."]


def test_a_rollback_lets_a_waiting_installation_end_first():
    def steps(state, *installers):
        snapshot = found(
            asks_reboot=True, record=RollbackRecord(state, BACK), installers=["582.28.exe", *installers]
        )
        return plan_rollback(target_of(snapshot)).steps

    first, last = steps("changing", "after-582.28.exe"), steps("returning")
    assert [step.name for step in (*first, *last)] == ["Reboot", "Reboot"]
    assert first == steps("returning", "after-582.28.exe") != last


def test_the_cudnn_of_the_stack_before_is_kept_and_an_older_one_is_not():
    folders = [rf"cudnn\{version}-cuda12" for version in ("9.1.0.70", "9.5.1.17")]
    snapshot = found(
        record=RollbackRecord(toolkit="12.6"),
        stored=[item("cudnn", folder) for folder in folders],
        path=";".join(rf"{ROOT}\{folder}\bin" for folder in folders),
    )
    target = target_of(snapshot, framework="pytorch")
    point = record_before(target, plan(target).steps).previous
    assert [one.kept_because for one in leftovers(target, point)] == [None, "--rollback needs it"]


def test_a_name_in_another_case_is_the_same_folder():
    stored = [item("environment", r"envs\ML", "ML", 2), item("generation", r"generations\ml\2", "ml", 2)]
    target = target_of(found(stored=stored))
    assert [one.title for one in leftovers(target, None)] == ["the environment ML"]
    adopting = target.request.spec.changed(
        framework=(PyTorch(interpreter=rf"{ROOT.lower()}\envs\ml\python.exe"),)
    )
    assert leftovers(replace(target, request=replace(target.request, spec=adopting)), None) == []


@pytest.mark.parametrize(("kind", "is_busy"), [("C+G", False), ("C", True)])
def test_programs_with_a_window_do_not_make_a_gpu_busy(kind, is_busy):
    nvml = json.dumps([{"address": "0000:01:00.0", "processes": [{"pid": 700, "bytes": None}]}])
    snapshot = found(nvml=nvml, gpus=facts()["gpus"] | {"processes": f"    Type    : {kind}\r"})
    assert is_in_use(snapshot.hardware.gpus[0]) == is_busy
