"""Forgetting: idle visitors, outgrown interactions and long-expired items leave Redis, and so every model."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from stream_app.agents.replica import Replica
from stream_app.broker.cluster import Cluster
from stream_app.broker.horizon import find_horizon
from stream_app.contract.dating import now
from stream_app.model.upkeep import pause_between, upkeep
from stream_app.recovery.outages import Outages
from stream_app.store.connection import Connection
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
        while True:
            await self._pause()
            while self._is_on_duty() and await self._outages.retry(self._sweep):
                pass

    async def _pause(self) -> None:
        """An erasure that follows from another cuts it short."""
        with suppress(TimeoutError):
            async with asyncio.timeout(pause_between(self._replica.current.settings)):
                while not (self._replica.current.model.state.visitors.owed and self._is_on_duty()):
                    await self._replica.changed()

    async def _sweep(self) -> bool:
        """False if nothing was due."""
        snapshot, started = self._replica.current, now()
        if not upkeep(snapshot.model.state, started):
            return False
        # Nobody is idle, and nothing expired, while an event that says otherwise may be waiting in Kafka.
        horizon = await find_horizon(self._cluster, snapshot.bookmarks)
        is_current = await self._until(lambda: not horizon.lag(snapshot.bookmarks))
        if changes := upkeep(snapshot.model.state, started if is_current else 0):
            position = snapshot.position
            await store_changes(self._redis, changes, snapshot.settings.scale)
            await self._until(lambda: snapshot.position > position)
        return bool(changes)

    async def _until(self, condition: Callable[[], bool]) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_WAIT):
                while not condition():
                    await self._replica.changed()
        return condition()
