"""Reading from chosen offsets, outside any consumer group."""

import asyncio
import sys
from collections.abc import Mapping
from contextlib import closing

from stream_app.broker.adapter import REQUEST_TIMEOUT
from stream_app.broker.cluster import Cluster
from stream_app.broker.fetcher import Fetched, Fetcher, OffsetGone
from stream_app.errors import Unavailable
from stream_app.recovery.bookmark import Partition


async def read_on(cluster: Cluster, fetcher: Fetcher) -> dict[Partition, list[Fetched]]:
    """What the next fetch brings. A partition that no longer holds our position is read from its start."""
    try:
        return await fetcher.read(sys.maxsize)
    except OffsetGone as gone:
        starts = await cluster.start_offsets([gone.partition.topic])
        fetcher.seek(fetcher.positions | {gone.partition: starts.get(gone.partition, 0)})
        return {}


async def read_spans(cluster: Cluster, spans: Mapping[Partition, range]) -> list[Fetched]:
    """The records at these offsets, which must not lie past their partitions' ends."""
    records: list[Fetched] = []
    with closing(Fetcher(cluster, "spans", fetch_bytes=64 * 1024)) as fetcher:
        fetcher.seek({partition: span.start for partition, span in spans.items()})
        try:
            async with asyncio.timeout(REQUEST_TIMEOUT):
                while unread := {each: at for each, at in fetcher.positions.items() if at < spans[each].stop}:
                    if unread != fetcher.positions:
                        fetcher.seek(unread)
                    for partition, fetched in (await read_on(cluster, fetcher)).items():
                        records += (record for record in fetched if record.offset in spans[partition])
        except TimeoutError:
            cause = cluster.client.quota_problem(REQUEST_TIMEOUT)
            slow = f"Kafka did not let {', '.join(map(str, fetcher.positions))} be read in time."
            raise Unavailable(cause or slow, "Kafka") from None
    return records
