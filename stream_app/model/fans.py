"""An item's fans: when the first came, and what else they like, as in `ranking/signals/fans.py`."""

import numpy as np

from stream_app.model.compiling import compiled, helper, int64
from stream_app.model.counting import approval
from stream_app.model.interactions import value_of
from stream_app.model.state import State
from stream_app.model.timelines import TASTES, Timelines, tidy, time_of, window_start
from stream_app.model.units import Units
from stream_app.model.votes import VOTES, add_vote, take_votes


def shared_fans(
    state: State, seed: int, most_fans: int, window: int
) -> tuple[np.ndarray, np.ndarray, int, int]:
    """The items that an even sample of the seed's newest fans have liked of late, and each one's votes.

    Then the number of those fans, and of all their likes.
    """
    tidy(state.by_item, np.array([seed]))
    raters = min(int(state.items.sums["tastes"][seed]), state.settings.max_raters)
    sums = state.scratch.zeros(len(state.items.hashes), VOTES)
    return _count(
        state.by_user,
        state.by_item,
        state.units,
        sums,
        seed,
        raters,
        state.settings.max_raters,
        most_fans,
        window,
    )


@helper
def _is_fan(entry: np.record, units: Units) -> bool:
    return approval(entry.stamp, value_of(entry.stamp, entry.value, units), units) > 0


@compiled
def first_fan_times(raters: Timelines, units: Units, items: np.ndarray) -> np.ndarray:
    """−1 for an item that has no fan. The raters need not be tidy."""
    times = np.full(len(items), -1)
    for index in range(len(items)):
        head = raters.heads[items[index]]
        place, tail = head.start, head.start + head.ordered
        while place < head.start + head.length:
            entry = raters.cells[place]
            place += 1
            if _is_fan(entry, units) and not 0 <= times[index] <= time_of(entry.stamp):
                times[index], place = time_of(entry.stamp), max(place, tail)
    return times


@compiled
def _count(
    histories: Timelines,
    raters: Timelines,
    units: Units,
    sums: np.ndarray,
    seed: int,
    raters_count: int,
    max_raters: int,
    most_fans: int,
    window: int,
) -> tuple[np.ndarray, np.ndarray, int, int]:
    cells, head = histories.cells, raters.heads[seed]
    all_fans, fan_count = np.empty(min(head.length, max_raters), np.int64), 0
    for place in range(head.start + head.length - 1, head.start - 1, -1):
        if fan_count == max_raters:
            break
        all_fans[fan_count] = raters.cells[place].other
        fan_count += _is_fan(raters.cells[place], units)
    fans, count, likes = min(fan_count, most_fans), 0, 0
    items = np.empty(min(len(sums), fans * window) + 1, np.int64)
    for number in range(fans):
        history = histories.heads[all_fans[number * fan_count // fans]]
        for entry in cells[window_start(history, cells, TASTES, window) : history.start + history.length]:
            if entry.other != seed and _is_fan(entry, units):
                items[count] = entry.other
                count, likes = count + int64(sums[entry.other].total == 0), likes + 1
                add_vote(sums[entry.other], 1.0)
    votes = np.empty(count)
    for place in range(count):
        votes[place] = take_votes(sums[items[place]], raters_count)
    return items[:count], votes, fans, likes
