"""Reads partitions from chosen offsets, and asks Kafka only when the caller is ready for more."""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Collection, Coroutine, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from aiokafka.errors import OffsetOutOfRangeError, TopicAuthorizationFailedError, for_code

from stream_app.broker.adapter import NO_LEADER, Fetched, Unread
from stream_app.broker.cluster import Cluster
from stream_app.broker.failures import kafka_errors
from stream_app.errors import Unavailable
from stream_app.recovery.bookmark import Partition

__all__ = ["Fetched", "Fetcher", "OffsetGone"]

# The longest that a fetch waits for records, and the pause after one that failed.
_POLL_SECONDS = 0.1
_LONGEST_FAILURE = 5.0


class OffsetGone(Exception):
    """A partition has dropped the records at our position, or ends before it."""

    def __init__(self, partition: Partition) -> None:
        super().__init__(partition)
        self.partition = partition


class _Failure(NamedTuple):
    since: float
    cause: str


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
        self._only_committed = only_committed
        # The next offsets. They also pass transaction markers and aborted records, which no record shows.
        self.positions: dict[Partition, int] = {}
        self.failures: dict[Partition, _Failure] = {}
        self._unread: dict[Partition, Unread] = {}
        self._fetches: dict[asyncio.Task[None], _Fetch] = {}
        self._fetch_ended = asyncio.Event()

    def seek(self, positions: Mapping[Partition, int]) -> None:
        """Read these partitions, and no others."""
        for task in self._fetches:
            task.cancel()
        self.failures = {each: failure for each, failure in self.failures.items() if each in positions}
        self.positions, self._unread, self._fetches = dict(positions), {}, {}

    def close(self) -> None:
        self.seek({})

    def problem(self, partitions: Collection[Partition]) -> str | None:
        for partition in partitions:
            if self._cluster.leader(partition) == NO_LEADER:
                return f"No Kafka broker leads {partition}."
        for partition, (since, cause) in self.failures.items():
            if time.monotonic() - since > _LONGEST_FAILURE:
                return f"Kafka does not let {partition} be read: {cause}"
        return None

    async def read(self, most_records: int) -> dict[Partition, list[Fetched]]:
        """The records of each partition that has moved on. If none does, it returns after a short wait."""
        self._end_fetches()
        if not self._unread:
            self._start_fetches()
            await (self._fetch_ended.wait() if self._fetches else asyncio.sleep(_POLL_SECONDS))
            self._end_fetches()
        fetched = {}
        for partition, unread in list(self._unread.items()):
            with kafka_errors(self._cluster.settings):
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
        except Unavailable as cause:
            failed = dict.fromkeys(partitions, str(cause))
        for partition in partitions:
            earlier = self.failures.pop(partition, None)
            if partition in failed:
                since = earlier.since if earlier else time.monotonic()
                self.failures[partition] = _Failure(since, failed[partition])
        if failed:
            self._start(_Fetch(None, failed), self._rest())

    async def _rest(self) -> None:
        await asyncio.sleep(_POLL_SECONDS)
        with suppress(Unavailable):
            await self._cluster.refresh()

    async def _ask(self, leader: int, partitions: list[Partition]) -> dict[Partition, str]:
        """Returns the partitions that the leader cannot serve just now, each with the cause."""
        cluster, failed = self._cluster, {}
        # With the epoch, a broker refuses to serve us after an election that we have not heard of.
        places = {each: (cluster.epoch(each), self.positions[each]) for each in partitions}
        for partition, code, unread in await cluster.client.fetch(
            leader,
            self._lane,
            places,
            wait=_POLL_SECONDS,
            most_bytes=self._fetch_bytes,
            only_committed=self._only_committed,
        ):
            if code == OffsetOutOfRangeError.errno:
                raise OffsetGone(partition)
            if code == TopicAuthorizationFailedError.errno:
                raise TopicAuthorizationFailedError(partition.topic)
            if code:
                failed[partition] = f"error {code}, {for_code(code).__name__}."
            elif unread:
                self._unread[partition] = unread
        return failed
