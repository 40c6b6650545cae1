"""Redis's script, its log and its snapshot, against a plain reading of the rule for time."""

import asyncio
from contextlib import asynccontextmanager
from random import Random

import pytest
from msgspec.structs import replace

from stream_app import Recommender, StreamAppError
from stream_app.agents.replica import Replica
from stream_app.contract.building import ChangeBuilder
from stream_app.contract.changes import DELETED, EXPIRED, Changes, Fact, Opinions
from stream_app.contract.dating import SECOND, now
from stream_app.contract.messages import FeedbackEvent, InteractionEvent, ItemEvent, RatingEvent, UserEvent
from stream_app.contract.scale import Scale
from stream_app.model import browsing
from stream_app.model.interactions import number_in
from stream_app.model.timelines import INTERACTION, kind_of, time_of
from stream_app.model.upkeep import upkeep
from stream_app.operations.backup import export, restore
from stream_app.recovery.bookmark import Bookmark, Partition, Step
from stream_app.recovery.outages import Outages
from stream_app.store.connection import Connection
from stream_app.store.erasing import finish_erasures
from stream_app.store.opening import ScaleSource, open_namespace
from stream_app.store.overview import read_overview
from stream_app.store.snapshot import read_user
from stream_app.store.writing import store_changes
from tests.records import Producers, Record, batches_as_read
from tests.reference import ITEMS, USERS, Reference, changes_of, order_free, random_events
from tests.system.stored import connect, key

START = 1_750_000_000 * SECOND


@pytest.fixture
async def redis(settings):
    async with Connection(settings) as connection:
        await open_namespace(connection, Scale())
        yield connection


def erase_in_slices(monkeypatch, is_on):
    """As if every user had very many events."""
    monkeypatch.undo()
    if is_on:
        monkeypatch.setattr("stream_app.store.writing._MOST_ERASED", 0)
        monkeypatch.setattr("stream_app.store.erasing._BYTES_AT_ONCE", 150)


async def store(redis, *records, steps=()):
    built = ChangeBuilder(Scale())
    for event, sent, partition in records:
        built.add(event, sent, sent + partition)
    return await store_changes(redis, built.changes, built.scale, steps)


async def loaded(settings, redis):
    replica = Replica(settings, redis, Outages(), keeps_rows=True)
    await replica.load()
    return replica


def interactions_in(state):
    found = []
    for user, slot in state.users.slots.items():
        held = state.ledger.held_by(slot)
        for item, stamp, value in held[["item_slot", "stamp", "value"]].tolist():
            if kind_of(stamp) == INTERACTION:
                found.append(
                    (user, state.items.ids[item], state.kinds.names[number_in(value)], time_of(stamp))
                )
    return sorted(found)


def state_of(model):
    state, attributes = model.state, model.state.catalogue.attributes
    entries = [each for found in browsing.scan_items(state, "") for each in found]
    slots = {each.item_id: state.items.slots[each.item_id] for each in entries}
    return {
        "counts": (*model.counts(), model.interaction_count()),
        "popularity": model.popularity(),
        "histories": {(user, each.item_id): each for user in USERS for each in model.history(user, 100)},
        "interactions": interactions_in(state),
        "interests": [browsing.interests(state, user) for user in USERS],
        "descriptions": {each.item_id: (each.title, set(each.categories)) for each in entries},
        "attributes": {
            item: {name: held[slot] for name, held in attributes.by_name.items() if slot in held}
            for item, slot in slots.items()
        },
        "groups": {item: attributes.groups.get(slot) for item, slot in slots.items()},
        "live": {item for item, slot in slots.items() if state.lifetimes.is_live[slot]},
    }


