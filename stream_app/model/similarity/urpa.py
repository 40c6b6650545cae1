"""URPA's item similarity: equation 3 of its paper, or equation 2 with `urpa.similarity = "cosine"`.

(2)  sim(j, i) = Σ r(c, j) r(c, i) / (|j| · |i|)                              |j| over all of j's ratings
(3)  sim(j, i) = Σ dev(c, j) dev(c, i) / sqrt(Σ dev(c, j)² · Σ dev(c, i)²)    over co-raters c

Here dev(c, j) = r(c, j) − mean(c). Equation 1, the rating matrix, is the model's histories and raters.
A row holds the top-N neighbours of section 3.2, by sim · trust. The paper has no trust:

   trust(j, i) = co-raters / (co-raters + shrinkage)
"""

from typing import NamedTuple

import numpy as np

from stream_app.model.arrays import record
from stream_app.model.compiling import compiled, helper, int64
from stream_app.model.lists import Lists
from stream_app.model.similarity.measure import Measure, strongest
from stream_app.model.similarity.stale import Stale
from stream_app.model.similarity.touching import WHOLE_HISTORY, Reach
from stream_app.model.state import State
from stream_app.model.timelines import SCORES, Timelines, place_after, tidy, time_of, window_start
from stream_app.model.units import Units

_SUMS = record(products="f8", own_squares="f8", other_squares="f8", co_raters="f8")
# These rows cost several times as much as `together` rows, and do not follow what is new.
_LARGE_DRIFT = 0.15


class _Parameters(NamedTuple):
    is_cosine: bool
    keeps_negative: bool
    shrinkage: float
    neighbours: int
    max_raters: int
    max_history: int


class Urpa(Measure):
    """A rating moves its user's mean, and so touches the row of every item in their history.

    `as_printed` keeps negative similarities, and trusts them all in full.
    """

    def __init__(self, state: State, as_printed: bool = False) -> None:
        settings = state.settings.urpa
        is_cosine = settings.similarity == "cosine"
        super().__init__(
            state, Stale(state, Reach(SCORES, WHOLE_HISTORY, _LARGE_DRIFT), is_cosine), ("sim", "trust")
        )
        self._parameters = _Parameters(
            is_cosine=is_cosine,
            keeps_negative=as_printed,
            shrinkage=0.0 if as_printed else float(settings.shrinkage),
            neighbours=settings.neighbours,
            max_raters=state.settings.max_raters,
            max_history=state.settings.max_history,
        )
        self._transposed: Lists | None = None

    def rows_of(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        state = self.state
        tidy(state.by_item, items)
        sums = state.scratch.zeros(len(state.items.hashes), _SUMS)
        links = np.empty(len(items) * self._parameters.neighbours, self.link)
        known = state.by_user, state.by_item, state.users.sums, state.items.sums, state.lifetimes.is_retired
        lengths = _fill_rows(*known, state.units, self._parameters, sums, items, links)
        return lengths, links[: lengths.sum()]

    def put(self, items: np.ndarray, lengths: np.ndarray, links: np.ndarray) -> None:
        super().put(items, lengths, links)
        self._transposed = None

    @property
    def transposed(self) -> Lists:
        """For each item, links to the items in whose rows it is."""
        items = np.arange(len(self.state.items.hashes))
        if self._transposed is None:
            lengths, links = self.rows.gather(items)
            neighbours, links["neighbour"] = links["neighbour"].copy(), items.repeat(lengths)
            self._transposed = Lists(self.link)
            self._transposed.fit(len(items))
            by_neighbour = links.take(neighbours.argsort(kind="stable"))
            self._transposed.assign(items, np.bincount(neighbours, minlength=len(items)), by_neighbour)
        self._transposed.fit(len(items))
        return self._transposed


@compiled
def _fill_rows(
    histories: Timelines,
    raters: Timelines,
    user_sums: np.ndarray,
    item_sums: np.ndarray,
    is_retired: np.ndarray,
    units: Units,
    parameters: _Parameters,
    all_sums: np.ndarray,
    items: np.ndarray,
    links: np.ndarray,
) -> np.ndarray:
    lengths, count = np.empty(len(items), np.int64), 0
    for index in range(len(items)):
        item = items[index]
        others = _sum_over_raters(histories, raters, user_sums, units, parameters, all_sums, item)
        sims, trusts, strengths = np.empty(len(others)), np.empty(len(others)), np.empty(len(others))
        kept = 0
        for other in others:
            sums = all_sums[other]
            if parameters.is_cosine:  # (2)
                squares = item_sums[item].score_squares * item_sums[other].score_squares * units.per_point**4
            else:  # (3)
                squares = sums.own_squares * sums.other_squares
            is_neighbour = other != item and not is_retired[other]
            if is_neighbour and squares > 0 and (sums.products > 0 or parameters.keeps_negative):
                others[kept], sims[kept] = other, sums.products / np.sqrt(squares)
                trusts[kept] = sums.co_raters / (sums.co_raters + parameters.shrinkage)
                strengths[kept] = sims[kept] * trusts[kept]
                kept += 1
            sums.products = sums.own_squares = sums.other_squares = sums.co_raters = 0
        row = strongest(others[:kept], strengths[:kept], parameters.neighbours, histories.other_hashes)
        lengths[index] = len(row)
        for place in row:
            link = links[count]
            link.neighbour, link.sim, link.trust = others[place], sims[place], trusts[place]
            count += 1
    return lengths


@helper
def _sum_over_raters(
    histories: Timelines,
    raters: Timelines,
    user_sums: np.ndarray,
    units: Units,
    parameters: _Parameters,
    all_sums: np.ndarray,
    item: int,
) -> np.ndarray:
    """The sums of equations 2 and 3, for j = `item` and every i. Returns the items i that have a co-rater."""
    others, count, cells, head = np.empty(len(all_sums) + 1, np.int64), 0, histories.cells, raters.heads[item]
    oldest = window_start(head, raters.cells, SCORES, parameters.max_raters)
    for rater in raters.cells[oldest : head.start + head.length]:
        if not rater.stamp & SCORES:
            continue
        history, user = histories.heads[rater.other], user_sums[rater.other]
        start = window_start(history, cells, SCORES, parameters.max_history)
        if start > history.start:
            own_place = place_after(histories, int64(rater.other), time_of(rater.stamp), item) - 1
            if own_place < start:
                continue
        mean = user.rating_total / user.ratings if user.ratings else (units.low + units.high) / 2
        centre = 0.0 if parameters.is_cosine else mean
        own_deviation = rater.value - centre
        for entry in cells[start : history.start + history.length]:
            if entry.stamp & SCORES:
                sums, deviation = all_sums[entry.other], entry.value - centre
                others[count] = entry.other
                count += sums.co_raters == 0
                sums.products += own_deviation * deviation
                sums.own_squares += own_deviation * own_deviation
                sums.other_squares += deviation * deviation
                sums.co_raters += 1
    return others[:count]
