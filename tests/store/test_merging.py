"""Rules that depend on when a record was sent, which only Redis knows."""

import pytest

from stream_app import StreamAppError
from stream_app.bookmark import Bookmark, Partition, Step
from stream_app.changes import ChangeBuilder
from stream_app.dating import SECOND, now
from stream_app.messages import FeedbackEvent, ItemEvent, RatingEvent, UserEvent
from stream_app.scale import Scale
from stream_app.store.connection import Connection
from stream_app.store.log import Follower
from stream_app.store.overview import open_namespace, read_overview
from stream_app.store.snapshot import read_user, scan_changes
from stream_app.store.writing import store_changes


@pytest.fixture
async def redis(settings):
    async with Connection(settings) as connection:
        await open_namespace(connection, Scale(), insist=False)
        yield connection


async def store(redis, event, sent, steps=()):
    built = ChangeBuilder(Scale())
    built.add(event, sent)
    return await store_changes(redis, built, steps)


async def test_on_a_tie_the_later_record_wins_whichever_is_read_first(redis):
    follower = Follower(redis, (await read_overview(redis)).head)
    for rating, sent in [(5, now()), (1, now() - SECOND)]:
        await store(redis, RatingEvent("ann", "dune", rating, timestamp=1_000), sent)
        await store(redis, ItemEvent("dune", title=f"edition {rating}", timestamp=1_000), sent)

    for changes in (
        [each async for each in scan_changes(redis)],
        [each.changes for each in await follower.read()],
    ):
        assert [value for each in changes for value in each.opinions.values] == [5]
        assert [fact.value for each in changes for fact in each.facts] == ["edition 5"]


@pytest.mark.parametrize("erasure_read_first", [False, True])
async def test_erasure_takes_a_rating_that_a_fast_clock_dated_after_it(redis, erasure_read_first):
    rating = RatingEvent("ann", "dune", 5, timestamp=now() / SECOND + 120), now() - SECOND
    erasure = UserEvent("ann", erase=True), now()
    for event, sent in (erasure, rating) if erasure_read_first else (rating, erasure):
        await store(redis, event, sent)
    assert (await read_user(redis, "ann")).opinions.item_ids == []


async def test_a_batch_counts_only_from_the_stored_bookmark(redis):
    partition = Partition("ratings", 0)
    first, skipping = Step(partition, None, Bookmark(1)), Step(partition, Bookmark(5), Bookmark(6))
    assert await store(redis, RatingEvent("ann", "dune", 5), now(), [first])
    for step in (first, skipping):
        assert not await store(redis, RatingEvent("ann", "emma", 5), now(), [step])
    assert (await read_user(redis, "ann")).opinions.item_ids == ["dune"]
    assert (await read_overview(redis)).bookmarks == {partition: Bookmark(1)}


async def test_the_scale_can_change_until_the_first_rating(redis):
    assert await store(redis, FeedbackEvent("ann", "emma", "seen"), now())
    assert await open_namespace(redis, Scale(1, 10), insist=False) == Scale()
    assert await open_namespace(redis, Scale(1, 10), insist=True) == Scale(1, 10)
    assert not await store(redis, RatingEvent("ann", "dune", 5), now())

    await open_namespace(redis, Scale(), insist=True)
    assert await store(redis, RatingEvent("ann", "dune", 5), now())
    with pytest.raises(StreamAppError, match=r"1\.\.10 differs from 0\.\.5"):
        await open_namespace(redis, Scale(1, 10), insist=True)
