"""Each fault once, one after another on the same system. `soak.py` mixes them at random."""

import time
from contextlib import ExitStack

import pytest

from tests.faults.catalogue import SHORT_FORM
from tests.faults.oracle import check, check_against_the_reference, run_checked
from tests.faults.system import System
from tests.faults.traffic import Acknowledged


class Bench:
    """Keeps one system for as long as its tests pass."""

    def __init__(self, tmp_path_factory):
        self._tmp_path_factory = tmp_path_factory
        self._stack, self._system = ExitStack(), None

    def __enter__(self):
        if not self._system:
            self._system = self._stack.enter_context(System(self._tmp_path_factory.mktemp("faults"), seed=1))
        return self._system

    def __exit__(self, failure, *_):
        if failure:
            print(self._system.logs())
            self.close()

    def close(self):
        self._system = None
        self._stack.close()


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    kept = Bench(tmp_path_factory)
    yield kept
    kept.close()


@pytest.mark.parametrize("fault", SHORT_FORM, ids=lambda fault: fault.__name__)
def test_all_is_as_if_undisturbed_after(bench, fault):
    with bench as system:
        run_checked(system, fault)


def test_all_equals_the_reference(bench):
    with bench as system:
        run_checked(system)
        check_against_the_reference(system)


def test_the_oracle_notices_one_missing_rating(bench):
    with bench as system:
        never_sent = {"user_id": "ann", "item_id": "dune", "rating": 5}
        system.traffic.ledger.append(Acknowledged("ratings", 0, 0, never_sent, time.time_ns() // 1000))
        with pytest.raises(AssertionError, match="ratings"):
            check(system)
        bench.close()
