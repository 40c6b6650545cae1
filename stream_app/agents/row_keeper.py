"""Recomputes the stale similarity rows that a learn worker owns, in short slices."""

import asyncio
import os
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from stream_app.agents.replica import Replica, Snapshot
from stream_app.agents.row_pace import SWEEP_SECONDS, Backlog, Quota, RowPace
from stream_app.agents.warm_up import warm_up_rows
from stream_app.broker.cluster import Cluster
from stream_app.broker.feed import Feed
from stream_app.contract.dating import SECOND, now
from stream_app.model.model import Model
from stream_app.model.similarity import MEASURES, SHARDS, Rows, Standing
from stream_app.model.similarity.stale import Stale
from stream_app.recovery.outages import Outages
from stream_app.store.connection import Connection
from stream_app.store.overview import Progress
from stream_app.store.rows import PackedRows, store_rows

_LONGEST_WAIT = 1.0


class Slice(NamedTuple):
    """The next stale rows of a measure or, without one, the news that none is left."""

    snapshot: Snapshot
    measure: str | None = None
    quota: Quota = Quota(0, 0)


class Computed(NamedTuple):
    measure: str
    rows: PackedRows
    standings: list[Standing]
    progress: Progress
    started: float = 0
    # Processor time, or None if there was nothing to compute.
    spent: float | None = None


def _give_way() -> None:
    """Rows are computed on a thread that takes only spare processor time, since replies come first."""
    if sys.platform == "linux":  # Elsewhere a priority is the whole process's.
        os.nice(10)


def _timed_rows(model: Model, measure: str, quota: Quota) -> tuple[Rows, float]:
    started = time.thread_time()
    return model.compute_rows(measure, *quota), time.thread_time() - started


def _backlogs(model: Model) -> dict[str, Backlog]:
    return {
        measure: Backlog(count, stale.oldest_large() is not None, stale.is_hurried)
        for measure, stale in model.stale.of.items()
        if (count := stale.count())
    }


def _first_due(stale: Stale) -> int | None:
    """When the first change that is still missing fell due. A small one may wait for two sweeps."""
    if (oldest := stale.oldest()) is None or stale.is_hurried:
        return oldest
    return _least([stale.oldest_large(), oldest + 2 * SWEEP_SECONDS * SECOND])


def _least(positions: Iterable[int | None]) -> int | None:
    return min((each for each in positions if each is not None), default=None)


class RowKeeper:
    def __init__(
        self, replica: Replica, redis: Connection, outages: Outages, cluster: Cluster, feed: Feed
    ) -> None:
        self._replica, self._redis, self._outages = replica, redis, outages
        self._cluster, self._feed = cluster, feed
        self.pace = RowPace()
        self._thread = ThreadPoolExecutor(1, "rows", _give_way)
        self._snapshot: Snapshot | None = None
        self._partition_count = 0
        self._partitions: list[int] = []
        self._claim_position = self._claim_time = self._changed_at = 0
        self._in_hand = asyncio.Lock()
        # The position at which the rows were last reported to be current.
        self._clean_at: int | None = None

    async def next_slice(self) -> Slice:
        """Wait until the last one has been stored, and the next is due."""
        await self._in_hand.acquire()
        if not self._snapshot:
            await asyncio.wrap_future(self._thread.submit(warm_up_rows))
        if self._clean_at == self._replica.current.position:
            await self._wait_for_a_change(_LONGEST_WAIT)
        while True:
            snapshot = self._claim_shards()
            snapshot.model.advance(now())
            if snapshot.model.changed_at != self._changed_at:
                self._changed_at = snapshot.model.changed_at
                self.pace.note_change()
            if not (backlogs := _backlogs(snapshot.model)):
                self._clean_at = snapshot.position
                return Slice(snapshot)
            self._clean_at = None
            measure, wait = self.pace.first_due(backlogs)
            if wait <= 0:
                return Slice(snapshot, measure, self.pace.quota(measure, backlogs[measure]))
            await self._wait_for_a_change(max(wait, 0.001))

    async def compute(self, due: Slice) -> Computed:
        snapshot, measure, quota, started = *due, time.monotonic()
        if not measure:
            return Computed(MEASURES[0], ([], []), [], self._progress(snapshot))
        async with snapshot.in_use:
            job = self._thread.submit(_timed_rows, snapshot.model, measure, quota)
            rows, spent = await asyncio.wrap_future(job)
            standings = snapshot.model.standing_of(rows.item_hashes)
            return Computed(measure, rows, standings, self._progress(snapshot), started, spent)

    async def store(self, computed: Computed) -> None:
        measure, rows, standings, progress, started, spent = computed
        await self._outages.retry(partial(store_rows, self._redis, measure, rows, standings, progress))
        if spent is not None:
            self.pace.note_slice(measure, started, spent, len(rows[0]))
        self._in_hand.release()

    async def _wait_for_a_change(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._replica.changed()

    def _claim_shards(self) -> Snapshot:
        """A shard belongs to the holder of ratings partition (shard mod count): Kafka does the failover."""
        snapshot, ratings = self._replica.current, self._cluster.topics.ratings
        count = len(self._cluster.layouts[ratings].leaders)
        partitions = sorted(number for topic, number in self._feed.partitions if topic == ratings)
        if (snapshot, count, partitions) != (self._snapshot, self._partition_count, self._partitions):
            is_same_model = (snapshot, count) == (self._snapshot, self._partition_count)
            if not (is_same_model and set(partitions) <= set(self._partitions)):
                self._claim_position, self._claim_time = snapshot.follower.position, now()
            self._snapshot, self._partition_count, self._partitions = snapshot, count, partitions
            snapshot.model.stale.own([shard for shard in range(SHARDS) if shard % count in partitions])
        return snapshot

    def _progress(self, snapshot: Snapshot) -> Progress:
        stale, position = snapshot.model.stale, snapshot.position
        oldest = _least(map(Stale.oldest, stale.of.values()))
        if oldest is None:
            clean_at, stale_since = position, None
        elif oldest <= self._claim_position:
            # Nothing is known of the rows that came with a shard until they have been computed here.
            clean_at, stale_since = 0, self._claim_time
        else:
            clean_at, stale_since = oldest - 1, _least(map(_first_due, stale.of.values()))
        if snapshot.model.state.visitors.owed:
            # An erasure is not done while Redis holds what a merge gave to the erased user.
            clean_at = 0
        stale_rows = sum(map(stale.count, MEASURES))
        return Progress(
            position,
            clean_at,
            stale_rows,
            stale_since,
            self._partition_count,
            self._partitions,
            *snapshot.model.counts(),
            snapshot.model.interaction_count(),
        )
