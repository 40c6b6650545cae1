"""Requests that come over HTTP, gathered so that they share a wait for freshness and a call of the ranker."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import NoReturn

from stream_app.agents.freshness import Freshness, Promise
from stream_app.agents.waiting import Line, Waiting
from stream_app.contract.messages import ErrorReply, Reply, Request
from stream_app.errors import Unavailable
from stream_app.web.metrics import Metrics

_WAIT_FOR_NEXT_GROUP = 0.002
# A caller who hangs up leaves their request in the line, so the limit on connections does not bound it.
_MOST_WAITING = 10_000


class _Call(Waiting):
    answered: asyncio.Future[Reply | ErrorReply]


class Callers:
    def __init__(
        self,
        freshness: Freshness,
        answer: Callable[[Sequence[Waiting]], list[Reply | ErrorReply]],
        metrics: Metrics,
    ) -> None:
        self._freshness, self._answer, self._metrics = freshness, answer, metrics
        self._line = Line[_Call]()
        # Those who share the next question to Kafka.
        self._gathering: list[_Call] = []
        self._admissions: set[asyncio.Task[None]] = set()

    def ask(self, request: Request) -> asyncio.Future[Reply | ErrorReply]:
        if len(self._line) >= _MOST_WAITING:
            raise Unavailable(f"{_MOST_WAITING:,} requests are waiting. Try again, or add serve workers.")
        if self._gathering and self._freshness.still_covers(self._gathering[0].promise):
            promise = self._gathering[0].promise
        else:
            promise, self._gathering = self._freshness.promise(), []
            admission = asyncio.create_task(self._admit(self._gathering, promise))
            self._admissions.add(admission)
            admission.add_done_callback(self._admissions.remove)
        call = _Call(request, promise, time.monotonic(), asyncio.get_running_loop().create_future())
        self._gathering.append(call)
        return call.answered

    async def _admit(self, calls: list[_Call], promise: Promise) -> None:
        await self._freshness.wait_for(promise)
        # Busy callers would otherwise settle into two groups that take turns, each paying for a call.
        if self._gathering and self._gathering is not calls:
            await self._freshness.wait_for(self._gathering[0].promise, _WAIT_FOR_NEXT_GROUP)
        self._line.add(calls)
        calls.clear()

    async def run(self) -> NoReturn:
        while True:
            calls = [call for call in await self._line.next_slice() if not call.answered.cancelled()]
            try:
                replies = self._answer(calls)
            except Exception as error:
                # Whatever it is must fail these callers alone.
                for call in calls:
                    call.answered.set_exception(error)
                continue
            now = time.monotonic()
            self._metrics.count_outcomes(replies)
            self._metrics.latencies.add([now - call.since for call in calls])
            for call, reply in zip(calls, replies, strict=True):
                call.answered.set_result(reply)
