"""Where to go on reading, given bookmarks and what Kafka holds now."""

import logging
from collections.abc import Mapping
from zlib import crc32

from stream_app.broker.cluster import Cluster
from stream_app.broker.fetcher import Fetched
from stream_app.broker.reading import read_spans
from stream_app.recovery.bookmark import Bookmark, Partition, Step

log = logging.getLogger(__name__)


def checksum(record: Fetched) -> int:
    return crc32(record.value or b"", record.timestamp & 0xFFFFFFFF)


async def resume_steps(cluster: Cluster, bookmarks: Mapping[Partition, Bookmark | None]) -> list[Step]:
    """For each partition that has a leader, the step from its bookmark to the place where reading can go on.

    A bookmark that no longer fits its topic gives way to the topic's start: reading an event twice is
    harmless, and skipping one is not.
    """
    names = {partition.topic for partition in bookmarks}
    starts = await cluster.start_offsets(names, only_led=True)
    ends = await cluster.end_offsets(names, only_led=True)
    topic_ids = {name: layout.topic_id for name, layout in cluster.layouts.items()}
    bookmarks = {each: bookmark for each, bookmark in bookmarks.items() if each in starts and each in ends}

    same_topic = {
        partition: bookmark
        for partition, bookmark in bookmarks.items()
        if bookmark and bookmark.topic_id in ("?", topic_ids[partition.topic])
    }
    fitting = {
        partition: bookmark
        for partition, bookmark in same_topic.items()
        if bookmark.offset <= ends[partition]
    }
    last_records = {
        partition: range(bookmark.last_offset, bookmark.last_offset + 1)
        for partition, bookmark in fitting.items()
        if bookmark.last_offset >= starts[partition]
    }
    # A last record that is missing has given way to a transaction's marker.
    found = {
        Partition(record.topic, record.partition): checksum(record)
        for record in await read_spans(cluster, last_records)
    }
    for partition in last_records:
        if found.get(partition) != fitting[partition].last_checksum:
            del fitting[partition]

    steps = []
    for partition, before in bookmarks.items():
        if before and partition not in fitting:
            log.warning(
                "%s no longer holds the records that were read. Reading it from its start.", partition
            )
        start, bookmark = starts[partition], fitting.get(partition, Bookmark(0))
        after = bookmark._replace(offset=max(start, bookmark.offset), topic_id=topic_ids[partition.topic])
        lost = max(0, start - same_topic.get(partition, Bookmark(0)).offset)
        if lost:
            log.warning("Kafka dropped %d records of %s before they were read.", lost, partition)
        steps.append(Step(partition, before, after, lost))
    return steps
