from contextlib import ExitStack

import pytest
from support.faults import DRIVER, Lab, victim_host
from support.stacks import give_cards


@pytest.fixture(scope="session")
def bystander(ubuntu, standin_libcuda):
    with ubuntu() as machine:
        machine.prepare(DRIVER).expect(0, "installed")
        give_cards(machine, standin_libcuda)
        yield machine


@pytest.fixture(scope="session")
def victim(ubuntu, wheels, mirror):
    with victim_host(ubuntu, wheels, mirror) as machine:
        yield machine


@pytest.fixture
def lab(victim, bystander):
    """Its victim has no driver yet."""
    with ExitStack() as cleanup:
        lab = Lab(victim, bystander, cleanup)
        lab.undo()
        yield lab


@pytest.fixture
def spare_lab(ubuntu, wheels, mirror, bystander):
    """For a fault that leaves its victim unfit for other tests."""
    with victim_host(ubuntu, wheels, mirror) as machine, ExitStack() as cleanup:
        yield Lab(machine, bystander, cleanup)
