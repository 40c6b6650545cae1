"""Recomputes the stale similarity rows that a learn worker owns, in short slices."""

import asyncio
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from stream_app.agents.replica import Replica, Snapshot
from stream_app.agents.row_pace import RowPace
from stream_app.agents.warm_up import warm_up_rows
from stream_app.broker.cluster import Cluster
from stream_app.broker.feed import Feed
from stream_app.contract.dating import now
from stream_app.model.model import Model
from stream_app.model.similarity import MEASURES, SHARDS, Rows, Standing
from stream_app.recovery.outages import Outages
from stream_app.store.connection import Connection
from stream_app.store.overview import Progress
from stream_app.store.rows import PackedRows, store_rows

_LONGEST_WAIT = 1.0


class Slice(NamedTuple):
    """The next stale rows of a measure or, without one, the news that none is left."""

    snapshot: Snapshot
    measure: str | None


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


def _timed_rows(model: Model, measure: str, limit: int) -> tuple[Rows, float]:
    started = time.thread_time()
    return model.compute_rows(measure, limit), time.thread_time() - started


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
        self._claim_position = self._claim_time = 0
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
            if not (stale := [measure for measure in MEASURES if snapshot.model.stale.count(measure)]):
                self._clean_at = snapshot.position
                return Slice(snapshot, None)
            self._clean_at = None
            measure, wait = self.pace.first_due(stale)
            if wait <= 0:
                return Slice(snapshot, measure)
            await self._wait_for_a_change(max(wait, 0.001))

    async def compute(self, due: Slice) -> Computed:
        snapshot, measure, started = *due, time.monotonic()
        if not measure:
            return Computed(MEASURES[0], ([], []), [], self._progress(snapshot))
        async with snapshot.in_use:
            job = self._thread.submit(_timed_rows, snapshot.model, measure, self.pace.rows_per_slice[measure])
            rows, spent = await asyncio.wrap_future(job)
            standings = snapshot.model.standing_of(rows.item_hashes)
            return Computed(measure, rows, standings, self._progress(snapshot), started, spent)

    async def store(self, computed: Computed) -> None:
        measure, rows, standings, progress, started, spent = computed
        await self._outages.retry(partial(store_rows, self._redis, measure, rows, standings, progress))
        if spent is not None:
            self.pace.note_slice(measure, started, spent, len(rows[0]), progress.items)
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
            self._snapshot, self._partition_count, self._partitions = snapshot, count, partitions
            self._claim_position, self._claim_time = snapshot.follower.position, now()
            snapshot.model.stale.own([shard for shard in range(SHARDS) if shard % count in partitions])
        return snapshot

    def _progress(self, snapshot: Snapshot) -> Progress:
        stale, position = snapshot.model.stale, snapshot.position
        oldest = min(
            (since for measure in MEASURES if (since := stale.oldest(measure)) is not None), default=None
        )
        if oldest is None:
            clean_at, stale_since = position, None
        elif oldest <= self._claim_position:
            # Nothing is known of the rows that came with a shard until they have been computed here.
            clean_at, stale_since = 0, self._claim_time
        else:
            clean_at, stale_since = oldest - 1, oldest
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
