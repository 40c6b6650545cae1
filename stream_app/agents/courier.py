"""Delivering replies. Each topic has a queue of its own, so that a sick one holds up no other."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import NamedTuple, NoReturn

from stream_app.agents.replies import refusal_in_place_of
from stream_app.broker.cluster import Cluster
from stream_app.broker.publisher import Publisher, Record
from stream_app.contract.messages import Problem
from stream_app.errors import StreamAppError
from stream_app.recovery.outages import Outages

_CONGESTED_BYTES = 32 << 20
# Seconds for which a `reply_to` topic that was seen to exist is trusted to, and keeps idle connections.
_TOPIC_TRUST, _LINGER = 1.0, 60.0


class _Parcel(NamedTuple):
    records: list[Record]
    size: int
    on_delivery: Callable[[], None]


class _Route:
    def __init__(self, topic: str) -> None:
        self.topic = topic
        self.parcels: list[_Parcel] = []
        self.wanted = asyncio.Event()
        # A broker answers a connection's requests in turn, so a `reply_to` topic gets its own.
        self.publisher: Publisher | None = None
        self.connections = AsyncExitStack()
        self.trusted_until = 0.0


class Courier:
    """Delivers all that has queued for a topic at once, while the worker goes on to the next requests."""

    def __init__(self, publisher: Publisher, cluster: Cluster, outages: Outages) -> None:
        self._publisher, self._cluster, self._outages = publisher, cluster, outages
        self._topics = cluster.topics
        self._routes: dict[str, _Route] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._failures: asyncio.Queue[BaseException] = asyncio.Queue()
        self._undelivered_bytes = 0
        # Look-ups share a connection with those for `fresh`, which many at once would hold up.
        self._looking_up = asyncio.Lock()

    def congestion(self) -> float:
        return self._undelivered_bytes / _CONGESTED_BYTES

    def quota_problem(self) -> str | None:
        publishers = (route.publisher for route in self._routes.values() if route.publisher)
        return next(filter(None, (publisher.quota_problem() for publisher in publishers)), None)

    def send(self, topic: str, records: list[Record], on_delivery: Callable[[], None]) -> None:
        if not (route := self._routes.get(topic)):
            route = self._routes[topic] = _Route(topic)
            task = asyncio.create_task(self._serve(route))
            self._tasks.add(task)
            task.add_done_callback(self._note_end)
        size = sum(len(value) for _, value in records)
        self._undelivered_bytes += size
        route.parcels.append(_Parcel(records, size, on_delivery))
        route.wanted.set()

    async def run(self) -> NoReturn:
        """Raises what a delivery cannot wait out, and ends the deliveries when it is cancelled."""
        try:
            raise await self._failures.get()
        finally:
            while running := [task for task in self._tasks if task.cancel()]:
                await asyncio.wait(running, timeout=0.1)

    def _note_end(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        if error := RuntimeError("a delivery was cancelled") if task.cancelled() else task.exception():
            self._failures.put_nowait(error)

    async def _serve(self, route: _Route) -> None:
        is_ours = route.topic in (self._topics.replies, self._topics.dead_letters)
        deliver: Callable[[list[Record]], Awaitable[None]] = (
            partial(self._publisher.publish_by_key, route.topic)
            if is_ours
            else partial(self._deliver_or_refuse, route)
        )
        async with route.connections:
            while parcels := route.parcels:
                route.parcels = []
                await self._outages.retry(
                    partial(deliver, [each for some in parcels for each in some.records])
                )
                for parcel in parcels:
                    self._undelivered_bytes -= parcel.size
                    parcel.on_delivery()
                if route.publisher and not route.parcels:
                    route.wanted.clear()
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_LINGER):
                            await route.wanted.wait()
            del self._routes[route.topic]

    async def _deliver_or_refuse(self, route: _Route, records: list[Record]) -> None:
        try:
            if await self._exists(route):
                if not route.publisher:
                    own = Publisher(self._cluster.settings, self._publisher.clock)
                    route.publisher = await route.connections.enter_async_context(own)
                return await route.publisher.publish_by_key(route.topic, records)
            cause = "does not exist"
        except StreamAppError as error:
            # If all of Kafka is down, the refusals fail too, and the whole delivery is tried again.
            cause = f"did not take the reply: {error}"
        problem = Problem("bad_reply_to", f"the reply_to topic {route.topic} {cause}")
        refusals = [(key, refusal_in_place_of(value, problem)) for key, value in records]
        await self._publisher.publish_by_key(self._topics.replies, refusals)

    async def _exists(self, route: _Route) -> bool:
        if time.monotonic() > route.trusted_until:
            async with self._looking_up:
                if not await self._cluster.client.describe([route.topic], "Write"):
                    return False
            route.trusted_until = time.monotonic() + _TOPIC_TRUST
        return True
