"""Two controllers on one Windows host."""

import os
import subprocess
import time
from contextlib import contextmanager

from support.cli import COMMAND
from support.windows.base import PASSWORD
from support.windows.downloads import driver_path

DRIVER_ALONE = "toolkit=False"
# It holds the first run up while no task runs, so only the host lock can keep the second out.
WAITS = """
import os, gevent
open("waiting", "w").close()
while not os.path.exists("may-go-on"):
    gevent.sleep(0.1)
"""


@contextmanager
def waiting_run(host):
    (host.folder / "waits.py").write_text(WAITS)
    inventory = host.inventory(f'{DRIVER_ALONE}, before="waits.py"').rename(host.folder / "first.py")
    command, variables = [*COMMAND, "apply", inventory, "--yes"], {**os.environ, "SECRET": PASSWORD}
    with subprocess.Popen(command, cwd=host.folder, env=variables) as process:
        try:
            while not (host.folder / "waiting").exists():
                assert process.poll() is None
                time.sleep(0.1)
            yield process
        finally:
            (host.folder / "may-go-on").touch()


def test_a_second_run_changes_nothing_while_the_first_lives(windows):
    host = windows()
    with waiting_run(host) as first:
        assert any("Another run" in note for note in host.provision("plan", DRIVER_ALONE).host["warnings"])
        # This waits for longer than the lease lasts without a renewal.
        error = host.provision("apply", DRIVER_ALONE, "--yes").expect(4, "busy").host["error"]
        assert f"pid {first.pid}," in error and host.calls("setup.exe") == []
    assert first.returncode == 0
    assert not any("Another run" in note for note in host.provision("plan", DRIVER_ALONE).host["warnings"])
    assert [
        call[1].endswith(driver_path("621.24").rpartition("/")[2]) for call in host.calls("setup.exe")
    ] == [True]


def test_the_lock_of_a_killed_run_ends_by_itself(windows):
    host = windows()
    with waiting_run(host) as first:
        first.kill()
    result = host.provision("apply", DRIVER_ALONE, "--yes").expect(0, "verified")
    assert "Waiting, since another provision run is changing the host" in result.stderr
