"""Opinions and interactions in time order: each user's history, and each item's raters.

They are the rows and the columns of the rating matrix, equation 1 of URPA's paper.

An entry takes 16 bytes. One that arrives late waits in an unsorted tail, and one that is removed leaves
a gap, until the timeline is tidied. So no order of arrival makes learning quadratic.
"""

from typing import NamedTuple, TypeVar

import numpy as np

from stream_app.model.arrays import record
from stream_app.model.compiling import compiled, helper, inlined, int64
from stream_app.model.lists import HEAD_FIELDS, Lists, cells_of

# `other` is the item in a history, and the user among raters. `stamp` is the time, shifted left by the flags:
# the entry's role, its kind, whether it came without a value, and whether a merge gave it to this user.
ENTRY = record(stamp="i8", other="u4", value="i4")
TIME_SHIFT, KIND_SHIFT = 10, 5
FLAGS = (1 << TIME_SHIFT) - 1
NO_VALUE, IS_GIVEN = 0x100, 0x200
# The kind that follows those of `changes.py`. `interactions.py` describes its value. Since it always has one,
# that flag says instead that its date is not its stated time.
INTERACTION, IS_REDATED = 6, NO_VALUE
# Of a user's entries on one item, only the one in force has a role. A `seen` may stand beside an interaction.
IS_RATED, IS_LIKED, IS_UNWANTED, IS_SEEN, IS_ENGAGED = 1, 2, 4, 8, 16
OPINIONS = IS_RATED | IS_LIKED | IS_UNWANTED | IS_SEEN
ANY_ROLE = OPINIONS | IS_ENGAGED
# The roles that show a taste, and those that URPA takes as ratings.
TASTES = IS_RATED | IS_LIKED | IS_ENGAGED
SCORES = IS_RATED | IS_UNWANTED

Stamps = TypeVar("Stamps", int, np.ndarray)

_GAP = 2**32 - 1
_LONGEST_SCANNED_TAIL = 1024


class Timelines(NamedTuple):
    """A list of entries for each owner, as loops take them. Equal times go by a hash of user and item."""

    heads: np.ndarray
    cells: np.ndarray
    owner_hashes: np.ndarray
    other_hashes: np.ndarray


def entry_lists() -> Lists:
    """A head also counts the entries before the unsorted tail, and the gaps."""
    return Lists(ENTRY, record(**HEAD_FIELDS, ordered="i4", gaps="i4"))


@helper
def time_of(stamp: Stamps) -> Stamps:
    return stamp >> TIME_SHIFT


@helper
def kind_of(stamp: Stamps) -> Stamps:
    return stamp >> KIND_SHIFT & 7


@helper
def _tie(owner_hash: int, other_hash: int) -> np.uint64:
    # Unsigned, since the product is meant to wrap round.
    return np.multiply(np.uint64(owner_hash ^ other_hash), np.uint64(0x2545F4914F6CDD1D))


@helper
def append(head: np.record, cells: np.ndarray, other: int, stamp: int, value: int) -> None:
    """There must be room."""
    place = head.start + head.length
    if head.ordered == head.length and (head.length == 0 or time_of(cells[place - 1].stamp) < time_of(stamp)):
        head.ordered += 1
    cells[place].stamp, cells[place].other, cells[place].value = stamp, other, value
    head.length += 1


@helper
def _tie_rank(entry: np.record, owner_hash: int, hashes: np.ndarray) -> int:
    """The first 31 bits of the tie, which a gap keeps as its value."""
    if entry.other == _GAP:
        return int64(entry.value)
    return int64(_tie(owner_hash, hashes[entry.other]) >> np.uint64(33))


@inlined
def locate(head: np.record, cells: np.ndarray, entry: np.record, owner_hash: int, hashes: np.ndarray) -> int:
    """Where in `cells` an entry of a timeline is."""
    tail, time, rank = head.start + head.ordered, time_of(entry.stamp), _tie_rank(entry, owner_hash, hashes)
    low, high = head.start, tail
    while low < high:
        middle = (low + high) >> 1
        its_time = time_of(cells[middle].stamp)
        if its_time < time or (its_time == time and _tie_rank(cells[middle], owner_hash, hashes) < rank):
            low = middle + 1
        else:
            high = middle
    while (
        cells[low].stamp != entry.stamp or cells[low].other != entry.other or cells[low].value != entry.value
    ):
        is_past = low < tail and (
            time_of(cells[low].stamp) > time or _tie_rank(cells[low], owner_hash, hashes) > rank
        )
        low = tail if is_past else low + 1
    return low


@helper
def remove(head: np.record, entry: np.record, owner_hash: int, hashes: np.ndarray) -> None:
    entry.value = _tie_rank(entry, owner_hash, hashes)
    entry.stamp, entry.other = time_of(entry.stamp) << TIME_SHIFT, _GAP
    head.gaps += 1


@helper
def is_gap(entry: np.record) -> bool:
    return entry.other == _GAP


@helper
def is_slow_to_search(head: np.record) -> bool:
    return head.length - head.ordered > _LONGEST_SCANNED_TAIL or 16 * head.gaps > head.length


