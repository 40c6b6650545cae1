"""Opinions in time order: each user's history, and each item's raters.

An entry takes 16 bytes. One that arrives late waits in an unsorted tail, and one that is removed leaves
a gap, until a reader needs the order. So no order of arrival makes learning quadratic.
"""

import numpy as np

from stream_app.model.compiler import array_at, free, inline, inner, realloc
from stream_app.model.lists import HEAD, Lists, append, cells, set_capacity
from stream_app.model.native import column, record

# An entry's stamp is its time, shifted left by a byte. The byte holds its kind, whether it has a value,
# and its role. Of a user's rating and mark on one item, at most one has a role: the one in force.
RATED, LIKED, UNWANTED, SEEN = 1, 2, 4, 8
ROLE = RATED | LIKED | UNWANTED | SEEN
NO_VALUE = 0x80
ABSENT = -0x100

# The two views of a timeline: what shows a taste, and what URPA takes as a rating.
TASTES = RATED | LIKED
SCORES = RATED | UNWANTED

_GAP = -1
_LONGEST_SCANNED_TAIL = 1024


class Timelines(Lists):
    """`other` is the item in a history, and the user among raters. Ties go by a hash of the two."""

    heads: np.ndarray = column(record(**HEAD, ordered="i4", gaps="i4", tastes_from="i4", scores_from="i4"))
    like: np.ndarray = column(record(stamp="i8", other="i4", value="i4"))
    owner_hashes: np.ndarray = column("i8")
    other_hashes: np.ndarray = column("i8")
    window: int


@inline
def stamp_of(time: int, kind: int, has_value: bool) -> int:
    return time << 8 | kind << 4 | (0 if has_value else NO_VALUE)


@inline
def time_of(stamp: int) -> int:
    return stamp >> 8


@inline
def kind_of(stamp: int) -> int:
    return stamp >> 4 & 7


@inline
def _tie(lines: Timelines, owner: int, other: int) -> np.uint64:
    # Unsigned, since the compiler may assume that a signed product does not wrap round.
    return np.uint64(lines.owner_hashes[owner] ^ lines.other_hashes[other]) * np.uint64(0x2545F4914F6CDD1D)


@inline
def _is_after(lines: Timelines, owner: int, entry: np.record, time: int, other: int) -> bool:
    if time_of(entry.stamp) != time:
        return time_of(entry.stamp) > time
    return entry.other == _GAP or _tie(lines, owner, entry.other) > _tie(lines, owner, other)


@inner
def add(lines: Timelines, owner: int, other: int, stamp: int, value: int) -> None:
    head = lines.heads[owner]
    if head.length == head.capacity and 16 * head.gaps > head.length:
        _close_gaps(lines, owner, 0)
    place = append(lines, owner)
    entries = cells(lines, owner)
    entries[place].stamp, entries[place].other, entries[place].value = stamp, other, value
    if head.ordered == place and (place == 0 or time_of(entries[place - 1].stamp) < time_of(stamp)):
        head.ordered += 1
    head.tastes_from = head.scores_from = -1


@inner
def rewrite(lines: Timelines, owner: int, other: int, stamp: int, new_stamp: int, value: int) -> None:
    """Replace an entry by one of the same time, or remove it if `new_stamp` is ABSENT."""
    head = lines.heads[owner]
    if head.length - head.ordered > _LONGEST_SCANNED_TAIL:
        _sort_tail(lines, owner)
    entries = cells(lines, owner)
    place = place_after(lines, owner, time_of(stamp), other) - 1
    while place >= 0 and (entries[place].other == _GAP or entries[place].other == other):
        if entries[place].stamp == stamp and entries[place].other == other:
            break
        place -= 1
    if place < 0 or entries[place].stamp != stamp or entries[place].other != other:
        place = head.ordered
        while entries[place].stamp != stamp or entries[place].other != other:
            place += 1
    entry = entries[place]
    if new_stamp == ABSENT:
        entry.stamp, entry.other, entry.value = time_of(stamp) << 8, _GAP, 0
        head.gaps += 1
    else:
        entry.stamp, entry.value = new_stamp, value
    head.tastes_from = head.scores_from = -1


