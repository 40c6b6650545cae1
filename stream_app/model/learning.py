"""The merge rule for ratings and marks, and the sums that follow from it."""

from typing import TYPE_CHECKING

import numpy as np

from stream_app import changes, dating
from stream_app.model.compiler import compiled, fetch_cell, inline, inner
from stream_app.model.items import is_known, journal
from stream_app.model.lists import cells, set_capacity
from stream_app.model.similarity.stale import note_change
from stream_app.model.timelines import (
    ABSENT,
    LIKED,
    NO_VALUE,
    RATED,
    ROLE,
    SCORES,
    SEEN,
    TASTES,
    UNWANTED,
    add,
    in_time_order,
    kind_of,
    rewrite,
    stamp_of,
    time_of,
)
from stream_app.model.trends import add_to_trends, repair_trends
from stream_app.model.values import in_units, liking

if TYPE_CHECKING:
    from stream_app.model.model import Model

# A stamp and a value.
Entry = tuple[int, int]
# What an opinion will touch is fetched from memory this many opinions early.
_AHEAD = 4
# The three things that a user has on an item.
_RATING, _MARK, _SEEN = range(3)

_last_moment, _covers = inline(dating.last_moment), inline(dating.covers)


@compiled
def learn(model: "Model", erased: np.ndarray, opinions: np.ndarray, ratings: np.ndarray) -> None:
    """Carry out erasures, then merge opinions: consecutive columns of users, items, times and kinds."""
    for user in erased:
        _erase(model, user)
    units, count, is_newcomer = model.units, len(ratings), False
    for index in range(count):
        if index + 2 * _AHEAD < count:
            _fetch_heads(model, opinions[index + 2 * _AHEAD], opinions[count + index + 2 * _AHEAD])
            _fetch_entries(model, opinions[index + _AHEAD], opinions[count + index + _AHEAD])
        user, item = opinions[index], opinions[count + index]
        time, kind = opinions[2 * count + index], opinions[3 * count + index]
        if index == 0 or user != opinions[index - 1]:
            is_newcomer = model.histories.heads[user].length == 0
        if time >= model.users.sums[user].kept_from:
            has_value = not np.isnan(ratings[index])
            implied = units.high if kind == changes.LIKED else units.low
            value = in_units(units, ratings[index]) if has_value else implied
            _merge(model, user, item, _part_of(kind), (stamp_of(time, kind, has_value), value))
        if is_newcomer and (index + 1 == count or user != opinions[index + 1]):
            # A history that arrived whole, as when a worker loads, needs no room to grow.
            set_capacity(model.histories, user, model.histories.heads[user].length)
    repair_trends(model.trends, model.raters, units)


@inner
def _fetch_heads(model: "Model", user: int, item: int) -> None:
    fetch_cell(model.histories.heads, user)
    fetch_cell(model.users.sums, user)
    fetch_cell(model.raters.heads, item)
    fetch_cell(model.items.sums, item)
    fetch_cell(model.trends.items, item)


@inner
def _fetch_entries(model: "Model", user: int, item: int) -> None:
    """The timeline that will be searched, and the ends of both, which a new entry joins."""
    history, raters = cells(model.histories, user), cells(model.raters, item)
    fetch_cell(history, len(history) - 1)
    fetch_cell(raters, len(raters) - 1)
    searched = history if _searches_history(history, raters) else raters
    for place in range(0, min(len(searched), 64), 4):
        fetch_cell(searched, place)


@inline
def _searches_history(history: np.ndarray, raters: np.ndarray) -> bool:
    return len(history) <= 4 * len(raters)


@inner
def _erase(model: "Model", user: int) -> None:
    for entry in in_time_order(model.histories, user):
        if entry.other >= 0 and time_of(entry.stamp) < model.users.sums[user].kept_from:
            _merge(model, user, entry.other, _part_of(kind_of(entry.stamp)), (ABSENT, 0))
    in_time_order(model.histories, user)


@inline
def _part_of(kind: int) -> int:
    if kind == changes.RATING:
        return _RATING
    return _SEEN if kind == changes.SEEN or kind == changes.UNSEEN else _MARK


