"""Redis's script, its log and its snapshot, against a plain reading of the rule for time."""

import asyncio
import secrets
from random import Random

import pytest

from stream_app import Recommender, StreamAppError
from stream_app.agents.replica import Replica
from stream_app.contract.building import ChangeBuilder
from stream_app.contract.dating import SECOND, now
from stream_app.contract.messages import FeedbackEvent, ItemEvent, RatingEvent, UserEvent
from stream_app.contract.scale import Scale
from stream_app.model import browsing
from stream_app.operations.backup import export, restore
from stream_app.recovery.bookmark import Bookmark, Partition, Step
from stream_app.recovery.outages import Outages
from stream_app.store.connection import Connection
from stream_app.store.opening import ScaleSource, open_namespace
from stream_app.store.overview import read_overview
from stream_app.store.snapshot import read_user
from stream_app.store.writing import store_changes
from tests.records import Producers, Record, batches_as_read
from tests.reference import ITEMS, USERS, Reference, changes_of, random_event
from tests.system.stored import connect, key, stored_popularity

START = 1_750_000_000 * SECOND


@pytest.fixture
async def redis(settings):
    async with Connection(settings) as connection:
        await open_namespace(connection, Scale())
        yield connection


async def store(redis, *records, steps=()):
    built = ChangeBuilder(Scale())
    for event, sent, partition in records:
        built.add(event, sent, sent + partition)
    return await store_changes(redis, built.changes, built.scale, steps)


async def loaded(settings, redis):
    replica = Replica(settings, redis, Outages(), keeps_rows=True)
    await replica.load()
    return replica


def state_of(model):
    histories = {user: {each.item_id: each for each in model.history(user, 100)} for user in USERS}
    items = {each.item_id: each for found in browsing.scan_items(model.state, "") for each in found}
    return (
        model.counts(),
        model.popularity(),
        histories,
        items,
        [browsing.interests(model.state, user) for user in USERS],
    )


def assert_equals_the_reference(model, reference):
    counts, popularity, histories, items, interests = state_of(model)
    assert (counts, popularity) == (reference.counts(), reference.popularity())
    for opinion in reference.opinions:
        entry = histories[opinion.user][opinion.item]
        assert entry.time >= opinion.time
        assert entry.rating == opinion.value if opinion.role == "rated" else entry.mark == opinion.role
    assert sum(map(len, histories.values())) == len(reference.opinions)
    for item, entry in items.items():
        assert entry.title == reference.fields.get(("title", item))
        assert set(entry.categories) == set(map(" > ".join, reference.paths("categories", item)))
    assert interests == [list(map(" > ".join, reference.paths("interests", user))) for user in USERS]


@pytest.mark.parametrize("seed", range(8))
async def test_any_clocks_and_any_order_of_reading_give_the_reference(settings, tmp_path, seed):
    for random in map(Random, range(25 * seed, 25 * seed + 25)):
        own = settings.changed(namespace=settings.namespace + secrets.token_hex(4))
        # Few users and items, so that many events contend within one second.
        users, items = USERS[: random.choice([1, 2, 5])], ITEMS[: random.choice([1, 2, 8])]
        producers = Producers(random, START)
        records = [producers.send(random_event(random, users, items)) for _ in range(random.randint(1, 120))]
        reference, in_process = Reference(records, own), Recommender(own)
        for record in sorted(records, key=lambda record: record[1:]):
            in_process.apply(changes_of([record], own.scale))
        assert_equals_the_reference(in_process.model, reference)

        async with Connection(own) as redis:
            following = await loaded(own, redis)
            follower = asyncio.create_task(following.follow(on_reload=None))
            for batch in batches_as_read(records, random):
                assert await store(redis, *batch)
            latecomer = await loaded(own, redis)
            while following.current.position < latecomer.current.position:
                assert not follower.done()
                await asyncio.sleep(0.001)
            follower.cancel()

        copy = own.changed(namespace=f"{own.namespace}copy")
        await export(own, tmp_path / own.namespace)
        await restore(copy, tmp_path / own.namespace)
        async with Connection(copy) as redis:
            restored = await loaded(copy, redis)
        for replica in (following, latecomer, restored):
            assert state_of(replica.current.model) == state_of(in_process.model)
        sums = {item: total for item, total in reference.popularity().items() if total}
        assert stored_popularity(own) == stored_popularity(copy) == sums
        with connect(own) as raw:
            withdrawn = {item for item in items if reference.fields.get(("available", item)) is False}
            assert {each.decode() for each in raw.smembers(key(own, "unavailable"))} == withdrawn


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
        assert counts == {"ratings": 1, "feedback": 0, "items": 1, "users": 0, "erasures": 0}
    other = settings.changed(namespace=f"{settings.namespace}other")
    assert await restore(other, tmp_path / "tuesday") == counts
    assert await restore(other, tmp_path / "monday") == counts | {"outdated_events": 2}
    async with Connection(other) as target:
        (entry,) = (await loaded(other, target)).current.model.history("ann", 9)
    assert (entry.title, entry.rating) == ("tuesday", 4)
