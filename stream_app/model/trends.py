"""trend(i; h) = Σ over i's ratings of liking · 2^((time − T) / h), for each half-life h.

Each item's sums are held with T at its own newest rating, so that none of them overflows or fades to zero.
"""

import numpy as np

from stream_app.dating import DAY
from stream_app.model.compiler import inline, inner
from stream_app.model.lists import SlotSet, empty, include, members
from stream_app.model.native import Native, column, record
from stream_app.model.settings import TrendSettings
from stream_app.model.timelines import TASTES, Timelines, in_time_order, step_back, time_of
from stream_app.model.values import Units, liking

SHORT, LONG = range(2)
HALF_LIVES = 2
NO_TREND = -1e18

# A sum that subtraction has cut to this share of what went into it has lost too many digits.
CANCELLED = 1e-4


class Trends(Native):
    half_lives: np.ndarray = column("f8")
    items: np.ndarray = column(record(newest="i8", sums=("f8", HALF_LIVES), added=("f8", HALF_LIVES)))
    reduced: SlotSet

    def __init__(self, settings: TrendSettings) -> None:
        super().__init__(
            half_lives=DAY * np.array([settings.short_days, settings.long_days]), reduced=SlotSet()
        )

    def fit(self, items: int) -> None:
        self.reserve(items, "items")
        self.reduced.fit(items)


@inner
def add_to_trends(trends: Trends, item: int, time: int, amount: float, sign: int) -> None:
    """After a subtraction, `repair_trends` must run before the trends are read."""
    trend = trends.items[item]
    for which in range(HALF_LIVES):
        fading = np.exp2(-abs(time - trend.newest) / trends.half_lives[which])
        kept, new = (fading, amount) if time > trend.newest else (1.0, amount * fading)
        trend.sums[which] = trend.sums[which] * kept + sign * new
        trend.added[which] = trend.added[which] * kept + new
        if sign < 0 and (time == trend.newest or trend.sums[which] <= trend.added[which] * CANCELLED):
            include(trends.reduced, item)
    trend.newest = max(trend.newest, time)


@inner
def repair_trends(trends: Trends, raters: Timelines, units: Units) -> None:
    """Move T back where the newest rating went, and sum afresh where subtraction left mostly error."""
    for item in members(trends.reduced):
        trend, entries = trends.items[item], in_time_order(raters, item)
        last = step_back(entries, len(entries), TASTES, 1)
        newest = time_of(entries[last].stamp) if len(entries) and entries[last].stamp & TASTES else 0
        for which in range(HALF_LIVES):
            half_life = trends.half_lives[which]
            growth = np.exp2(min(100.0, (trend.newest - newest) / half_life))
            if growth < 1 / CANCELLED and trend.sums[which] > trend.added[which] * CANCELLED:
                trend.sums[which] *= growth
                trend.added[which] *= growth
                continue
            total = 0.0
            for entry in entries:
                if entry.stamp & TASTES:
                    total += liking(units, entry.value) * np.exp2((time_of(entry.stamp) - newest) / half_life)
            trend.sums[which] = trend.added[which] = total
        trend.newest = newest
    empty(trends.reduced)


@inline
def log2_trend(trends: Trends, item: int, which: int) -> float:
    """With T at 1970, which makes it comparable between items."""
    trend = trends.items[item]
    if trend.sums[which] <= 0:
        return NO_TREND
    return np.log2(trend.sums[which]) + trend.newest / trends.half_lives[which]
