"""Topics that are compacted, missing, or made under other people's rules."""

import asyncio
import struct
from contextlib import closing, suppress

import pytest
from confluent_kafka import Producer

from stream_app import Client, StreamAppError, Unavailable
from stream_app.broker.cluster import Cluster
from stream_app.broker.creating import HOUR_MS
from stream_app.broker.dead_letters import dead_letter, latest_dead_letters
from stream_app.broker.fetcher import Fetched
from stream_app.broker.holdings import list_holdings
from stream_app.broker.publisher import Publisher
from stream_app.broker.topic_checks import TopicKeeper, topic_warnings
from stream_app.broker.topics import Topics
from stream_app.operations.status import Monitor
from stream_app.store.connection import Connection
from stream_app.store.overview import note_holdings
from tests.broker.helpers import Admin, create_topics, reading
from tests.harness import eventually
from tests.system.outside import Outsider

COMPACTED = {"cleanup.policy": "compact"}
A_WEEK = str(7 * 86_400_000)


async def check(settings):
    async with Cluster(settings) as cluster:
        await cluster.refresh(create=True)
        await TopicKeeper(cluster, cluster.topics.all).check()
        return await topic_warnings(cluster)


async def test_only_compaction_that_can_drop_unread_records_is_refused(settings, admin):
    topics = await create_topics(settings)
    for name in (*topics.inputs, topics.requests):
        admin.configure(name, {"cleanup.policy": "compact,delete"})
        with pytest.raises(StreamAppError, match=rf"compacts {name},.* cleanup\.policy=delete"):
            await check(settings)
        admin.configure(name, {"cleanup.policy": "delete"})
    for name in (topics.items, topics.replies, topics.dead_letters):
        admin.configure(name, COMPACTED | ({"min.compaction.lag.ms": A_WEEK} if name == topics.items else {}))
    assert await check(settings) == []

    async with Cluster(settings) as cluster, Publisher(settings) as publisher:
        letter = dead_letter(Fetched(topics.items, 0, 7, 0, b"?"), ValueError("not JSON"))
        await publisher.publish(topics.dead_letters, [letter])
        assert [each.offset for each in await latest_dead_letters(cluster, 5)] == [7]


def test_a_worker_stops_when_its_topic_turns_compacted_and_will_not_start_again(settings, workers, admin):
    learn = workers.start("learn", settings)
    admin.configure(Topics(settings.namespace).ratings, COMPACTED)
    for worker in (learn, workers.start("learn", settings, wait=False)):
        assert worker.wait(60) == 1
        assert "cleanup.policy=delete" in worker.last_words
    assert worker.ready_text not in worker.log


def _has_empty_control_batch(folder):
    with suppress(FileNotFoundError):  # The cleaner is replacing a segment.
        log, start = b"".join(path.read_bytes() for path in sorted(folder.glob("*.log"))), 0
        while start + 61 <= len(log):
            length, attributes, count = struct.unpack_from(">8xi9xh34xi", log, start)
            if attributes & 0x20 and not count:
                return True
            start += 12 + length
    return False


async def test_the_empty_control_batches_that_compaction_leaves_are_passed_over(guarded, unguarded):
    topic = Topics(unguarded.namespace).items
    eager = {"segment.ms": "100", "delete.retention.ms": "0", "min.cleanable.dirty.ratio": "0"}
    Admin(guarded.address).create(topic, config=COMPACTED | eager)
    await create_topics(unguarded)
    guarded.run_java("Transactions", guarded.address, topic, "replaced", "aborted", "replaced too")
    async with Publisher(unguarded) as publisher:
        async with asyncio.timeout(60):
            while not _has_empty_control_batch(guarded.directory / f"kafka/{topic}-0"):
                await publisher.publish(topic, [(b"key", b"newer")])
                await asyncio.sleep(0.15)
        await publisher.publish(topic, [(b"other", b"last")])
    async with reading(unguarded, topic) as read_until:
        assert set(await read_until(b"last")) == {b"newer", b"last"}


