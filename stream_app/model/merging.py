"""The merge rule of `changes.py`, for all that a user does with an item.

A rating, a mark, a `seen` and each interaction are entries, in both the user's history and the item's raters.
What a merge has given a user stands beside their own, so that it can be taken back.
"""

from typing import NamedTuple

import numpy as np

from stream_app.contract import dating
from stream_app.contract.changes import LIKED, RATING, SEEN, UNSEEN, UNWANTED
from stream_app.model.arrays import record
from stream_app.model.compiling import compiled, helper, inlined, int64
from stream_app.model.interactions import KINDS, is_copy, number_in, value_of, with_strength
from stream_app.model.timelines import (
    ANY_ROLE,
    ENTRY,
    FLAGS,
    INTERACTION,
    IS_ENGAGED,
    IS_GIVEN,
    IS_LIKED,
    IS_RATED,
    IS_SEEN,
    IS_UNWANTED,
    NO_VALUE,
    TIME_SHIFT,
    Timelines,
    append,
    is_gap,
    is_slow_to_search,
    kind_of,
    locate,
    remove,
    tidy,
    time_of,
)
from stream_app.model.units import Units

# An entry to merge, with a sign of 1, or one that is held and must go, with −1.
EDIT = record(user_slot="u4", item_slot="u4", stamp="i8", value="i4", sign="i4")
# The same for an entry that came into force or went out of it. Its value is in units.
EFFECT = EDIT
# Those of a timeline's owner, and of all others.
TieHashes = tuple[int, np.ndarray]

_MANY_ENTRIES = 16
_ABSENT = -1 << TIME_SHIFT
_RATING_PART, _MARK_PART, _SEEN_PART, _INTERACTION_PART = range(4)
last_moment, covers = helper(dating.last_moment), helper(dating.covers)


class Rules(NamedTuple):
    """The last two are by the number of an interaction's kind."""

    units: Units
    hundredths: np.ndarray
    is_weak: np.ndarray


@compiled
def merge(
    histories: Timelines,
    raters: Timelines,
    last_holders: np.ndarray,
    rules: Rules,
    user_sums: np.ndarray,
    all_totals: np.ndarray,
    edits: np.ndarray,
) -> np.ndarray:
    """Make edits, for which both timelines have room, and count the entries held. Returns the effects.

    Given `last_holders`, a cell for each item, it leaves the raters alone. Those cells then tell it which
    items are new to a user, so that a long history is not searched for each.
    """
    has_raters = not len(last_holders)
    users, items, most = np.empty(len(edits), np.int64), np.empty(len(edits), np.int64), 1
    for index in range(len(edits)):
        users[index], items[index] = edits[index].user_slot, edits[index].item_slot
        most = max(most, histories.heads[users[index]].capacity + 1)
    old, new = np.empty(most, ENTRY), np.empty(most, ENTRY)
    effects, effect_count, totals = np.empty(4 * len(edits), EFFECT), 0, all_totals[0]
    history_cells, rater_cells, (units, hundredths, is_weak) = histories.cells, raters.cells, rules
    user_hashes, item_hashes, is_made = (
        histories.owner_hashes,
        raters.owner_hashes,
        np.zeros(len(edits), np.bool_),
    )
    for index in range(len(edits)):
        if is_made[index]:
            continue
        edit, user, item = edits[index], users[index], items[index]
        history, its_raters, sums = histories.heads[user], raters.heads[item], user_sums[user]
        # 1. Gather the user's entries on the item, and make the edit in a copy of them.
        if not has_raters:
            if index == 0 or users[index - 1] != user:
                for place in range(history.start, history.start + history.length):
                    if not is_gap(history_cells[place]):
                        last_holders[history_cells[place].other] = user
            count = _gather(history, history_cells, item, old) if last_holders[item] == user else 0
            last_holders[item] = user
        elif history.length <= 4 * its_raters.length:
            count = _gather(history, history_cells, item, old)
        else:
            count = _gather(its_raters, rater_cells, user, old)
        old[count].stamp, old[count].value = _ABSENT, 0
        for each in range(count + 1):
            new[each] = old[each]
        # Looking ahead for more edits of the pair pays only if each would read many entries.
        if (
            kind_of(edit.stamp) == INTERACTION
            and count > _MANY_ENTRIES
            and count * count > len(edits) - index
        ):
            count, made = _edit_repeats(old, new, count, edits[index:], is_made[index:])
        else:
            place, made = _counterpart(old, count, edit), 1
            count = max(count, place + 1)
            _edit(new[place], edit)
        # 2. Decide which are in force, and count.
        totals.ratings += _give_roles(new, count, hundredths) - _has_rating(old, count)
        if kind_of(edit.stamp) == INTERACTION:
            gained = 0
            for each in range(count):
                gained += int64(new[each].stamp != _ABSENT) - int64(old[each].stamp != _ABSENT)
            totals.interactions += gained
            sums.interactions += gained
            sums.lasting += 0 if is_weak[number_in(edit.value)] else gained
            sums.waste += made - gained if edit.sign > 0 else 0
        # 3. Store what differs. What comes into force is told before what goes out of it.
        for each in range(count):
            if _differ(old[each], new[each]):
                if old[each].stamp != _ABSENT and is_slow_to_search(history):
                    tidy(histories, users[index : index + 1])
                _replace(history, history_cells, old[each], new[each], item, (user_hashes[user], item_hashes))
                if has_raters:
                    if old[each].stamp != _ABSENT and is_slow_to_search(its_raters):
                        tidy(raters, items[index : index + 1])
                    _replace(
                        its_raters, rater_cells, old[each], new[each], user, (item_hashes[item], user_hashes)
                    )
        for sign in (1, -1):
            for each in range(count):
                entry = new[each] if sign > 0 else old[each]
                if entry.stamp & ANY_ROLE and _differ(old[each], new[each]):
                    effect = effects[effect_count]
                    effect.user_slot, effect.item_slot, effect.sign = user, item, sign
                    effect.stamp, effect.value = entry.stamp, value_of(entry.stamp, entry.value, units)
                    effect_count += 1
    tidy(histories, users)
    return effects[:effect_count]


