"""Whose an event is, after merges.

The first merge of an id that is not older than one of its events takes that event. If the id that receives it
is merged in turn, then or later, it goes on from there. So chains are followed, and circles end.
"""

from bisect import bisect_left
from collections.abc import Hashable, Mapping, Sequence
from operator import attrgetter
from typing import Any, Protocol, TypeVar


class Merge(Protocol):
    @property
    def time(self) -> int: ...

    @property
    def into(self) -> Hashable: ...


Merged = TypeVar("Merged", bound=Merge)
by_time = attrgetter("time")


def taker(merges: Sequence[Merged], time: int) -> Merged | None:
    """Of an id's merges in time order, the one that takes what is dated then."""
    place = bisect_left(merges, time, key=by_time)
    return merges[place] if place < len(merges) else None


def owner_of(merge: Merged, merges_by_visitor: Mapping[Any, Sequence[Merged]]) -> Any:
    """Who ends up with what a merge takes."""
    passed = {merge}
    while (onward := taker(merges_by_visitor.get(merge.into, ()), merge.time)) and onward not in passed:
        passed.add(merge := onward)
    return merge.into