@inner
def place_after(lines: Timelines, owner: int, time: int, other: int) -> int:
    """The place that follows an entry, or would follow it, in the ordered part of a timeline."""
    low, high = 0, lines.heads[owner].ordered
    while low < high:
        low, high = narrow(lines, owner, time, other, low, high)
    return low


@inline
def narrow(lines: Timelines, owner: int, time: int, other: int, low: int, high: int) -> tuple[int, int]:
    """One step of the binary search for `place_after`."""
    entries = cells(lines, owner)
    middle = probe = (low + high) >> 1
    # A gap has kept its time but not its tie, so the next entry speaks for it.
    while entries[probe].other == _GAP and time_of(entries[probe].stamp) == time and probe + 1 < high:
        probe += 1
    is_after = _is_after(lines, owner, entries[probe], time, other)
    return (low if is_after else probe + 1), (middle if is_after else high)


@inline
def in_time_order(lines: Timelines, owner: int) -> np.ndarray:
    head = lines.heads[owner]
    if head.ordered < head.length or 8 * head.gaps > head.length:
        _tidy(lines, owner)
    return cells(lines, owner)


@inner
def window_start(lines: Timelines, owner: int, view: int) -> int:
    """Where the newest `window` entries of a view start, in a timeline that is in order."""
    head = lines.heads[owner]
    if head.length <= lines.window:
        return 0
    start = head.tastes_from if view == TASTES else head.scores_from
    if start < 0:
        start = step_back(cells(lines, owner), head.length, view, lines.window)
        if view == TASTES:
            head.tastes_from = start
        else:
            head.scores_from = start
    return start


@inner
def step_back(entries: np.ndarray, place: int, view: int, steps: int) -> int:
    """The place that is `steps` entries of a view before this one, or else the first place."""
    while steps > 0 and place > 0:
        place -= 1
        steps -= entries[place].stamp & view != 0
    return place


@inner
def _tidy(lines: Timelines, owner: int) -> None:
    head = lines.heads[owner]
    if 8 * head.gaps > head.length:
        _close_gaps(lines, owner, 0)
        set_capacity(lines, owner, head.length)
    _sort_tail(lines, owner)


@inner
def _close_gaps(lines: Timelines, owner: int, start: int) -> None:
    head, entries = lines.heads[owner], cells(lines, owner)
    kept, ordered = start, head.ordered
    for place in range(start, len(entries)):
        if entries[place].other != _GAP:
            entries[kept] = entries[place]
            kept += 1
        else:
            head.gaps -= 1
            head.ordered -= place < ordered
    head.length = kept
    head.tastes_from = head.scores_from = -1


@inner
def _sort_tail(lines: Timelines, owner: int) -> None:
    """Merge-sort the tail, and then merge it into the ordered part."""
    head = lines.heads[owner]
    tail = head.ordered
    _close_gaps(lines, owner, tail)
    end = head.length
    address = realloc(0, (end - tail + 1) * lines.like.itemsize)
    if address == 0:
        raise MemoryError
    spare = array_at(address, end - tail, lines.like)
    width = 1
    while width < end - tail:
        for low in range(tail, end - width, 2 * width):
            _merge(lines, owner, low, low + width, min(low + 2 * width, end), spare)
        width *= 2
    _merge(lines, owner, 0, tail, end, spare)
    free(address)
    head.ordered = end


@inner
def _merge(lines: Timelines, owner: int, low: int, middle: int, high: int, spare: np.ndarray) -> None:
    """Merge two adjacent runs from the back, so that old entries which are in place are not touched."""
    entries = cells(lines, owner)
    for place in range(middle, high):
        spare[place - middle] = entries[place]
    left = middle - 1
    for right in range(high - middle - 1, -1, -1):
        time, other = time_of(spare[right].stamp), spare[right].other
        while left >= low and _is_after(lines, owner, entries[left], time, other):
            entries[left + right + 1] = entries[left]
            left -= 1
        entries[left + right + 1] = spare[right]
