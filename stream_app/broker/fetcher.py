"""Reads partitions from chosen offsets, and asks Kafka only when the caller is ready for more.

aiokafka's consumer fetches ahead. Under steady load that brings one record early and leaves the rest to wait
a whole round, and each fetch costs several tasks.
"""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Collection, Coroutine, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from aiokafka.consumer.fetcher import READ_COMMITTED, READ_UNCOMMITTED, PartitionRecords
from aiokafka.errors import OffsetOutOfRangeError, TopicAuthorizationFailedError
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.memory_records import MemoryRecords
from msgspec import Struct

from stream_app.bookmark import Partition
from stream_app.broker.cluster import Cluster
from stream_app.broker.connection import kafka_errors
from stream_app.errors import Unavailable

# The longest that a fetch waits for records, and the pause after one that failed.
_POLL_SECONDS = 0.1
_RESPONSE_BYTES = 50 << 20


class OffsetGone(Exception):
    """A partition has dropped the records at our position, or ends before it."""

    def __init__(self, partition: Partition) -> None:
        super().__init__(partition)
        self.partition = partition


class Fetched(Struct, gc=False):
    """What we read of a record. `timestamp` is in milliseconds."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    value: bytes | None


class _Unread(PartitionRecords):
    """aiokafka's walk over a response, less its own record type, which takes longer than the walk."""

    def __iter__(self) -> Iterator[Fetched]:
        return self._records_iterator

    def _consumer_record(self, partition: Partition, record: Any) -> Fetched:
        return Fetched(partition.topic, partition.partition, record.offset, record.timestamp, record.value)


class _Fetch(NamedTuple):
    """Partitions that are being fetched from a leader or, without one, that rest after a failure."""

    leader: int | None
    partitions: Collection[Partition]


class Fetcher:
    """A broker that is down, or a partition without a leader, brings no records and holds up no other.

    Fetchers with the same `lane` share a connection to each broker, and wait for each other on it.
    """

    def __init__(
        self, cluster: Cluster, lane: str, *, only_committed: bool = False, fetch_bytes: int = 1 << 20
    ) -> None:
        self._cluster, self._lane, self._fetch_bytes = cluster, lane, fetch_bytes
        self._isolation = READ_COMMITTED if only_committed else READ_UNCOMMITTED
        # The next offsets. They also pass transaction markers and aborted records, which no record shows.
        self.positions: dict[Partition, int] = {}
        self.failing_since: dict[Partition, float] = {}
        self._unread: dict[Partition, _Unread] = {}
        self._fetches: dict[asyncio.Task[None], _Fetch] = {}
        self._fetch_ended = asyncio.Event()

    def seek(self, positions: Mapping[Partition, int]) -> None:
        """Read these partitions, and no others."""
        for task in self._fetches:
            task.cancel()
        self.failing_since = {each: since for each, since in self.failing_since.items() if each in positions}
        self.positions, self._unread, self._fetches = dict(positions), {}, {}

    def close(self) -> None:
        self.seek({})

    async def read(self, most_records: int) -> dict[Partition, list[Fetched]]:
        """The records of each partition that has moved on. If none does, it returns after a short wait."""
        self._end_fetches()
        if not self._unread:
            self._start_fetches()
            await (self._fetch_ended.wait() if self._fetches else asyncio.sleep(_POLL_SECONDS))
            self._end_fetches()
        fetched = {}
        for partition, unread in list(self._unread.items()):
            records = fetched[partition] = list(islice(unread, most_records))
            self.positions[partition] = unread.next_fetch_offset
            if not (most_records := most_records - len(records)):
                break
            del self._unread[partition]
        return fetched

    def _start_fetches(self) -> None:
        busy_leaders = {fetch.leader for fetch in self._fetches.values()}
        busy = {partition for fetch in self._fetches.values() for partition in fetch.partitions}
        shares = defaultdict(list)
        for partition in self.positions.keys() - busy:
            if (leader := self._cluster.leader(partition)) not in busy_leaders:
                shares[leader].append(partition)
        for leader, share in shares.items():
            # Only the first partition with records is sure to get some, however large they are.
            random.shuffle(share)
            self._start(_Fetch(leader, share), self._fetch(leader, share))

    def _start(self, fetch: _Fetch, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: self._fetch_ended.set())
        self._fetches[task] = fetch

    def _end_fetches(self) -> None:
        self._fetch_ended.clear()
        for task in [task for task in self._fetches if task.done()]:
            del self._fetches[task]
            task.result()

    async def _fetch(self, leader: int, partitions: list[Partition]) -> None:
        try:
            with kafka_errors(self._cluster.settings):
                failed = await self._ask(leader, partitions)
        except Unavailable:
            failed = partitions
        for partition in partitions:
            since = self.failing_since.pop(partition, None)
            if partition in failed:
                self.failing_since[partition] = since or time.monotonic()
        if failed:
            self._start(_Fetch(None, failed), self._rest())

    async def _rest(self) -> None:
        await asyncio.sleep(_POLL_SECONDS)
        with suppress(Unavailable):
            await self._cluster.refresh()

    async def _ask(self, leader: int, partitions: list[Partition]) -> list[Partition]:
        """Returns the partitions that the leader cannot serve just now."""
        topics, failed = defaultdict(list), []
        for partition in partitions:
            topics[partition.topic].append(
                (partition.partition, self.positions[partition], self._fetch_bytes)
            )
        wait_ms = round(1000 * _POLL_SECONDS)
        request = FetchRequest(wait_ms, 1, _RESPONSE_BYTES, self._isolation, list(topics.items()))
        for topic, answers in (await self._cluster.send(leader, request, self._lane)).topics:
            for number, code, *_, aborted, _, data in answers:
                if code == OffsetOutOfRangeError.errno:
                    raise OffsetGone(Partition(topic, number))
                if code == TopicAuthorizationFailedError.errno:
                    raise TopicAuthorizationFailedError(topic)
                if code:
                    failed.append(Partition(topic, number))
                elif data:
                    self._keep(Partition(topic, number), data, aborted)
        return failed

    def _keep(self, partition: Partition, data: bytes, aborted: list[tuple[int, int]] | None) -> None:
        self._unread[partition] = _Unread(
            partition,
            MemoryRecords(data),
            aborted,
            self.positions[partition],
            key_deserializer=None,
            value_deserializer=None,
            check_crcs=True,
            isolation_level=self._isolation,
        )
