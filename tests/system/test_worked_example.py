"""Five readers and eight books, with scores that were worked out from the formulas."""

import pytest

from tests.books import CATEGORIES, RATINGS
from tests.system.conftest import PATIENT
from tests.system.outside import Outsider
from tests.system.stored import settle

# Two books give their path as an array of levels, which must mean the same.
SHELVED = CATEGORIES | {book: [["Fiction", "Romance"]] for book in ("emma", "persuasion")}


@pytest.fixture
def shop(settings, workers):
    outsider = Outsider(settings)

    def open_shop(keyed, **overrides):
        workers.start_both(settings, **PATIENT, **overrides)
        for book, paths in SHELVED.items():
            event = {"item_id": book, "title": book.title(), "categories": paths}
            outsider.publish("items", event, key=book if keyed else None)
        for user, ratings in RATINGS.items():
            for book, rating in ratings.items():
                event = {"user_id": user, "item_id": book, "rating": rating}
                outsider.publish("ratings", event, key=user if keyed else None)
        status = settle(settings)
        assert (status.users, status.items, status.ratings, status.lag, status.stale_rows) == (5, 8, 20, 0, 0)
        return outsider

    yield open_shop
    outsider.close()


def figures(reply, field="score"):
    return [(item["item_id"], round(item[field], 4)) for item in reply["items"] if field in item]


@pytest.mark.parametrize("keyed", [True, False])
def test_scores_to_four_decimals(shop, keyed):
    outsider = shop(keyed)

    popcs = outsider.ask(user_id="ann", algorithm="popcs")
    assert figures(popcs) == [
        ("hyperion", 0.9394),
        ("solaris", 0.5106),
        ("persuasion", 0.3173),
        ("ubik", 0.3140),
        ("rebecca", 0.2741),
    ]
    assert (popcs["key"], popcs["user_id"], popcs["algorithm"], popcs["fresh"]) == (
        "ann",
        "ann",
        "popcs",
        True,
    )
    assert popcs["items"][0]["title"] == "Hyperion"

    urpa = outsider.ask(user_id="ann", algorithm="urpa")
    assert figures(urpa)[:2] == [("hyperion", 3.3399), ("solaris", 3.3368)]
    assert figures(urpa, "predicted_rating")[:2] == [("hyperion", 4.5350), ("solaris", 4.4834)]
    assert [item["source"] for item in urpa["items"][:3]] == ["urpa", "urpa", "popcs"]

    below_her_mean = outsider.ask(user_id="ann", algorithm="urpa", candidates=["persuasion"])
    assert figures(below_her_mean, "predicted_rating") == [("persuasion", 1.0)]


def test_a_mark_sinks_its_neighbour_and_undo_lifts_it(shop, settings):
    outsider = shop(keyed=False, urpa={"shrinkage": 0, "damping": 0})

    def solaris():
        settle(settings)
        return dict(figures(outsider.ask(user_id="ann", algorithm="urpa")))["solaris"]

    assert solaris() == 4.4834
    outsider.publish("feedback", {"user_id": "ann", "item_id": "hyperion", "kind": "unwanted"})
    assert solaris() == 3.8423
    outsider.publish("feedback", {"user_id": "ann", "item_id": "hyperion", "kind": "undo"})
    assert solaris() == 4.4834
