"""trend(i; h) = Σ over i's fans of approval · 2^((time − T) / h), for four half-lives h.

A fan is someone whose rating is not poor. No fan counts as later than the item's third newest, so one or two
accounts cannot start a trend, nor move T. Each item's sums are held with T at that time of its own, so that
none of them overflows or fades to zero.
"""

import numpy as np

from stream_app.contract.dating import DAY
from stream_app.model.arrays import grown, record
from stream_app.model.compiling import compiled, helper, int64
from stream_app.model.counting import approval
from stream_app.model.interactions import value_of
from stream_app.model.lists import Lists, cells_of
from stream_app.model.settings import TrendSettings
from stream_app.model.timelines import time_of
from stream_app.model.units import Units

# The settings give the short and the long half-life. The others are a 24th and four times as much.
SHORT, LONG, SHORTEST, LONGEST = range(_HALF_LIVES := 4)
# The two ways to date a trend: by its newest fan, or by the third newest.
BY_ONE, BY_THREE = range(2)
# One to spare, since a fan who comes back is added before their earlier visit is taken away.
_NEWEST = 4

_FANS = record(
    # The newest, newest first.
    count="i8", times=("i8", _NEWEST), weights=("f8", _NEWEST),
    # The others, none later than `older_at`, as sums with T there.
    older_count="i8", older_at="i8", older=("f8", _HALF_LIVES), is_spoilt="i8",
)  # fmt: skip
_TREND = record(time="i8", sums=("f8", _HALF_LIVES))


class Trends:
    def __init__(self, settings: TrendSettings) -> None:
        short, long = settings.short_days, settings.long_days
        self.half_lives = DAY * np.array([short, long, short / 24, 4 * long], np.float64)
        self._fans, self._trends = np.zeros(0, _FANS), np.zeros((0, 2), _TREND)
        # T, for each way of dating: the latest time of any item's trend.
        self.times = np.zeros(2, np.int64)

    @property
    def newest(self) -> int:
        """The time of the newest fan of anything."""
        return self.times.item(BY_ONE)

    def fit(self, items: int) -> None:
        self._fans, self._trends = grown(self._fans, items), grown(self._trends, items)

    def learn(self, effects: np.ndarray, raters: Lists, units: Units) -> None:
        _add_effects(self._fans, self.half_lives, effects, units)
        self._update(effects["item_slot"].astype(np.int64), raters, units)

    def count_afresh(self, raters: Lists, units: Units) -> None:
        self._fans["is_spoilt"] = True
        self._update(raters.heads["length"].nonzero()[0], raters, units)
        self._fans["is_spoilt"] = False

    def _update(self, items: np.ndarray, raters: Lists, units: Units) -> None:
        _count_spoilt(self._fans, self.half_lives, items, units, raters.heads, raters.cells)
        # Only if the latest of all has gone back must every item be read.
        if _date_trends(self._fans, self._trends, self.half_lives, items, self.times):
            self.times = self._trends["time"].max(axis=0)

    def at(self, time: float, items: np.ndarray, which: int) -> np.ndarray:
        """The items' trends BY_THREE for one half-life, with T at a time that is not before theirs."""
        trends = self._trends[items, BY_THREE]
        return trends["sums"][:, which] * np.exp2((trends["time"] - time) / self.half_lives[which])

    def log2_at_1970(self, items: np.ndarray, dating: int, which: int = SHORT) -> np.ndarray:
        """Of a trend, which then changes only with the item's own fans. None is far below 0."""
        trends = self._trends[items, dating]
        sums = trends["sums"][:, which]
        logs = np.log2(np.maximum(sums, 1e-300)) + trends["time"] / self.half_lives[which]
        return np.where(sums > 0, logs, -1e6)


@compiled
def _add_effects(all_fans: np.ndarray, half_lives: np.ndarray, effects: np.ndarray, units: Units) -> None:
    for effect in effects:
        fans, weight = (
            all_fans[effect.item_slot],
            approval(effect.stamp, int64(effect.value), units) / units.span,
        )
        if weight > 0 and not fans.is_spoilt:
            if effect.sign > 0:
                _add(fans, half_lives, time_of(effect.stamp), weight)
            else:
                _take_away(fans, half_lives, time_of(effect.stamp), weight)


@compiled
def _count_spoilt(
    all_fans: np.ndarray,
    half_lives: np.ndarray,
    items: np.ndarray,
    units: Units,
    heads: np.ndarray,
    raters: np.ndarray,
) -> None:
    """An item that has lost its newest fans is counted afresh."""
    for item in items:
        fans = all_fans[item]
        if fans.is_spoilt:
            fans.count = fans.older_count = fans.is_spoilt = 0
            for entry in cells_of(heads, raters, item):
                weight = approval(entry.stamp, value_of(entry.stamp, entry.value, units), units) / units.span
                if weight > 0:
                    _add(fans, half_lives, time_of(entry.stamp), weight)


@helper
def _add(fans: np.record, half_lives: np.ndarray, time: int, weight: float) -> None:
    if fans.older_count == 0 or time >= fans.older_at:
        # It sinks to its place among the newest, and pushes the last of them out.
        for place in range(fans.count):
            if time > fans.times[place]:
                time, fans.times[place] = fans.times[place], time
                weight, fans.weights[place] = fans.weights[place], weight
        if fans.count < _NEWEST:
            fans.times[fans.count], fans.weights[fans.count] = time, weight
            fans.count += 1
            return
    is_first = fans.older_count == 0
    for which in range(_HALF_LIVES):
        fading = 0.0 if is_first else np.exp2(-abs(time - fans.older_at) / half_lives[which])
        kept, new = (fading, weight) if is_first or time > fans.older_at else (1.0, weight * fading)
        fans.older[which] = fans.older[which] * kept + new
    fans.older_at = time if is_first else max(time, fans.older_at)
    fans.older_count += 1


@helper
def _take_away(fans: np.record, half_lives: np.ndarray, time: int, weight: float) -> None:
    for place in range(fans.count):
        if fans.times[place] == time and fans.weights[place] == weight:
            fans.count -= 1
            for later in range(place, fans.count):
                fans.times[later], fans.weights[later] = fans.times[later + 1], fans.weights[later + 1]
            fans.is_spoilt = fans.count < 3 and fans.older_count > 0
            return
    fans.older_count -= 1
    for which in range(_HALF_LIVES):
        fans.older[which] -= weight * np.exp2((time - fans.older_at) / half_lives[which])


@compiled
def _date_trends(
    all_fans: np.ndarray, trends: np.ndarray, half_lives: np.ndarray, items: np.ndarray, latest: np.ndarray
) -> bool:
    """Bring the items' trends, and `latest`, up to date. True if that may have fallen."""
    has_fallen = False
    for item in items:
        fans = all_fans[item]
        for dating, place in ((BY_ONE, 0), (BY_THREE, 2)):
            trend, time = trends[item, dating], fans.times[place] if place < fans.count else 0
            has_fallen |= time < trend.time == latest[dating]
            trend.time, latest[dating] = time, max(time, latest[dating])
            for which in range(_HALF_LIVES):
                total = 0.0
                if place < fans.count:
                    for each in range(fans.count):
                        ago = max(0, time - fans.times[each])
                        total += fans.weights[each] * (np.exp2(-ago / half_lives[which]) if ago else 1.0)
                    if fans.older_count:
                        total += max(0.0, fans.older[which]) * np.exp2(
                            (fans.older_at - time) / half_lives[which]
                        )
                trend.sums[which] = total
    return has_fallen
