"""`trending`: by trend(i; short_days), and where that has faded away, by popularity."""

import numpy as np

from stream_app.contract.messages import Reason
from stream_app.model.trends import SHORT
from stream_app.ranking.batch import Batch
from stream_app.ranking.charts import Chart, Popularity
from stream_app.ranking.context import Context, ItemCache
from stream_app.ranking.fading import faded_items, log_fading
from stream_app.ranking.ordering import Ranked, best
from stream_app.ranking.pairs import Pairs, joined

# A trend that has halved this often counts as none.
_FADED = -1000.0


class _Trending(Chart, ItemCache):
    """By log2 of the trend."""

    def update(self, context: Context, items: np.ndarray) -> None:
        self.put(context, items, context.state.trends.log2_at_1970(items, SHORT))


def rank(batch: Batch, counts: np.ndarray) -> Ranked:
    pairs = _contenders(batch, counts + faded_items(batch)[0].lengths)
    logs = _log2_trends(batch, pairs) + log_fading(batch, pairs) / np.log(2)
    pairs, places = best(batch.state, pairs, logs, counts)
    return Ranked.of(pairs, np.where(logs[places] > _FADED, np.exp2(logs[places]), 0))


def _contenders(batch: Batch, counts: np.ndarray) -> Pairs:
    """The chart's leaders, and whatever may tie with the last of them and be more popular."""
    leaders = batch.context.current(_Trending).top(batch, 2 * counts)
    logs, found = _log2_trends(batch, leaders), [leaders]
    cut = (leaders.lengths == 2 * counts).nonzero()[0]
    last_placed, last_found = logs[leaders.starts[cut] + counts[cut] - 1], logs[leaders.starts[cut + 1] - 1]
    if np.count_nonzero(last_placed == _FADED):
        found.append(batch.context.current(Popularity).top(batch, counts))
    if tied := cut[(last_placed == last_found) & (last_placed > _FADED)].tolist():
        lists = [np.zeros(0, np.int64)] * len(batch)
        for request in tied:
            lists[request] = batch.eligible.mask(request).nonzero()[0]
        found.append(Pairs.from_lists(lists))
    return joined(found)[0].distinct() if len(found) > 1 else leaders


def explain(batch: Batch, pairs: Pairs) -> list[list[Reason]]:
    return [
        [Reason("trending" if log > _FADED else "popular")] for log in _log2_trends(batch, pairs).tolist()
    ]


def _log2_trends(batch: Batch, pairs: Pairs) -> np.ndarray:
    """To six decimals, so that trends which are equal on paper tie."""
    trends = batch.state.trends
    now = trends.newest / trends.half_lives[SHORT]
    return np.maximum((batch.context.current(_Trending).scores[pairs.items] - now).round(6), _FADED)
