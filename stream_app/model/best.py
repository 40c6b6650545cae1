"""Keeps the best few of many scored items. Ties go to the more popular item, and then by the item's hash."""

import numpy as np

from stream_app.model.compiler import first, inline, inner
from stream_app.model.native import Native, column, record


class Best(Native):
    """A heap with its worst entry on top. Nothing that scores below `bar` can enter."""

    entries: np.ndarray = column(record(score="f8", popularity="f8", hash="i8", item="i8"))
    count: int
    limit: int
    bar: float

    def __init__(self, most: int) -> None:
        super().__init__()
        # The cell past the limit holds an entry while its place is found.
        self.reserve(most + 1, "entries")


@inline
def restart(best: Best, limit: int) -> None:
    best.count = 0
    best.limit = limit
    best.bar = -np.inf


@inline
def could_enter(best: Best, score: float, popularity: float) -> bool:
    if score != best.bar or best.count < best.limit:
        return score >= best.bar
    return popularity >= best.entries[0].popularity


@inline
def _is_worse(one: np.record, other: np.record) -> bool:
    if one.score != other.score:
        return one.score < other.score
    if one.popularity != other.popularity:
        return one.popularity < other.popularity
    return one.hash > other.hash


@inner
def offer(best: Best, item: int, score: float, popularity: float, item_hash: int) -> None:
    entries = best.entries
    new = entries[best.limit]
    new.score, new.popularity, new.hash, new.item = score, popularity, item_hash, item
    if best.count < best.limit:
        place = best.count
        best.count += 1
        while place > 0 and _is_worse(new, entries[(place - 1) >> 1]):
            entries[place] = entries[(place - 1) >> 1]
            place = (place - 1) >> 1
        entries[place] = new
    elif _is_worse(entries[0], new):
        _replace_top(entries, best.count, new)
    if best.count == best.limit:
        best.bar = entries[0].score


@inline
def _replace_top(entries: np.ndarray, count: int, new: np.record) -> None:
    place, child = 0, 1
    while child < count:
        if child + 1 < count:
            child += _is_worse(entries[child + 1], entries[child])
        if not _is_worse(entries[child], new):
            break
        entries[place] = entries[child]
        place, child = child, 2 * child + 1
    entries[place] = new


@inner
def in_order(best: Best) -> np.ndarray:
    """The entries, best first. The heap must be restarted before it is used again."""
    entries = best.entries
    for last in range(best.count - 1, 0, -1):
        entries[best.limit] = entries[last]
        entries[last] = entries[0]
        _replace_top(entries, last, entries[best.limit])
    return first(entries, best.count)
