"""From requests to their replies, many at a time, since a batch is ranked far faster than its requests."""

import asyncio
import logging
import time
from collections.abc import Iterator, Sequence

from stream_app.contract.messages import ErrorReply, Problem, Query, Reply, Request
from stream_app.contract.query import query_of
from stream_app.errors import InvalidMessage, RequestFailed
from stream_app.experiments.experiment import Experiment
from stream_app.experiments.rankers import Rankers

log = logging.getLogger(__name__)

# Ranking holds up all else, so it stands back after this many requests, or places in their lists.
_MOST_REQUESTS, _MOST_PLACES = 250, 5_000
_LOG_GAP = 10.0


def slices(requests: Sequence[Request]) -> Iterator[slice]:
    start = places = 0
    for end, request in enumerate(requests, 1):
        places += request.offset + request.n
        if end - start == _MOST_REQUESTS or places >= _MOST_PLACES or end == len(requests):
            yield slice(start, end)
            start, places = end, 0


class Answerer:
    def __init__(self, rankers: Rankers, experiment: Experiment) -> None:
        self.rankers, self._experiment = rankers, experiment
        self._waiting: list[tuple[Request, asyncio.Future[Reply | ErrorReply]]] = []
        self._logged_at = -_LOG_GAP

    def answer(self, requests: Sequence[Request], fresh: bool) -> list[Reply | ErrorReply]:
        replies: dict[int, Reply | ErrorReply] = {}
        queries: dict[int, Query] = {}
        for index, request in enumerate(requests):
            try:
                queries[index] = query_of(request, self.rankers.of(request).algorithms)
            except InvalidMessage as error:
                replies[index] = self._refusal(request, error)
        outcomes = self.rankers.rank_many(list(queries.values()))
        for (index, query), outcome in zip(queries.items(), outcomes, strict=True):
            request = requests[index]
            if isinstance(outcome, list):
                reply = Reply(request.request_id, query.user, query.algorithm, fresh, outcome)
                replies[index] = self._experiment.label(reply, query.scenario)
            else:
                replies[index] = self._refusal(request, outcome)
        return [replies[index] for index in range(len(requests))]

    async def answer_with_others(self, request: Request, fresh: bool) -> Reply | ErrorReply:
        """Callers that are woken together, as by one answer on freshness, make one batch."""
        answered = asyncio.get_running_loop().create_future()
        self._waiting.append((request, answered))
        while not answered.done():
            await asyncio.sleep(0)
            if not answered.done():
                self._answer_waiting()
        if isinstance(reply := answered.result(), Reply):
            reply.fresh = fresh
        return reply

    def _answer_waiting(self) -> None:
        requests = [request for request, _ in self._waiting]
        first = next(slices(requests))
        taken, self._waiting[first] = self._waiting[first], []
        try:
            for (_, answered), reply in zip(taken, self.answer(requests[first], False), strict=True):
                answered.set_result(reply)
        except Exception as error:
            # Whatever it is must fail these callers alone, and not wait for the next ones.
            for _, answered in taken:
                answered.set_exception(error)

    def _refusal(self, request: Request, error: InvalidMessage | RequestFailed) -> ErrorReply:
        if isinstance(error, InvalidMessage):
            return ErrorReply(request.request_id, Problem("invalid_request", str(error)))
        # A broken plug-in may fail every request.
        if time.monotonic() - self._logged_at > _LOG_GAP:
            self._logged_at = time.monotonic()
            log.error("A request could not be ranked.", exc_info=error.__cause__)
        return ErrorReply(request.request_id, Problem("ranking_failed", str(error)))
