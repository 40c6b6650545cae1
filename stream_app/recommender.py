"""The whole recommender in one process, with no Kafka and no Redis."""

from threading import Lock
from typing import Any, Unpack

import numpy as np
from msgspec.structs import replace

from stream_app import messages
from stream_app.changes import ChangeBuilder, Changes
from stream_app.dating import CallClock
from stream_app.messages import Event, Recommendation, Reply, Request, build, id_text
from stream_app.model.model import Model
from stream_app.model.similarity import MEASURES, PAPER, SHARDS
from stream_app.overrides import with_overrides
from stream_app.query import Query, query_of
from stream_app.ranking.ranker import Ranker
from stream_app.ranking.settings import RankingSettings
from stream_app.verbs import RequestFields, Verbs

ALGORITHMS = (*messages.ALGORITHMS, PAPER)


class Recommender(Verbs[None, Reply]):
    """The workers' own model. Every list reflects every earlier call, similarity rows included.

    Threads may share one: they take turns.

    >>> books = Recommender(scale="1..5")
    >>> books.rate("ann", "dune", 5)
    >>> books.rate("ann", "hyperion", 5)
    >>> books.rate("bo", "dune", 4)
    >>> [item.item_id for item in books.recommend("bo").items]
    ['hyperion']
    """

    def __init__(self, settings: RankingSettings | None = None, **overrides: Any) -> None:
        self.settings = with_overrides(settings or RankingSettings(), overrides)
        self.model = Model(self.settings)
        for measure in self.model.measures.values():
            measure.stale.own(self.model, range(SHARDS))
        self.ranker = Ranker(self.model, self.settings)
        self._clock = CallClock()
        self._lock = Lock()

    def recommend(self, user_id: str | int | None = None, **fields: Unpack[RequestFields]) -> Reply:
        if fields or type(user_id) is not str:
            query = query_of(build({"request_id": "", "user_id": user_id, **fields}, Request), ALGORITHMS)
        else:
            query = Query(id_text(user_id, "user_id"))
        return Reply("", query.user_id, query.algorithm, True, self.rank(query))

    def apply(self, changes: Changes) -> None:
        """Learn many checked events at once."""
        with self._lock:
            self.model.apply(changes)

    def rank(self, query: Query, exact: bool = True) -> list[Recommendation]:
        """Without `exact`, rows are read as they stand, as in a worker whose rows lag."""
        with self._lock:
            self.ranker.refreshes_rows = exact
            return self.ranker.rank(query)

    def refresh_rows(self, *measures: str) -> None:
        """Recompute every stale row now, rather than when a list reads it."""
        with self._lock:
            for name in measures or MEASURES:
                self.model.measures[name].refresh_all(self.model)

    def signals(self, query: Query) -> tuple[list[str], np.ndarray, str]:
        """The blend's items, a row of its signals for each, and "active" or "away" for the weights."""
        with self._lock:
            self.ranker.refreshes_rows = True
            return self.ranker.signals(replace(query, algorithm="blend"))

    def _send(self, event: Event) -> None:
        builder = ChangeBuilder(self.settings.scale)
        with self._lock:
            builder.add(event, self._clock.now())
            self.model.apply(builder.changes)
