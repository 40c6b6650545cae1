"""Which items each request may be shown."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from stream_app.contract.filters import Filter, read_filter
from stream_app.contract.messages import Query
from stream_app.model.arrays import grown
from stream_app.model.compiling import compiled
from stream_app.model.counting import is_known
from stream_app.model.state import State
from stream_app.ranking.context import Context, ItemCache
from stream_app.ranking.pairs import Pairs, joined
from stream_app.ranking.profiles import Profiles, slots_of

_FLAG = np.dtype(np.bool_)


class Available(ItemCache):
    """`mask` says whether anyone at all may be shown an item."""

    mask = np.zeros(0, np.bool_)

    def update(self, context: Context, items: np.ndarray) -> None:
        state = context.state
        sums = state.items.sums.take(items)
        is_listed = sums["is_described"] > 0 if context.settings.require_catalogue else is_known(sums)
        self.mask = grown(self.mask, context.slot_count)
        self.mask[items] = is_listed & state.lifetimes.is_live[items] & ~state.catalogue.is_withdrawn[items]


class Eligibility:
    """An item is eligible if the request's filter passes it, and it is neither the user's own nor excluded.

    A filter is a mask over all items. Requests with the same filter share one; most need only `Available`.
    `limits` are further masks, by request.
    """

    def __init__(
        self, context: Context, queries: Sequence[Query], profiles: Profiles, limits: Mapping[int, np.ndarray]
    ) -> None:
        self._context, self._profiles, self._blocked = context, profiles, profiles.own_items
        if excluded := _excluded(context.state, queries):
            self._blocked, _ = joined([self._blocked, excluded])
        masks, numbers = [context.current(Available).mask], dict[object, int]()
        self._mask_of = np.zeros(len(queries), np.int64)
        for request, query in enumerate(queries):
            is_its_own, limit = query.candidates is not None or query.repeats == "only", limits.get(request)
            if is_its_own or limit is not None or query.categories or query.filter:
                conditions = read_filter(query.filter) if query.filter else ()
                key = request if is_its_own else (tuple(query.categories or ()), conditions, id(limit))
                if key not in numbers:
                    numbers[key] = len(masks)
                    masks.append(
                        self._filter(
                            request, query, conditions, masks[0] if limit is None else masks[0] & limit
                        )
                    )
                self._mask_of[request] = numbers[key]
        self._masks = np.stack(masks) if numbers else masks[0][np.newaxis]
        self.has_filters = bool(excluded or numbers)

    def _filter(self, request: int, query: Any, conditions: Filter, mask: np.ndarray) -> np.ndarray:
        state = self._context.state
        if conditions:
            mask = mask & self._context.filters.mask(conditions)
        if query.categories:
            mask = mask & state.catalogue.under(query.categories)
        if query.candidates is not None:
            mask = _only(mask, slots_of(state, query.candidates))
        if query.repeats == "only":
            mask = _only(mask, self._profiles.engaged.pairs.of(np.array([request]))[0].items)
        return mask

    def by_filter(self, requests: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
        """Each distinct mask of these requests, those who have it, and the most that one of them blocks."""
        numbers = self._mask_of[requests]
        for number in set(numbers.tolist()):
            sharing = requests[numbers == number]
            yield self._masks[number], sharing, int(self._blocked.lengths[sharing].max())

    def mask(self, request: int) -> np.ndarray:
        """Whether each item is eligible for one request."""
        mask, blocked = self._masks[self._mask_of[request]].copy(), self._blocked
        mask[blocked.items[blocked.starts[request] : blocked.starts[request + 1]]] = False
        return mask

    def all_pairs(self) -> Pairs:
        """Every eligible item of every request, which takes time in proportion to the catalogue."""
        return Pairs.from_lists([self.mask(request).nonzero()[0] for request in range(len(self._mask_of))])

    def places_in(self, pairs: Pairs, counts: np.ndarray | None = None) -> np.ndarray:
        """The places of the pairs that are eligible, or of the first so many."""
        counts = pairs.lengths if counts is None else counts
        return self._first(pairs.starts[:-1], pairs.starts[1:], pairs.items, counts)[1]

    def first_of(self, items: np.ndarray, counts: np.ndarray) -> Pairs:
        """For each request, the first so many of these items that are eligible."""
        starts, places = self._first(np.zeros_like(counts), np.full_like(counts, len(items)), items, counts)
        return Pairs(starts, items[places])

    def _first(
        self, starts: np.ndarray, ends: np.ndarray, items: np.ndarray, counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        flags = self._context.state.scratch.zeros(self._context.slot_count, _FLAG)
        filters = self._masks, self._mask_of, self._blocked.starts, self._blocked.items, flags
        return _first_eligible(*filters, starts, ends, items, counts)


def _excluded(state: State, queries: Sequence[Any]) -> Pairs | None:
    """`exclude`, and the other items of the seeds' groups."""
    groups, members = state.catalogue.attributes.groups, state.catalogue.attributes.members
    if not any(query.exclude or (groups and query.seed_items) for query in queries):
        return None
    lists = []
    for query in queries:
        seed_groups = {groups[seed] for seed in slots_of(state, query.seed_items).tolist() if seed in groups}
        variants = np.array([item for group in seed_groups for item in members[group]], np.int64)
        lists.append(np.concatenate([slots_of(state, query.exclude), variants]))
    return Pairs.from_lists(lists)


def _only(mask: np.ndarray, items: np.ndarray) -> np.ndarray:
    narrowed = np.zeros_like(mask)
    narrowed[items] = mask[items]
    return narrowed


@compiled
def _first_eligible(
    masks: np.ndarray,
    mask_of: np.ndarray,
    blocked_starts: np.ndarray,
    blocked: np.ndarray,
    is_blocked: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    items: np.ndarray,
    counts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For each request, the places of its first eligible items in `items[start:end]`, up to its count."""
    most = 0
    for request in range(len(counts)):
        most += counts[request]
    new_starts, places, count = np.empty(len(counts) + 1, np.int64), np.empty(most, np.int64), 0
    for request in range(len(counts)):
        mask = masks[mask_of[request]]
        its_blocked = blocked[blocked_starts[request] : blocked_starts[request + 1]]
        for item in its_blocked:
            is_blocked[item] = True
        new_starts[request], place, enough = count, starts[request], count + counts[request]
        while place < ends[request] and count < enough:
            places[count] = place
            count += mask[items[place]] & ~is_blocked[items[place]]
            place += 1
        for item in its_blocked:
            is_blocked[item] = False
    new_starts[len(counts)] = count
    return new_starts, places[:count]
