"""The `fresh` promise: wait until the model holds all that Kafka had acknowledged before a request."""

import asyncio
import math
from contextlib import suppress
from typing import NamedTuple, NoReturn

from stream_app.agents.replica import Replica
from stream_app.broker.cluster import Cluster
from stream_app.broker.horizon import Horizon, find_horizon
from stream_app.errors import Unavailable

# Age uses up at most this share of the wait, or a backlog would leave none.
_MOST_AGE = 0.2


class Promise(NamedTuple):
    # None if Kafka could not be asked.
    horizon: asyncio.Future[Horizon | None]
    deadline: float


class Freshness:
    def __init__(self, cluster: Cluster, replica: Replica, longest_wait: float) -> None:
        self._cluster, self._replica, self._longest_wait = cluster, replica, longest_wait
        self._loop = asyncio.get_running_loop()
        self._next_horizon: asyncio.Future[Horizon | None] = self._loop.create_future()
        self._wanted = asyncio.Event()

    def promise(self, age: float = 0) -> Promise:
        """To be called after the requests were read. All callers share the next question to Kafka.

        The `age` of a request counts as time that it has waited.
        """
        self._wanted.set()
        waited = min(max(age, 0), _MOST_AGE * self._longest_wait)
        return Promise(self._next_horizon, self._loop.time() + self._longest_wait - waited)

    def still_covers(self, promise: Promise) -> bool:
        """Whether its question has yet to be asked, so that it holds for a request that is read now."""
        return promise.horizon is self._next_horizon

    async def run(self) -> NoReturn:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            horizon, self._next_horizon = self._next_horizon, self._loop.create_future()
            try:
                horizon.set_result(await find_horizon(self._cluster, self._replica.current.bookmarks))
            except Unavailable:
                horizon.set_result(None)

    async def wait_for(self, promise: Promise, at_most: float = math.inf) -> None:
        """Wait for the model to reach the horizon, or for the deadline."""
        with suppress(TimeoutError):
            async with asyncio.timeout_at(min(promise.deadline, self._loop.time() + at_most)):
                horizon = await asyncio.shield(promise.horizon)
                while horizon and not self.is_kept(promise):
                    await self._replica.changed()

    def is_kept(self, promise: Promise) -> bool:
        """To be asked at the moment of ranking, since a reload can bring an older model."""
        horizon = promise.horizon.result() if promise.horizon.done() else None
        return horizon is not None and not horizon.lag(self._replica.current.bookmarks)
