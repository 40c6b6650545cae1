"""A consumer group's share of some topics, as batches that say exactly which offsets they cover."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from stream_app.broker.cluster import Cluster
from stream_app.broker.fetcher import Fetched
from stream_app.broker.membership import Membership
from stream_app.broker.positions import LogChanged, Positions
from stream_app.errors import Unavailable
from stream_app.recovery.bookmark import Bookmark, Partition, Step
from stream_app.settings import Settings

ReadBookmarks = Callable[[], Awaitable[Mapping[Partition, Bookmark]]]

_JOIN_CHECK = 0.02
# A round costs about the same for one record as for ten. While records arrive together, rounds are kept this
# far apart, or they would take a whole core at any rate.
_SHORTEST_ROUND = 0.002
# Seconds for the work in hand to end, and for that and its commit.
_LONGEST_FINISH, _LONGEST_HANDOVER = 2.0, 3.0
# Seconds for which a worker that reads nothing keeps its partitions. One that is cut off from the bookmarks
# alone must soon give way, and they make sure that nothing is done twice.
_PATIENCE, _PATIENCE_WITH_BOOKMARKS = 300.0, 15.0


@dataclass(slots=True)
class Batch:
    records: list[Fetched]
    steps: list[Step]
    # The number of the seek that it follows.
    seek: int
    # The number of records from each topic.
    counts: Counter[str] = field(default_factory=Counter)


class Feed:
    """Resumes from `read_bookmarks` or, without it, from the offsets that the group has committed."""

    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        group: str,
        topics: Collection[str],
        read_bookmarks: ReadBookmarks | None = None,
    ) -> None:
        self._cluster, self.topics = cluster, topics
        self._read_bookmarks = read_bookmarks or self._committed
        group = f"{settings.namespace}.{group}"
        patience = _PATIENCE_WITH_BOOKMARKS if read_bookmarks else _PATIENCE
        self._membership = Membership(cluster, group, topics, self._on_revoke, self._on_assign, patience)
        self._positions = Positions(cluster)
        self._seek_wanted, self._seek_done = 1, 0
        self._next_round = 0.0
        self._uncommitted: dict[Partition, Bookmark] = {}
        self._unfinished = 0
        self._progress = asyncio.Event()
        self.reading = asyncio.Event()
        self._open = asyncio.Event()
        self._open.set()
        # Called when the work in hand has taken too long to end. All of it will be read again.
        self.on_overdue: Callable[[], None] = lambda: None

    async def __aenter__(self) -> Self:
        await self._membership.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._positions.fetcher.close()
        await self._membership.__aexit__()

    @property
    def partitions(self) -> frozenset[Partition]:
        return self._membership.partitions

    def problem(self) -> str | None:
        return self._membership.problem() or self._positions.fetcher.problem(self.partitions)

    def seek_again(self) -> None:
        """Drop the place in every partition, and go on from the bookmarks."""
        self._seek_wanted += 1

    def is_current(self, batch: Batch) -> bool:
        return batch.seek == self._seek_wanted

    async def next_batch(self, most_records: int) -> Batch:
        """All that has arrived, up to a cap.

        Each seek gives a batch without records. Each batch must be passed to `finish`.
        """
        if (rest := self._next_round - time.monotonic()) > 0:
            await asyncio.sleep(rest)
        while True:
            try:
                self._membership.poll()
                must_seek = self._seek_done != self._seek_wanted
                batch = await (self._seek() if must_seek else self._fetch(most_records))
            except LogChanged:
                self.seek_again()
                continue
            except Unavailable:
                # Records may have been dropped on the way. And a seek's batch shows that the outage is over.
                self.seek_again()
                raise
            await self._open.wait()
            if batch and self.is_current(batch):
                self.reading.set()
                self._unfinished += batch.counts.total() + 1
                if 1 < len(batch.records) < most_records:
                    self._next_round = time.monotonic() + _SHORTEST_ROUND
                return batch

    def finish(self, batch: Batch, *, handled: bool = True) -> None:
        self._unfinished -= batch.counts.total() + 1
        self._progress.set()
        if handled:
            self._uncommitted.update((step.partition, step.after) for step in batch.steps)

    async def unfinished_at_most(self, records: int) -> None:
        """Wait for batches to be finished. Each counts as one record more than it holds."""
        while self._unfinished > records:
            self._progress.clear()
            await self._progress.wait()

    async def commit(self) -> None:
        sent = {each: bookmark for each, bookmark in self._uncommitted.items() if each in self.partitions}
        if sent and await self._membership.commit(sent):
            self._uncommitted = dict(self._uncommitted.items() - sent.items())

    async def wind_down(self) -> None:
        """Give out no more batches, and let those in hand end."""
        self._open.clear()
        await self._hand_over()

    async def _on_revoke(self) -> None:
        self.seek_again()
        await self._hand_over()

    def _on_assign(self) -> None:
        self._uncommitted.clear()
        self.seek_again()

    async def _hand_over(self) -> None:
        """Let the work in hand end, so that the next owner repeats none of it."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_HANDOVER):
                try:
                    async with asyncio.timeout(_LONGEST_FINISH):
                        await self.unfinished_at_most(0)
                except TimeoutError:
                    self.on_overdue()
                await self.commit()

    async def _committed(self) -> dict[Partition, Bookmark]:
        await self._hand_over()
        return await self._membership.committed()

    async def _seek(self) -> Batch | None:
        if self._membership.rebalancing_since:
            await asyncio.sleep(_JOIN_CHECK)
            return None
        seek, partitions = self._seek_wanted, self.partitions
        # Bookmarks are read only once Kafka answers, so that the work in hand can end first.
        await self._cluster.refresh()
        stored = await self._read_bookmarks()
        steps = await self._positions.seek({each: stored.get(each) for each in partitions})
        self._seek_done = seek
        return Batch([], steps, seek)

    async def _fetch(self, most_records: int) -> Batch | None:
        batch = Batch([], [], self._seek_done)
        for step, records in await self._positions.read(most_records):
            batch.steps.append(step)
            if records:
                batch.records += records
                batch.counts[step.partition.topic] += len(records)
        return batch if batch.steps else None
