"""Reading from chosen offsets, outside any consumer group."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from stream_app.bookmark import Partition
from stream_app.broker.connection import REQUEST_TIMEOUT_MS, connection_options, kafka_errors, running
from stream_app.settings import Settings


@asynccontextmanager
async def reader(
    settings: Settings, starts: Mapping[Partition, int], fetch_bytes: int = 1 << 20
) -> AsyncIterator[AIOKafkaConsumer]:
    consumer = AIOKafkaConsumer(
        **connection_options(settings), auto_offset_reset="earliest", max_partition_fetch_bytes=fetch_bytes
    )
    async with running(settings, consumer):
        read_from(consumer, starts)
        yield consumer


def read_from(consumer: AIOKafkaConsumer, starts: Mapping[Partition, int]) -> None:
    consumer.assign([TopicPartition(*partition) for partition in starts])
    for partition, offset in starts.items():
        consumer.seek(TopicPartition(*partition), offset)


async def read_spans(settings: Settings, spans: Mapping[Partition, range]) -> list[ConsumerRecord]:
    """The records at these offsets, which must not lie past their partitions' ends."""
    unread = {TopicPartition(*partition): span for partition, span in spans.items() if span}
    records: list[ConsumerRecord] = []
    if not unread:
        return records
    starts = {partition: span.start for partition, span in spans.items() if span}
    async with reader(settings, starts, fetch_bytes=64 * 1024) as consumer:
        with kafka_errors(settings):
            async with asyncio.timeout(REQUEST_TIMEOUT_MS / 1000):
                while unread:
                    for partition, fetched in (await consumer.getmany(*unread, timeout_ms=100)).items():
                        records += (record for record in fetched if record.offset in unread[partition])
                    for partition, span in list(unread.items()):
                        if await consumer.position(partition) >= span.stop:
                            consumer.pause(partition)
                            del unread[partition]
    return records
