"""The asyncio client."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any, Self

import msgspec

from stream_app.broker.outbox import Outbox
from stream_app.broker.publisher import Publisher
from stream_app.client.inbox import Inbox
from stream_app.contract.building import ChangeBuilder
from stream_app.contract.dating import now
from stream_app.contract.messages import Event, Query, Reply, Request, build, check_size
from stream_app.contract.query import query_of
from stream_app.contract.scale import WIDEST_SCALE
from stream_app.contract.verbs import Verbs
from stream_app.errors import Unavailable
from stream_app.settings import Settings

if TYPE_CHECKING:
    from stream_app.experiments.results import Results

_DEFAULTS = msgspec.structs.asdict(Query())

CLOSED = "The client was closed before the call had ended."


class Client(Verbs[Awaitable[None], Awaitable[Reply]]):
    """Talks to a running system through Kafka, and may be shared by any number of tasks.

        async with Client() as client:
            await client.rate("ann", "dune", 5)
            reply = await client.recommend("ann", n=5)

    An event's call returns once Kafka has acknowledged it, so the next `fresh` reply reflects it. A rating is
    checked against the scale here only if the settings name one; otherwise one outside it is a dead letter.

    `timeout` is the seconds to wait for a reply. Replies are read from `reply_to`, an existing topic that a
    busy service can keep to itself, or else from the shared one. Other keywords are settings.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        timeout: float = 10.0,
        reply_to: str | None = None,
        **overrides: Any,
    ) -> None:
        self.settings = settings.changed(**overrides) if settings else Settings.load(**overrides)
        self._timeout, self._reply_to = timeout, reply_to
        self._scale = self.settings.scale if self.settings.names_scale else WIDEST_SCALE
        self._connections = AsyncExitStack()
        self._connecting = asyncio.Lock()
        self._closers = 0
        # The calls that are connecting, or wait to. Closing brings their deadlines forward.
        self._deadlines: set[asyncio.Timeout] = set()
        self._outbox: Outbox | None = None
        self._inbox: Inbox | None = None

    async def __aenter__(self) -> Self:
        await self._open_outbox()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Calls that still wait raise `Unavailable`. A later call connects again."""
        self._closers += 1
        try:
            self._fail_calls()
            async with self._connecting:
                self._fail_calls()  # One may have connected before its deadline struck.
                await self._connections.aclose()
        finally:
            self._closers -= 1

    def _fail_calls(self) -> None:
        while self._deadlines:
            self._deadlines.pop().reschedule(0)
        if self._outbox:
            self._outbox.close()
        if self._inbox:
            self._inbox.abandon(Unavailable(CLOSED))
        self._outbox = self._inbox = None

    async def _send(self, event: Event) -> None:
        ChangeBuilder(self._scale).add(event, now())
        outbox = self._outbox or await self._open_outbox()
        await outbox.send(*outbox.publisher.record_of(event))

    async def recommend(self, user_id: str | int | None = None, **fields: Any) -> Reply:
        request = build({"request_id": 0, "user_id": user_id, **fields}, Request)
        query = query_of(request, algorithms=None)
        outbox = self._outbox or await self._open_outbox()
        inbox = self._inbox or await self._open_inbox()
        request.timeout_ms, request.reply_to = 1000 * self._timeout, self._reply_to
        with inbox.expecting() as (request.request_id, reply):
            key = (query.user or str(request.request_id)).encode()
            # A default is left out of the JSON, but one that is named overrides a scenario's or a variant's.
            named = {
                name: default
                for name in fields.keys() & _DEFAULTS.keys()
                if getattr(request, name) == (default := _DEFAULTS[name])
            }
            value = msgspec.json.encode(msgspec.to_builtins(request) | named if named else request)
            await outbox.send(outbox.publisher.topics.requests, (key, check_size(value)))
            try:
                return await asyncio.wait_for(reply, self._timeout)
            except TimeoutError:
                advice = inbox.problem(self._timeout) or outbox.publisher.quota_problem(self._timeout)
                raise Unavailable(
                    f"no serve worker answered within {self._timeout:g} s. "
                    + (advice or "Start one with `stream-app up` or `stream-app worker serve`.")
                ) from None

    async def experiment(self, experiment_id: str | None = None) -> "Results":
        """What `stream-app experiment` shows. This call alone needs Redis."""
        from stream_app.store.connection import Connection
        from stream_app.store.experiments import read_results

        async with Connection(self.settings) as redis:
            return await read_results(redis, experiment_id)

    @asynccontextmanager
    async def _opening(self) -> AsyncIterator[None]:
        if self._closers:
            raise Unavailable(CLOSED)
        try:
            async with asyncio.timeout(None) as deadline:
                self._deadlines.add(deadline)
                try:
                    async with self._connecting:
                        yield
                finally:
                    self._deadlines.discard(deadline)
        except TimeoutError:
            raise Unavailable(CLOSED) from None

    async def _open_outbox(self) -> Outbox:
        async with self._opening():
            if not self._outbox:
                self._outbox = Outbox(await self._connections.enter_async_context(Publisher(self.settings)))
            return self._outbox

    async def _open_inbox(self) -> Inbox:
        """Put off until the first request, so that a client that only sends events reads no replies."""
        async with self._opening():
            if not self._inbox:
                self._inbox = await self._connections.enter_async_context(
                    Inbox(self.settings, self._reply_to)
                )
            return self._inbox