@inner
def _merge(model: "Model", user: int, item: int, part: int, new: Entry) -> None:
    """Set a part of a pair unless a newer one is held. An ABSENT one erases it."""
    old_rating, old_mark, old_seen = old = _find(model, user, item)
    held_time = time_of(old[part][0])
    if new[0] != ABSENT and time_of(new[0]) < held_time:
        if _last_moment(time_of(new[0])) < held_time:
            return
        # The winner of a tie keeps the later date, so that what lost to that date stays beaten.
        new = (held_time << 8 | new[0] & 0xFF, new[1])
    rating = new if part == _RATING else old_rating
    mark = new if part == _MARK else old_mark
    seen = new if part == _SEEN else old_seen
    rating_role, mark_role = _roles(rating[0], mark[0])
    seen_role = SEEN if kind_of(seen[0]) == changes.SEEN and not rating_role | mark_role else 0
    model.ratings += _is_live(rating[0]) - _is_live(old_rating[0])
    _replace(model, user, item, old_rating, (rating[0] & ~ROLE | rating_role, rating[1]))
    _replace(model, user, item, old_mark, (mark[0] & ~ROLE | mark_role, mark[1]))
    _replace(model, user, item, old_seen, (seen[0] & ~ROLE | seen_role, seen[1]))


@inline
def _find(model: "Model", user: int, item: int) -> tuple[Entry, Entry, Entry]:
    """A pair's three parts, from whichever of its two timelines is shorter."""
    history, raters = cells(model.histories, user), cells(model.raters, item)
    entries, other = (history, item) if _searches_history(history, raters) else (raters, user)
    rating = mark = seen = (ABSENT, 0)
    for entry in entries:
        if entry.other == other:
            part, found = _part_of(kind_of(entry.stamp)), (entry.stamp, np.int64(entry.value))
            rating = found if part == _RATING else rating
            mark = found if part == _MARK else mark
            seen = found if part == _SEEN else seen
    return rating, mark, seen


@inline
def _is_live(rating: int) -> int:
    return 1 if rating != ABSENT and not rating & NO_VALUE else 0


@inline
def _roles(rating: int, mark: int) -> tuple[int, int]:
    """Which of a rating and a mark is in force, and as what."""
    if kind_of(mark) == changes.UNWANTED and _covers(time_of(mark), time_of(rating)):
        return 0, UNWANTED
    if _is_live(rating):
        return RATED, 0
    return 0, LIKED if kind_of(mark) == changes.LIKED else 0


@inner
def _replace(model: "Model", user: int, item: int, old: Entry, new: Entry) -> None:
    if old[0] == new[0] and old[1] == new[1]:
        return
    in_place = time_of(old[0]) == time_of(new[0])
    if old[0] != ABSENT:
        rewrite(model.histories, user, item, old[0], new[0] if in_place else ABSENT, new[1])
        rewrite(model.raters, item, user, old[0], new[0] if in_place else ABSENT, new[1])
    if new[0] != ABSENT and not in_place:
        add(model.histories, user, item, new[0], new[1])
        add(model.raters, item, user, new[0], new[1])
    for entry, sign in ((new, 1), (old, -1)):
        if entry[0] & ROLE:
            _tally(model, user, item, entry[0], entry[1], sign)


@inner
def _tally(model: "Model", user: int, item: int, stamp: int, value: int, sign: int) -> None:
    """Add an entry that comes into force to every sum, or with a sign of −1 take it out."""
    by_user, by_item = model.users.sums[user], model.items.sums[item]
    was_known = is_known(by_item)
    model.active_users += _crosses_zero(by_user.opinions, sign)
    by_user.opinions += sign
    if stamp & RATED:
        by_user.rated += sign
        by_user.total += sign * value
    if stamp & TASTES:
        by_item.tastes += sign
        by_item.popularity += sign * value
        model.liking += sign * (value - model.units.low)
        if model.keeps_rows:
            add_to_trends(model.trends, item, time_of(stamp), liking(model.units, value), sign)
    if stamp & SCORES:
        model.scores += sign
        model.scoring_users += _crosses_zero(by_user.scores, sign)
        model.scored_items += _crosses_zero(by_item.scores, sign)
        by_user.scores += sign
        by_item.scores += sign
        by_item.squares += sign * (value / model.units.per_point) ** 2
    model.items.known += is_known(by_item) - was_known
    journal(model.items, item)
    for stale in (model.together.stale, model.urpa.stale, model.paper.stale):
        if stale.owns_any and stamp & stale.roles:
            note_change(stale, model, user, item, time_of(stamp))


@inline
def _crosses_zero(count: int, sign: int) -> int:
    return sign if count == 0 or count + sign == 0 else 0
