"""Inputs that must not cost out of proportion."""

import tracemalloc
from random import Random

import numpy as np
import pytest
from msgspec.json import encode

from stream_app import InvalidMessage, Recommender
from stream_app.contract.attributes import MAX_TEXT_LENGTH
from stream_app.contract.dating import DAY, SECOND
from stream_app.contract.messages import (
    MAX_SHOWN_TEXT,
    FeedbackEvent,
    InteractionEvent,
    ItemEvent,
    RatingEvent,
    UserEvent,
)
from stream_app.model import ledger, merging, timelines
from stream_app.model.dormant import Dormant
from stream_app.model.model import Model
from stream_app.model.settings import ModelSettings
from stream_app.model.similarity import SHARDS
from stream_app.model.upkeep import is_mostly_dead, upkeep
from tests.ranking.shop import ids

START = 1_700_000_000
SENT = START * SECOND + 1


def learn(model, events, sent=SENT):
    built = model.builder()
    for event in events:
        built.add(event, sent)
    model.apply(built.changes)


def test_no_text_of_an_item_makes_a_reply_large():
    shop, long = Recommender(), "x" * 900_000
    for item in ("seed", "other"):
        shop.describe_item(item, f"{item} {long}", [long], attributes={"tags": ["y" * 2_000] * 400})
        for user in range(5):
            shop.rate(user, item, 5)
    shop.rate("ann", "seed", 5)
    replies = [
        shop.recommend("ann", algorithm=name, explain=True, fields=["tags"]) for name in ("blend", "popcs")
    ]
    (item,), (by_category,) = (reply.items for reply in replies)
    assert item.title == f"other {long}"[: MAX_SHOWN_TEXT - 1] + "…"
    assert len(item.because[0].title) == len(by_category.because[0].category) == MAX_SHOWN_TEXT
    assert item.attributes == {"tags": ["y" * 2_000] * (MAX_TEXT_LENGTH // 2_000)}
    assert len(encode(replies)) < 12_000


def test_a_filter_reads_the_part_of_a_list_that_replies_leave_out():
    shop = Recommender()
    shop.describe_item("dune", attributes={"tags": ["y" * MAX_TEXT_LENGTH, "last"]})
    assert ids(shop.recommend(filter={"tags": "last"})) == ["dune"]


def test_the_limit_on_an_items_categories_counts_a_shared_one_once():
    shop = Recommender()
    shop.describe_item("wide", categories=[[f"{path}", "leaf"] for path in range(200)])
    shop.describe_item("deep", categories=[[*"abcdefghijklmno", f"{path}"] for path in range(200)])
    with pytest.raises(InvalidMessage, match=r"is in 3,200 categories.* the limit is 400"):
        shop.describe_item("both", categories=[[f"{path}"] * 16 for path in range(200)])
    assert len(shop.model.state.catalogue.concepts.slots) == 400 + 215


def test_an_unchanged_catalogue_only_moves_its_dates(monkeypatch):
    model = Model(ModelSettings())
    books = [ItemEvent(item, f"Book {item} " * 99, ["SF"], attributes={"price": 1}) for item in range(99)]
    learn(model, [*books, RatingEvent("ann", 1, 5)])
    catalogue, indexed = model.state.catalogue, []
    versions = catalogue.version, catalogue.attributes.versions["price"]
    for index in (catalogue.words, catalogue.concepts):
        monkeypatch.setattr(index, "put", indexed.extend)
    model.stale.own(range(SHARDS))
    model.compute_rows("together", len(books))
    learn(model, books, SENT + 9 * SECOND)
    assert (indexed, model.stale.count("together")) == ([], 0)
    assert (catalogue.version, catalogue.attributes.versions["price"]) == versions
    late = [ItemEvent(1, "Older", timestamp=START + 5), ItemEvent(2, "Newer")]
    learn(model, late, SENT + 20 * SECOND)
    assert indexed == [model.state.items.slots["2"]]


@pytest.fixture
def entries_read(monkeypatch):
    """Runs the merge as plain Python, and counts how often it reads an entry's time or kind."""
    count = [0]

    def counting(read):
        def counted(stamp):
            count[0] += 1
            return read(stamp)

        return counted

    for module in (merging, timelines):
        for name in ("time_of", "kind_of"):
            monkeypatch.setattr(module, name, counting(getattr(module, name)))
    for module, name in ((ledger, "merge"), (merging, "tidy")):
        loop = getattr(module, name)
        monkeypatch.setattr(module, name, getattr(loop, "py_func", loop))
    return count


@pytest.mark.parametrize(
    ("event", "many"),
    [
        (lambda number: RatingEvent("bot", number, 4), 1_000),
        (lambda number: InteractionEvent("bot", number % 2, "purchase", timestamp=1e9 + number), 500),
    ],
    ids=["undated ratings", "repeat purchases"],
)
def test_learning_twice_and_erasing_are_linear(entries_read, event, many):
    def costs_of_each(count):
        model, costs = Model(ModelSettings()), []
        events = list(map(event, range(count)))
        for batch, sent, held in (
            (events, SENT, count),
            (events, SENT, count),
            ([erasure], SENT + SECOND, 0),
        ):
            entries_read[0] = 0
            learn(model, batch, sent)
            assert model.counts()[2] + model.interaction_count() == held
            costs.append(entries_read[0] / count)
        return np.array(costs)

    erasure = UserEvent("bot", erase=True)
    ratios = costs_of_each(many) / costs_of_each(many // 4)
    assert max(ratios) < 1.3, ratios


def test_many_repeats_in_one_batch_come_to_the_same_as_one_by_one():
    random = Random(0)
    events = [
        InteractionEvent("ann", random.randrange(2), random.choice(["purchase", "view"]), START - second)
        for second in random.choices(range(-50, 100), k=400)
    ]
    together, apart = (Model(ModelSettings()) for _ in range(2))
    for model, batches in ((together, [events[:300], events[300:]]), (apart, [[each] for each in events])):
        for batch in batches:
            learn(model, batch)
    histories = [sorted(model.state.histories.of(0).tolist()) for model in (together, apart)]
    assert histories[0] == histories[1]
    assert together.state.users.sums[0] == apart.state.users.sums[0]
    assert together.popularity() == apart.popularity()


def test_an_import_is_forgotten_oldest_first_and_spares_who_returns_meanwhile():
    model, later = Model(ModelSettings()), SENT + 91 * DAY
    learn(model, (InteractionEvent(user, "dune", "view", START - 9 - user) for user in range(500)))
    forgotten = []
    for part in upkeep(model.state, later):
        forgotten += [int(trim.user_id) for trim in part.trims]
        model.apply(part)
        learn(model, [InteractionEvent(7, "dune", "view")], later)
    assert forgotten == [user for user in reversed(range(500)) if user != 7]
    assert list(model.state.users.slots) == ["7"]


@pytest.mark.parametrize(
    "event",
    [
        lambda number: RatingEvent(f"user {number}", number, None),
        lambda number: RatingEvent(f"user {number}", "dune", None),
        lambda number: FeedbackEvent("ann", number, "undo"),
        lambda number: ItemEvent(number, deleted=True),
    ],
    ids=["removals", "removals by strangers", "undos of unknown items", "deletions"],
)
def test_what_only_takes_away_gets_no_slot(event):
    model, count = Model(ModelSettings()), 2_000
    learn(model, [RatingEvent("ann", "dune", 5), event(-1)])
    tracemalloc.start()
    for _ in range(2):
        learn(model, map(event, range(count)))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert (model.state.users.ids, model.state.items.ids) == (["ann"], ["dune"])
    assert held < 100 * count


@pytest.mark.parametrize("known", [(), ("ann", "emma"), ("bo", "dune")], ids=["neither", "user", "item"])
def test_a_removal_without_a_slot_still_beats_an_older_rating(known):
    shop = Recommender()
    if known:
        shop.rate(*known, 4)
    shop.rate("ann", "dune", None, timestamp=START)
    shop.rate("ann", "dune", 5, timestamp=START - 5)
    assert "dune" not in [entry.item_id for entry in shop.model.history("ann", 9)]
    shop.rate("ann", "dune", 3, timestamp=START + 5)
    assert ("dune", 3) in [(entry.item_id, entry.rating) for entry in shop.model.history("ann", 9)]


def test_a_removal_does_not_pass_to_the_next_user_of_a_slot():
    model = Model(ModelSettings())
    learn(model, [InteractionEvent("ann", "emma", "view")])
    learn(model, [RatingEvent("ann", "dune", None)])
    for part in upkeep(model.state, SENT + 91 * DAY):
        model.apply(part)
    assert not model.state.users.slots
    for user in ("bo", "ann"):
        learn(model, [RatingEvent(user, "dune", 5, timestamp=START - 5)])
    assert [len(model.history(user, 9)) for user in ("bo", "ann")] == [1, 0]


def test_dormant_stamps_are_taken_once_and_then_give_their_room_back():
    random, dormant, newest = np.random.default_rng(0), Dormant(), {}
    for _ in range(200):
        awaited, others, times = random.integers(1, [[40], [3], [1000]], (3, random.integers(9)))
        dormant.put(awaited, others, times << timelines.TIME_SHIFT)
        for *pair, time in zip(awaited.tolist(), others.tolist(), times.tolist(), strict=True):
            newest[*pair] = max(time, newest.get((*pair,), 0))
        wanted = random.integers(1, 40, 1)
        _, others, stamps = dormant.take(wanted)
        found = dict(sorted(zip(others.tolist(), timelines.time_of(stamps).tolist(), strict=True)))
        assert found == {pair[1]: newest.pop(pair) for pair in list(newest) if pair[0] == wanted[0]}
    dormant.take(np.arange(40))
    assert len(dormant) == 0


@pytest.mark.parametrize(
    ("ending", "is_dead"),
    [
        (lambda item: RatingEvent("bot", item, None), True),
        (lambda item: FeedbackEvent("ann", item, "seen"), False),
        (lambda item: InteractionEvent(item, item, "impression"), False),
    ],
    ids=["removed", "seen", "shown"],
)
def test_only_items_that_nothing_refers_to_call_for_a_fresh_load(monkeypatch, ending, is_dead):
    monkeypatch.setattr("stream_app.model.upkeep._LEAST_DEAD", 50)
    model, items = Model(ModelSettings()), range(60)
    learn(model, (RatingEvent("bot", item, 4) for item in items))
    assert not is_mostly_dead(model.state)
    learn(model, [*map(ending, items), *(RatingEvent("bot", item, None) for item in items)], SENT + SECOND)
    assert is_mostly_dead(model.state) == is_dead
