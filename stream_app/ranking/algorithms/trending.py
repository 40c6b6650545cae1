"""`trending`: by trend(i; short_days), and where that has faded away, by popularity."""

import numpy as np

from stream_app.messages import Reason
from stream_app.model.trends import SHORT
from stream_app.ranking.batch import Batch
from stream_app.ranking.charts import Chart, Popularity
from stream_app.ranking.context import Context, ItemCache
from stream_app.ranking.ordering import Ranked, best
from stream_app.ranking.pairs import Pairs, joined

# A trend that has halved this often counts as none.
_FADED = -1000.0


class _Trending(Chart, ItemCache):
    """By log2 of the trend, to six decimals."""

    def update(self, context: Context, items: np.ndarray) -> None:
        self.put(context, items, context.state.trends.log2_at_1970(items, SHORT).round(6))


def rank(batch: Batch, counts: np.ndarray) -> Ranked:
    pairs = batch.context.current(_Trending).top(batch, counts)
    logs = _log2_trends(batch, pairs)
    if (logs == _FADED).any():
        pairs, _ = joined([pairs, batch.context.current(Popularity).top(batch, counts)])
        pairs = pairs.distinct()
        pairs, _ = best(batch.state, pairs, _log2_trends(batch, pairs), counts)
        logs = _log2_trends(batch, pairs)
    return Ranked.of(pairs, np.where(logs > _FADED, np.exp2(logs), 0))


def explain(batch: Batch, pairs: Pairs) -> list[list[Reason]]:
    return [
        [Reason("trending" if log > _FADED else "popular")] for log in _log2_trends(batch, pairs).tolist()
    ]


def _log2_trends(batch: Batch, pairs: Pairs) -> np.ndarray:
    trends = batch.state.trends
    now = round(trends.newest / float(trends.half_lives[SHORT]), 6)
    return np.maximum((batch.context.current(_Trending).scores[pairs.items] - now).round(6), _FADED)
