"""The intervals, on experiments whose true lift is known."""

import numpy as np
import pytest

from stream_app.experiments.lift import FEWEST_BUCKETS, Sums, interval_of
from tests.experiments.simulation import differences, lifts_found


def test_about_one_in_twenty_experiments_between_equal_variants_reports_a_difference():
    # A true rate of 5% falls in this range 99 times in 100.
    assert 3 <= differences(lifts_found(200, 20_000, [0])) <= 18


def test_a_real_lift_of_a_tenth_is_found():
    lifts = [lift for (lift,) in lifts_found(40, 60_000, [0.1])]
    assert sum(lift.verdict == "higher" for lift in lifts) >= 38
    assert sum(lift.low < 0.1 < lift.high for lift in lifts) >= 35


def test_a_few_users_with_most_of_the_lists_neither_hide_a_lift_nor_make_one_between_unequal_shares():
    assert differences(lifts_found(30, 60_000, [0.1], "Pareto")) >= 20
    assert differences(lifts_found(100, 20_000, [0], "Pareto", shares=[0.8, 0.2], tiring=0.3)) <= 11


def test_the_interval_is_students_and_widens_with_more_variants():
    control = Sums(np.full(20, 100.0), np.tile([9.0, 11.0], 10))
    variant = Sums(control.lists, 2 * control.conversions)
    # Each side's variance is 20 · 0.005² / 0.95. Student's t at 37.6 degrees of freedom is 2.025 and 2.335.
    error = (2 * 20 * 0.005**2 / 0.95) ** 0.5
    for comparisons, t in ((1, 2.025), (2, 2.335)):
        expected = 2 * np.exp([-t * error, t * error]) - 1
        assert interval_of(variant, control, comparisons) == pytest.approx(expected, abs=1e-3)


def test_a_few_users_are_too_few_however_much_they_do():
    many = Sums(np.full(100, 1000.0), np.full(100, 100.0))
    few = Sums(many.lists, np.where(np.arange(100) < FEWEST_BUCKETS - 1, 5000.0, 0))
    robot = Sums(np.array([1e7, *many.lists]), np.array([0, *many.conversions]))
    assert [interval_of(few, many), interval_of(many, few), interval_of(robot, many)] == [None] * 3
