"""together(j, i): how often, and how closely, people rate i next to j.

    together(j, i) = Σ over j's raters of liking(their rating of i) · d^−decay / sqrt(1 + r / fresh_raters)

where i is d ≤ reach places from j in their history, times `backwards` if i came first, and r counts
the newer raters.
"""

from typing import TYPE_CHECKING

import numpy as np

from stream_app.model.compiler import compiled, fetch_cell, first, inner
from stream_app.model.lists import Lists, cells
from stream_app.model.native import column, record
from stream_app.model.settings import TogetherSettings
from stream_app.model.similarity.measure import Measure, strongest
from stream_app.model.similarity.stale import Stale
from stream_app.model.timelines import TASTES, Timelines, in_time_order, narrow, time_of, window_start
from stream_app.model.values import liking

if TYPE_CHECKING:
    from stream_app.model.model import Model

_SEARCHES_AT_ONCE = 32


class TogetherRows(Lists):
    like: np.ndarray = column(record(item="u4", weight="f4"))


class Together(Measure):
    rows: TogetherRows
    by_distance: np.ndarray = column("f8")
    backwards: float
    fresh_raters: float
    sums: np.ndarray = column("f8")
    searches: np.ndarray = column(record(user="i8", stamp="i8", low="i8", high="i8"))

    def __init__(self, settings: TogetherSettings) -> None:
        super().__init__(TogetherRows(), Stale(TASTES, settings.reach), settings.neighbours)
        self.by_distance = np.arange(1.0, settings.reach + 1) ** -settings.decay
        self.backwards, self.fresh_raters = settings.backwards, settings.fresh_raters
        self.reserve(_SEARCHES_AT_ONCE, "searches")

    def fit(self, users: int, items: int) -> None:
        super().fit(users, items)
        self.reserve(items, "sums")

    def fill_rows(self, model: "Model", items: np.ndarray, lengths: np.ndarray, links: np.ndarray) -> int:
        return _fill_rows(self, model, items, lengths, links)


@compiled
def _fill_rows(
    together: Together, model: "Model", items: np.ndarray, lengths: np.ndarray, links: np.ndarray
) -> int:
    sums, strengths, count = together.sums, together.strengths, 0
    for index in range(len(items)):
        met = _sum_over_raters(together, model, items[index])
        for place in range(len(met)):
            strengths[place], sums[met[place]] = sums[met[place]], 0
        row = strongest(together.best, together.bands, met, strengths, model.items.hashes)
        lengths[index] = len(row)
        for entry in row:
            links[count].item, links[count].weight = entry.item, entry.score
            count += 1
    return count


@inner
def _sum_over_raters(together: Together, model: "Model", item: int) -> np.ndarray:
    """Returns the items whose sums are not zero."""
    raters, searches = in_time_order(model.raters, item), together.searches
    oldest, size, newer, count = window_start(model.raters, item, TASTES), 0, 0, 0
    for index in range(len(raters) - 1, oldest - 1, -1):
        if raters[index].stamp & TASTES:
            searches[size].user, searches[size].stamp = raters[index].other, raters[index].stamp
            fetch_cell(model.histories.heads, raters[index].other)
            size += 1
        if size == len(searches) or index == oldest:
            _find_in_histories(model.histories, item, first(searches, size))
            for search in first(searches, size):
                count = _add_rater(
                    together, model, search, 1 / np.sqrt(1 + newer / together.fresh_raters), count
                )
                newer += 1
            size = 0
    return first(together.met, count)


@inner
def _find_in_histories(histories: Timelines, item: int, searches: np.ndarray) -> None:
    """Binary searches that take turns, so that each one's wait for memory passes while the others work."""
    for search in searches:
        history = in_time_order(histories, search.user)
        search.low, search.high = 0, len(history)
        fetch_cell(history, len(history) >> 1)
    is_done = False
    while not is_done:
        is_done = True
        for search in searches:
            if search.low < search.high:
                low, high = narrow(
                    histories, search.user, time_of(search.stamp), item, search.low, search.high
                )
                search.low, search.high, is_done = low, high, False
                fetch_cell(cells(histories, search.user), (low + high) >> 1)
    for search in searches:
        for offset in (-10, -6, 3, 7):
            fetch_cell(cells(histories, search.user), search.low + offset)


@inner
def _add_rater(together: Together, model: "Model", search: np.record, freshness: float, count: int) -> int:
    """Add the items around the row's own in one history, and return how many items have been met."""
    sums, met, by_distance = together.sums, together.met, together.by_distance
    history, start = cells(model.histories, search.user), window_start(model.histories, search.user, TASTES)
    own_place = search.low - 1
    while history[own_place].stamp != search.stamp:
        own_place -= 1
    if own_place < start:
        return count
    later, earlier = (1, len(history), freshness), (-1, start - 1, freshness * together.backwards)
    for step, end, weight in (later, earlier):
        place, distance = own_place + step, 0
        while place != end and distance < len(by_distance):
            entry = history[np.uint64(place)]
            place += step
            if entry.stamp & TASTES:
                other, amount = (
                    np.uint32(entry.other),
                    liking(model.units, entry.value) * by_distance[distance] * weight,
                )
                is_new = (sums[other] == 0) & (amount > 0)
                sums[other] += amount
                met[np.uint64(count)] = other
                count, distance = count + is_new, distance + 1
    return count