def assert_equals_the_reference(model, reference):
    def paths(field, subject):
        return list(map(" > ".join, reference.paths(field, subject)))

    got, known, fields = state_of(model), reference.known, reference.fields
    histories = got.pop("histories")
    assert got == {
        "counts": (*reference.counts(), len(reference.interactions)),
        "popularity": reference.popularity(),
        "interactions": sorted(reference.interactions),
        "interests": [paths("interests", user) for user in USERS],
        "descriptions": {
            item: (fields.get(("title", item)), set(paths("categories", item))) for item in known
        },
        "attributes": {item: reference.attributes(item) for item in known},
        "groups": {item: fields.get(("group", item)) for item in known},
        "live": {
            item for item in known - reference.retired if reference.has_come("published_at", item, True)
        },
    }
    assert histories.keys() == {(opinion.user, opinion.item) for opinion in reference.opinions}
    for opinion in reference.opinions:
        entry = histories[opinion.user, opinion.item]
        assert entry.time >= opinion.time
        if opinion.role == "interacted":
            assert entry.interaction
        else:
            assert entry.rating == opinion.value if opinion.role == "rated" else entry.mark == opinion.role


def sent_records(random):
    """Few users and items, so that many events contend within one second. Some are sent twice."""
    users, items = USERS[: random.choice([1, 2, 3, 5])], ITEMS[: random.choice([1, 2, 8])]
    producers, records = Producers(random, START), []
    for event in random_events(random, random.randint(1, 120), users, items):
        records.append(producers.send(event))
        if random.random() < 0.15:
            records.append(producers.send(event)._replace(event=random.choice(records[-5:]).event))
    return records


@asynccontextmanager
async def followed(settings, redis):
    """A replica, and a function that lets it catch up, and then stores what a sweeper would."""
    replica = await loaded(settings, redis)
    follower = asyncio.create_task(replica.follow(on_reload=None))

    async def sweep():
        while True:
            await finish_erasures(redis)
            head = (await read_overview(redis)).head
            while replica.current.position < head:
                assert not follower.done(), follower.result()
                await asyncio.sleep(0.001)
            if not (changes := next(upkeep(replica.current.model.state, 0), None)):
                return
            await store_changes(redis, changes, settings.scale)

    try:
        yield replica, sweep
    finally:
        follower.cancel()


async def models_after(settings, batches, random, folder):
    """One that followed the log, two that were loaded before and after the last sweep, and a restored one."""
    async with Connection(settings) as redis, followed(settings, redis) as (following, sweep):
        for batch in batches:
            assert await store(redis, *batch)
            if random.random() < 0.1:
                await sweep()
        unswept = await loaded(settings, redis)
        await sweep()
        latecomer = await loaded(settings, redis)
    copy = settings.changed(namespace=f"{settings.namespace}copy")
    await export(settings, folder / settings.namespace)
    await restore(copy, folder / settings.namespace)
    async with Connection(copy) as redis:
        restored = await loaded(copy, redis)
    return [replica.current.model for replica in (following, unswept, latecomer, restored)]


def seeds(usual, long):
    """Each stands for 25 cases."""
    return [*range(usual), *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(usual, long))]


@pytest.mark.parametrize("seed", seeds(3, 60))
async def test_any_clocks_and_any_order_of_reading_give_the_reference(settings, tmp_path, monkeypatch, seed):
    for case in range(25 * seed, 25 * seed + 25):
        erase_in_slices(monkeypatch, case % 3 == 0)
        random, merges_first = Random(case), case % 2
        own = settings.changed(
            namespace=f"{settings.namespace}-{case}-", max_history=random.choice([2, 1000])
        )
        records = order_free(sent_records(random), own, merges_first)
        first = [each for each in records if merges_first and getattr(each.event, "merge_from", None)]
        rest = [each for each in records if each not in first]
        reference, in_process = Reference(records, own), Recommender(own)
        for part in (first, rest):
            for record in sorted(part, key=lambda record: record[1:]):
                in_process.apply(changes_of([record], own.scale))
        assert_equals_the_reference(in_process.model, reference)

        batches = [*batches_as_read(first, random), *batches_as_read(rest, random)]
        for model in await models_after(own, batches, random, tmp_path):
            assert state_of(model) == state_of(in_process.model), case
        with connect(own) as raw:
            withdrawn = {item for item in ITEMS if reference.fields.get(("available", item)) is False}
            assert {each.decode() for each in raw.smembers(key(own, "unavailable"))} == withdrawn


