"""Topics and feeds for the tests of this folder."""

import asyncio
from contextlib import asynccontextmanager

from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    ResourceType,
)

from stream_app.broker.cluster import Cluster
from stream_app.broker.feed import Feed
from stream_app.recovery.outages import Outages
from tests.harness import eventually


def done(futures):
    return [future.result(30) for future in futures.values()]


class Admin:
    """An operator, with a client that is not ours."""

    def __init__(self, address):
        self.client = AdminClient({"bootstrap.servers": address, "log_level": 0})

    def topics(self):
        return set(self.client.list_topics(timeout=30).topics)

    def create(self, *names, config=None):
        done(self.client.create_topics([NewTopic(name, 1, 1, config=config or {}) for name in names]))
        eventually(lambda: self.topics() >= set(names))

    def delete(self, *names):
        done(self.client.delete_topics(list(names)))
        eventually(lambda: not self.topics() & set(names))

    def config(self, topic):
        (entries,) = done(self.client.describe_configs([ConfigResource(ResourceType.TOPIC, topic)]))
        return {key: entry.value for key, entry in entries.items()}

    def configure(self, topic, config):
        changes = [ConfigEntry(*pair, incremental_operation=AlterConfigOpType.SET) for pair in config.items()]
        resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=changes)
        done(self.client.incremental_alter_configs([resource]))
        eventually(lambda: config.items() <= self.config(topic).items())


async def create_topics(settings):
    async with Cluster(settings) as cluster:
        await cluster.refresh(create=True)
        return cluster.topics


@asynccontextmanager
async def reading(settings, topic):
    """Yields a function that reads on, as a learn worker does, until it has given a value."""
    bookmarks, outages = {}, Outages()

    async def stored():
        return bookmarks

    async def read_until(last):
        values = []
        async with asyncio.timeout(60):
            while last not in values:
                batch = await outages.retry(lambda: feed.next_batch(100))
                bookmarks.update((step.partition, step.after) for step in batch.steps)
                values += [record.value for record in batch.records]
                feed.finish(batch)
        return values

    async with Cluster(settings) as cluster, Feed(settings, cluster, "learn", [topic], stored) as feed:
        yield read_until
