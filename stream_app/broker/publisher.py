"""Publishing in whole batches, and knowing that they arrived."""

import asyncio
import itertools
import random
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Self
from zlib import crc32

import msgspec

from stream_app.broker.adapter import GzipBatch, KafkaClient, producer_on
from stream_app.broker.clock import BrokerClock, next_tick
from stream_app.broker.failures import TopicMissing, kafka_errors
from stream_app.broker.topics import Topics
from stream_app.contract.messages import Event, ItemEvent, check_size
from stream_app.settings import Settings

Record = tuple[bytes | None, bytes]

_BATCH_BYTES = 512 * 1024


def key_of(event: Event) -> bytes:
    return str(event.item_id if isinstance(event, ItemEvent) else event.user_id).encode()


def partition_of(key: bytes | None, count: int) -> int:
    """The choice that librdkafka makes too. Nothing depends on other producers agreeing."""
    return crc32(key or b"") % count


class Publisher:
    """Each call returns once Kafka has acknowledged all of its records (`acks=all`).

    After erasures and marks, it returns only once the broker's clock has moved on, so that whatever the
    caller sends next is dated later. A retry may repeat a record. That is harmless, since events are
    absolute values.
    """

    def __init__(self, settings: Settings, clock: BrokerClock | None = None) -> None:
        self._settings = settings
        self.topics = Topics(settings.namespace)
        self._topic_of = {event_type: name for name, event_type in self.topics.event_types.items()}
        self._locks: dict[tuple[str, int], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._rotation = itertools.count(random.randrange(1 << 16))
        self.clock = clock or BrokerClock()
        self._client: KafkaClient | None = None

    async def __aenter__(self) -> Self:
        self._client = KafkaClient(self._settings)
        self._producer = producer_on(self._client, acks="all", max_batch_size=_BATCH_BYTES)
        try:
            await self._producer.start()
        except BaseException:
            await self._producer.stop()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        # Nobody waits for what is still queued, and an outage or a quota could hold it for long.
        self._producer.client.disconnect()
        await self._producer.stop()

    def quota_problem(self, within: float = 0) -> str | None:
        return self._client.quota_problem(within) if self._client else None

    async def publish(self, topic: str, records: Iterable[Record], partition: int | None = None) -> None:
        """Publish in order to one partition: the one given, or else the next in rotation."""
        if partition is None:
            partition = next(self._rotation) % await self.partition_count(topic)
        await self._deliver(topic, records, partition)
        if topic in self.topics.winning_ties:
            await next_tick()

    async def publish_by_key(self, topic: str, records: Sequence[Record]) -> None:
        """Publish so that records with one key stay in order on one partition."""
        await self.deliver_by_key(topic, records)
        if topic in self.topics.winning_ties:
            await next_tick()

    async def deliver_by_key(self, topic: str, records: Sequence[Record]) -> int:
        """`publish_by_key`, for a caller that waits for the broker's clock itself.

        Returns the latest millisecond at which they were appended, or -1 if the topic does not say.
        """
        count = await self.partition_count(topic)
        if count == 1 or len(records) == 1:
            return await self._deliver(topic, records, partition_of(records[0][0], count))
        shares = defaultdict(list)
        for record in records:
            shares[partition_of(record[0], count)].append(record)
        deliveries = (self._deliver(topic, share, number) for number, share in shares.items())
        return max(await asyncio.gather(*deliveries), default=-1)

    async def publish_events(self, events: Sequence[Event]) -> None:
        by_topic = defaultdict(list)
        for topic, record in map(self.record_of, events):
            by_topic[topic].append(record)
        for topic, records in by_topic.items():
            await self.publish_by_key(topic, records)

    def record_of(self, event: Event) -> tuple[str, Record]:
        """The event's topic, and its record there."""
        return self._topic_of[type(event)], (key_of(event), check_size(msgspec.json.encode(event)))

    async def partition_count(self, topic: str) -> int:
        client = self._producer.client
        # The producer would wait seconds for a missing topic, and not say what is wrong.
        if not client.knows(topic) and not await client.describe([topic], "Write"):
            raise TopicMissing.named(topic)
        with kafka_errors(self._settings):
            return len(await self._producer.partitions_for(topic))

    async def _deliver(self, topic: str, records: Iterable[Record], partition: int) -> int:
        # One call at a time keeps their order. And aiokafka gives up on a batch that waits behind another.
        async with self._locks[topic, partition]:
            now = time.time_ns() // 1_000_000
            batch = self._new_batch(topic)
            for key, value in records:
                if batch.append(timestamp=now, key=key, value=value) is None:
                    await self._send(batch, topic, partition)
                    batch = self._new_batch(topic)
                    batch.append(timestamp=now, key=key, value=value)
            return await self._send(batch, topic, partition) if batch.record_count() else -1

    def _new_batch(self, topic: str) -> Any:
        # Replies are nearly all of the bytes. Gzip is the one codec that every client reads as it comes.
        is_reply = topic.startswith(self.topics.replies)
        return GzipBatch(_BATCH_BYTES) if is_reply else self._producer.create_batch()

    async def _send(self, batch: Any, topic: str, partition: int) -> int:
        # A topic that was made again may have fewer partitions than when this one was chosen.
        partition %= await self.partition_count(topic)
        with kafka_errors(self._settings, "Write"):
            delivery = await self._producer.send_batch(batch, topic, partition=partition)
            # If we are cancelled, asyncio would log a later failure as overlooked.
            delivery.add_done_callback(lambda _: delivery.cancelled() or delivery.exception())
            acknowledgement = await asyncio.shield(delivery)
        if acknowledgement.timestamp > 0:
            self.clock.saw(acknowledgement.timestamp)
        return acknowledgement.timestamp
