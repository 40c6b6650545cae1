"""From queries to lists: the stages of the pipeline, in order."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from math import isnan

import numpy as np

from stream_app.algorithms import ALGORITHMS, URPA_AS_PRINTED
from stream_app.contract.dating import now
from stream_app.contract.messages import Query, Recommendation, build
from stream_app.contract.query import check_query
from stream_app.errors import InvalidMessage, RequestFailed, StreamAppError
from stream_app.model.model import Model
from stream_app.plugins import Algorithm, Registry
from stream_app.ranking import exploring, signals
from stream_app.ranking.batch import Batch
from stream_app.ranking.boosting import with_boosts
from stream_app.ranking.context import Context
from stream_app.ranking.net import Net
from stream_app.ranking.ordering import Ranked
from stream_app.ranking.rules import by_rules, has_rules
from stream_app.ranking.settings import RankingSettings

# A request's list, or else why it has none.
Outcome = list[Recommendation] | InvalidMessage | RequestFailed

# Larger batches gain little, and their arrays would be fresh pages of memory each time.
_MOST_REQUESTS = 128
# A request may need an array as long as the catalogue, so a large catalogue makes for smaller batches.
_MOST_PAIRS = 4_000_000
# A tier that is past any of an algorithm's own.
_AFTER_INTERESTS = 10


def registry_of(settings: RankingSettings, in_process: bool = False) -> Registry:
    """The built-in algorithms, signals and sources, and then what the plug-ins add."""
    registry = Registry()
    registry.add([*ALGORITHMS.values(), URPA_AS_PRINTED] if in_process else ALGORITHMS.values())
    registry.load([*signals.MODULES, *settings.plugins])
    settings.blend.check_signals(registry.weighted)
    return registry


class Ranker:
    """Reads the model as it stands, so a list reflects every change applied before it.

    `in_process` adds the algorithm whose rows only a `Recommender` computes. `clock` gives microseconds.
    """

    def __init__(
        self,
        model: Model,
        settings: RankingSettings,
        in_process: bool = False,
        clock: Callable[[], int] = now,
    ) -> None:
        self._clock = clock
        self.context = Context(model, settings, registry_of(settings, in_process))
        self.algorithms = self.context.registry.algorithms

    def rank(self, query: Query) -> list[Recommendation]:
        (outcome,) = self.rank_many([query])
        if isinstance(outcome, StreamAppError):
            raise outcome
        return outcome

    def rank_many(self, queries: Sequence[Query]) -> list[Outcome]:
        """Each query's list, or its error. Neither depends on the other queries."""
        outcomes: dict[int, Outcome] = {}
        by_algorithm: dict[tuple[str, bool, Net | None], list[int]] = {}
        self.context.model.advance(self._clock())
        for index, query in enumerate(queries):
            try:
                check_query(query, self.algorithms)
                if query.filter or query.boost or query.max_per:
                    self.context.filters.check(query)
                alike = query.algorithm, has_rules(self.context.state, query), self.context.net_for(query)
                by_algorithm.setdefault(alike, []).append(index)
            except InvalidMessage as error:
                outcomes[index] = error
        size = min(_MOST_REQUESTS, 1 + _MOST_PAIRS // self.context.slot_count)
        for (name, *_), indices in by_algorithm.items():
            for start in range(0, len(indices), size):
                some = indices[start : start + size]
                lists = self._isolated(self.algorithms[name], [queries[index] for index in some])
                outcomes.update(zip(some, lists, strict=True))
        return [outcomes[index] for index in range(len(queries))]

    def _isolated(self, algorithm: Algorithm, queries: list[Query]) -> Sequence[Outcome]:
        """A batch that fails is halved and tried again, until the failure is one request's own."""
        try:
            pages = self._pages(algorithm, queries)
        except (Exception, SystemExit) as error:
            if len(queries) == 1:
                return [_failure(error)]
        else:
            return list(map(self._last_steps, queries, pages)) if self.context.registry.last_steps else pages
        half = len(queries) // 2
        return [*self._isolated(algorithm, queries[:half]), *self._isolated(algorithm, queries[half:])]

    def _pages(self, algorithm: Algorithm, queries: list[Query]) -> list[list[Recommendation]]:
        batch = Batch(self.context, queries, algorithm.from_seeds)
        ends = np.array([query.offset + query.n for query in queries])
        # Rules that hold for every algorithm wrap its ranking, so that they come before the page is cut.
        rank = partial(_interests_first, algorithm)
        if has_rules(batch.state, queries[0]):
            in_logs = {name for name, each in [*self.algorithms.items(), (None, algorithm)] if each.log_odds}
            in_logs.add("popular")  # As the fill of `similar`, with its scores.
            ranked = by_rules(batch, with_boosts(rank, in_logs, batch), ends)
        else:
            ranked = rank(batch, ends)
        page = _page(ranked, np.array([query.offset for query in queries]), ends)
        sources = [name or algorithm.name for name in page.filled_by.tolist()]
        ids, titles = batch.item_ids(page.pairs), batch.titles(page.pairs)
        predicted = [None if isnan(rating) else rating for rating in page.predicted.tolist()]
        items = [
            Recommendation(item_id=item_id, score=score, source=source, title=title, predicted_rating=rating)
            for item_id, score, source, title, rating in zip(
                ids, page.scores.tolist(), sources, titles, predicted, strict=True
            )
        ]
        if any(query.explain for query in queries):
            self._add_reasons(batch, page, items)
        if any(query.fields for query in queries):
            _add_attributes(batch, page, items)
        return [items[start:end] for start, end in pairwise(page.pairs.starts.tolist())]

    def _add_reasons(self, batch: Batch, page: Ranked, items: list[Recommendation]) -> None:
        """An item is explained by the algorithm that placed it."""
        requests = np.flatnonzero([query.explain for query in batch.queries])
        asking, (pairs, places) = batch.part(requests), page.pairs.of(requests)
        sources = np.array([items[place].source for place in places.tolist()])
        for name in set(sources.tolist()):
            own = (sources == name).nonzero()[0]
            explain = exploring.explain if name == exploring.SOURCE else self.algorithms[name].explain
            reasons = explain(asking, pairs.take(own)) if explain else [[] for _ in own]
            for place, because in zip(places[own].tolist(), reasons, strict=True):
                items[place].because = because

    def _last_steps(self, query: Query, items: list[Recommendation]) -> Outcome:
        try:
            for step in self.context.registry.last_steps.values():
                items = step.revise(query, items)
            # What cannot be sent must fail here, for this request alone.
            return build(items, list[Recommendation])
        except (Exception, SystemExit) as error:
            return _failure(error)


def _interests_first(algorithm: Algorithm, batch: Batch, counts: np.ndarray) -> Ranked:
    """Where interests are all that is known of a user's taste, the items under them come first."""
    if not (interests := batch.profiles.interests):
        return algorithm.rank(batch, counts)
    has_tastes = batch.profiles.tastes(1).pairs.lengths
    newcomers = [request for request in interests if not has_tastes[request]]
    under = {request: batch.state.catalogue.under(interests[request]) for request in newcomers}
    everyone = np.arange(len(batch))
    ranked = algorithm.rank(batch.part(everyone, under), counts)
    return batch.fill(
        ranked,
        counts * np.isin(everyone, newcomers),
        algorithm.rank,
        lambda each: ~under[each],
        _AFTER_INTERESTS,
    )


def _add_attributes(batch: Batch, page: Ranked, items: list[Recommendation]) -> None:
    attributes = batch.state.catalogue.attributes
    for entry, request, item in zip(
        items, page.pairs.requests.tolist(), page.pairs.items.tolist(), strict=True
    ):
        if names := batch.queries[request].fields:
            entry.attributes = attributes.shown(item, names)


def _page(ranked: Ranked, starts: np.ndarray, ends: np.ndarray) -> Ranked:
    if not np.count_nonzero((starts > 0) | (ranked.pairs.lengths > ends)):
        return ranked
    ranks, spread = ranked.pairs.ranks, ranked.pairs.spread
    return ranked.take(((spread(starts) <= ranks) & (ranks < spread(ends))).nonzero()[0])


def _failure(error: BaseException) -> RequestFailed:
    failure = RequestFailed("ranking_failed", f"ranking failed with {error!r:.300}")
    failure.__cause__ = error
    return failure
