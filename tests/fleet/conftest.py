from contextlib import ExitStack

import pytest
from support.cli import STANDINS
from support.faults import Lab
from support.stacks import FEIGN_COMPILERS


@pytest.fixture(scope="session")
def victim_image(ubuntu, wheels, mirror):
    """It has no driver yet, and a depmod that a test can hold up."""

    def prepare(machine):
        machine.copy_in(wheels)
        machine.preamble = mirror.settings(python_index=f"file://{wheels}/simple")
        machine.run("ln -s /usr/bin/kmod /srv/depmod; rm /sbin/depmod")
        machine.run(FEIGN_COMPILERS)
        machine.write("/sbin/depmod", (STANDINS / "slow-depmod.sh").read_text(), 0o755)

    return ubuntu.after(prepare)


@pytest.fixture
def victim(start, victim_image):
    return start(victim_image)


@pytest.fixture
def lab(start, victim, ubuntu_with_cards):
    with ExitStack() as cleanup:
        yield Lab(victim, start(ubuntu_with_cards), cleanup)
