"""From requests to their replies, many at a time, since a batch is ranked far faster than its requests."""

import logging
import time
from collections.abc import Sequence

from stream_app.contract.messages import ErrorReply, Problem, Query, Reply, Request
from stream_app.contract.query import query_of
from stream_app.errors import InvalidMessage, RequestFailed
from stream_app.experiments.experiment import Experiment
from stream_app.experiments.rankers import Rankers

log = logging.getLogger(__name__)

_LOG_GAP = 10.0


class Answerer:
    def __init__(self, rankers: Rankers, experiment: Experiment) -> None:
        self.rankers, self._experiment = rankers, experiment
        self._logged_at = -_LOG_GAP

    def answer(self, requests: Sequence[Request], fresh: Sequence[bool]) -> list[Reply | ErrorReply]:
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
                reply = Reply(request.request_id, query.user, query.algorithm, fresh[index], outcome)
                replies[index] = self._experiment.label(reply, query.scenario)
            else:
                replies[index] = self._refusal(request, outcome)
        return [replies[index] for index in range(len(requests))]

    def _refusal(self, request: Request, error: InvalidMessage | RequestFailed) -> ErrorReply:
        if isinstance(error, InvalidMessage):
            return ErrorReply(request.request_id, Problem("invalid_request", str(error)))
        # A broken plug-in may fail every request.
        if time.monotonic() - self._logged_at > _LOG_GAP:
            self._logged_at = time.monotonic()
            log.error("A request could not be ranked.", exc_info=error.__cause__)
        return ErrorReply(request.request_id, Problem("ranking_failed", str(error)))
