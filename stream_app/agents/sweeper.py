"""Forgetting: idle visitors, outgrown interactions and long-expired items leave Redis, and so every model.

So does what a large erasure has left.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

from stream_app.agents.replica import Replica, Snapshot
from stream_app.broker.cluster import Cluster
from stream_app.broker.horizon import find_horizon
from stream_app.contract.dating import now
from stream_app.model.upkeep import pause_between, upkeep
from stream_app.recovery.outages import Outages
from stream_app.store.connection import Connection
from stream_app.store.erasing import finish_erasures
from stream_app.store.overview import read_overview
from stream_app.store.writing import store_changes

_LONGEST_WAIT = 1.0


class Sweeper:
    """Every learn worker has one, which acts while `is_on_duty`. Two that overlap do no harm."""

    def __init__(
        self,
        replica: Replica,
        redis: Connection,
        outages: Outages,
        cluster: Cluster,
        is_on_duty: Callable[[], bool],
    ) -> None:
        self._replica, self._redis, self._outages = replica, redis, outages
        self._cluster, self._is_on_duty = cluster, is_on_duty

    async def run(self) -> NoReturn:
        swept_at = time.monotonic()
        while True:
            pause = pause_between(self._replica.current.settings)
            # An erasure that follows from another does not wait for the pause.
            owes = await self._until(self._owes_erasures, min(pause, _LONGEST_WAIT))
            if self._is_on_duty():
                await self._outages.retry(partial(finish_erasures, self._redis))
            if owes or time.monotonic() - swept_at >= pause:
                while self._is_on_duty() and await self._outages.retry(self._sweep):
                    pass
                swept_at = time.monotonic()

    def _owes_erasures(self) -> bool:
        return bool(self._replica.current.model.state.visitors.owed) and self._is_on_duty()

    async def _sweep(self) -> bool:
        """False if nothing was due."""
        snapshot, started = self._replica.current, now()
        if not any(upkeep(snapshot.model.state, started)):
            return False
        # Nobody is idle, and nothing expired, while an event that says otherwise may be waiting in Kafka.
        horizon = await find_horizon(self._cluster, snapshot.bookmarks)
        is_current = await self._until(lambda: not horizon.lag(snapshot.bookmarks))
        was_due = False
        for changes in upkeep(snapshot.model.state, started if is_current else 0):
            was_due = True
            await store_changes(self._redis, changes, snapshot.settings.scale)
            await finish_erasures(self._redis)
            if not await self._has_followed(snapshot) or not self._is_on_duty():
                break
        return was_due

    async def _has_followed(self, snapshot: Snapshot) -> bool:
        """False for a copy that lags, or that has been replaced."""
        changed_at = (await read_overview(self._redis)).changed_at
        return await self._until(lambda: snapshot.position >= changed_at)

    async def _until(self, condition: Callable[[], bool], seconds: float = _LONGEST_WAIT) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    await self._replica.changed()
        return condition()
