"""The example in docs/algorithms.md, to four decimals."""

import pytest

from stream_app import Recommender
from tests.reference import WORKED_EXAMPLE, changes_of


def bookshop(**overrides):
    recommender = Recommender(**overrides)
    recommender.apply(changes_of(WORKED_EXAMPLE, recommender.settings.scale))
    return recommender


def scores(reply):
    return [(item.item_id, round(item.score, 4)) for item in reply.items]


def test_popcs():
    assert scores(bookshop().recommend("ann", algorithm="popcs")) == [
        ("hyperion", 0.9394),
        ("solaris", 0.5106),
        ("persuasion", 0.3173),
        ("ubik", 0.3140),
        ("rebecca", 0.2741),
    ]


def test_urpa_lists_what_is_above_the_mean_and_popcs_fills_the_rest():
    reply = bookshop().recommend("ann", algorithm="urpa")
    assert scores(reply)[:2] == [("hyperion", 3.3399), ("solaris", 3.3368)]
    assert [(item.item_id, item.source, item.predicted_rating) for item in reply.items] == [
        ("hyperion", "urpa", pytest.approx(4.5350, abs=5e-5)),
        ("solaris", "urpa", pytest.approx(4.4834, abs=5e-5)),
        ("ubik", "popcs", None),
        ("rebecca", "popcs", None),
        ("persuasion", "popcs", 1.0),
    ]


def test_a_mark_lowers_its_neighbour_in_urpa():
    recommender = bookshop(urpa={"shrinkage": 0, "damping": 0})
    assert dict(scores(recommender.recommend("ann", algorithm="urpa")))["solaris"] == 4.4834
    recommender.feedback("ann", "hyperion", "unwanted")
    assert dict(scores(recommender.recommend("ann", algorithm="urpa")))["solaris"] == 3.8423
