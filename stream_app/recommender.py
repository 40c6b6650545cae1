"""The whole recommender in one process, with no Kafka and no Redis."""

import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from threading import Lock, current_thread, main_thread
from typing import Any, TypeVar

import numpy as np

from stream_app.contract.changes import Changes
from stream_app.contract.dating import SECOND, CallClock, now
from stream_app.contract.messages import Event, Query, Recommendation, Reply, build
from stream_app.contract.query import in_scenario, query_of
from stream_app.contract.verbs import Verbs
from stream_app.contract.weights import Weights, read_weights_file
from stream_app.errors import InvalidMessage, StreamAppError
from stream_app.experiments.experiment import Experiment
from stream_app.experiments.rankers import Rankers
from stream_app.experiments.results import Results
from stream_app.experiments.tally import Tally
from stream_app.learning.learner import Learner
from stream_app.model.model import Model
from stream_app.model.similarity import MEASURES, SHARDS
from stream_app.model.upkeep import pause_between, upkeep
from stream_app.ranking.overrides import with_overrides
from stream_app.ranking.ranker import Outcome, Ranker
from stream_app.ranking.settings import RankingSettings

Result = TypeVar("Result")
# Long jobs go in steps of this many requests or rows, between which Ctrl-C and other threads get in.
_STEP = 512
_EXAMPLES_OF_A_BATCH, _EXAMPLES_OF_A_VERSION = 16, 50


