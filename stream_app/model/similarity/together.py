"""together(j, i): how often, and how closely, people rate i next to j.

    vote(c, j, i)  = approval(c's rating of i) · d^−decay / sqrt(1 + r / fresh_raters)
    together(j, i) = Σ over j's raters c of their votes, less 3 · min(1, raters / 150)² times the largest one

where i is d ≤ reach places from j in c's history, times `backwards` if i came first, and r counts the newer
raters. So three accounts can put nothing in the row of an item that 150 people have rated.
"""

from typing import NamedTuple

import numpy as np

from stream_app.model.compiling import compiled, helper
from stream_app.model.counting import approval
from stream_app.model.interactions import value_of
from stream_app.model.similarity.measure import Measure, strongest
from stream_app.model.similarity.stale import Stale
from stream_app.model.similarity.touching import Reach
from stream_app.model.state import State
from stream_app.model.timelines import TASTES, Timelines, place_of, tidy, window_start
from stream_app.model.units import Units
from stream_app.model.votes import VOTES, add_vote, take_votes

_LARGE_DRIFT = 0.05


class _Parameters(NamedTuple):
    by_distance: np.ndarray
    backwards: float
    fresh_raters: float
    neighbours: int
    max_raters: int
    max_history: int


class Together(Measure):
    def __init__(self, state: State) -> None:
        settings = state.settings.together
        reach = Reach(TASTES, settings.reach, _LARGE_DRIFT, float(settings.fresh_raters))
        super().__init__(state, Stale(state, reach), ("weight",))
        self._parameters = _Parameters(
            by_distance=np.arange(1.0, settings.reach + 1) ** -settings.decay,
            backwards=float(settings.backwards),
            fresh_raters=float(settings.fresh_raters),
            neighbours=settings.neighbours,
            max_raters=state.settings.max_raters,
            max_history=state.settings.max_history,
        )

    def rows_of(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        state = self.state
        tidy(state.by_item, items)
        sums = state.scratch.zeros(len(state.items.hashes), VOTES)
        links = np.empty(len(items) * self._parameters.neighbours, self.link)
        known = state.by_user, state.by_item, state.lifetimes.is_retired, state.units
        lengths = _fill_rows(*known, self._parameters, sums, items, links)
        return lengths, links[: lengths.sum()]


@compiled
def _fill_rows(
    histories: Timelines,
    raters: Timelines,
    is_retired: np.ndarray,
    units: Units,
    parameters: _Parameters,
    sums: np.ndarray,
    items: np.ndarray,
    links: np.ndarray,
) -> np.ndarray:
    lengths, count = np.empty(len(items), np.int64), 0
    for index in range(len(items)):
        users, places = _newest_raters(histories, raters, items[index], parameters.max_raters)
        others = _sum_around(histories, users, places, units, parameters, sums)
        weights = np.empty(len(others))
        for place in range(len(others)):
            weight = take_votes(sums[others[place]], len(users))
            weights[place] = 0 if is_retired[others[place]] else weight
        row = strongest(others, weights, parameters.neighbours, histories.other_hashes)
        lengths[index] = len(row)
        for place in row:
            links[count].neighbour, links[count].weight = others[place], weights[place]
            count += 1
    return lengths


@helper
def _newest_raters(
    histories: Timelines, raters: Timelines, item: int, limit: int
) -> tuple[np.ndarray, np.ndarray]:
    """The users, newest first, and the place of the item in each one's history."""
    head, count = raters.heads[item], 0
    users, places = np.empty(min(head.length, limit), np.int64), np.empty(min(head.length, limit), np.int64)
    for index in range(head.start + head.length - 1, head.start - 1, -1):
        rater = raters.cells[index]
        if count == limit:
            break
        if rater.stamp & TASTES:
            users[count], places[count] = rater.other, place_of(histories, rater, item)
            count += 1
    return users[:count], places[:count]


@helper
def _sum_around(
    histories: Timelines,
    users: np.ndarray,
    places: np.ndarray,
    units: Units,
    parameters: _Parameters,
    sums: np.ndarray,
) -> np.ndarray:
    """Add up the items around a place in each history. Returns those whose sums are no longer zero."""
    cells, by_distance = histories.cells, parameters.by_distance
    others, count = np.empty(min(2 * len(by_distance) * len(users), len(sums)) + 1, np.int64), 0
    for newer in range(len(users)):
        head = histories.heads[users[newer]]
        start, end = window_start(head, cells, TASTES, parameters.max_history), head.start + head.length
        if places[newer] < start:
            continue
        freshness = 1 / np.sqrt(1 + newer / parameters.fresh_raters)
        for step, stop, weight in ((1, end, freshness), (-1, start - 1, freshness * parameters.backwards)):
            place, distance = places[newer] + step, 0
            while place != stop and distance < len(by_distance):
                entry = cells[place]
                place += step
                if entry.stamp & TASTES:
                    liking = (
                        approval(entry.stamp, value_of(entry.stamp, entry.value, units), units) / units.span
                    )
                    amount, votes = liking * by_distance[distance] * weight, sums[entry.other]
                    others[count] = entry.other
                    count += (votes.total == 0) & (amount > 0)
                    add_vote(votes, amount)
                    distance += 1
    return others[:count]
