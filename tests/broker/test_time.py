"""The broker's clock dates every record."""

import asyncio
import json
import random
import sys
import time
from collections import defaultdict
from contextlib import closing

import pytest
import uvloop
from confluent_kafka import Producer

from benchmarks.speed.processes import paused
from stream_app import BlockingClient, Client
from stream_app.broker.clock import next_tick
from stream_app.broker.cluster import Cluster
from stream_app.broker.creating import TIMESTAMP_TYPE
from stream_app.broker.publisher import Publisher
from stream_app.broker.reading import read_spans
from stream_app.broker.topic_checks import TopicKeeper
from stream_app.broker.topics import Topics
from stream_app.contract.messages import UserEvent
from stream_app.local.worker import Worker
from tests.broker.helpers import Admin, create_topics
from tests.harness import eventually
from tests.system.outside import Outsider

DAY_MS = 86_400_000


def now_ms():
    return time.time_ns() // 1_000_000


async def all_records(settings, *names):
    async with Cluster(settings) as cluster:
        ends = await cluster.end_offsets(names)
        return await read_spans(cluster, {partition: range(end) for partition, end in ends.items()})


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
async def test_a_backfill_is_dated_as_it_arrives_and_shares_one_segment(guarded, unguarded, codec):
    topic = (await create_topics(unguarded)).items
    producer, before = Producer({"bootstrap.servers": guarded.address, "compression.type": codec}), now_ms()
    for days_ago in range(30, 25, -1):
        for second in range(20):
            producer.produce(topic, b"x" * 100, timestamp=before - days_ago * DAY_MS + 1000 * second)
        assert producer.flush(30) == 0
    records = await all_records(unguarded, topic)
    assert len(records) == 100
    assert all(record.dated_by_broker and before <= record.timestamp <= now_ms() for record in records)
    assert len(list((guarded.directory / f"kafka/{topic}-0").glob("*.log"))) == 1


async def test_an_existing_topic_is_switched_to_the_brokers_clock_and_otherwise_left_alone(settings, admin):
    topics = Topics(settings.namespace)
    admin.create(topics.users, config={"retention.ms": "123456789", "max.message.bytes": "2000000"})
    before = admin.config(topics.users)
    async with Cluster(settings) as cluster:
        await cluster.refresh(create=True)
        await TopicKeeper(cluster, topics.inputs).check()
    eventually(lambda: admin.config(topics.users) != before)
    assert admin.config(topics.users) == before | {"message.timestamp.type": "LogAppendTime"}


def test_what_follows_an_erasure_or_a_mark_is_dated_later(settings):
    async def send():
        topics = await create_topics(settings)
        async with Client(settings) as client, Publisher(settings) as publisher:
            for number in range(0, 800, 2):
                if number % 4:
                    await (client.erase(number) if number % 8 == 2 else client.feedback(number, "dune"))
                else:
                    await publisher.publish_events([UserEvent(number, erase=True)])
                await client.rate(number + 1, "dune", 5)
        return await all_records(settings, *topics.inputs)

    times = {int(json.loads(each.value)["user_id"]): each.timestamp for each in uvloop.run(send())}
    assert [number for number in range(0, 800, 2) if times[number + 1] <= times[number]] == []


def test_a_tick_is_never_short_and_holds_up_no_other_send(settings, monkeypatch):
    async def tick():
        await asyncio.sleep(random.random() / 100)
        started = time.monotonic()
        await next_tick()
        return time.monotonic() - started

    async def erase_in_turn():
        assert min([await tick() for _ in range(100)]) >= 0.001
        topics = await create_topics(settings)
        monkeypatch.setattr("stream_app.broker.clock.TICK", 60)
        async with Client(settings) as client, Cluster(settings) as cluster, asyncio.timeout(30):
            calls = []
            for count in (1, 2, 3):
                calls.append(asyncio.ensure_future(client.erase(count)))
                while sum((await cluster.end_offsets([topics.users])).values()) < count:
                    await asyncio.sleep(0.01)
            assert not any(call.done() for call in calls)

    uvloop.run(erase_in_turn())


async def test_concurrent_calls_keep_each_keys_records_in_order_on_one_partition(settings):
    topics = await create_topics(settings)
    records = [(b"%d" % (n % 7), b"%d %d" % (n % 7, n) + b" " * 2000) for n in range(6000)]
    async with Publisher(settings) as publisher:
        await publisher.partition_count(topics.ratings)
        calls = (publisher.publish_by_key(topics.ratings, records[n : n + 2000]) for n in (0, 2000, 4000))
        await asyncio.gather(*calls)
    by_key = defaultdict(list)
    for record in await all_records(settings, topics.ratings):
        key, number = map(int, record.value.split())
        by_key[key].append((record.partition, number))
    for key, found in by_key.items():
        assert found == [(found[0][0], number) for number in range(key, 6000, 7)]


class _WorkerAhead(Worker):
    """On a host whose clock is an hour fast."""

    def prepare(self):
        program = (
            "import runpy, time; seconds, nanoseconds = time.time, time.time_ns;"
            "time.time, time.time_ns = lambda: seconds() + 3600, lambda: nanoseconds() + 3600 * 10**9;"
            "runpy.run_module('stream_app', run_name='__main__')"
        )
        return [sys.executable, "-P", "-c", program, "worker", self.role]


def test_only_waiting_makes_a_request_expire_whatever_any_hosts_clock_says(settings, tmp_path, monkeypatch):
    def ask(request_id, timeout_ms):
        request = {"request_id": request_id, "timeout_ms": timeout_ms}
        outsider.publish("recommend-requests", request, timestamp=now_ms() - 15_000)

    with (
        _WorkerAhead("serve", settings, tmp_path / "serve.log") as serve,
        closing(Outsider(settings)) as outsider,
    ):
        with monkeypatch.context() as slow_host, BlockingClient(settings) as client:
            slow_host.setattr(time, "time_ns", lambda real=time.time_ns: real() - 15 * 10**9)
            assert [client.recommend("ann").items for _ in range(2)] == [[], []]
        with paused([serve]):
            ask("hasty", 300)
            ask("patient", 10_000)
            time.sleep(0.5)
        assert outsider.reply_to("hasty")["error"]["code"] == "expired"
        assert outsider.reply_to("patient")["items"] == []

        Admin(settings.kafka).configure(Topics(settings.namespace).requests, {TIMESTAMP_TYPE: "CreateTime"})
        ask("dated by its sender", 10_000)
        assert outsider.reply_to("dated by its sender")["items"] == []