class Recommender(Verbs[None, Reply]):
    """The workers' own model. Every list reflects every earlier call, similarity rows included.

    Threads may share one: they take turns. `clock` gives Unix seconds, in place of the system's.

    >>> books = Recommender(scale="1..5")
    >>> books.rate("ann", "dune", 5)
    >>> books.rate("ann", "hyperion", 5)
    >>> books.rate("bo", "dune", 4)
    >>> [item.item_id for item in books.recommend("bo").items]
    ['hyperion']
    """

    def __init__(
        self,
        settings: RankingSettings | None = None,
        *,
        clock: Callable[[], float] | None = None,
        **overrides: Any,
    ) -> None:
        self.settings = with_overrides(settings or RankingSettings(), overrides)
        self.model = Model(self.settings)
        for measure in self.model.measures.values():
            measure.stale.own(range(SHARDS))
        self._now = (lambda: round(clock() * SECOND)) if clock else now
        self._experiment = Experiment(self.settings)
        self._rankers = Rankers(
            self._experiment, self.settings, partial(Ranker, self.model, in_process=True, clock=self._now)
        )
        self.ranker, self._tally = self._rankers.control, Tally(self._experiment)
        self._clock, self._upkeep_at = CallClock(self._now), 0.0
        self._lock = Lock()
        if path := self.settings.learning.start_from:
            self.model.weights = read_weights_file(path)
        self._learner = Learner(self.ranker.context) if self.settings.learning.enabled else None

    @property
    def weights(self) -> Weights:
        """What the blend has learned, whether that is in use, and the `live_hit_rate`."""
        return self.model.weights

    def recommend(self, user_id: str | int | None = None, **fields: Any) -> Reply:
        return self.recommend_many([{"user_id": user_id, **fields}])[0]

    def recommend_many(
        self, requests: Iterable[str | int | Mapping[str, Any] | None], **fields: Any
    ) -> list[Reply]:
        """A reply for each request, several times faster than one by one.

        A request is a user's id, or a mapping of its own fields, which go before the common `fields`.
        """
        if isinstance(requests, str | Mapping):
            raise InvalidMessage("this is one request, not a sequence of them")
        asked = [
            fields | (dict(each) if isinstance(each, Mapping) else {"user_id": each}) for each in requests
        ]
        filled = (self._experiment.with_defaults(build(each, Query), each) for each in asked)
        queries = [query_of(each, self._rankers.of(each).algorithms) for each in filled]
        lists = self._lists(queries, self._rankers, exact=True)
        with self._lock:
            return [
                self._experiment.label(Reply("", query.user, query.algorithm, True, items), query.scenario)
                for query, items in zip(queries, lists, strict=True)
            ]

    def experiment(self) -> Results:
        """Each variant's lists and conversions, and its lift over control."""
        return self._alone(self._tally.results)

    def apply(self, changes: Changes) -> None:
        """Learn many checked events at once. As in a worker, only a few of them become examples."""
        self._finish(self._steps(changes, _EXAMPLES_OF_A_BATCH / max(1, changes.event_count()), self._now))

    def replay(self, changes: Changes) -> None:
        """As if they came one by one, each at its date: ratings and marks first, then interactions."""
        self._finish(self._steps(changes, 1, None))

    def _finish(self, steps: Iterator[bool]) -> None:
        while self._alone(lambda: next(steps, False)):
            pass

    def _steps(self, changes: Changes, chance: float, clock: Callable[[], int] | None) -> Iterator[bool]:
        """Apply the changes, with a pause after each example."""
        if not (learner := self._learner):
            return self.model.apply(changes)
        for part, choice in learner.split(changes, lambda: chance):
            self.model.apply(part)
            if choice:
                self.model.advance(clock() if clock else choice.time)
                self.ranker.context.refreshes_rows = True
                learner.study(choice)
                if learner.is_ahead_by(_EXAMPLES_OF_A_VERSION):
                    self.model.weights = learner.weights(self.model.weights.version + 1)
                yield True

    def rank(self, query: Query, exact: bool = True) -> list[Recommendation]:
        """Without `exact`, rows are read as they stand, as in a worker whose rows lag."""
        return self.rank_many([query], exact)[0]

    def rank_many(self, queries: list[Query], exact: bool = True) -> list[list[Recommendation]]:
        """Raises the first error of any query. These lists are outside any experiment."""
        checked = [self._checked(each) if each.scenario else each for each in queries]
        return self._lists(checked, self.ranker, exact)

    def _checked(self, query: Query) -> Query:
        return query_of(in_scenario(query, self.settings.scenarios), self.ranker.algorithms)

    def _lists(
        self, queries: list[Query], ranker: Ranker | Rankers, exact: bool
    ) -> list[list[Recommendation]]:
        def rank(some: list[Query]) -> list[Outcome]:
            self._keep_up()
            for each in self._rankers.all:
                each.context.refreshes_rows = exact
            return ranker.rank_many(some)

        lists = []
        for start in range(0, len(queries), _STEP):
            for outcome in self._alone(partial(rank, queries[start : start + _STEP])):
                if isinstance(outcome, StreamAppError):
                    raise outcome
                lists.append(outcome)
        return lists

    def refresh_rows(self, *measures: str) -> None:
        """Recompute every stale row now, rather than when a list reads it."""
        items = np.arange(len(self.model.state.items.ids))
        for name in measures or MEASURES:
            for start in range(0, len(items), _STEP):
                self._alone(partial(self.model.measures[name].refresh, items[start : start + _STEP]))

    def _send(self, event: Event) -> None:
        def learn() -> None:
            self._keep_up()
            builder = self.model.builder()
            builder.add(event, self._clock.now())
            deque(self._steps(builder.changes, 1, self._now), maxlen=0)
            self._tally.credit(builder.credits, self.model.state.users)

        self._alone(learn)

    def _keep_up(self) -> None:
        """Forget what a learn worker would."""
        if (time := self._now()) >= self._upkeep_at:
            self._upkeep_at = time + pause_between(self.settings) * SECOND
            while any(upkeep(self.model.state, time)):
                for changes in upkeep(self.model.state, time):
                    self.model.apply(changes)

    def _alone(self, work: Callable[[], Result]) -> Result:
        """Use the model with no other thread in it, and with Ctrl-C held back until it is whole again."""
        with self._lock:
            handler = signal.getsignal(signal.SIGINT)
            if current_thread() is not main_thread() or not callable(handler):
                return work()
            held: list[Any] = []
            signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
            try:
                return work()
            finally:
                signal.signal(signal.SIGINT, handler)
                if held:
                    handler(*held[0])
