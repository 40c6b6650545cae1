"""How new an item is, and how fast it is moving. Only the learned weights read these.

    now(i)    = Σ approval · 2^(−age / 1 hour), over those of the 200 latest users whose newest taste is i
    age(i)    = ln(1 + the hours since `published_at`, or else since i's first fan) / 2
    belief(i) = evidence · min(1, i's fans / enough_fans)², so that a handful are no trend on a busy site

A trend needs three fans. `now` needs one, but each account adds to one item only. Ages count back from T.
"""

import numpy as np

from stream_app import plugins
from stream_app.contract.dating import DAY, SECOND
from stream_app.contract.messages import Reason
from stream_app.model.arrays import grown
from stream_app.model.fans import first_fan_times
from stream_app.model.lifetimes import NEVER
from stream_app.model.trends import BY_THREE, LONG, LONGEST, SHORT, SHORTEST
from stream_app.ranking.baseline import Baseline
from stream_app.ranking.batch import Batch
from stream_app.ranking.charts import Chart
from stream_app.ranking.context import Context, ItemCache
from stream_app.ranking.ordering import best, rounded
from stream_app.ranking.pairs import Pairs, joined
from stream_app.ranking.reasons import Part, plain_part
from stream_app.ranking.signals.popularity import name_popularity, name_trend

_HOUR = 3600 * SECOND
# The age of an item of fifty years, and of one that has neither a date nor a fan.
_OLDEST = 6.5
_NEW_FOR = 7 * DAY
# With less evidence than this, nothing is proposed for being chosen of late.
_LEAST_EVIDENCE = 0.01


def _name_newness(batch: Batch, pairs: Pairs, terms: dict[str, np.ndarray]) -> Part:
    births, now = batch.context.current(_Births).times, batch.state.trends.times[BY_THREE]
    return plain_part(terms["young"] * (births[pairs.items] > now - _NEW_FOR), Reason("new"))


@plugins.signal(weight=None, per_item=True, explain=name_trend)
def hour_trend(context: Context, items: np.ndarray) -> np.ndarray:
    """belief(i) · ln(1 + trend(i; short_days / 24) / 0.1)"""
    return _trend(context, items, SHORTEST, 0.1)


@plugins.signal(weight=None, per_item=True, explain=name_trend)
def day_trend(context: Context, items: np.ndarray) -> np.ndarray:
    """belief(i) · ln(1 + trend(i; short_days) / 0.3)"""
    return _trend(context, items, SHORT, 0.3)


@plugins.signal(weight=None, per_item=True, explain=name_popularity)
def week_trend(context: Context, items: np.ndarray) -> np.ndarray:
    """belief(i) · ln(1 + trend(i; long_days))"""
    return _trend(context, items, LONG, 1)


@plugins.signal(weight=None, per_item=True, explain=name_popularity)
def month_trend(context: Context, items: np.ndarray) -> np.ndarray:
    """belief(i) · ln(1 + trend(i; 4 · long_days))"""
    return _trend(context, items, LONGEST, 1)


@plugins.signal(weight=None, per_item=True, explain=_name_newness)
def young(context: Context, items: np.ndarray) -> np.ndarray:
    """6.5 − age(i). Without `published_at` it needs three fans, and enough of them as in belief(i)"""
    is_dated = context.state.lifetimes.times["published_at"][items] > -NEVER
    by_fans = (_fans(context, items) >= 3) * _following(context, items)
    return (_OLDEST - ages(context, items)) * np.maximum(is_dated, by_fans)


@plugins.signal(weight=None, impersonal=True, explain=name_trend)
def right_now(batch: Batch, pairs: Pairs) -> np.ndarray:
    """belief(i) · ln(1 + now(i) / 0.1)"""
    return batch.context.current(_Now).values[pairs.items]


@plugins.source(learned_only=True)
def risers(batch: Batch, depth: int) -> Pairs:
    """The items with the highest `hour_trend` or `right_now`, if they have nearly enough fans."""
    context, counts = batch.context, np.full(len(batch), depth)
    if context.current(Baseline).steps.evidence < _LEAST_EVIDENCE:
        return Pairs.none(len(batch))
    rising = context.current(_HourChart).top(batch, counts)
    pairs = joined([rising, batch.eligible.first_of(context.current(_Now).items, counts)])[0]
    return pairs.take((_following(context, pairs.items) > 0.5).nonzero()[0])


def ages(context: Context, items: np.ndarray) -> np.ndarray:
    hours = (context.current(Baseline).steps.now - context.current(_Births).times[items]) / _HOUR
    return np.minimum(np.log(1 + np.maximum(hours, 0)) / 2, _OLDEST)


def _trend(context: Context, items: np.ndarray, half_life: int, floor: float) -> np.ndarray:
    steps = context.current(Baseline).steps
    return _belief(context, items) * np.log1p(context.state.trends.at(steps.now, items, half_life) / floor)


def _belief(context: Context, items: np.ndarray) -> np.ndarray:
    return context.current(Baseline).steps.evidence * _following(context, items)


def _following(context: Context, items: np.ndarray) -> np.ndarray:
    return np.minimum(1, _fans(context, items) / context.current(Baseline).steps.enough_fans) ** 2


def _fans(context: Context, items: np.ndarray) -> np.ndarray:
    sums = context.state.items.sums
    return sums["tastes"][items] - sums["poor"][items]


class _Births(ItemCache):
    times = np.zeros(0, np.int64)

    def update(self, context: Context, items: np.ndarray) -> None:
        state = context.state
        published, first = (
            state.lifetimes.times["published_at"][items],
            first_fan_times(state.by_item, state.units, items),
        )
        self.times = grown(self.times, context.slot_count)
        self.times[items] = np.where(published > -NEVER, published, np.where(first < 0, -NEVER, first))


class _HourChart(Chart, ItemCache):
    def update(self, context: Context, items: np.ndarray) -> None:
        self.put(context, items, context.state.trends.log2_at_1970(items, BY_THREE, SHORTEST).round(6))


class _Now(ItemCache):
    """The signal's `values`, and the `items` that have any, highest first."""

    values, items = np.zeros(0), np.zeros(0, np.int64)

    def update(self, context: Context, items: np.ndarray) -> None:
        state = context.state
        says = state.ledger.latest.says(state.by_user, state.units)
        ago = np.maximum(0, state.trends.times[BY_THREE] - says.times) / state.trends.half_lives[SHORTEST]
        is_fan = says.approvals > 0
        chosen, sums = Pairs.from_lists([says.items[is_fan]]).summed((says.approvals * np.exp2(-ago))[is_fan])
        self.values = grown(self.values, context.slot_count)
        self.values[self.items] = 0
        self.values[chosen.items] = _belief(context, chosen.items) * np.log1p(sums / 0.1)
        self.items = best(state, chosen, rounded(np.log(sums + 1e-300)), chosen.lengths)[0].items
