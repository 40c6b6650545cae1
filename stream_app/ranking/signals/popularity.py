"""How items stand, whoever asks.

    total(i) = Σ approval over i's ratings
    usual(i) = usual_week · (total(i) + 0.5) / (all items' total) + few_fans

An item's trend is measured against its own past, so one runaway hit flattens no other trend.
"""

from math import log1p

import numpy as np

from stream_app import plugins
from stream_app.contract.messages import Reason
from stream_app.model.trends import LONG, SHORT
from stream_app.ranking.baseline import Baseline
from stream_app.ranking.batch import Batch
from stream_app.ranking.charts import Standing, standing
from stream_app.ranking.context import Context
from stream_app.ranking.pairs import Pairs, joined
from stream_app.ranking.reasons import Part, plain_part, total_of
from stream_app.ranking.scoring import priors_in_use


def name_popularity(batch: Batch, pairs: Pairs, terms: dict[str, np.ndarray]) -> Part:
    """What any ordinary item gets for its popularity sets no item apart."""
    all_totals, items = batch.context.current(Baseline).steps.all_totals, batch.state.totals.known_items
    ordinary = log1p(all_totals / max(1, items) / 0.5)
    share = 1 - ordinary / np.maximum(popular.values(batch.context, pairs.items), 1e-300)
    return plain_part(total_of(terms) * np.maximum(share, 1e-9), Reason("popular"))


def name_trend(batch: Batch, pairs: Pairs, terms: dict[str, np.ndarray]) -> Part:
    """One or two fans are no trend."""
    trends = batch.state.trends
    has_trend = trends.at(batch.context.current(Baseline).steps.now, pairs.items, LONG) > 0
    return plain_part(total_of(terms) * has_trend, Reason("trending"))


@plugins.signal(per_item=True, explain=name_popularity, monotone=True)
def popular(context: Context, items: np.ndarray) -> np.ndarray:
    """standing(i), as in `charts.py`"""
    return standing(context, items)


@plugins.signal(per_item=True, explain=name_trend)
def this_week(context: Context, items: np.ndarray) -> np.ndarray:
    """evidence · ln(1 + trend(i; long_days) / usual(i))"""
    steps = context.current(Baseline).steps
    long = context.state.trends.at(steps.now, items, LONG)
    return steps.evidence * np.log1p(long / _usual(context, items))


@plugins.signal(per_item=True, explain=name_trend)
def today(context: Context, items: np.ndarray) -> np.ndarray:
    """evidence · ln(1 + 2 · trend(i; short_days) / (trend(i; long_days) + usual(i)))"""
    steps = context.current(Baseline).steps
    short, long = (context.state.trends.at(steps.now, items, which) for which in (SHORT, LONG))
    return steps.evidence * np.log1p(2 * short / (long + _usual(context, items)))


@plugins.signal(weight=None, per_item=True, explain=name_popularity)
def fans(context: Context, items: np.ndarray) -> np.ndarray:
    """ln(1 + total(i))"""
    return np.log(1 + _total(context, items))


@plugins.signal(weight=None, per_item=True, monotone=True)
def well_liked(context: Context, items: np.ndarray) -> np.ndarray:
    """3 · (total(i) + 6) / (n(i) + 10)"""
    return 3 * (_total(context, items) + 6) / (context.state.items.sums["tastes"][items] + 10)


@plugins.source()
def leaders(batch: Batch, depth: int) -> Pairs:
    """The items that score highest by the signals of this file. They make sure that every list is full."""
    if batch.profiles.from_seeds:
        return batch.context.current(Standing).top(batch, np.full(len(batch), depth))
    found = [batch.context.current(kind).top(batch, depth * on) for kind, on in priors_in_use(batch).items()]
    return joined(found)[0]


def _total(context: Context, items: np.ndarray) -> np.ndarray:
    return context.state.items.sums["approval"][items] / context.state.units.span


def _usual(context: Context, items: np.ndarray) -> np.ndarray:
    all_totals = context.current(Baseline).steps.all_totals
    return (
        context.settings.blend.usual_week * (_total(context, items) + 0.5) / all_totals
        + context.settings.blend.few_fans
    )
