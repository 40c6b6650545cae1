"""Items in an order that is the same for everyone."""

from itertools import pairwise

import numpy as np

from stream_app.model.arrays import grown
from stream_app.ranking.batch import Batch
from stream_app.ranking.context import Context, ItemCache
from stream_app.ranking.eligibility import Available
from stream_app.ranking.ordering import best, best_of_all, in_order, rounded
from stream_app.ranking.pairs import Pairs

_LEADERS = 400
# Under a narrow filter, so many more leaders are put in order for each request that shares it.
_SPARE = 50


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
        lists = [pairs.items[start:end] for start, end in pairwise(pairs.starts.tolist())]
        for mask, requests in batch.eligible.by_filter(short):
            wanted = np.zeros_like(counts)
            wanted[requests] = counts[requests]
            depth = int(wanted.max()) + _SPARE * len(requests)
            leaders = self._best(batch, mask, depth)
            found = batch.eligible.first_of(leaders, wanted)
            starts = found.starts.tolist()
            for request in requests.tolist():
                lists[request] = found.items[starts[request] : starts[request + 1]]
                if len(leaders) == depth and len(lists[request]) < counts[request]:
                    lists[request] = self._best(batch, batch.eligible.mask(request), counts[request])
        return Pairs.from_lists(lists)

    def _best(self, batch: Batch, mask: np.ndarray, count: int) -> np.ndarray:
        items = mask.nonzero()[0]
        return best(batch.state, Pairs.from_lists([items]), self.scores[items], np.array([count]))[0].items


class Popularity(Chart, ItemCache):
    """pop(i), the sum of i's ratings: equation 4.3 of PopCs."""

    def update(self, context: Context, items: np.ndarray) -> None:
        sums, units = context.state.items.sums, context.state.units
        self.put(context, items, sums["popularity"][items] / units.per_point)


def standing(context: Context, items: np.ndarray) -> np.ndarray:
    """ln(1 + total(i) / 0.5) − poor ratings / (n(i) + 1), so that no poor rating ever lifts an item."""
    sums = context.state.items.sums.take(items)
    return np.log1p(sums["approval"] / context.state.units.span / 0.5) - sums["poor"] / (sums["tastes"] + 1)


class Standing(Chart, ItemCache):
    def update(self, context: Context, items: np.ndarray) -> None:
        self.put(context, items, rounded(standing(context, items)))
