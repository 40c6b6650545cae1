"""trend(i; h) = Σ over i's tastes of liking · 2^((time − T) / h), for a short and a long half-life h.

Each item's sums are held with T at its own newest rating, so that none of them overflows or fades to zero.
"""

import numpy as np

from stream_app.contract.dating import DAY
from stream_app.model.arrays import grown, record
from stream_app.model.compiling import compiled, int64
from stream_app.model.interactions import value_of
from stream_app.model.lists import Lists, cells_of
from stream_app.model.settings import TrendSettings
from stream_app.model.timelines import TASTES, time_of
from stream_app.model.units import Units

SHORT, LONG = range(2)
# A sum that subtraction has cut to this share of what went into it has lost too many digits.
_CANCELLED = 1e-4


class Trends:
    def __init__(self, settings: TrendSettings) -> None:
        self.half_lives = DAY * np.array([settings.short_days, settings.long_days], np.float64)
        # The time of anyone's newest rating.
        self.newest = 0
        self._items = np.zeros(0, record(newest="i8", sums=("f8", 2), added=("f8", 2), is_spoilt="i8"))

    def fit(self, items: int) -> None:
        self._items = grown(self._items, items)

    def learn(self, effects: np.ndarray, raters: Lists, units: Units) -> None:
        newest = _add_effects(self._items, self.half_lives, effects, units, self.newest)
        moved = _sum_spoilt_afresh(self._items, self.half_lives, effects, units, raters.heads, raters.cells)
        # Only if the newest rating of all has gone must every item be read.
        self.newest = newest if moved < newest else int(self._items["newest"].max(initial=0))

    def at(self, time: float, items: np.ndarray, which: int) -> np.ndarray:
        """The items' SHORT or LONG trends, with T at a time that is not before `newest`."""
        trends = self._items.take(items)
        return trends["sums"][:, which] * np.exp2((trends["newest"] - time) / self.half_lives[which])

    def log2_at_1970(self, items: np.ndarray, which: int) -> np.ndarray:
        """With T held still, an item's value changes only with its own ratings. No trend is far below 0."""
        trends = self._items.take(items)
        sums = trends["sums"][:, which]
        logs = np.log2(np.maximum(sums, 1e-300)) + trends["newest"] / self.half_lives[which]
        return np.where(sums > 0, logs, -1e6)


@compiled
def _add_effects(
    trends: np.ndarray, half_lives: np.ndarray, effects: np.ndarray, units: Units, newest: int
) -> int:
    """Returns the newest time so far."""
    for effect in effects:
        if effect.stamp & TASTES:
            trend, time = trends[effect.item_slot], time_of(effect.stamp)
            liking = (int64(effect.value) - units.low) / units.span
            for which in (SHORT, LONG):
                fading = np.exp2(-abs(time - trend.newest) / half_lives[which])
                kept, new = (fading, liking) if time > trend.newest else (1.0, liking * fading)
                trend.sums[which] = trend.sums[which] * kept + effect.sign * new
                trend.added[which] = trend.added[which] * kept + new
                is_cancelled = trend.sums[which] <= trend.added[which] * _CANCELLED
                trend.is_spoilt |= effect.sign < 0 and (time == trend.newest or is_cancelled)
            trend.newest, newest = max(trend.newest, time), max(newest, time)
    return newest


@compiled
def _sum_spoilt_afresh(
    trends: np.ndarray,
    half_lives: np.ndarray,
    effects: np.ndarray,
    units: Units,
    heads: np.ndarray,
    raters: np.ndarray,
) -> int:
    """For items that lost their newest rating or most of a sum. Returns the latest T that was moved back."""
    moved_from = -1
    for effect in effects:
        trend = trends[effect.item_slot]
        if trend.is_spoilt:
            entries, newest = cells_of(heads, raters, effect.item_slot), 0
            for entry in entries:
                newest = max(newest, time_of(entry.stamp)) if entry.stamp & TASTES else newest
            for which in (SHORT, LONG):
                total = 0.0
                for entry in entries:
                    if entry.stamp & TASTES:
                        liking = (value_of(entry.stamp, entry.value, units) - units.low) / units.span
                        total += liking * np.exp2((time_of(entry.stamp) - newest) / half_lives[which])
                trend.sums[which] = trend.added[which] = total
            moved_from = max(moved_from, trend.newest) if newest < trend.newest else moved_from
            trend.newest, trend.is_spoilt = newest, 0
    return moved_from