async def test_no_connection_of_ours_brings_a_deleted_topic_back(settings, admin, monkeypatch):
    monkeypatch.setattr("stream_app.broker.adapter.REQUEST_TIMEOUT", 1)
    topics = await create_topics(settings)
    deleted = {topics.items, topics.replies, topics.requests}
    async with Client(settings, timeout=0.1) as client, reading(settings, topics.items) as read_until:
        await client.describe_item("dune", "Dune")
        with pytest.raises(Unavailable, match="no serve worker"):
            await client.recommend("ann")
        reader = asyncio.create_task(read_until(b"never"))
        await asyncio.sleep(0.5)
        admin.delete(*deleted)
        for _ in range(2):
            outcomes = await asyncio.gather(
                client.describe_item("emma", "Emma"), client.recommend("ann"), return_exceptions=True
            )
            assert all(isinstance(outcome, Unavailable) for outcome in outcomes)
        assert "has no topic" in str(outcomes[0])
        await asyncio.sleep(1.5)  # The group's consumer looks at its topics every two seconds.
        reader.cancel()
    assert not admin.topics() & deleted

    # This broker does create what another client asks for.
    other = Producer({"bootstrap.servers": settings.kafka})
    other.produce(topics.items, b"{}")
    assert other.flush(30) == 0
    assert topics.items in admin.topics()


async def test_a_broker_that_refuses_segment_ms_gets_topics_and_the_operator_a_word(
    guarded, unguarded, caplog
):
    settings = unguarded.changed(namespace=f"{unguarded.namespace}-hosted", retention_days=2)
    (warning,) = await check(settings)
    assert caplog.messages == [warning]
    assert all(words in warning for words in ("erased user", "7 days", "segment.ms"))
    config = Admin(guarded.address).config(Topics(settings.namespace).users)
    assert (config["retention.ms"], config["message.timestamp.type"]) == ("172800000", "LogAppendTime")


async def test_any_other_refusal_of_a_topic_is_quoted(settings):
    with pytest.raises(StreamAppError, match=r"would not create .* replication factor"):
        await create_topics(settings.changed(replication=3))


def retention_of(admin, name):
    config = admin.config(name)
    return int(config["retention.ms"]) / HOUR_MS, int(config["segment.ms"]) / HOUR_MS


@pytest.mark.parametrize(("days", "hours"), [(7, 6), (0.125, 3)])
async def test_requests_and_replies_are_kept_for_hours(settings, admin, days, hours):
    assert await check(settings.changed(retention_days=days)) == []
    topics = Topics(settings.namespace)
    kept = {name: retention_of(admin, name)[0] for name in topics.all}
    assert kept == dict.fromkeys(topics.all, 24 * days) | {topics.requests: hours, topics.replies: hours}


async def test_replies_that_are_kept_a_week_are_named_and_dropped_only_on_the_operators_word(settings, admin):
    topics = Topics(settings.namespace)
    config = {"retention.ms": A_WEEK, "segment.ms": "12096000", "message.timestamp.type": "LogAppendTime"}
    admin.create(topics.requests, topics.replies, config=config)
    (warning,) = await check(settings)
    assert all(words in warning for words in (topics.requests, topics.replies, "reply_retention_hours"))
    assert await check(settings.changed(reply_retention_hours=168)) == []
    assert retention_of(admin, topics.replies) == (168, 3.36)

    await check(settings.changed(reply_retention_hours=5))
    eventually(lambda: {retention_of(admin, name) for name in topics.short_lived} == {(5, 0.1)})
    assert retention_of(admin, topics.ratings)[0] == 168
    assert await check(settings) == []


@pytest.mark.parametrize("suffix", ["", ".shop"])
async def test_replies_are_stored_as_gzip_which_other_clients_read(guarded, unguarded, suffix):
    topic = Topics(unguarded.namespace).replies + suffix
    Admin(guarded.address).create(topic)
    values = [b'{"request_id":%d,"items":[%s]}' % (n, b'{"item_id":"dune"},' * 50) for n in range(1500)]
    async with Publisher(unguarded) as publisher:
        for some in (values[:1], values[1:]):
            await publisher.publish(topic, [(b"ann", value) for value in some])
    with closing(Outsider(unguarded)) as outsider:
        assert [outsider.next_record(f"recommendations{suffix}").value() for _ in values] == values
    (segment,) = (guarded.directory / f"kafka/{topic}-0").glob("*.log")
    assert segment.read_bytes()[61:63] == b"\x1f\x8b"
    assert segment.stat().st_size < sum(map(len, values)) / 10


async def test_a_monitor_asks_kafka_again_only_when_redis_holds_something_else(settings, admin):
    topics = await create_topics(settings)
    async with Connection(settings) as redis, Cluster(settings) as cluster:
        monitor = Monitor(settings, redis, cluster)
        await list_holdings(cluster, {"export": "an export"})
        await note_holdings(redis, {"export": "an export"})
        assert (await monitor.status()).warnings == []
        admin.configure(topics.ratings, COMPACTED)
        assert (await monitor.status()).warnings == []
        await redis.call("DEL", redis.keys.holdings)
        status = await monitor.status()
        assert (status.missing, len(status.warnings)) == (["an export"], 1)
        await list_holdings(cluster, {"export": None})
        assert (await monitor.status()).missing == []
