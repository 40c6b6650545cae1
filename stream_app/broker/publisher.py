"""Publishing in whole batches, and knowing that they arrived."""

import asyncio
import itertools
import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Self
from zlib import crc32

import msgspec
from aiokafka import AIOKafkaProducer
from aiokafka.producer.message_accumulator import BatchBuilder

from stream_app.broker.cluster import Cluster
from stream_app.broker.connection import connection_options, kafka_errors
from stream_app.broker.topics import Topics
from stream_app.dating import now
from stream_app.messages import Event, ItemEvent, check_size
from stream_app.settings import Settings

Record = tuple[bytes | None, bytes]

_BATCH_BYTES = 512 * 1024


def partition_of(key: bytes | None, count: int) -> int:
    """The choice that librdkafka makes too. Nothing depends on other producers agreeing."""
    return crc32(key or b"") % count


class Publisher:
    """Each call returns once Kafka has acknowledged all of its records (`acks=all`).

    A retry may repeat a record. That is harmless, since events are dated, absolute values.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.topics = Topics(settings.namespace)
        self._topic_of = {event_type: name for name, event_type in self.topics.event_types.items()}
        self._turns: dict[tuple[str, int], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._rotation = itertools.count(random.randrange(1 << 16))

    async def __aenter__(self) -> Self:
        # A producer's first use of a missing topic could create it with the broker's defaults.
        async with Cluster(self._settings) as cluster:
            await cluster.refresh()
        self._producer = AIOKafkaProducer(
            **connection_options(self._settings),
            acks="all",
            max_batch_size=_BATCH_BYTES,
            metadata_max_age_ms=10_000,
        )
        try:
            with kafka_errors(self._settings):
                await self._producer.start()
        except BaseException:
            await self._producer.stop()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._producer.stop()

    async def publish(self, topic: str, records: Iterable[Record], partition: int | None = None) -> None:
        """Publish in order to one partition: the one given, or else the next in rotation."""
        if partition is None:
            partition = next(self._rotation) % await self.partition_count(topic)
        time = now() // 1000
        batch = self._producer.create_batch()
        for key, value in records:
            if batch.append(timestamp=time, key=key, value=value) is None:
                await self._send(batch, topic, partition)
                batch = self._producer.create_batch()
                batch.append(timestamp=time, key=key, value=value)
        if batch.record_count():
            await self._send(batch, topic, partition)

    async def publish_by_key(self, topic: str, records: Sequence[Record]) -> None:
        """Publish so that records with one key stay in order on one partition."""
        count = await self.partition_count(topic)
        if count == 1 or len(records) == 1:
            return await self.publish(topic, records, partition_of(records[0][0], count))
        shares = defaultdict(list)
        for record in records:
            shares[partition_of(record[0], count)].append(record)
        await asyncio.gather(*(self.publish(topic, share, number) for number, share in shares.items()))

    async def publish_events(self, events: Sequence[Event]) -> None:
        by_topic = defaultdict(list)
        for topic, record in map(self.record_of, events):
            by_topic[topic].append(record)
        for topic, records in by_topic.items():
            await self.publish_by_key(topic, records)

    def record_of(self, event: Event) -> tuple[str, Record]:
        """The event's topic, and its record there."""
        key = event.item_id if isinstance(event, ItemEvent) else event.user_id
        return self._topic_of[type(event)], (str(key).encode(), check_size(msgspec.json.encode(event)))

    async def partition_count(self, topic: str) -> int:
        with kafka_errors(self._settings):
            return len(await self._producer.partitions_for(topic))

    async def _send(self, batch: BatchBuilder, topic: str, partition: int) -> None:
        # A topic that was made again may have fewer partitions than when this one was chosen.
        partition %= await self.partition_count(topic)
        with kafka_errors(self._settings):
            # aiokafka queues one batch a partition, and times out early when several wait for that place.
            async with self._turns[topic, partition]:
                delivery = await self._producer.send_batch(batch, topic, partition=partition)
            await delivery
