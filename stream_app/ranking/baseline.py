"""What every item's popularity and trends are measured against.

It moves in steps, or each rating would change every item's signals.
"""

from math import ceil, log2
from typing import NamedTuple

import numpy as np

from stream_app.model.state import State
from stream_app.model.timelines import time_of
from stream_app.model.trends import BY_THREE, LONG, SHORT
from stream_app.ranking.context import Context, ItemCache

_TICKS_PER_HALF_LIFE = 24
_LEAST_EVIDENCE = 1e-3


class Steps(NamedTuple):
    # T, the latest time of any item's trend, rounded up to a 24th of the short half-life.
    now: float
    # Σ total(i) over all items.
    all_totals: float
    # min(1, Σ trend(i; long_days) over all items / enough_evidence), and less if few people are active.
    # It keeps a few accounts, or a few live ratings after an old import, from pushing aside what is popular.
    evidence: float
    # That sum / 300 − 3, rounded down and kept between 1 and 10: the fans that mean anything at this traffic.
    enough_fans: int = 1


class Baseline(ItemCache):
    steps = Steps(now=-1, all_totals=1, evidence=1)
    _long_trends = np.zeros(0)
    _all_trends = 0.0
    # Some users who were active when that was last looked into.
    _witnesses = np.zeros(0, np.int64)

    def basis(self, context: Context) -> float:
        tick = float(context.state.trends.half_lives[SHORT]) / _TICKS_PER_HALF_LIFE
        return ceil(context.state.trends.times.item(BY_THREE) / tick) * tick

    def update(self, context: Context, items: np.ndarray) -> None:
        state, now = context.state, self.basis(context)
        if len(items) == context.slot_count:
            self._long_trends, self._all_trends = np.zeros(len(items)), 0.0
        trends = state.trends.at(now, items, LONG)
        self._all_trends += float((trends - self._long_trends[items]).sum())
        self._long_trends[items] = trends
        evidence = max(_LEAST_EVIDENCE, self._all_trends / context.settings.blend.enough_evidence)
        all_totals = max(1, state.totals.approval / state.units.span)
        evidence = min(1, _step_above(evidence)) * self._crowd(context, now)
        enough_fans = min(10, max(1, int(self._all_trends / 300 - 3)))
        self.steps = Steps(now, _step_above(all_totals), evidence, enough_fans)

    def _crowd(self, context: Context, now: float) -> float:
        """From 0 to 1, a quarter for each fifth of `enough_people` beyond the first."""
        state, enough = context.state, context.settings.blend.enough_people
        since = now - state.trends.half_lives[LONG]
        if len(active := _active(state, self._witnesses, since)) < enough:
            active = _active(state, np.arange(len(state.users.ids)), since)
        self._witnesses = active[-2 * enough :] if enough else active
        return 1 if len(active) >= enough else max(0, 5 * len(active) // enough - 1) / 4


def _active(state: State, users: np.ndarray, since: float) -> np.ndarray:
    """Those who have rated, marked or chosen anything since then."""
    heads = state.histories.heads[users]
    users, heads = users[heads["length"] > 0], heads[heads["length"] > 0]
    return users[time_of(state.histories.cells["stamp"][heads["start"] + heads["length"] - 1]) > since]


def _step_above(value: float) -> float:
    """The next power of 2^(1/4). The margin keeps rounding error from deciding a value that is on a step."""
    return 2 ** (ceil(4 * log2(value) - 1e-4) / 4)
