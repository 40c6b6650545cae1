"""Recomputes the stale similarity rows that a learn worker owns, in short slices."""

import asyncio
import itertools
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NoReturn

from stream_app.agents.replica import Replica, Snapshot
from stream_app.broker.cluster import Cluster
from stream_app.broker.feed import Feed
from stream_app.changes import now
from stream_app.model.model import Model
from stream_app.model.similarity import MEASURES, SHARDS, Rows
from stream_app.outages import Outages
from stream_app.store.connection import Connection
from stream_app.store.overview import Progress
from stream_app.store.rows import PackedRows, store_rows

# Storing a slice holds up Redis, so slices are shorter while events keep coming.
_SLICE_WHEN_QUIET = 0.02
_SLICE_UNDER_LOAD = 0.003
_MOST_ROWS = 1_000
# `together` rows are cheap and matter most, so they get more turns.
_TURNS = ("together", "together", "urpa")

# While events keep coming, rows are paced, and many changes to a waiting row cost one recomputation. They get
# a share of the worker's time, and a measure writes at most one row for each item in its sweep.
_SHARE_IN_BULK = 0.05
_SHARE_UNDER_LOAD = 0.8
_SWEEP_SECONDS = {"together": 0.25, "urpa": 2.0}
_BULK_RECORDS = 1_000
_QUIET_AFTER = 0.1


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
        self._replica, self._redis, self._outages, self._cluster, self._feed = (
            replica,
            redis,
            outages,
            cluster,
            feed,
        )
        self._rows_per_slice = dict.fromkeys(MEASURES, 8)
        self._thread = ThreadPoolExecutor(1, "rows", _give_way)
        self._turns = itertools.cycle(_TURNS)
        self._next_turn = dict.fromkeys(MEASURES, 0.0)
        self._batch_at = self._bulk_at = 0.0
        self._snapshot: Snapshot | None = None
        self._partition_count = 0
        self._partitions: list[int] = []
        self._claim_position = self._claim_time = 0

    def note_batch(self, records: int) -> None:
        self._batch_at = time.monotonic()
        if records >= _BULK_RECORDS:
            self._bulk_at = self._batch_at

    async def run(self) -> NoReturn:
        while True:
            snapshot = self._claim_shards()
            stale = [measure for measure in MEASURES if snapshot.model.stale.count(measure)]
            waits = {measure: self._wait_for_turn(measure) for measure in stale}
            if due := [measure for measure in stale if waits[measure] <= 0]:
                await self._work_one_slice(snapshot, next(turn for turn in self._turns if turn in due))
                continue
            position = snapshot.follower.position
            if not stale:
                await self._store(MEASURES[0], ([], []), self._progress(snapshot))
            if position == snapshot.follower.position:
                with suppress(TimeoutError):
                    async with asyncio.timeout(max(min(waits.values(), default=1.0), 0.001)):
                        await self._replica.changed()

    def _wait_for_turn(self, measure: str) -> float:
        return min(self._next_turn[measure], self._batch_at + _QUIET_AFTER) - time.monotonic()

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
        started, limit = time.monotonic(), self._rows_per_slice[measure]
        async with snapshot.in_use:
            rows, spent = await asyncio.wrap_future(
                self._thread.submit(_timed_rows, snapshot.model, measure, limit)
            )
            progress = self._progress(snapshot)
        seconds = _SLICE_WHEN_QUIET if self._share() == 1 else _SLICE_UNDER_LOAD
        if len(rows.packed) == limit or spent > seconds:
            # Rows differ a hundredfold in cost, so the size of a slice follows the clock.
            fitting = int(limit * seconds / max(spent, 1e-6))
            self._rows_per_slice[measure] = max(1, limit // 2, min(fitting, 2 * limit, _MOST_ROWS))
        _, items, _ = snapshot.model.counts()
        self._next_turn[measure] = started + _SWEEP_SECONDS[measure] * len(rows.packed) / max(items, 1)
        await self._store(measure, (rows.item_hashes, rows.packed), progress)
        rest = started + spent / self._share() - time.monotonic()
        if rest > 0:
            await asyncio.sleep(min(rest, _QUIET_AFTER))

    def _share(self) -> float:
        quiet_since = time.monotonic() - _QUIET_AFTER
        if self._bulk_at > quiet_since:
            return _SHARE_IN_BULK
        return _SHARE_UNDER_LOAD if self._batch_at > quiet_since else 1.0

    async def _store(self, measure: str, rows: PackedRows, progress: Progress) -> None:
        await self._outages.outlast(partial(store_rows, self._redis, measure, rows, progress))

    def _progress(self, snapshot: Snapshot) -> Progress:
        stale, position = snapshot.model.stale, snapshot.follower.position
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
