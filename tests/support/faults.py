"""Two real hosts in one inventory: a victim that meets a fault, and a bystander that must not notice."""

import json
import os
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from provision.testbed.access import await_login
from provision.testbed.root import environment
from support.cli import COMMAND, STANDINS, Result, write_inventory
from support.relay import Relay

DRIVER = 'gpu="T4", toolkit=False, driver=595'
WITH_PYTORCH = f'{DRIVER}, python="3.11", framework="pytorch==2.10.0"'
IMAGE = ("--yes", "--without-gpu")
HELD = "libnvidia-compute-595"
# Only a host with an environment gets provision-env, and the bystander has none.
_STATE = """
    dpkg --audit
    dpkg-query -W -f '${db:Status-Abbrev} ${Package} ${Version}\\n' | grep -E 'nvidia|dkms|linux-'
    find /etc /usr/local -path '*provision*' ! -name provision-env -type f -exec cksum {} + | sort
    find /lib/modules -name 'nvidia*.ko' | sort; grep -h nvidia /lib/modules/*/modules.dep | sort"""


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)


def state_of(machine):
    return machine.run(_STATE)


class Controller:
    """A run of the real command, in a process group of its own as in a terminal."""

    def __init__(self, arguments, folder):
        self.streams = [Path(tempfile.mkdtemp(dir=folder), name) for name in ("stdout", "stderr")]
        with self.streams[0].open("w") as stdout, self.streams[1].open("w") as stderr:
            self.process = subprocess.Popen(
                [*COMMAND, *map(str, arguments), "--json"],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
                # A suite that runs in the background would hand on its deafness to Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    @property
    def said(self):
        return self.streams[1].read_text()

    def wait_for(self, condition):
        until(lambda: condition() or self.process.poll() is not None)
        assert condition(), self.said + self.streams[0].read_text()

    def says(self, text):
        self.wait_for(lambda: text in self.said)

    def interrupt(self, number):
        """A terminal sends Ctrl-C to the whole group. A kill reaches only the controller."""
        (os.killpg if number == signal.SIGINT else os.kill)(self.process.pid, number)
        return self.result(20)

    def result(self, seconds=240):
        code = self.process.wait(seconds)
        assert "Traceback" not in self.said, self.said
        return Result(code, self.streams[0].read_text(), self.said)


class Lab:
    """For one test. The victim is reached through a relay."""

    def __init__(self, victim, bystander, cleanup: ExitStack):
        self.victim, self.bystander, self.cleanup = victim, bystander, cleanup
        self.relay = cleanup.enter_context(closing(Relay(victim.connection.port)))
        self.fields, self.ssh_settings, self.connection = DRIVER, "", {}
        # So that it has work of its own to finish.
        bystander.run(f"apt-mark unhold {HELD}")

    def start(self, command, *options):
        ssh, config = self.victim.connection, self.victim.folder / "relayed"
        config.write_text(f"{self.ssh_settings}\nHostKeyAlias [127.0.0.1]:{ssh.port}\nInclude {ssh.config}\n")
        relayed = ssh.model_dump() | {"port": self.relay.port, "config": str(config)} | self.connection
        inventory = write_inventory(
            Path(tempfile.mkdtemp(dir=self.victim.folder), "lab.py"),
            f'Host("victim", connection=SSH(**{relayed!r}), {self.fields})',
            f'Host("bystander", connection=SSH(**{self.bystander.connection.model_dump()!r}), {DRIVER})',
            preamble=self.victim.preamble,
        )
        controller = Controller([command, inventory, *options], self.victim.folder)
        self.cleanup.callback(controller.process.wait)
        self.cleanup.callback(controller.process.kill)
        return controller

    def apply(self, *options):
        return self.start("apply", *IMAGE, *options)

    def outcome(self, controller, code, status):
        """The victim's report, once the bystander is seen to have finished."""
        result = controller.result().expect(code)
        victim, bystander = json.loads(result.stdout)["hosts"]
        assert victim["status"] == status, victim
        assert bystander["status"] in ("installed", "verified"), bystander
        assert HELD in self.bystander.run("apt-mark showhold")
        return victim

    def is_whole(self):
        """The bystander has never met a fault, so it shows how the victim should be."""
        assert state_of(self.victim) == state_of(self.bystander)
        return True

    def converges(self):
        self.outcome(self.apply(), 0, "installed")
        return self.is_whole()

    def undo(self):
        self.victim.run((STANDINS / "undo-apply.sh").read_text())

    def remove(self, path):
        (self.victim.root / path.lstrip("/")).unlink(missing_ok=True)

    def apply_until_mid_install(self, *options):
        """dpkg then waits, with packages unpacked and not configured, for `let_install_go_on`."""
        self.remove("/srv/held")
        self.victim.write("/srv/hold", "")
        controller = self.apply(*options)
        controller.wait_for((self.victim.root / "srv/held").exists)
        return controller

    def let_install_go_on(self):
        self.remove("/srv/hold")


def _children(pid):
    found = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            found += [int(status.parent.name)] * (f"\nPPid:\t{pid}\n" in status.read_text())
    return found


def _words(pid):
    return Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1]


class Power:
    """The switch of a container that this process has booted."""

    def __init__(self, machine, cleanup):
        self.machine, self.cleanup = machine, cleanup
        (self.pid,) = (pid for pid in _children(os.getpid()) if f"--directory={machine.root}" in _words(pid))
        self.command = _words(self.pid)

    def off(self):
        """Killing its init kills all in it at once."""
        for init in _children(self.pid):
            os.kill(init, signal.SIGKILL)
        until(lambda: not _words(self.pid))

    def on(self):
        process = subprocess.Popen(
            ["setpriv", "--pdeathsig", "TERM", *self.command],
            env=environment(),
            start_new_session=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL),
        )
        self.pid = process.pid
        self.cleanup.callback(process.wait)
        self.cleanup.callback(self.off)
        await_login(self.machine.connection, 120, lambda: process.poll() is None)
        self.machine.run_boot_scripts()
