"""Moments too brief for a fault on real processes to hit reliably."""

import asyncio

import pytest
from confluent_kafka.admin import AdminClient, NewTopic

from stream_app.broker.cluster import Cluster
from stream_app.broker.horizon import find_horizon
from stream_app.broker.publisher import Publisher
from stream_app.recovery.bookmark import Bookmark, Partition
from stream_app.store.connection import Connection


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
