"""Items in an order that is the same for everyone."""

import numpy as np

from stream_app.model.arrays import grown
from stream_app.ranking.batch import Batch
from stream_app.ranking.context import Context, ItemCache
from stream_app.ranking.eligibility import Available
from stream_app.ranking.ordering import best, best_of_all, in_order
from stream_app.ranking.pairs import Pairs

_LEADERS = 400


class Chart:
    """A score for each available item. The leaders are kept in order, so that few requests read the rest."""

    def __init__(self) -> None:
        self.scores = np.zeros(0)
        self._leaders = np.zeros(0, np.int64)
        self._holds_all = False

    def put(self, context: Context, items: np.ndarray, scores: np.ndarray) -> None:
        """Set the scores of some items, which are in rising order."""
        self.scores = grown(self.scores, context.slot_count)
        self.scores[items] = np.where(context.current(Available).mask[items], scores, -np.inf)
        changed = items.take(items.searchsorted(self._leaders), mode="clip")
        unchanged = self._leaders[changed != self._leaders]
        if len(unchanged) < _LEADERS // 2 or len(items) > _LEADERS:
            leaders = in_order(context.state, best_of_all(context.state, self.scores, _LEADERS), self.scores)
            self._leaders, self._holds_all = leaders, len(leaders) < _LEADERS
        else:
            # Every other item is behind the last unchanged leader, so the order is known up to that one.
            leaders = in_order(context.state, np.concatenate([unchanged, items]), self.scores)
            self._leaders = leaders[: min(_LEADERS, int((leaders == unchanged[-1]).argmax()) + 1)]
            self._holds_all = False

    def top(self, batch: Batch, counts: np.ndarray) -> Pairs:
        """So many of each request's best eligible items, in order."""
        pairs = batch.eligible.first_of(self._leaders, counts)
        if self._holds_all or not len(short := (pairs.lengths < counts).nonzero()[0]):
            return pairs
        lists = np.split(pairs.items, pairs.starts[1:-1])
        for mask, requests, most_blocked in batch.eligible.by_filter(short):
            items, enough = mask.nonzero()[0], counts[requests].max(keepdims=True) + most_blocked
            leaders = best(batch.state, Pairs.from_lists([items]), self.scores[items], enough)[0].items
            for request in requests.tolist():
                lists[request] = leaders
        pairs = Pairs.from_lists(lists)
        return pairs.take(batch.eligible.places_in(pairs, counts))


class Popularity(Chart, ItemCache):
    """pop(i), the sum of i's ratings: equation 4.3 of PopCs."""

    def update(self, context: Context, items: np.ndarray) -> None:
        sums, units = context.state.items.sums, context.state.units
        self.put(context, items, sums["popularity"][items] / units.per_point)
