from dataclasses import replace
from math import sqrt

import numpy as np
import pytest

from stream_app.errors import StreamAppError
from stream_app.evaluation.dataset import load
from stream_app.evaluation.protocols import evaluate
from stream_app.evaluation.timeline import Timeline
from stream_app.evaluation.tuning import tune
from stream_app.ranking.settings import RankingSettings
from tests.evaluation.generated import START, two_tastes

HOUR = 3600


@pytest.fixture
def log_of(tmp_path):
    def written(rows, header="user,item,event,time", **options):
        lines = [",".join(map(str, (*row[:-1], START + row[-1]))) for row in rows]
        (tmp_path / "log.csv").write_text("\n".join([header, *lines]))
        return load(tmp_path / "log.csv", **options)

    return written


def regulars(users=60, items=200):
    """Each user buys the same three items again and again."""
    random = np.random.default_rng(4)
    staples = [random.choice(items, 3, replace=False) for _ in range(users)]
    turns = enumerate(random.integers(users, size=12 * users))
    return [(user, random.choice(staples[user]), "purchase", turn * HOUR) for turn, user in turns]


@pytest.mark.parametrize(("repeats", "asked"), [("never", [1, 5]), ("allow", [1, 4, 5, 6]), ("only", [4, 6])])
def test_questions_are_the_choices_that_a_list_could_hold(log_of, repeats, asked):
    rows = [
        ("ann", "dune", "impression", 0),
        ("ann", "dune", "view", 1),
        ("ann", "dune", "cart", 1000),
        ("ann", "dune", "view", 2000),  # over half an hour after the first, but not after the last
        ("ann", "dune", "purchase", 3800),
        ("bo", "dune", "view", 4000),
        ("ann", "dune", "purchase", 9000),
    ]
    assert Timeline(log_of(rows), repeats=repeats).questions(0).tolist() == asked


def test_returns_are_found_by_the_logs_own_clock(log_of):
    data = log_of(regulars())
    assert list(evaluate(data).algorithms) == [
        *("blend", "popcs", "popular", "trending", "similar", "bought-together")
    ]
    assert evaluate(data, algorithms=["blend"], repeats="only", n=3).algorithms["blend"]["hit_rate"] == 1
    figures = evaluate(data, algorithms=["blend", "popular"], repeats="allow").algorithms
    assert figures["blend"]["hit_rate"] > 0.85 > 4 * figures["popular"]["hit_rate"]
    unaware = RankingSettings(blend={"away": {"again": 0}, "active": {"again": 0}})
    assert tune(data, settings=unaware, repeats="allow").fitted["away"]["again"] > 0.5


def test_random_views_score_at_chance_whatever_the_order_of_the_file(log_of):
    random = np.random.default_rng(5)
    rows = [(user, item) for user in range(400) for item in random.permutation(100)[:8]]
    rows = [
        (*row, 600 * (moment // 50)) for row, moment in zip(rows, random.permutation(len(rows)), strict=True)
    ]
    data = log_of(rows, "user,item,time", kind="view")
    figures = evaluate(data, algorithms=["blend"]).algorithms["blend"]
    assert figures["hit_rate"] == pytest.approx(10 / 94, abs=3.5 * sqrt(0.1 / figures["lists"]))
    backwards = replace(data, ratings=data.ratings[::-1])
    assert evaluate(backwards, algorithms=["popular"]) == evaluate(data, algorithms=["popular"])


def test_a_log_without_times_is_held_out(tmp_path):
    rated = two_tastes().ratings
    liked = rated[rated.values == 5]
    (tmp_path / "pairs.csv").write_text(
        "\n".join(map(",".join, zip(liked.user_ids, liked.item_ids, strict=True)))
    )
    data = load(tmp_path / "pairs.csv", kind="view")
    with pytest.raises(StreamAppError, match=r"interactions with different times.*--protocol holdout"):
        evaluate(data)
    figures = evaluate(data, "holdout", algorithms=["blend", "popular"]).algorithms
    assert figures["blend"]["precision"] > 1.5 * figures["popular"]["precision"]


def test_refusals_name_the_cause(log_of):
    rows = [("ann", "dune", "like", 0), ("bo", "dune", "view", 1)]
    with pytest.raises(StreamAppError, match=r"\[kinds\]"):
        log_of(rows)
    log = log_of(rows, settings=RankingSettings(kinds={"like": 0.8}))
    for data, options, cause in [
        (log, {"protocol": "feedback"}, "needs ratings"),
        (log, {"protocol": "holdout", "repeats": "allow"}, "--repeats is for a replay"),
        (log, {"repeats": "only"}, "nothing to ask about"),
        (two_tastes(), {"repeats": "allow"}, "a rated item is never listed again"),
    ]:
        with pytest.raises(StreamAppError, match=cause):
            evaluate(data, **options)