def standing_opinions(edits: np.ndarray) -> np.ndarray:
    """One user's ratings and marks, in the order of their arrival, less those that a rival beats."""
    edits, places = edits.copy(), dict[tuple[int, int], int]()
    records = edits.view(np.recarray)
    for place, (item, stamp) in enumerate(edits[["item_slot", "stamp"]].tolist()):
        if (first := places.setdefault((item, _part_of(stamp)), place)) != place:
            _edit(records[first], records[place])
    return edits[list(places.values())]


@helper
def _part_of(stamp: int) -> int:
    kind = kind_of(stamp)
    if kind in (RATING, INTERACTION):
        return _RATING_PART if kind == RATING else _INTERACTION_PART
    return _SEEN_PART if kind in (SEEN, UNSEEN) else _MARK_PART


@helper
def _gather(head: np.record, cells: np.ndarray, other: int, found: np.ndarray) -> int:
    """Returns their number."""
    count = 0
    for place in range(head.start, head.start + head.length):
        if cells[np.uint64(place)].other == other:
            found[count] = cells[place]
            count += 1
    return count


@helper
def _counterpart(entries: np.ndarray, count: int, edit: np.record) -> int:
    """The place of the entry that the edit is about, or else `count`."""
    for place in range(count):
        if _is_about(edit, entries[place]):
            return place
    return count


@inlined
def _is_about(edit: np.record, held: np.record) -> bool:
    part = _part_of(edit.stamp)
    if _part_of(held.stamp) != part or (edit.sign < 0 and held.stamp & ~ANY_ROLE != edit.stamp):
        return False
    if part == _INTERACTION_PART:
        return is_copy(held.stamp, held.value, edit.stamp, edit.value)
    return held.stamp & IS_GIVEN == edit.stamp & IS_GIVEN


@helper
def _edit_repeats(
    old: np.ndarray, new: np.ndarray, count: int, edits: np.ndarray, is_made: np.ndarray
) -> tuple[int, int]:
    """Make the first edit, and those of its user that follow and differ only in time.

    Returns the number of entries, and of edits made. Copies share their value, and are found by its hash.
    """
    first, alike = edits[0], [0]
    for index in range(1, len(edits)):
        edit = edits[index]
        if edit.user_slot != first.user_slot:
            break
        is_alike = kind_of(edit.stamp) == INTERACTION and number_in(edit.value) == number_in(first.value)
        if is_alike and edit.item_slot == first.item_slot and edit.sign == first.sign:
            alike.append(index)
    size, linked = (count + len(alike)) | 1, 0
    latest, earlier = np.full(size, -1), np.empty(size, np.int64)
    for index in alike:
        edit, is_made[index] = edits[index], True
        for place in range(linked, count):
            bucket = with_strength(int64(new[place].value), 0) % size
            earlier[place], latest[bucket] = latest[bucket], place
        linked, place = count, latest[int64(edit.value) % size]
        while place >= 0 and not _is_about(edit, new[place]):
            place = earlier[place]
        if place >= 0:
            _edit(new[place], edit)
        elif edit.sign > 0:
            old[count].stamp, new[count].stamp, new[count].value = _ABSENT, edit.stamp, edit.value
            count += 1
    return count, len(alike)


