"""URPA's item similarity: equation 3, or equation 2 with `urpa.similarity = "cosine"`.

(3)  sim(j, i) = Σ dev(c, j) dev(c, i) / sqrt(Σ dev(c, j)² · Σ dev(c, i)²)    over co-raters c
(2)  sim(j, i) = Σ r(c, j) r(c, i) / (|j| · |i|)                              |j| over all of j's ratings
   trust(j, i) = co-raters / (co-raters + shrinkage)
"""

from typing import TYPE_CHECKING

import numpy as np

from stream_app.model.compiler import compiled, fetch_cell, first, inline, inner
from stream_app.model.lists import Lists, cells
from stream_app.model.native import column, record
from stream_app.model.settings import UrpaSettings
from stream_app.model.similarity.measure import Measure, strongest
from stream_app.model.similarity.stale import WHOLE_HISTORY, Stale
from stream_app.model.timelines import SCORES, Timelines, in_time_order, place_after, time_of, window_start
from stream_app.model.values import mean_rating

if TYPE_CHECKING:
    from stream_app.model.model import Model


class UrpaRows(Lists):
    """A link's `weight` is sim, and its strength is that times its trust."""

    like: np.ndarray = column(record(item="u4", weight="f4", trust="f4"))


class Urpa(Measure):
    """A rating moves its user's mean, and so touches the row of every item in their history."""

    rows: UrpaRows
    is_cosine: int
    shrinkage: float
    keeps_negative: int
    alike: np.ndarray = column("u4")
    sums: np.ndarray = column(record(products="f8", own_squares="f8", other_squares="f8", raters="f8"))

    def __init__(self, settings: UrpaSettings, as_printed: bool = False) -> None:
        is_cosine = settings.similarity == "cosine"
        super().__init__(UrpaRows(), Stale(SCORES, WHOLE_HISTORY, is_cosine), settings.neighbours)
        self.is_cosine = is_cosine
        self.shrinkage = 0 if as_printed else settings.shrinkage
        self.keeps_negative = as_printed

    def fit(self, users: int, items: int) -> None:
        super().fit(users, items)
        self.reserve(items + 1, "sums", "alike")

    def fill_rows(self, model: "Model", items: np.ndarray, lengths: np.ndarray, links: np.ndarray) -> int:
        return _fill_rows(self, model, items, lengths, links)


@compiled
def _fill_rows(urpa: Urpa, model: "Model", items: np.ndarray, lengths: np.ndarray, links: np.ndarray) -> int:
    all_sums, strengths, count = urpa.sums, urpa.strengths, 0
    for index in range(len(items)):
        item = items[index]
        met = _sum_over_raters(urpa, model, item)
        all_sums[item].products = 0
        alike = _alike(urpa, met)
        for place in range(len(alike)):
            similarity, trust = _similarity_and_trust(urpa, model, item, alike[place])
            strengths[place] = similarity * trust
        row = strongest(urpa.best, urpa.bands, alike, strengths, model.items.hashes)
        lengths[index] = len(row)
        for entry in row:
            link = links[count]
            link.item = entry.item
            link.weight, link.trust = _similarity_and_trust(urpa, model, item, entry.item)
            count += 1
        for other in met:
            sums = all_sums[other]
            sums.products = sums.own_squares = sums.other_squares = sums.raters = 0
    return count


@inner
def _alike(urpa: Urpa, met: np.ndarray) -> np.ndarray:
    """Those of the items met that a row may hold."""
    all_sums, alike, keeps_negative, count = urpa.sums, urpa.alike, urpa.keeps_negative, 0
    for other in met:
        alike[np.uint64(count)] = other
        count += (all_sums[other].products > 0) | keeps_negative
    return first(alike, count)


@inline
def _similarity_and_trust(urpa: Urpa, model: "Model", item: int, other: int) -> tuple[float, float]:
    sums = urpa.sums[other]
    if urpa.is_cosine:
        squares = model.items.sums[item].squares * model.items.sums[other].squares * model.units.per_point**4
    else:
        squares = sums.own_squares * sums.other_squares
    similarity = sums.products / np.sqrt(squares) if squares > 0 else 0.0
    return similarity, sums.raters / (sums.raters + urpa.shrinkage)


@inner
def _sum_over_raters(urpa: Urpa, model: "Model", item: int) -> np.ndarray:
    """Returns the items that share a rater with this one."""
    all_sums, met, count, histories = urpa.sums, urpa.met, 0, model.histories
    raters = in_time_order(model.raters, item)
    for index in range(window_start(model.raters, item, SCORES), len(raters)):
        rater = raters[index]
        if index + 2 < len(raters):
            fetch_cell(histories.heads, raters[index + 2].other)
            fetch_cell(model.users.sums, raters[index + 2].other)
            if raters[index + 1].stamp & SCORES:
                _fetch_window(histories, raters[index + 1].other)
        if not rater.stamp & SCORES:
            continue
        user = rater.other
        history = in_time_order(histories, user)
        start = window_start(histories, user, SCORES)
        if start > 0 and place_after(histories, user, time_of(rater.stamp), item) <= start:
            continue
        centre = 0.0 if urpa.is_cosine else mean_rating(model.units, model.users.sums[user])
        own = rater.value - centre
        for place in range(start, len(history)):
            entry = history[np.uint64(place)]
            if entry.stamp & SCORES:
                other, deviation = np.uint32(entry.other), entry.value - centre
                sums = all_sums[other]
                is_new = sums.raters == 0
                sums.products += own * deviation
                sums.own_squares += own * own
                sums.other_squares += deviation * deviation
                sums.raters += 1
                met[np.uint64(count)] = other
                count += is_new
    return first(met, count)


@inline
def _fetch_window(histories: Timelines, user: int) -> None:
    """Only its start: the processor reads ahead by itself once it is under way."""
    history = cells(histories, user)
    start = max(0, len(history) - histories.window)
    for place in range(start, min(start + 128, len(history)), 4):
        fetch_cell(history, place)
