"""The rules over a whole list: one item of a group, `max_per`, and the places that go to `explore`.

A list is laid out from its first place on, whatever page is asked for, so pages are disjoint and complete.
The algorithm's ranking is read in rounds of fixed depths. The first ones read its head. Later ones rank only
what the rules still let in, so that a list ends as soon as nothing does.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise, repeat
from math import floor, nan
from typing import Any

import numpy as np

from stream_app.contract.filters import SORTS, Condition
from stream_app.contract.messages import Query
from stream_app.model.arrays import starts_of
from stream_app.model.state import State
from stream_app.ranking import exploring
from stream_app.ranking.batch import Batch, Rank
from stream_app.ranking.ordering import Ranked
from stream_app.ranking.pairs import Pairs

_HEAD_DEPTHS, _NARROWED_DEPTHS = (20, 100), (100, 1000)
# An item, its score, the algorithm that filled it in, and its predicted rating.
Place = tuple[int, float, str | None, float]


def has_rules(state: State, query: Query) -> bool:
    return bool(state.catalogue.attributes.groups or query.max_per or query.boost or query.explore)


def by_rules(batch: Batch, rank: Rank, counts: np.ndarray) -> Ranked:
    layouts = [_Layout(batch, request, count) for request, count in enumerate(counts.tolist())]
    short = list(range(len(batch)))
    for number, depth in enumerate(chain(_HEAD_DEPTHS, _NARROWED_DEPTHS, repeat(_NARROWED_DEPTHS[-1]))):
        is_narrowed = number >= len(_HEAD_DEPTHS)
        limits = {request: layouts[request].still_open() for request in short} if is_narrowed else None
        ranked = rank(batch.part(np.array(short), limits), np.full(len(short), depth))
        columns = ranked.pairs.items, ranked.scores, ranked.filled_by, ranked.predicted
        offered = list(zip(*(column.tolist() for column in columns), strict=True))
        spans = zip(short, pairwise(ranked.pairs.starts.tolist()), strict=True)
        short = [
            each
            for each, (start, end) in spans
            if not layouts[each].fill(offered[start:end]) and end - start >= depth
        ]
        if not short:
            break
    places = [place for layout in layouts for place in layout.places]
    items, scores, filled_by, predicted = zip(*places, strict=True) if places else [()] * 4
    starts = starts_of(np.array([len(layout.places) for layout in layouts]))
    laid_out = Ranked.of(Pairs(starts, np.array(items, np.int64)), np.array(scores))
    laid_out.filled_by[:], laid_out.predicted[:] = filled_by, predicted
    return laid_out


class _Layout:
    """One request's list so far."""

    def __init__(self, batch: Batch, request: int, count: int) -> None:
        query = batch.queries[request]
        self._context, self._catalogue, self._count = batch.context, batch.state.catalogue, count
        self._max_per, self._share = query.max_per or {}, query.explore
        self._explored: Iterator[Place] = (
            (item, score, exploring.SOURCE, nan) for item, score in exploring.picks(batch, request)
        )
        self.places: list[Place] = []
        self._considered: set[int] = set()
        self._groups: set[str | None] = set()
        # How many more items may have each value of an attribute.
        self._room: dict[tuple[str, Any], int] = {}

    def fill(self, offered: Iterable[Place]) -> bool:
        """Go on with the list, and say whether it is long enough."""
        places, share, ranking = self.places, self._share, iter(offered)
        while (taken := len(places)) < self._count:
            explores = share and floor((taken + 1) * share + 0.5) > floor(taken * share + 0.5)
            if not ((explores and self._place_first(self._explored)) or self._place_first(ranking)):
                return False
        return True

    def still_open(self) -> np.ndarray:
        """Whether the rules could still let each item in."""
        full: dict[str, list[Any]] = {}
        for (name, value), room in self._room.items():
            if not room:
                full.setdefault(name, []).append((SORTS.get(type(value), "text"), value))
        conditions = tuple(
            Condition(name, "in", tuple(values), is_negated=True) for name, values in full.items()
        )
        mask, members = self._context.filters.mask(conditions).copy(), self._catalogue.attributes.members
        mask[[*self._considered, *(item for group in self._groups if group for item in members[group])]] = (
            False
        )
        return mask

    def _place_first(self, offered: Iterator[Place]) -> bool:
        """Take the first that the rules let in. Those before it will never be let in."""
        considered, room, groups = self._considered, self._room, self._catalogue.attributes.groups
        for place in offered:
            if (item := place[0]) in considered:
                continue
            considered.add(item)
            if (group := groups.get(item)) and group in self._groups:
                continue
            keys = [
                (name, value) for name in self._max_per for value in self._catalogue.values_of(item, name)
            ]
            if 0 not in map(room.get, keys):
                for key in keys:
                    room[key] = room.get(key, self._max_per[key[0]]) - 1
                self._groups.add(group)
                self.places.append(place)
                return True
        return False
