"""What is shown or stored of a host's text: no terminal codes, and no password."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.snapshots import snapshot
from support.terminal import HOSTILE, SHOWN, foreign_codes

from provision.catalog import load_catalog
from provision.cli.commands import print_json
from provision.cli.display import Display
from provision.doctor.findings import Finding
from provision.engine.events import Told
from provision.engine.report import HostReport
from provision.snapshot.parser import from_sections
from provision.snapshot.saved import saved_text
from provision.solver.describe import inventory_text
from provision.text import printable

PASSWORDS = ["hush", "a@hush", "hush/b", "a:hush#b?c", "hu\x1b[0msh"]


@given(st.text("\x1b[]\x07\x9b\x9d\\0;2Jmc\r\x08\u202e\u200f\u2028"))
def test_no_control_character_is_left(text):
    assert printable(text).isprintable()


@pytest.mark.parametrize("password", PASSWORDS)
def test_a_password_in_an_address_is_hidden(password):
    assert printable(f"at https://lab:{password}@mirror.test/a: 401") == "at https://***@mirror.test/a: 401"


@pytest.mark.parametrize("text", ["https://mirror.test:8443/a@b", "http://[::1]:80/a@b", "file:///srv/a:b@c"])
def test_other_addresses_stay(text):
    assert printable(text) == text


@pytest.mark.parametrize("filler", ["://", "://a:", "\x1b]", "\x1b[0"])
def test_a_long_line_takes_no_long_time(filler):
    began = time.process_time()
    printable(filler * 50_000)
    assert time.process_time() - began < 2


def test_a_notice_in_plain_progress(capsys):
    Display(["lab"]).show(Told("lab", f"waiting for {HOSTILE}"))
    shown = capsys.readouterr().err
    assert SHOWN in shown
    assert foreign_codes(shown) == []


def test_json_is_as_clean_as_the_screen(capsys):
    said = f"http://lab:hush@mirror.test {HOSTILE}"
    finding = Finding("uvm-not-loaded", (said,), 1)
    print_json([HostReport("lab", error=said, warnings=[said], conflicts=[said], findings=[finding])])
    (host,) = json.loads(capsys.readouterr().out)["hosts"]
    texts = [host["error"], *host["warnings"], *host["conflicts"], *host["findings"][0]["evidence"]]
    assert texts == [printable(said)] * 4


def test_a_saved_snapshot_has_no_password_of_a_source():
    said = "deb http://lab:hush@mirror.test/debian bookworm main\n"
    names = ("file /etc/apt/sources.list", "record", "messages", "job driver", "redirections")
    assert "hush" not in saved_text(
        [from_sections(snapshot("debian-12-vm").sections | dict.fromkeys(names, said))]
    )


def test_an_inventory_that_describes_a_host():
    rows = "executable\t/usr/bin/python3.11\npackage\ttorch-2.10.0.dist-info\ntorch_cuda\t12.8\n"
    interpreter = "/srv/\x9b2J\x7f\u202e\u00e9/bin/python"
    found = from_sections(snapshot("debian-12-vm").sections | {f"environment {interpreter}": rows})
    text, names = inventory_text([("lab", found)], load_catalog()), {}
    assert foreign_codes(text) == []
    exec(text, names)
    assert interpreter in names["hosts"][0].interpreters
