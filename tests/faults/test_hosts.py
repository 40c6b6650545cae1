"""Links between three hosts are cut and mended. The workers' logs stay in the test's folder."""

import subprocess
import sys

import pytest

from tests.faults.hosts import FAULTS, KAFKA
from tests.faults.network import Network, why_not_possible


@pytest.mark.soak
@pytest.mark.parametrize("fault", FAULTS)
def test_all_is_as_if_undisturbed_after(fault, tmp_path, pytestconfig):
    if reason := why_not_possible():
        pytest.skip(reason)
    with Network() as network:
        command = [sys.executable, "-m", "tests.faults.hosts", network.name, tmp_path, fault]
        subprocess.run(network.on(KAFKA, command), cwd=pytestconfig.rootpath, check=True, timeout=280)
