from random import Random

import pytest

from stream_app.contract.changes import RATING, Changes, Opinions
from stream_app.contract.dating import SECOND
from stream_app.contract.messages import Query, RatingEvent, UserEvent
from stream_app.model.model import Model
from stream_app.model.settings import ModelSettings
from stream_app.model.similarity import MEASURES, SHARDS, Rows, item_hash
from stream_app.model.upkeep import upkeep
from stream_app.ranking.ranker import Ranker
from stream_app.ranking.settings import RankingSettings
from tests.compiled import large

ITEMS = [f"item {number}" for number in range(100)]


def ratings(user, items, start=0):
    times = list(range(start, start + len(items)))
    values = [1.0 + time % 5 for time in times]
    return Changes(Opinions([user] * len(items), items, times, [RATING] * len(items), values))


@pytest.fixture
def clean():
    model = Model(ModelSettings(), keeps_rows=False)
    model.apply(ratings("ann", ITEMS), 1)
    model.stale.own(range(SHARDS))
    for measure in MEASURES:
        model.compute_rows(measure, 1000)
    return model


@pytest.mark.parametrize("measure", MEASURES)
def test_only_owned_shards_are_stale_and_gaining_one_makes_all_of_it_so(measure):
    model = Model(ModelSettings(), keeps_rows=False)
    model.apply(ratings("ann", ITEMS), 7)
    model.make_room_for([item_hash("known only from its stored row")])
    assert (model.stale.count(measure), model.stale.of[measure].oldest()) == (0, None)
    model.stale.own(range(SHARDS))
    assert (model.stale.count(measure), model.stale.of[measure].oldest()) == (101, 7)
    model.stale.own(range(128))
    rows = model.compute_rows(measure, 1000)
    assert {each % SHARDS < 128 for each in rows.item_hashes} == {True}
    model.stale.own(range(SHARDS))
    both = dict(zip(*rows, strict=True)) | dict(zip(*model.compute_rows(measure, 1000), strict=True))
    assert len(both) == 101
    assert both[item_hash("known only from its stored row")] == b""


def test_a_rating_touches_the_rows_within_reach_but_all_of_urpas(clean):
    clean.apply(ratings("ann", ["new"], 100), 2)
    assert set(clean.compute_rows("together", 1000).item_hashes) == set(map(item_hash, [*ITEMS[-10:], "new"]))
    assert len(clean.compute_rows("urpa", 1000).item_hashes) == 101


@pytest.mark.parametrize("measure", MEASURES)
def test_a_repeated_event_makes_nothing_stale(clean, measure):
    clean.apply(ratings("ann", ITEMS), 2)
    assert (clean.stale.count(measure), clean.stale.of[measure].oldest()) == (0, None)


def test_rows_go_in_the_order_in_which_they_turned_stale(clean):
    for position, item in enumerate(["item 3", "item 1", "item 2", "item 2", "item 2"], 2):
        clean.apply(ratings(str(position), [item]), position)
    assert clean.compute_rows("together", 3).item_hashes == [item_hash(f"item {n}") for n in (3, 1, 2)]


@pytest.fixture
def with_a_hit(clean):
    """Item 0 has 500 raters more."""
    for user in range(500):
        clean.apply(ratings(f"fan {user}", ["item 0"]), 2)
    for measure in MEASURES:
        clean.compute_rows(measure, 1000)
    return clean


def large_changes(model, measure):
    return set(model.compute_rows(measure, 1000, small=0).item_hashes)


@pytest.mark.parametrize("measure", MEASURES)
def test_one_rating_is_a_large_change_for_an_obscure_item_and_a_small_one_for_a_hit(with_a_hit, measure):
    with_a_hit.apply(ratings("bo", ["item 0", "item 5"]), 3)
    assert large_changes(with_a_hit, measure) == {item_hash("item 5")}
    stale = with_a_hit.stale.of[measure]
    assert (stale.count(), stale.oldest(), stale.oldest_large()) == (1, 3, None)


