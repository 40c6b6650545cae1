import pytest

from tests.system.outside import Outsider

# A reply must not lose its freshness because the machine that runs the tests is busy.
PATIENT = {"freshness_wait": 10}


@pytest.fixture(scope="module")
def system(module_settings, module_workers):
    """The settings of a running system that a module's tests share."""
    module_workers.start_both(module_settings, **PATIENT)
    return module_settings


@pytest.fixture(scope="module")
def outsider(system):
    program = Outsider(system)
    yield program
    program.close()
