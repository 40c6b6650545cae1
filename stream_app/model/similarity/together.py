"""together(j, i): how often, and how closely, people rate i next to j.

    together(j, i) = Σ over j's raters of liking(their rating of i) · d^−decay / sqrt(1 + r / fresh_raters)

where i is d ≤ reach places from j in their history, times `backwards` if i came first, and r counts
the newer raters.
"""

from typing import TYPE_CHECKING

import numpy as np

from stream_app.model.best import in_order, offer, restart
from stream_app.model.compiler import compiled, first, inner
from stream_app.model.lists import Lists
from stream_app.model.native import column, record
from stream_app.model.settings import TogetherSettings
from stream_app.model.similarity.measure import ROUNDING, Measure
from stream_app.model.similarity.stale import Stale
from stream_app.model.timelines import TASTES, in_time_order, place_after, time_of, window_start
from stream_app.model.values import liking

if TYPE_CHECKING:
    from stream_app.model.model import Model


class TogetherRows(Lists):
    like: np.ndarray = column(record(item="u4", weight="f4"))


class Together(Measure):
    rows: TogetherRows
    by_distance: np.ndarray = column("f8")
    backwards: float
    fresh_raters: float
    sums: np.ndarray = column("f8")

    def __init__(self, settings: TogetherSettings) -> None:
        super().__init__(TogetherRows(), Stale(TASTES, settings.reach), settings.neighbours)
        self.by_distance = np.arange(1.0, settings.reach + 1) ** -settings.decay
        self.backwards, self.fresh_raters = settings.backwards, settings.fresh_raters

    def fit(self, users: int, items: int) -> None:
        super().fit(users, items)
        self.reserve(items, "sums")

    def fill_rows(self, model: "Model", items: np.ndarray, lengths: np.ndarray, links: np.ndarray) -> int:
        return _fill_rows(self, model, items, lengths, links)


@compiled
def _fill_rows(
    together: Together, model: "Model", items: np.ndarray, lengths: np.ndarray, links: np.ndarray
) -> int:
    best, count = together.best, 0
    for index in range(len(items)):
        restart(best, together.neighbours)
        for other in _sum_over_raters(together, model, items[index]):
            weight = np.rint(together.sums[other] * ROUNDING) / ROUNDING
            together.sums[other] = 0
            if weight >= best.bar and weight > 0:
                offer(best, other, weight, 0.0, model.items.hashes[other])
        lengths[index] = best.count
        for entry in in_order(best):
            links[count].item, links[count].weight = entry.item, entry.score
            count += 1
    return count


@inner
def _sum_over_raters(together: Together, model: "Model", item: int) -> np.ndarray:
    """Returns the items whose sums are not zero."""
    sums, met, count = together.sums, together.met, 0
    histories, by_distance = model.histories, together.by_distance
    raters, newer = in_time_order(model.raters, item), 0
    for index in range(len(raters) - 1, window_start(model.raters, item, TASTES) - 1, -1):
        if not raters[index].stamp & TASTES:
            continue
        user, freshness = raters[index].other, 1 / np.sqrt(1 + newer / together.fresh_raters)
        newer += 1
        history = in_time_order(histories, user)
        start = window_start(histories, user, TASTES)
        own_place = place_after(histories, user, time_of(raters[index].stamp), item) - 1
        while history[own_place].stamp != raters[index].stamp:
            own_place -= 1
        if own_place < start:
            continue
        later, earlier = (1, len(history), freshness), (-1, start - 1, freshness * together.backwards)
        for step, end, weight in (later, earlier):
            place, distance = own_place + step, 0
            while place != end and distance < len(by_distance):
                entry = history[place]
                place += step
                if entry.stamp & TASTES:
                    amount = liking(model.units, entry.value) * by_distance[distance] * weight
                    distance += 1
                    met[count] = entry.other
                    count += (sums[entry.other] == 0) & (amount > 0)
                    sums[entry.other] += amount
    return first(met, count)
