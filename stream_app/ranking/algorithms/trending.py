"""`trending`: by trend(i; short_days). Where there is none, or it has faded away, by standing."""

import numpy as np

from stream_app.contract.messages import Reason
from stream_app.model.trends import BY_ONE, BY_THREE, SHORT
from stream_app.ranking.batch import Batch
from stream_app.ranking.charts import Chart, Standing
from stream_app.ranking.context import Context, ItemCache
from stream_app.ranking.fading import faded_items, log_fading
from stream_app.ranking.ordering import Ranked, best
from stream_app.ranking.pairs import Pairs, joined

# A trend that has halved this often counts as none.
_FADED = -1000.0
# Among fewer users than this, one fan is a trend.
_FEW_USERS = 20


class _Trending(Chart, ItemCache):
    """By log2 of the trend."""

    def update(self, context: Context, items: np.ndarray) -> None:
        self.put(context, items, context.state.trends.log2_at_1970(items, _dating(context)))

    def basis(self, context: Context) -> int:
        return _dating(context)


def rank(batch: Batch, counts: np.ndarray) -> Ranked:
    pairs = _contenders(batch, counts + faded_items(batch)[0].lengths)
    logs = _log2_trends(batch, pairs)
    standings = batch.context.current(Standing).scores[pairs.items]
    has_trend, fading = logs > _FADED, log_fading(batch, pairs)
    keys = np.where(has_trend, logs + fading / np.log(2), -1e6 + standings + fading)
    pairs, places = best(batch.state, pairs, keys, counts)
    return Ranked.of(pairs, np.exp2(keys[places]))


def _contenders(batch: Batch, counts: np.ndarray) -> Pairs:
    """The chart's leaders, and whatever may tie with the last of them and be more popular."""
    leaders = batch.context.current(_Trending).top(batch, 2 * counts)
    logs, found = _log2_trends(batch, leaders), [leaders]
    cut = (leaders.lengths == 2 * counts).nonzero()[0]
    last_placed, last_found = logs[leaders.starts[cut] + counts[cut] - 1], logs[leaders.starts[cut + 1] - 1]
    if np.count_nonzero(last_placed == _FADED):
        found.append(batch.context.current(Standing).top(batch, counts))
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


def _dating(context: Context) -> int:
    return BY_ONE if context.state.totals.users_with_opinions < _FEW_USERS else BY_THREE


def _log2_trends(batch: Batch, pairs: Pairs) -> np.ndarray:
    """To six decimals, so that trends which are equal on paper tie."""
    trends = batch.state.trends
    now = trends.times[_dating(batch.context)] / trends.half_lives[SHORT]
    return np.maximum((batch.context.current(_Trending).scores[pairs.items] - now).round(6), _FADED)