@pytest.mark.parametrize("seed", seeds(1, 40))
async def test_where_the_order_matters_every_worker_still_agrees(settings, tmp_path, monkeypatch, seed):
    for case in range(25 * seed, 25 * seed + 25):
        erase_in_slices(monkeypatch, case % 3 == 0)
        random, own = Random(case), settings.changed(namespace=f"{settings.namespace}-{case}-")
        batches = batches_as_read(sent_records(random), random)
        following, _, *others = map(state_of, await models_after(own, batches, random, tmp_path))
        for other in others:
            assert other == following, case


def at(second, event, sent=None):
    """Dated so many seconds after START, and sent later."""
    return Record(
        replace(event, timestamp=START + round(second * SECOND)), START + round((sent or second + 9) * SECOND)
    )


VIEW = InteractionEvent("di", "a", "view")
ANN, BO = (UserEvent(user, merge_from="di") for user in ("ann", "bo"))
HARD_CASES = {
    "a merge into an erased user was sent before an earlier merge": [
        [at(5, ANN), at(3, BO, sent=15), at(1, VIEW)],
        [at(30, UserEvent("ann", erase=True), sent=30)],
    ],
    "a merge lies between two copies": [
        [at(1, VIEW, sent=1.2), at(1, VIEW, sent=1.8), at(1, VIEW, sent=1.9)],
        [at(1.5, ANN)],
    ],
    "a merge lies between two ratings that tie": [
        [at(1.7, RatingEvent("di", "a", 1)), at(1, RatingEvent("di", "a", 5), sent=20)],
        [at(1.5, ANN)],
    ],
    "two visitors bring ratings of one date": [
        [at(5, ANN), at(6, UserEvent("ann", merge_from="cy")), at(1, RatingEvent("cy", "a", 1))],
        [at(1, RatingEvent("di", "a", 5))],
    ],
}


@pytest.mark.parametrize("batches", HARD_CASES.values(), ids=HARD_CASES)
async def test_cases_that_chance_seldom_finds(settings, tmp_path, batches):
    reference = Reference([record for batch in batches for record in batch], settings)
    for model in await models_after(settings, batches, Random(0), tmp_path):
        assert_equals_the_reference(model, reference)


async def test_events_without_effect_are_counted_once_each(redis):
    ann, step = {"user_id": "ann", "item_id": "dune"}, Step(Partition("ratings", 0), None, Bookmark(1))
    await store(
        redis,
        Record(UserEvent("bo", erase=True), START),
        Record(RatingEvent(**ann, rating=5), START),
        Record(FeedbackEvent(**ann, kind="seen"), START),
        Record(FeedbackEvent(**ann, kind="liked"), START),
        Record(ItemEvent("dune", "Dune", [], True), START),
    )
    late = [
        RatingEvent(**ann, rating=1, timestamp=9),
        FeedbackEvent(**ann, kind="undo", timestamp=9),
        ItemEvent("dune", "Doon", [], False, timestamp=9),
        FeedbackEvent("bo", "dune", "undo", timestamp=9),
        UserEvent("bo", ["Fiction"], timestamp=9),
    ]
    # This one was sent before the erasure, which would have removed it in any case.
    read_late = Record(RatingEvent("bo", "emma", 5), START - SECOND)
    assert await store(redis, read_late, *(Record(each, START + SECOND) for each in late), steps=[step]) == (
        3,
        2,
    )
    overview = await read_overview(redis)
    assert (overview.outdated_events, overview.erased_events) == (3, 2)


async def test_a_batch_counts_only_from_the_stored_bookmark(redis):
    partition = Partition("ratings", 0)
    first, skipping = Step(partition, None, Bookmark(1)), Step(partition, Bookmark(5), Bookmark(6))
    assert await store(redis, Record(RatingEvent("ann", "dune", 5), now()), steps=[first])
    for step in (first, skipping):
        assert not await store(redis, Record(RatingEvent("ann", "emma", 5), now()), steps=[step])
    assert (await read_user(redis, "ann")).opinions.item_ids == ["dune"]
    assert (await read_overview(redis)).bookmarks == {partition: Bookmark(1)}


