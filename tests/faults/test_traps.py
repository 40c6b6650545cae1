"""Moments too brief for a fault on real processes to hit reliably."""

import asyncio
import socket
import struct
from contextlib import suppress

import pytest
import uvloop
from aiokafka import AIOKafkaConsumer
from aiokafka.conn import create_conn
from confluent_kafka.admin import AdminClient, NewTopic

from stream_app.agents.learn import LearnWorker
from stream_app.bookmark import Bookmark, Partition
from stream_app.broker.cluster import Cluster
from stream_app.broker.connection import connection_options, kafka_errors, running
from stream_app.broker.horizon import find_horizon
from stream_app.broker.metadata import DescribeTopics
from stream_app.broker.publisher import Publisher
from stream_app.errors import Unavailable
from stream_app.local.ports import LOOPBACK
from stream_app.store.connection import Connection


async def test_closing_a_consumer_at_any_moment_does_not_cancel_its_caller(settings):
    async def open_and_close(turns):
        consumer = AIOKafkaConsumer(cluster.topics.items, **connection_options(settings))
        async with running(settings, consumer):
            await consumer.getmany(timeout_ms=50)
            # With its connections gone, a fetch fails and backs off.
            for connection in list(consumer._client._conns.values()):
                connection.close()
            for _ in range(turns):
                await asyncio.sleep(0)

    async with Cluster(settings) as cluster:
        await cluster.refresh(create=True)
    assert await asyncio.gather(*map(open_and_close, range(8)), return_exceptions=True) == [None] * 8


@pytest.mark.parametrize("turns", range(5))
def test_a_request_on_a_socket_that_has_just_been_reset_is_an_outage(settings, turns):
    def relay_the_greeting(relay):
        near, _ = relay.accept()
        host, port = settings.kafka.rsplit(":", 1)
        with socket.create_connection((host, int(port))) as far:
            far.sendall(near.recv(4096))
            size = far.recv(4, socket.MSG_WAITALL)
            near.sendall(size + far.recv(int.from_bytes(size), socket.MSG_WAITALL))
        return near

    async def send_after_a_reset(relay):
        near, connection = await asyncio.gather(
            asyncio.to_thread(relay_the_greeting, relay), create_conn(*relay.getsockname())
        )
        near.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        near.close()
        for _ in range(turns):
            await asyncio.sleep(0)
        with kafka_errors(settings):
            await connection.send(DescribeTopics([]))

    with socket.create_server((LOOPBACK, 0)) as relay, pytest.raises(Unavailable):
        uvloop.run(send_after_a_reset(relay))


async def test_a_topic_made_again_to_the_same_length_does_not_pass_for_read(settings):
    async def publish_one():
        async with Publisher(settings) as publisher:
            await publisher.publish(topic, [(None, b"{}")])

    async with Cluster(settings) as cluster:
        await cluster.refresh(create=True)
        topic = cluster.topics.items
        await publish_one()
        bookmarks = {Partition(topic, 0): Bookmark(1, cluster.layouts[topic].topic_id)}
        assert (await find_horizon(cluster, bookmarks)).lag(bookmarks) == 0

        admin = AdminClient({"bootstrap.servers": settings.kafka})
        admin.delete_topics([topic])[topic].result()
        admin.create_topics([NewTopic(topic, 1)])[topic].result()
        await asyncio.sleep(0.2)
        async with Cluster(settings) as other:
            await other.refresh(create=True)
        await publish_one()
        assert (await find_horizon(cluster, bookmarks)).lag(bookmarks) == 1


async def test_a_call_to_redis_can_be_cancelled_at_any_moment(settings):
    async with Connection(settings) as redis:
        for turns in range(12):
            await redis.call("PING")
            call = asyncio.create_task(redis.call("PING"))
            for _ in range(turns):
                await asyncio.sleep(0)
            if call.cancel():
                with pytest.raises(asyncio.CancelledError):
                    await call


@pytest.mark.parametrize("error", [ValueError, asyncio.CancelledError])
async def test_a_worker_ends_with_any_of_its_jobs_though_another_ignores_being_cancelled(settings, error):
    async def stubborn():
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        await asyncio.Future()

    async def failing():
        raise error

    class Doomed(LearnWorker):
        def jobs(self):
            return [stubborn(), failing()]

    worker = Doomed(settings)
    await worker.run()
    assert worker.problem() == "The worker has failed."
