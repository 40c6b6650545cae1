"""What the model holds on to, and what it lets go."""

import gc
import weakref
from itertools import chain
from random import Random

import pytest

from stream_app import Recommender
from stream_app.contract.changes import RATING, Changes, Erasure, Opinions, user_hash
from stream_app.model import browsing
from stream_app.model.model import Model
from stream_app.model.settings import ModelSettings
from stream_app.model.similarity import SHARDS
from tests.compiled import large


def ratings(users, items, times, value=4.0):
    return Changes(Opinions(users, items, list(times), [RATING] * len(users), [value] * len(users)))


def bytes_held(model):
    return model.state.histories.cells.nbytes + model.state.raters.cells.nbytes


@large
def test_a_rating_takes_under_40_bytes_and_rating_again_takes_no_more():
    model, random = Model(ModelSettings()), Random(0)
    pairs = [
        (f"user {user}", f"item {item}") for user in range(200) for item in random.sample(range(500), 100)
    ]
    held = []
    for later in range(12):
        random.shuffle(pairs)
        times = [later * 1000 + random.randrange(1000) for _ in pairs]
        model.apply(ratings(*map(list, zip(*pairs, strict=True)), times))
        held.append(bytes_held(model) / len(pairs))
    assert held[0] < 40
    assert max(held) < 42


@large
def test_thousands_of_late_and_tied_raters_of_one_item_are_found_again():
    in_any_order, at_once, random = Model(ModelSettings()), Model(ModelSettings()), Random(0)
    users, newest = [f"user {number}" for number in range(3000)], {}
    for model in (in_any_order, at_once):
        model.apply(ratings(users, [f"item {number % 50}" for number in range(3000)], [0] * 3000))
        model.stale.own(range(SHARDS))
    for _ in range(6):
        some = random.sample(users, 1500)
        times = [random.randrange(5) for _ in some]
        in_any_order.apply(ratings(some, ["hit"] * len(some), times))
        newest |= {user: max(time, newest.get(user, 0)) for user, time in zip(some, times, strict=True)}
    at_once.apply(ratings(list(newest), ["hit"] * len(newest), newest.values()))
    assert in_any_order.popularity() == at_once.popularity()
    rows = [dict(zip(*model.compute_rows("together", 100), strict=True)) for model in (in_any_order, at_once)]
    assert rows[0] == rows[1]


def test_erasure_leaves_no_trace_of_the_id_and_frees_its_slot():
    recommender = Recommender()
    users = recommender.model.state.users
    recommender.rate("ann", "dune", 5, timestamp=10)
    recommender.describe_user("ann", ["Secret"], timestamp=10)
    recommender.erase("ann", timestamp=20)
    recommender.rate("ann", "emma", 5, timestamp=20)
    recommender.describe_user("ann", ["Secret"], timestamp=15)
    assert "ann'" not in repr(vars(users))
    assert "Secret" not in repr(vars(users))
    assert recommender.model.counts() == (0, 0, 0)
    recommender.rate("bo", "dune", 5, timestamp=5)
    assert (users.slots, recommender.model.counts()) == ({"bo": 0}, (1, 1, 1))


@pytest.mark.parametrize("erasure_first", [True, False])
def test_an_erasure_of_which_only_the_hash_is_left_still_holds(erasure_first):
    model = Model(ModelSettings())
    batches = [
        Changes(Opinions(), [], [Erasure(user_hash("ann"), 20)]),
        ratings(["ann"] * 2, ["a", "b"], [20, 21]),
    ]
    for changes in batches if erasure_first else reversed(batches):
        model.apply(changes)
    assert [entry.item_id for entry in model.history("ann", 10)] == ["b"]


def test_removing_the_newest_rating_brings_back_a_trend_that_it_had_swamped():
    recommender = Recommender()
    recommender.rate("ann", "dune", 4, timestamp=1e9)
    recommender.rate("bo", "dune", 5, timestamp=1.7e9)
    recommender.rate("bo", "dune", None, timestamp=1.7e9 + 1)
    assert recommender.recommend(algorithm="trending").items[0].score == pytest.approx(0.8)


def test_changing_descriptions_leak_no_categories_or_words():
    recommender = Recommender()
    for number in range(50):
        recommender.describe_item("dune", f"Edition {number}", [f"Offers > Week {number}"])
    catalogue = recommender.model.state.catalogue
    assert len(catalogue.concepts.terms) == len(catalogue.words.terms) == 3
    assert set(browsing.top_categories(recommender.model.state, 5)) == {"Offers", "Offers > Week 49"}


def test_history_shows_what_is_in_force_newest_first():
    recommender = Recommender()
    recommender.describe_item("dune", "Dune")
    for item, rating, kind in [
        ("dune", 4.1, "liked"),
        ("emma", 5, "unwanted"),
        ("ubik", None, "undo"),
        ("it", 2, "undo"),
    ]:
        recommender.rate("ann", item, rating)
        recommender.feedback("ann", item, kind)
    shown = [
        (each.item_id, each.title, each.rating, each.mark) for each in recommender.model.history("ann", 9)
    ]
    assert shown == [("it", None, 2, None), ("emma", None, None, "unwanted"), ("dune", "Dune", 4.1, "liked")]
    assert len(recommender.model.history("ann", 2)) == 2


def test_searches_put_an_exact_id_first():
    recommender = Recommender()
    for user, item in [("Joanna", "dune 2"), ("bo", "dune 2"), ("ann", "dune")]:
        recommender.rate(user, item, 5)
    recommender.describe_item("x", "Children of DUNE", ["Fiction > SF"])
    assert list(chain(*browsing.scan_users(recommender.model.state, "ann"))) == ["ann", "Joanna"]
    found = list(chain(*browsing.scan_items(recommender.model.state, "dune")))
    assert [(each.item_id, each.categories) for each in found] == [
        ("dune", []),
        ("dune 2", []),
        ("x", ["Fiction > SF"]),
    ]


def test_a_model_is_freed_without_the_garbage_collector():
    # The first use compiles, and the compiler keeps cycles of its own.
    for _ in range(2):
        model = Model(ModelSettings())
        model.apply(ratings(["ann"], ["dune"], [0]))
    histories = weakref.ref(model.state.histories)
    gc.disable()
    try:
        del model
        assert histories() is None
    finally:
        gc.enable()