async def test_the_scale_can_change_until_the_first_rating(redis):
    rating = Record(RatingEvent("ann", "dune", 5), now())
    assert await store(redis, Record(FeedbackEvent("ann", "emma", "seen"), now()))
    assert await open_namespace(redis, Scale(1, 10)) == Scale()
    assert await open_namespace(redis, Scale(1, 10), ScaleSource.SETTINGS) == Scale(1, 10)
    assert not await store(redis, rating)

    await open_namespace(redis, Scale(), ScaleSource.SETTINGS)
    assert await store(redis, rating)
    with pytest.raises(StreamAppError, match=r"1\.\.10 differs from 0\.\.5"):
        await open_namespace(redis, Scale(1, 10), ScaleSource.SETTINGS)


async def test_an_export_changes_a_default_scale_but_not_a_workers(redis, settings, tmp_path):
    await store(redis, Record(RatingEvent("ann", "dune", 5), now()))
    await export(settings, tmp_path)
    for name, source in (("default", ScaleSource.DEFAULT), ("named", ScaleSource.SETTINGS)):
        other = settings.changed(namespace=settings.namespace + name)
        async with Connection(other) as target:
            await open_namespace(target, Scale(0, 10), source)
            if source:
                with pytest.raises(StreamAppError, match=r"0\.\.5 differs from 0\.\.10"):
                    await restore(other, tmp_path)
            else:
                await restore(other, tmp_path)
            assert (await read_overview(target)).scale == (Scale(0, 10) if source else Scale())


async def test_a_workers_scale_is_as_firm_after_redis_was_emptied(redis, settings, tmp_path):
    await store(redis, Record(RatingEvent("ann", "dune", 5), now()))
    await export(settings, tmp_path)
    other = settings.changed(namespace=f"{settings.namespace}other")
    async with Connection(other) as target:
        replica = await loaded(other.changed(scale="0..10"), target)
        await target.call("DEL", key(other, "meta"), key(other, "log"))
        await replica.load()
    with pytest.raises(StreamAppError, match=r"0\.\.5 differs from 0\.\.10"):
        await restore(other, tmp_path)


async def test_an_older_export_does_not_undo_a_correction(redis, settings, tmp_path):
    for day, rating in (("monday", 2), ("tuesday", 4)):
        events = RatingEvent("ann", "dune", rating, 0), ItemEvent("dune", day, ["SF"], True, 0)
        await store(redis, *(Record(event, now()) for event in events))
        counts = await export(settings, tmp_path / day)
        assert counts == {
            "ratings": 1,
            "feedback": 0,
            "interactions": 0,
            "items": 1,
            "users": 0,
            "erasures": 0,
        }
    other = settings.changed(namespace=f"{settings.namespace}other")
    assert await restore(other, tmp_path / "tuesday") == counts
    assert await restore(other, tmp_path / "monday") == counts | {"outdated_events": 2}
    async with Connection(other) as target:
        (entry,) = (await loaded(other, target)).current.model.history("ann", 9)
    assert (entry.title, entry.rating) == ("tuesday", 4)


async def test_an_expired_items_deletion_is_told_from_another_after_a_load_and_a_restore(
    redis, settings, tmp_path
):
    deletions = [Fact("old", DELETED, START, EXPIRED, START), Fact("gone", DELETED, START, True, START)]
    await store_changes(redis, Changes(Opinions(), deletions), Scale())
    await export(settings, tmp_path)
    await restore(copy := settings.changed(namespace=f"{settings.namespace}copy"), tmp_path)
    async with Connection(copy) as other:
        for own, connection in ((settings, redis), (copy, other)):
            await store(
                connection, *(Record(ItemEvent(item, available=True), now()) for item in ("old", "gone"))
            )
            state = (await loaded(own, connection)).current.model.state
            assert [state.lifetimes.is_live[state.items.slots[item]] for item in ("old", "gone")] == [
                False,
                True,
            ]
