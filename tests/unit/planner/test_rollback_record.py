"""The record on a host, the notices, and the reason for a new driver."""

import datetime
import json
from dataclasses import replace
from pathlib import Path

import pytest
from support.snapshots import snapshot as load

from provision.engine import solving
from provision.engine.solving import SolveOptions
from provision.planner import updates
from provision.planner.leftovers import leftovers
from provision.planner.linux.steps import InstallPackages
from provision.planner.planning import plan
from provision.planner.rollback import plan_rollback
from provision.planner.rollback_record import record_before
from provision.snapshot.rollback import Stored, read_rollback_state
from provision.spec import Host

HERE = Path(__file__).parents[1]
RECORD = (HERE / "formats/record-1-every-key.json").read_text()


@pytest.fixture
def target(catalog):
    def solved(rollback=None, **fields):
        snapshot = load("debian-12-vm")
        snapshot = replace(snapshot, rollback=rollback or snapshot.rollback)
        return solving.solve_host(
            Host("lab", toolkit=False, **fields), snapshot, catalog, SolveOptions()
        ).target

    return solved


def test_a_record_of_format_1_opens_whole():
    record = read_rollback_state(RECORD, frozenset(), ()).record
    assert (record.previous.driver.version, record.previous.links) == (
        "535.261.03",
        {"pytorch": 1, "jax": None},
    )
    assert json.loads(record.text) == json.loads(RECORD)


@pytest.mark.parametrize(
    "text",
    [RECORD.replace('"format": 1', '"format": 2'), RECORD[:200], RECORD.replace('"jax": null', '"../x": 1')],
)
def test_a_record_that_cannot_be_read_is_neither_replaced_nor_acted_on(target, text):
    old = Stored("generation", "/opt/provision/generations/pytorch/1", 1, True, "pytorch", 1)
    found = target(read_rollback_state(text, frozenset(), (old,)), framework="pytorch")
    assert record_before(found, plan(found).steps) is None
    assert "from a newer version of provision" in plan_rollback(found).conflicts[0]
    assert "cannot be read" in leftovers(found, None)[0].kept_because


def test_there_is_no_way_back_across_a_release_upgrade(target):
    rollback = read_rollback_state(RECORD.replace("debian-12", "debian-11"), frozenset(), ())
    assert "was for debian-11" in plan_rollback(target(rollback)).conflicts[0]


def test_the_end_of_life_is_told_from_its_day_on(target):
    before, after = (list(updates.notices(target(), datetime.date(2026, month, 1))) for month in (5, 6))
    assert before == []
    assert [note.partition(",")[0] for note in after] == [
        "Driver branch 535 reached its end of life in June 2026"
    ]


@pytest.mark.parametrize(
    ("version", "words"), [("535.309.01-1", "--upgrade-driver"), ("550.1.2-1", "driver=550")]
)
def test_an_update_says_how_to_take_it(target, version, words):
    found = target()
    found = replace(found, snapshot=replace(found.snapshot, updates={"nvidia-kernel-dkms": version}))
    assert words in next(updates.notices(found, datetime.date(2026, 1, 1)))


def test_an_environment_that_needs_another_driver_is_named(target):
    assert not target(framework="pytorch").changes_driver
    steps = plan(target(framework="pytorch==2.11.0", cuda="13.0")).steps
    (reason,) = (step.reason for step in steps if isinstance(step, InstallPackages))
    assert "since the environment pytorch (PyTorch 2.11.0) needs driver 580" in reason
