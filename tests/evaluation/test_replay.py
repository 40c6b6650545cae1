from dataclasses import replace
from math import log2, sqrt

import numpy as np
import pytest

from benchmarks.quality.datasets import load_public
from stream_app.algorithms import ALGORITHMS
from stream_app.errors import StreamAppError
from stream_app.evaluation.lists import Lists
from stream_app.evaluation.protocols import evaluate
from stream_app.evaluation.replay import play
from stream_app.evaluation.timeline import Timeline
from stream_app.ranking.settings import RankingSettings
from tests.evaluation.generated import at_random, dataset, two_tastes

FIXED = RankingSettings(learning={"enabled": False})
LEARNED = [
    *[(user, "a", 5, 1) for user in range(5)],
    *[(user, "b", 5, 2) for user in range(4)],
    *[(user, "c", 5, 3) for user in range(3)],
    *[(0, item, 1, 4) for item in "defg"],
]


def test_figures_of_a_file_small_enough_to_work_out():
    later = [
        ("newcomer", "a", 5, 10),  # listed a b c: first
        ("newcomer", "c", 4, 11),  # listed b c and a poor one: second, since a has been learned
        (4, "b", 3, 12),  # not liked, so not asked about
        (0, "unheard of", 5, 13),  # has rated every known item: an empty list
    ]
    report = evaluate(dataset(LEARNED + later), algorithms=["popular"], n=3)
    assert report.algorithms == {
        "popular": {
            "hit_rate": 2 / 3,
            "ndcg": pytest.approx((1 + 1 / log2(3)) / 3),
            "coverage": 4 / 8,
            "lists": 3,
            "new_users": {"hit_rate": 1, "ndcg": pytest.approx((1 + 1 / log2(3)) / 2), "lists": 2},
            "established_users": {"hit_rate": 0, "ndcg": 0, "lists": 1},
        }
    }


@pytest.mark.parametrize(
    "rows_a_moment",
    [pytest.param(1, marks=pytest.mark.soak), 2000],
    ids=["distinct times", "ties, in the order of items"],
)
def test_every_algorithm_scores_at_chance_on_random_items(rows_a_moment):
    data = at_random(rows_a_moment=rows_a_moment)
    timeline = Timeline(data)
    users = timeline.ratings.user_ids
    chance = np.mean([10 / (200 - (users[:row] == users[row]).sum()) for row in timeline.questions()])
    report = evaluate(data)
    assert list(report.algorithms) == [
        *(each for each in ALGORITHMS if each != "bought-together"),
        "urpa-paper",
    ]
    for algorithm, figures in report.algorithms.items():
        # Both ways: a model that had learned the rating too soon would hide its item, and score 0.
        margin = 3.5 * sqrt(chance * (1 - chance) / figures["lists"])
        assert figures["hit_rate"] == pytest.approx(chance, abs=margin), algorithm


def test_a_pattern_is_found():
    figures = evaluate(two_tastes(), settings=FIXED, algorithms=["blend", "popular"], n=5).algorithms
    assert figures["blend"]["hit_rate"] > 1.5 * figures["popular"]["hit_rate"]


def test_the_order_of_the_file_changes_nothing_but_the_seed_does():
    data = at_random(users=100, rows_a_moment=100)
    backwards = replace(data, ratings=data.ratings[::-1])
    first = evaluate(data, algorithms=["blend"])
    assert evaluate(backwards, algorithms=["blend"]) == first
    assert evaluate(data, algorithms=["blend"], seed=1) != first


def test_progress_rises_to_the_total():
    calls = []
    report = evaluate(two_tastes(), algorithms=["popular"], on_progress=lambda *call: calls.append(call))
    total = report.algorithms["popular"]["lists"]
    assert calls == sorted(calls)
    assert (calls[0], calls[-1]) == ((0, total), (total, total))


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (dataset([(user, "a", 5, 0) for user in range(9)]), {}, "different times.*--protocol holdout"),
        (dataset(LEARNED), {}, "nothing to ask about"),
        (dataset(LEARNED, test=[(9, "a", 5, 9)]), {}, "--test needs --protocol holdout"),
        (dataset(LEARNED), {"algorithms": ["best"]}, "'best' is not one of blend"),
        (dataset(LEARNED), {"protocol": "guess"}, "'guess' is not one of replay"),
        (dataset(LEARNED), {"n": 1001}, "1 to 1,000 items"),
    ],
)
def test_refusals_name_the_cause(data, options, cause):
    with pytest.raises(StreamAppError, match=cause):
        evaluate(data, **options)


@pytest.mark.parametrize(
    ("name", "measured"),
    [
        ("movielens-small", 0.1449),
        *(
            pytest.param(*each, marks=pytest.mark.soak)
            for each in [("movietweetings", 0.2292), ("amazon-beauty", 0.1889)]
        ),
    ],
)
def test_the_fixed_weights_on_public_data(shared_data, name, measured):
    """About 2,000 evenly spaced questions, as all take minutes."""
    data = load_public(shared_data, name)
    timeline, lists = Timeline(data), Lists(data, FIXED, ["blend", "trending"], 10)
    rows = timeline.questions()
    hits = [
        [
            asked.item_id in {item.item_id for item in lists.top(each, asked.user_id, None)}
            for each in lists.algorithms
        ]
        for asked in play(timeline, rows[:: len(rows) // 2000], lists)
    ]
    blend, trending = np.mean(hits, axis=0)
    assert blend >= 0.98 * measured
    assert blend > trending
