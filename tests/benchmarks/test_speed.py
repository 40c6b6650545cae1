"""The speed benchmark's generator and statistics. Nothing here is timed."""

import numpy as np
import pytest

from benchmarks.speed import report
from benchmarks.speed.data import Data, write_generated
from benchmarks.speed.figures import Figure, Spread
from benchmarks.speed.generator import HEAVY_USERS, SHAPES, generate
from benchmarks.speed.load import Schedule


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_files_that_the_product_reads(shape, tmp_path):
    write_generated(tmp_path, SHAPES[shape], 20_000)
    data = Data(shape, tmp_path / "ratings.csv", tmp_path / "items.csv")
    assert len(set(zip(data.ratings.user_ids, data.ratings.item_ids, strict=True))) == len(data) == 20_000
    assert set(data.ratings.item_ids) <= {item.item_id for item in data.items}
    assert set(data.ratings.values) == {1, 2, 3, 4, 5}
    assert (np.diff(data.ratings.times) >= 0).all()


def test_the_seed_decides_the_ratings():
    first, again, other = (generate(SHAPES["standard"], 5_000, seed) for seed in (1, 1, 2))
    assert (first.items == again.items).all() and first.titles == again.titles
    assert (first.items != other.items).any()


def test_ratings_have_skew_taste_groups_and_heavy_users():
    shape = SHAPES["standard"]
    made = generate(shape, 200_000)
    by_item = np.sort(np.bincount(made.items))[::-1]
    assert len(by_item) == 2_000 and by_item[:200].sum() > 0.35 * by_item.sum()
    assert np.bincount(made.users)[:HEAVY_USERS].tolist() == [1_800] * HEAVY_USERS
    by_group = np.zeros((2_000, shape.groups))
    np.add.at(by_group, (made.users, made.items % shape.groups), 1)
    assert by_group.max(axis=1).sum() > 0.4 * by_group.sum()


def test_a_ratio_spreads_from_the_worst_pairing_to_the_best():
    assert Spread.of([90, 100, 120]) / Spread.of([10, 20, 30]) == Spread(5, 3, 12)


def test_a_percentile_is_of_the_whole_run_and_spreads_over_its_stretches():
    samples = np.array([1.0] * 100 + [2.0] * 100 + [3.0] * 96 + [50.0] * 4)
    assert Spread.of_percentile(samples, 50, 3) == Spread(2, 1, 3)
    assert Spread.of_percentile(samples, 99, 3) == Spread(50, 1, 50)


@pytest.mark.parametrize(
    ("fields", "met"),
    [
        ({"at_least": 5}, True),
        ({"at_most": 5}, False),
        ({"at_least": 5, "baseline": Spread.once(4)}, False),
        ({"at_most": 2.5, "baseline": Spread.once(4)}, True),
        ({}, None),
    ],
)
def test_a_target_is_on_the_ratio_where_there_is_a_baseline(fields, met):
    figure = Figure("rate", "lists/s", Spread.once(10), **fields)
    assert figure.met is met
    assert ("MISSED" in report.line(figure)) == (met is False)


@pytest.mark.parametrize(("rate", "steps"), [(100, 100), (1_000, 1_000), (8_000, 1_000)])
def test_a_schedule_fills_a_second_in_steps_of_at_least_a_millisecond(rate, steps):
    times, sent = zip(*Schedule(rate, rate).steps(), strict=True)
    assert np.diff(times) == pytest.approx(1 / steps, abs=1e-6)
    assert np.diff(sent, prepend=0).tolist() == [rate // steps] * steps
