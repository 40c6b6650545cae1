"""Recomputes the stale similarity rows that a learn worker owns, in short slices."""

import asyncio
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NoReturn

from stream_app.agents.replica import Replica, Snapshot
from stream_app.agents.row_pace import RowPace
from stream_app.broker.cluster import Cluster
from stream_app.broker.feed import Feed
from stream_app.dating import now
from stream_app.model.model import Model
from stream_app.model.similarity import MEASURES, SHARDS, Rows
from stream_app.outages import Outages
from stream_app.store.connection import Connection
from stream_app.store.overview import Progress
from stream_app.store.rows import PackedRows, store_rows

_LONGEST_WAIT = 1.0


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

    async def run(self) -> NoReturn:
        while True:
            snapshot = self._claim_shards()
            position, wait = snapshot.position, _LONGEST_WAIT
            if stale := [measure for measure in MEASURES if snapshot.model.stale.count(measure)]:
                measure, wait = self.pace.first_due(stale)
                if wait <= 0:
                    await self._work_one_slice(snapshot, measure)
                    continue
            else:
                await self._store(MEASURES[0], ([], []), self._progress(snapshot))
            if position == snapshot.position:
                with suppress(TimeoutError):
                    async with asyncio.timeout(max(wait, 0.001)):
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

    async def _work_one_slice(self, snapshot: Snapshot, measure: str) -> None:
        started, limit = time.monotonic(), self.pace.rows_per_slice[measure]
        async with snapshot.in_use:
            rows, spent = await asyncio.wrap_future(
                self._thread.submit(_timed_rows, snapshot.model, measure, limit)
            )
            progress = self._progress(snapshot)
        await self._store(measure, (rows.item_hashes, rows.packed), progress)
        _, items, _ = snapshot.model.counts()
        self.pace.note_slice(measure, started, spent, len(rows.packed), items)

    async def _store(self, measure: str, rows: PackedRows, progress: Progress) -> None:
        await self._outages.retry(partial(store_rows, self._redis, measure, rows, progress))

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
        stale_rows = sum(map(stale.count, MEASURES))
        return Progress(
            position,
            clean_at,
            stale_rows,
            stale_since,
            self._partition_count,
            self._partitions,
            *snapshot.model.counts(),
        )
