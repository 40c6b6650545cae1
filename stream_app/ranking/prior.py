"""The blend's prior: the weighted sum of the signals that are the same for every user.

    total(i)  = Σ liking over i's ratings
    usual(i)  = usual_week · (total(i) + 0.5) / (all items' total) + 1
    popular   = ln(1 + total(i) / 0.5)
    this_week = evidence · ln(1 + long trend(i) / usual(i))
    today     = evidence · ln(1 + 2 · short trend(i) / (long trend(i) + usual(i)))
    evidence  = min(1, all items' long trend / enough_evidence)

An item is measured against its own past, so one runaway hit flattens no other trend. Evidence keeps a few
live ratings after an old import from pushing aside what is popular.
"""

from typing import TYPE_CHECKING

import numpy as np

from stream_app.model.compiler import inline, inner
from stream_app.model.model import Model
from stream_app.model.native import Native, column
from stream_app.model.trends import CANCELLED, LONG, SHORT
from stream_app.ranking.settings import SIGNALS, BlendSettings

if TYPE_CHECKING:
    from stream_app.ranking.standings import Standings

POPULAR = SIGNALS.index("popular")
_TICKS_PER_HALF_LIFE = 24
_NEGLIGIBLE = 1e-3


class Prior(Native):
    """The clock and the overall sums move in steps, or each rating would change every item's prior."""

    active_weights: np.ndarray = column("f8")
    away_weights: np.ndarray = column("f8")
    usual_week: float
    enough_evidence: float

    # The clock, in half-lives of each trend.
    short_now: float
    long_now: float
    all_totals: float
    evidence: float

    all_trends: float
    all_trends_added: float

    def __init__(self, settings: BlendSettings) -> None:
        super().__init__(usual_week=settings.usual_week, enough_evidence=settings.enough_evidence)
        self.active_weights = np.array([getattr(settings.active, signal) for signal in SIGNALS])
        self.away_weights = np.array([getattr(settings.away, signal) for signal in SIGNALS])


@inline
def _step_above(value: float) -> float:
    """The next power of 2^(1/4). The margin keeps rounding error from deciding a value that is on a step."""
    return np.exp2(np.ceil(4 * np.log2(value) - 1e-4) / 4)


@inline
def add_evidence(prior: Prior, old_log2_trend: float, log2_trend: float) -> None:
    new = np.exp2(log2_trend - prior.long_now)
    prior.all_trends += new - np.exp2(old_log2_trend - prior.long_now)
    prior.all_trends_added = max(prior.all_trends_added, prior.all_trends)


@inner
def move_anchors(prior: Prior, standings: "Standings", model: Model, start_over: bool) -> bool:
    """True if a step was taken, so that every item's prior must be worked out again."""
    old = prior.short_now, prior.all_totals, prior.evidence
    half_lives = model.trends.half_lives
    tick = half_lives[SHORT] / _TICKS_PER_HALF_LIFE
    now = np.ceil(max(0.0, standings.newest.top) / tick) * tick
    prior.short_now, prior.long_now = now / half_lives[SHORT], now / half_lives[LONG]
    is_sound = CANCELLED * prior.all_trends_added <= prior.all_trends < np.inf
    if start_over or prior.short_now != old[0] or not is_sound:
        total = 0.0
        for item in range(model.items.count):
            total += np.exp2(standings.long_trend.values[item] - prior.long_now)
        prior.all_trends = prior.all_trends_added = total
    prior.all_totals = _step_above(max(1.0, model.liking / model.units.per_scale))
    prior.evidence = min(1.0, _step_above(max(_NEGLIGIBLE, prior.all_trends / prior.enough_evidence)))
    return old != (prior.short_now, prior.all_totals, prior.evidence)


@inner
def item_signals(prior: Prior, standings: "Standings", model: Model, item: int) -> tuple[float, float, float]:
    """popular, this_week and today."""
    sums = model.items.sums[item]
    total = (sums.popularity - sums.tastes * model.units.low) / model.units.per_scale
    usual = prior.usual_week * (total + 0.5) / prior.all_totals + 1
    short = _trend(standings.short_trend.values[item] - prior.short_now)
    long = _trend(standings.long_trend.values[item] - prior.long_now)
    return (
        np.log(1 + total / 0.5),
        prior.evidence * np.log(1 + long / usual) if long else 0.0,
        prior.evidence * np.log(1 + 2 * short / (long + usual)) if short else 0.0,
    )


@inline
def _trend(log2_trend: float) -> float:
    # Most items' trends have faded past the last digit of a score, and need no logarithm.
    return np.exp2(log2_trend) if log2_trend > -40 else 0.0


@inline
def priors_of(prior: Prior, standings: "Standings", model: Model, item: int) -> tuple[float, float]:
    """For users who are active, and for those who are away."""
    active = away = 0.0
    for index, signal in enumerate(item_signals(prior, standings, model, item)):
        active += prior.active_weights[POPULAR + index] * signal
        away += prior.away_weights[POPULAR + index] * signal
    return active, away