@helper
def first_from(cells: np.ndarray, low: int, high: int, time: int) -> int:
    """The first place in an ordered stretch whose time is at least this."""
    while low < high:
        middle = (low + high) >> 1
        is_before = time_of(cells[middle].stamp) < time
        low, high = (middle + 1 if is_before else low), (high if is_before else middle)
    return low


@helper
def place_after(lines: Timelines, owner: int, time: int, other: int) -> int:
    """The place in `cells` that follows an entry of a tidy timeline, or would follow it."""
    cells, head = lines.cells, lines.heads[owner]
    high = head.start + head.length
    low = first_from(cells, head.start, high, time)
    if low < high and cells[low].other == other and (low + 1 == high or time_of(cells[low + 1].stamp) > time):
        return low + (time_of(cells[low].stamp) == time)
    owner_hash, hashes = lines.owner_hashes[owner], lines.other_hashes
    tie = _tie(owner_hash, hashes[other])
    while low < high:
        middle = (low + high) >> 1
        if time_of(cells[middle].stamp) > time or _tie(owner_hash, hashes[cells[middle].other]) > tie:
            high = middle
        else:
            low = middle + 1
    return low


@helper
def place_of(histories: Timelines, rater: np.record, item: int) -> int:
    """Where in the `cells` of tidy histories an entry of an item's raters is."""
    place = place_after(histories, int64(rater.other), time_of(rater.stamp), item) - 1
    while histories.cells[place].stamp != rater.stamp:
        place -= 1
    return place


@helper
def step_back(head: np.record, cells: np.ndarray, place: int, roles: int, steps: int) -> int:
    """The place in `cells` that is `steps` entries with these roles before this one, or else the first."""
    if place - head.start <= steps:
        return head.start
    while steps > 0 and place > head.start:
        place -= 1
        steps -= cells[place].stamp & roles != 0
    return place


@helper
def window_start(head: np.record, cells: np.ndarray, roles: int, window: int) -> int:
    """Where the newest `window` entries with these roles start, in a tidy timeline."""
    return step_back(head, cells, head.start + head.length, roles, window)


def fill_from(histories: Lists, raters: Lists) -> None:
    """Give empty raters the entries of tidy histories."""
    items = np.arange(len(raters.heads))
    raters.reserve(items, _count_others(histories.heads, histories.cells, len(items)))
    _transpose(histories.heads, histories.cells, raters.heads, raters.cells)


@compiled
def _count_others(heads: np.ndarray, cells: np.ndarray, other_count: int) -> np.ndarray:
    counts = np.zeros(other_count, np.int64)
    for owner in range(len(heads)):
        for entry in cells_of(heads, cells, owner):
            counts[entry.other] += 1
    return counts


@compiled
def _transpose(
    heads: np.ndarray, cells: np.ndarray, other_heads: np.ndarray, other_cells: np.ndarray
) -> None:
    for owner in range(len(heads)):
        for entry in cells_of(heads, cells, owner):
            append(other_heads[entry.other], other_cells, owner, entry.stamp, entry.value)


@compiled
def tidy(lines: Timelines, owners: np.ndarray) -> None:
    """Close the gaps in the owners' timelines, and put them in order."""
    for owner in owners:
        head = lines.heads[owner]
        if head.gaps:
            _close_gaps(head, cells_of(lines.heads, lines.cells, owner))
        if head.ordered < head.length:
            entries = cells_of(lines.heads, lines.cells, owner)
            _sort_tail(entries, int64(head.ordered), lines.owner_hashes[owner], lines.other_hashes)
            head.ordered = head.length


@helper
def _close_gaps(head: np.record, entries: np.ndarray) -> None:
    kept, tail = 0, head.ordered
    for place in range(len(entries)):
        if not is_gap(entries[place]):
            entries[kept] = entries[place]
            kept += 1
        elif place < tail:
            head.ordered -= 1
    head.length, head.gaps = kept, 0


@helper
def _sort_tail(entries: np.ndarray, tail: int, owner_hash: int, hashes: np.ndarray) -> None:
    """Merge-sort the tail, and then merge it into the ordered part."""
    spare, width = np.empty(len(entries) - tail, entries.dtype), 1
    while width < len(spare):
        for low in range(tail, len(entries) - width, 2 * width):
            _merge(entries[low : low + 2 * width], int64(width), spare, owner_hash, hashes)
        width *= 2
    _merge(entries, tail, spare, owner_hash, hashes)


@helper
def _merge(entries: np.ndarray, middle: int, spare: np.ndarray, owner_hash: int, hashes: np.ndarray) -> None:
    """Merge two adjacent runs from the back, so that old entries which are in place are not touched."""
    for place in range(middle, len(entries)):
        spare[place - middle] = entries[place]
    left = middle - 1
    for right in range(len(entries) - middle - 1, -1, -1):
        time, other = time_of(spare[right].stamp), spare[right].other
        while left >= 0 and time_of(entries[left].stamp) >= time:
            is_tied = time_of(entries[left].stamp) == time
            if is_tied and _tie(owner_hash, hashes[entries[left].other]) <= _tie(owner_hash, hashes[other]):
                break
            entries[left + right + 1] = entries[left]
            left -= 1
        entries[left + right + 1] = spare[right]