@pytest.mark.parametrize(("measure", "needed"), [("together", 3), ("urpa", 40)])
def test_small_changes_add_up_to_a_large_one(with_a_hit, measure, needed):
    for user in range(1, needed + 1):
        with_a_hit.apply(ratings(f"user {user}", ["item 0"]), 2 + user)
        assert large_changes(with_a_hit, measure) == ({item_hash("item 0")} if user == needed else set())


def test_a_rating_in_a_long_history_is_a_large_change_for_its_own_urpa_row_alone(clean):
    clean.apply(ratings("ann", ["new"], 100), 2)
    assert large_changes(clean, "urpa") == {item_hash("new")}
    assert clean.stale.count("urpa") == 100


def test_a_hurry_lasts_until_the_changes_before_it_are_in_their_rows(with_a_hit):
    stale = with_a_hit.stale.of["urpa"]
    with_a_hit.apply(ratings("bo", ["item 0"]), 3)
    assert not stale.is_hurried
    stale.hurry()
    with_a_hit.apply(ratings("ann", ["new"], 100), 4)
    assert large_changes(with_a_hit, "urpa") and stale.is_hurried
    assert with_a_hit.compute_rows("urpa", 1).item_hashes == [item_hash("item 0")]
    assert (stale.is_hurried, stale.count()) == (False, 99)


def test_rows_stay_stale_since_an_erasure_until_those_that_follow_from_it_are_done(clean):
    def apply(position, *events):
        builder = clean.builder()
        for event in events:
            builder.add(event, position * SECOND)
        clean.apply(builder.changes, position)

    apply(2, RatingEvent("cookie", "item 1", 5))
    apply(3, UserEvent("bo", merge_from="cookie"))
    apply(4, UserEvent("bo", erase=True))
    clean.compute_rows("together", 1000)
    assert clean.state.visitors.owed
    clean.apply(ratings("cy", ["item 2"]), 5)
    assert clean.stale.of["together"].oldest() == 4
    clean.apply(next(upkeep(clean.state, 0)), 6)
    clean.compute_rows("together", 1000)
    clean.apply(ratings("cy", ["item 3"]), 7)
    assert clean.stale.of["together"].oldest() == 7


def test_rows_that_come_with_a_shard_are_hurried():
    model = Model(ModelSettings(), keeps_rows=False)
    model.apply(ratings("ann", ITEMS), 7)
    model.stale.own(range(SHARDS))
    assert all(stale.is_hurried for stale in model.stale.of.values())


@large
@pytest.mark.parametrize("measure", MEASURES)
def test_under_endless_load_the_oldest_change_is_never_told_too_late_and_keeps_moving(with_a_hit, measure):
    random, waiting = Random(0), {}
    for position in range(3, 600):
        items = ["item 0", *random.sample(ITEMS[1:], 2)]
        with_a_hit.apply(ratings(f"user {position}", items), position)
        for item in items:
            waiting.setdefault(item_hash(item), position)
        assert position - 2 * len(ITEMS) <= with_a_hit.stale.of[measure].oldest() <= min(waiting.values())
        for row in with_a_hit.compute_rows(measure, 1000, small=1).item_hashes:
            del waiting[row]


def test_a_row_may_arrive_before_the_items_that_it_names(clean):
    clean.apply(ratings("bo", ["item 5", "late"], 3))
    rows, settings = clean.compute_rows("together", 1000), RankingSettings()
    server = Model(settings)
    ranker, query = Ranker(server, settings), Query(None, "similar", 1, seed_items=["item 5"])
    server.put_rows("together", rows)
    assert (server.counts(), ranker.rank(query)) == ((0, 0, 0), [])
    server.apply(ratings("bo", ["item 5", "late"], 3))
    assert [(item.item_id, item.score > 0) for item in ranker.rank(query)] == [("late", True)]
    server.put_rows("together", Rows([item_hash("item 5")], [b""]))
    assert ranker.rank(query)[0].score == 0


@large
@pytest.mark.parametrize("measure", MEASURES)
def test_a_flood_of_changes_makes_every_row_stale_since_the_first_of_them(clean, measure):
    for user in range(250):
        clean.apply(ratings(f"user {user}", ITEMS[:50]), 2 + user)
    assert len(clean.compute_rows(measure, 1).packed) == 1
    assert (clean.stale.count(measure), clean.stale.of[measure].oldest()) == (99, 2)