@helper
def _edit(held: np.record, edit: np.record) -> None:
    time, held_time = time_of(edit.stamp), time_of(held.stamp)
    if edit.sign < 0:
        held.stamp, held.value = _ABSENT, 0
    elif kind_of(edit.stamp) == INTERACTION:
        # Of two copies, the user's own stands, and then the one with the later date.
        is_own, holds_own = not edit.stamp & IS_GIVEN, not held.stamp & IS_GIVEN
        if held.stamp == _ABSENT or is_own > holds_own or (is_own == holds_own and time > held_time):
            held.stamp, held.value = edit.stamp, edit.value
    elif time >= held_time or last_moment(time) >= held_time:
        # The winner of a tie keeps the later date, so that what lost to that date stays beaten.
        held.stamp, held.value = max(time, held_time) << TIME_SHIFT | edit.stamp & FLAGS, edit.value


@inlined
def _give_roles(entries: np.ndarray, count: int, hundredths: np.ndarray) -> int:
    """A mark or a rating outranks the interactions, whose newest stands for all. Returns `_has_rating`."""
    touch, foremost, strength = int64(-1), -1, 0
    for place in range(count):
        entry = entries[place]
        entry.stamp &= ~ANY_ROLE
        if entry.stamp != _ABSENT and kind_of(entry.stamp) == INTERACTION:
            entry.value = with_strength(entry.value, 0)
            own_strength = hundredths[number_in(int64(entry.value))]
            strength = max(strength, own_strength)
            # Of kinds with one date, the last in the table, so that the order of arrival does not show.
            order = time_of(entry.stamp) * KINDS + number_in(int64(entry.value))
            if own_strength and order > foremost:
                touch, foremost = place, order
    rating, mark = _newest(entries, count, _RATING_PART), _newest(entries, count, _MARK_PART)
    mark_kind = kind_of(entries[mark].stamp) if mark >= 0 else -1
    rated_at = time_of(entries[rating].stamp) if rating >= 0 else -1
    is_rated = rating >= 0 and not entries[rating].stamp & NO_VALUE
    if mark_kind == UNWANTED and covers(time_of(entries[mark].stamp), rated_at):
        entries[mark].stamp |= IS_UNWANTED
    elif is_rated:
        entries[rating].stamp |= IS_RATED
    elif mark_kind == LIKED:
        entries[mark].stamp |= IS_LIKED
    else:
        seen = _newest(entries, count, _SEEN_PART)
        if seen >= 0 and kind_of(entries[seen].stamp) == SEEN:
            entries[seen].stamp |= IS_SEEN
        if touch >= 0:
            entries[touch].stamp |= IS_ENGAGED
            entries[touch].value = with_strength(entries[touch].value, strength)
    return int64(is_rated)


@inlined
def _newest(entries: np.ndarray, count: int, part: int) -> int:
    """The place of the entry that stands for a part, or −1. The user's own wins a tie with a given one."""
    found, latest = int64(-1), -1
    for place in range(count):
        stamp = entries[place].stamp
        order = 2 * time_of(stamp) + int64(not stamp & IS_GIVEN)
        if order > latest and _part_of(stamp) == part:
            found, latest = place, order
    return found


@inlined
def _has_rating(entries: np.ndarray, count: int) -> int:
    """1 if there is one that was not removed, even if a mark stands in for it."""
    rating = _newest(entries, count, _RATING_PART)
    return int64(rating >= 0 and not entries[rating].stamp & NO_VALUE)


@helper
def _differ(one: np.record, other: np.record) -> bool:
    return one.stamp != other.stamp or one.value != other.value


@inlined
def _replace(
    head: np.record, cells: np.ndarray, old: np.record, new: np.record, other: int, tie_hashes: TieHashes
) -> None:
    if old.stamp != _ABSENT:
        old.other, (owner_hash, hashes) = other, tie_hashes
        entry = cells[locate(head, cells, old, owner_hash, hashes)]
        if time_of(old.stamp) == time_of(new.stamp):
            entry.stamp, entry.value = new.stamp, new.value
            return
        remove(head, entry, owner_hash, hashes)
    if new.stamp != _ABSENT:
        append(head, cells, other, new.stamp, new.value)


@compiled
def outgrown(histories: Timelines, users: np.ndarray, is_weak: np.ndarray, kept: int) -> np.ndarray:
    """Edits that leave each of these distinct users so many interactions of each weak kind: the newest."""
    most = 0
    for user in users:
        most += max(0, histories.heads[user].length - kept)
    edits, count = np.empty(most, EDIT), 0
    for user in users:
        head, newer = histories.heads[user], np.zeros(len(is_weak), np.int64)
        for place in range(head.start + head.length - 1, head.start - 1, -1):
            entry = histories.cells[place]
            if kind_of(entry.stamp) == INTERACTION and is_weak[number_in(entry.value)]:
                newer[number_in(entry.value)] += 1
                if newer[number_in(entry.value)] > kept:
                    edit = edits[count]
                    edit.user_slot, edit.item_slot, edit.sign = user, entry.other, -1
                    edit.stamp, edit.value = entry.stamp & ~ANY_ROLE, entry.value
                    count += 1
    return edits[:count]
