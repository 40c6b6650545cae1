"""The order in which waiting requests are ranked, and committed."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from stream_app.agents.callers import Callers
from stream_app.agents.in_hand import Asked, InHand
from stream_app.agents.waiting import Line, Waiting
from stream_app.broker.cluster import Cluster
from stream_app.broker.feed import Feed
from stream_app.broker.publisher import Publisher
from stream_app.contract.messages import Boost, Request
from stream_app.errors import Unavailable
from stream_app.recovery.bookmark import Partition

# Ahead of the clock, a request stays new however slowly the test runs.
NEW, OLD = 600, -600
LARGE = {
    "a long list": {"n": 1000},
    "a deep page": {"offset": 900},
    "many candidates": {"candidates": ["dune"] * 10_000},
    "many boosts": {"boost": [Boost({}, 2)] * 20},
}


def waiting(name, count, ahead, **fields):
    since = time.monotonic() + ahead
    return [Waiting(Request(request_id=f"{name} {n}", **fields), None, since) for n in range(count)]


async def next_ids(line):
    return [entry.request.request_id for entry in await line.next_slice()]


@pytest.mark.parametrize("ahead", [NEW, OLD])
@pytest.mark.parametrize("fields", [{}, *LARGE.values()], ids=["small", *LARGE])
async def test_a_new_small_request_waits_for_one_slice_at_most_and_all_get_their_turn(ahead, fields):
    line, served = Line(), []
    line.add(waiting("crowd", 2000, ahead, **fields))
    while line:
        line.add(waiting("page", 1, NEW))
        ids = await next_ids(line)
        if "page 0" not in ids:
            ids += await next_ids(line)
        ids.remove("page 0")
        served += ids
    assert sorted(served) == sorted(f"crowd {n}" for n in range(2000))


async def test_a_flood_of_new_requests_starves_neither_old_nor_large_ones():
    line, served = Line(), []
    line.add([*waiting("old", 1, OLD), *waiting("large", 1, NEW, n=500), *waiting("both", 1, OLD, n=500)])
    for _ in range(6):
        line.add(waiting("flood", 1000, NEW))
        served += await next_ids(line)
    assert {"old 0", "large 0", "both 0"} <= set(served)


async def test_requests_keep_their_order_when_one_slice_holds_them_and_when_they_are_old():
    line = Line()
    line.add(waiting("new", 250, NEW))
    assert await next_ids(line) == [f"new {n}" for n in range(250)]
    line.add(waiting("old", 500, OLD))
    assert await next_ids(line) + await next_ids(line) == [f"old {n}" for n in range(500)]


async def test_undelivered_replies_hold_back_the_backlog_first():
    congestion = 2
    line = Line(lambda: congestion)
    line.add([*waiting("old", 1, OLD), *waiting("new", 1, NEW)])
    for expected in ("new 0", "old 0"):
        taking = asyncio.ensure_future(next_ids(line))
        await asyncio.sleep(0.02)
        assert not taking.done()
        congestion -= 1
        line.wake()
        assert await taking == [expected]


async def test_no_offset_is_committed_past_a_request_that_has_no_reply(settings):
    async with Cluster(settings) as cluster, Publisher(settings) as publisher:
        await cluster.refresh(create=True)
        partition = Partition(cluster.topics.requests, 0)
        await publisher.publish(partition.topic, [(None, b"{}")] * 8, 0)

        async def committed():
            await feed.commit()
            offsets = await cluster.client.committed(f"{settings.namespace}.serve", [partition])
            return offsets[partition][0]

        async with Feed(settings, cluster, "serve", [partition.topic]) as feed:
            in_hand, pairs = InHand(feed), []
            while len(pairs) < 4:
                batch = await feed.next_batch(2)
                in_hand.add(asked := Asked(batch, None, 0, 0, 0, 0, len(batch.records)))
                pairs += [asked] if batch.records else []
            for pair, replies, offset in ((1, 2, 0), (0, 1, 0), (0, 1, 4), (3, 2, 4)):
                in_hand.note_delivery(pairs[pair], replies)
                assert await committed() == offset
            in_hand.abandon()
            in_hand.note_delivery(pairs[2], 2)
            assert (await committed(), in_hand.unanswered) == (4, 0)


async def test_reading_stops_when_many_batches_wait_behind_one_without_its_reply():
    in_hand = InHand(feed=None)
    in_hand.add(Asked(None, None, 0, 0, 0, 0, unanswered=1))
    await in_hand.room()
    for _ in range(20_000):
        in_hand.add(Asked(None, None, 0, 0, 0, 0, unanswered=0))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(in_hand.room(), 0.01)


async def test_callers_are_refused_once_ten_thousand_requests_wait():
    async def at_once(*_):
        pass

    freshness = SimpleNamespace(promise=lambda: None, still_covers=lambda _: True, wait_for=at_once)
    callers = Callers(freshness, answer=None, metrics=None)
    for number in range(10_000):
        callers.ask(Request(request_id=number))
    await asyncio.sleep(0)
    with pytest.raises(Unavailable, match="10,000 requests are waiting"):
        callers.ask(Request(request_id="one more"))
