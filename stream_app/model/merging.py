"""The merge rule of `changes.py`, for ratings and marks.

A user has three parts on an item: a rating, a mark, and whether they have seen it. Each is an entry in both
the user's history and the item's raters.
"""

import numpy as np

from stream_app.contract import dating
from stream_app.contract.changes import LIKED, RATING, SEEN, UNSEEN, UNWANTED
from stream_app.model.arrays import record
from stream_app.model.compiling import compiled, helper, int64
from stream_app.model.timelines import (
    ANY_ROLE,
    IS_LIKED,
    IS_RATED,
    IS_SEEN,
    IS_UNWANTED,
    KIND_SHIFT,
    NO_VALUE,
    TIME_SHIFT,
    Timelines,
    append,
    is_slow_to_search,
    kind_of,
    locate,
    remove,
    tidy,
    time_of,
)
from stream_app.model.units import Units

# An entry that came into force, with a sign of 1, or that went out of it, with −1.
EFFECT = record(user_slot="u4", item_slot="u4", stamp="i8", value="i4", sign="i4")
# An opinion with this time erases its part.
ERASED = -1

# A stamp and a value.
Entry = tuple[int, int]
_ABSENT = ERASED << TIME_SHIFT
_RATING_PART, _MARK_PART, _SEEN_PART = range(3)
last_moment, covers = helper(dating.last_moment), helper(dating.covers)


@compiled
def merge(
    histories: Timelines,
    raters: Timelines,
    units: Units,
    kept_from: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    times: np.ndarray,
    kinds: np.ndarray,
    ratings: np.ndarray,
) -> tuple[np.ndarray, int]:
    """Merge opinions, for which both timelines have room. Returns the effects, and the ratings gained."""
    effects = np.empty(2 * len(users), EFFECT)
    history_cells, rater_cells, count, gained = histories.cells, raters.cells, 0, 0
    for index in range(len(users)):
        user, item, time, kind = users[index], items[index], times[index], kinds[index]
        if ERASED < time < kept_from[user]:
            continue
        history, its_raters = histories.heads[user], raters.heads[item]
        if history.length <= 4 * its_raters.length:
            old = _parts(history, history_cells, item)
        else:
            old = _parts(its_raters, rater_cells, user)
        new = _merged(old, _part_of(kind), _entry_of(time, kind, ratings[index], units))
        gained += _is_live(new[_RATING_PART][0]) - _is_live(old[_RATING_PART][0])
        for part in range(3):
            if new[part] != old[part]:
                if old[part][0] != _ABSENT and is_slow_to_search(history):
                    tidy(histories, users[index : index + 1])
                if old[part][0] != _ABSENT and is_slow_to_search(its_raters):
                    tidy(raters, items[index : index + 1])
                _replace(history, history_cells, item, old[part], new[part])
                _replace(its_raters, rater_cells, user, old[part], new[part])
        now, before = _in_force(new), _in_force(old)
        for (stamp, value), sign in ((now, 1), (before, -1)):
            if now != before and stamp & ANY_ROLE:
                effect = effects[count]
                effect.user_slot, effect.item_slot, effect.sign = user, item, sign
                effect.stamp, effect.value = stamp, value
                count += 1
    tidy(histories, users)
    return effects[:count], gained


@helper
def _entry_of(time: int, kind: int, rating: float, units: Units) -> Entry:
    """A like stands for the top of the scale, and a mark without a score for the bottom."""
    if time == ERASED:
        return _ABSENT, 0
    stamp = time << TIME_SHIFT | kind << KIND_SHIFT
    if np.isnan(rating):
        return stamp | NO_VALUE, units.high if kind == LIKED else units.low
    return stamp, int(np.floor(rating * units.per_point + 0.5))


@helper
def _part_of(kind: int) -> int:
    if kind == RATING:
        return _RATING_PART
    return _SEEN_PART if kind in (SEEN, UNSEEN) else _MARK_PART


@helper
def _parts(head: np.record, cells: np.ndarray, other: int) -> tuple[Entry, Entry, Entry]:
    rating = mark = seen = (_ABSENT, 0)
    for entry in cells[head.start : head.start + head.length]:
        if entry.other == other:
            part, found = _part_of(kind_of(entry.stamp)), (entry.stamp, int64(entry.value))
            rating = found if part == _RATING_PART else rating
            mark = found if part == _MARK_PART else mark
            seen = found if part == _SEEN_PART else seen
    return rating, mark, seen


@helper
def _merged(old: tuple[Entry, Entry, Entry], part: int, new: Entry) -> tuple[Entry, Entry, Entry]:
    """Set a part unless a newer one is held, and give the one that is then in force its role."""
    held_time = time_of(old[part][0])
    if new[0] != _ABSENT and time_of(new[0]) < held_time:
        if last_moment(time_of(new[0])) < held_time:
            return old
        # The winner of a tie keeps the later date, so that what lost to that date stays beaten.
        new = (held_time << TIME_SHIFT | new[0] & 0xFF, new[1])
    rating, rating_value = new if part == _RATING_PART else old[_RATING_PART]
    mark, mark_value = new if part == _MARK_PART else old[_MARK_PART]
    seen, seen_value = new if part == _SEEN_PART else old[_SEEN_PART]
    rating, mark, seen = rating & ~ANY_ROLE, mark & ~ANY_ROLE, seen & ~ANY_ROLE
    if kind_of(mark) == UNWANTED and covers(time_of(mark), time_of(rating)):
        mark |= IS_UNWANTED
    elif _is_live(rating):
        rating |= IS_RATED
    elif kind_of(mark) == LIKED:
        mark |= IS_LIKED
    elif kind_of(seen) == SEEN:
        seen |= IS_SEEN
    return (rating, rating_value), (mark, mark_value), (seen, seen_value)


@helper
def _is_live(rating: int) -> int:
    return 1 if rating != _ABSENT and not rating & NO_VALUE else 0


@helper
def _in_force(parts: tuple[Entry, Entry, Entry]) -> Entry:
    for entry in parts:
        if entry[0] & ANY_ROLE:
            return entry
    return _ABSENT, 0


@helper
def _replace(head: np.record, cells: np.ndarray, other: int, old: Entry, new: Entry) -> None:
    if old[0] != _ABSENT:
        entry = cells[locate(head, cells, other, old[0])]
        if time_of(old[0]) == time_of(new[0]):
            entry.stamp, entry.value = new
            return
        remove(head, entry)
    if new[0] != _ABSENT:
        append(head, cells, other, new[0], new[1])
