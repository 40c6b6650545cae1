from math import log2

import pytest

from stream_app.errors import StreamAppError
from stream_app.evaluation.protocols import evaluate
from stream_app.evaluation.split import Split
from stream_app.recommender import Recommender
from tests.evaluation.generated import dataset, two_tastes

LEARNED = [
    ("ann", "a", 5, 0),
    ("ann", "z", 2, 0),
    *[(user, item, 5, 0) for user, items in enumerate(["abcd", "abc", "ab"]) for item in items],
    *[(user, "z", 1, 0) for user in range(3)],
]


def test_figures_of_a_file_small_enough_to_work_out():
    test = [("ann", "c", 5, 0), ("ann", "d", 4, 0), ("ann", "e", 4, 0), ("ann", "b", 3, 0), (1, "d", 1, 0)]
    figures = evaluate(dataset(LEARNED, test=test), "holdout", algorithms=["popular"], n=2).algorithms[
        "popular"
    ]
    # Only ann liked anything. Her list is b, c.
    expected = {
        "hit_rate": 1,
        "ndcg": pytest.approx((1 / log2(3)) / (1 + 1 / log2(3))),
        "precision": 1 / 2,
        "recall": 1 / 3,
        "filled": 0,
        "lists": 1,
    }
    assert figures == {
        **expected,
        "coverage": 2 / 6,
        "new_users": expected,
        "established_users": {"lists": 0},
    }


def test_the_error_is_that_of_the_ratings_that_could_be_predicted():
    data = dataset(LEARNED, test=[("ann", "b", 4, 0), ("ann", "unheard of", 5, 0)])
    recommender = Recommender(scale="1..5")
    recommender.apply(data.ratings.changes())
    (b,) = recommender.recommend("ann", algorithm="urpa", candidates=["b"]).items
    figures = evaluate(data, "holdout", algorithms=["urpa"]).algorithms["urpa"]
    assert figures["mae"] == pytest.approx(abs(b.predicted_rating - 4))
    assert figures["predicted"] == 1 / 2


def test_a_user_whose_ratings_are_equal_gets_a_list_that_is_all_fill():
    data = dataset([*LEARNED, ("bo", "a", 5, 0)], test=[("bo", "b", 5, 0)])
    assert evaluate(data, "holdout", algorithms=["urpa"]).algorithms["urpa"]["filled"] == 1


def test_no_pair_is_on_both_sides_of_the_split():
    rows = [(user, item, rating, rating) for user in range(10) for item in range(10) for rating in (1, 5)]
    split = Split(dataset(rows), seed=0)
    learned = set(zip(split.learned.user_ids, split.learned.item_ids, strict=True))
    held_out = {(user.user_id, item) for user in split.users for item in user.relevant}
    assert (len(split.learned), len(held_out), len(learned | held_out)) == (80, 20, 100)


def test_test_ratings_that_were_learned_are_left_out():
    report = evaluate(dataset(LEARNED, test=[("ann", "a", 5, 0), ("ann", "b", 5, 0)]), "holdout", n=1)
    assert report.algorithms["popular"]["recall"] == 1
    assert "also learned: 1." in report.notes[-1]
    with pytest.raises(StreamAppError, match="nothing to ask about"):
        evaluate(dataset(LEARNED, test=LEARNED), "holdout")


def test_only_the_papers_algorithms_have_an_error():
    figures = evaluate(two_tastes(), "holdout").algorithms
    assert [name for name in figures if "mae" in figures[name]] == ["urpa", "urpa-paper"]
    # Guessing the middle of the scale would be out by 2.
    assert figures["urpa"]["mae"] < 1.5


def test_marks_sink_neighbours_where_hiding_does_not():
    figures = evaluate(two_tastes(), "feedback").algorithms
    for algorithm in ("blend", "urpa"):
        first, hidden, revised = (figures[algorithm][stage] for stage in ("first", "hidden", "revised"))
        assert figures[algorithm]["marks"] >= figures[algorithm]["users"] > 20
        assert revised["neighbours"] < 0.7 * first["neighbours"]
        assert hidden["neighbours"] >= first["neighbours"]
        assert hidden["precision"] >= first["precision"]
    assert figures["popular"]["revised"] == figures["popular"]["hidden"]
    assert (
        figures["urpa"]["first"]["mae"]
        == figures["urpa"]["hidden"]["mae"]
        != figures["urpa"]["revised"]["mae"]
    )


def test_one_algorithms_marks_do_not_reach_another():
    together = evaluate(two_tastes(), "feedback").algorithms
    for algorithm in ("blend", "urpa", "urpa-paper"):
        alone = evaluate(two_tastes(), "feedback", algorithms=[algorithm]).algorithms
        assert together[algorithm] == alone[algorithm]
