"""Which items each request may be shown."""

from collections.abc import Iterator, Mapping, Sequence
from math import inf
from typing import Any

import numpy as np

from stream_app.contract.messages import Query
from stream_app.model.arrays import grown
from stream_app.model.compiling import compiled
from stream_app.model.counting import is_known
from stream_app.model.state import State
from stream_app.ranking.context import Context, ItemCache
from stream_app.ranking.pairs import Pairs, joined
from stream_app.ranking.profiles import Profiles, slots_of
from stream_app.ranking.sieves import Sieves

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
        self,
        context: Context,
        queries: Sequence[Query],
        profiles: Profiles,
        sieves: Sieves,
        limits: Mapping[int, np.ndarray],
    ) -> None:
        self._context, self._profiles, self._blocked = context, profiles, profiles.own_items
        if excluded := _excluded(context.state, queries):
            self._blocked, _ = joined([self._blocked, excluded])
        masks, numbers = [context.current(Available).mask], dict[object, int]()
        mask_of = [0] * len(queries)
        for request, (query, sieve) in enumerate(zip(queries, sieves.masks, strict=True)):
            is_its_own, limit = query.candidates is not None or query.repeats == "only", limits.get(request)
            if is_its_own or limit is not None or query.categories or sieve is not None:
                key = request if is_its_own else (tuple(query.categories or ()), id(sieve), id(limit))
                if key not in numbers:
                    numbers[key] = len(masks)
                    masks.append(self._filter(request, query, masks[0], sieve, limit))
                mask_of[request] = numbers[key]
        self._masks = np.array(masks) if numbers else masks[0][np.newaxis]
        self._mask_of, self._sieves = np.array(mask_of), sieves
        self.has_filters = bool(excluded or numbers or len(sieves.numbers))

    def _filter(self, request: int, query: Any, mask: np.ndarray, *limits: np.ndarray | None) -> np.ndarray:
        state = self._context.state
        for limit in limits:
            mask = mask if limit is None else mask & limit
        if query.categories:
            mask = mask & state.catalogue.under(query.categories)
        if query.candidates is not None:
            mask = _only(mask, slots_of(state, query.candidates))
        if query.repeats == "only":
            mask = _only(mask, self._profiles.engaged.pairs.of(np.array([request]))[0].items)
        return mask

    def by_filter(self, requests: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Masks that hold all of these requests' eligible items, each with the requests that share it."""
        numbers = self._mask_of[requests]
        for number in set(numbers.tolist()):
            yield self._masks[number], requests[numbers == number]

    def mask(self, request: int) -> np.ndarray:
        """Whether each item is eligible for one request."""
        mask, blocked = self._masks[self._mask_of[request]].copy(), self._blocked
        low, high = self._sieves.bounds[request].tolist()
        if low > -inf:
            mask &= self._sieves.numbers >= low
        if high < inf:
            mask &= self._sieves.numbers <= high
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
        filters = self._masks, self._mask_of, self._sieves.numbers, self._sieves.bounds
        blocked = self._blocked.starts, self._blocked.items, flags
        return _first_eligible(*filters, *blocked, starts, ends, items, counts)


def _excluded(state: State, queries: Sequence[Any]) -> Pairs | None:
    """`exclude`, and the other items of the seeds' groups."""
    groups, variants = state.catalogue.attributes.groups, state.catalogue.attributes.variants
    if not any(query.exclude or (groups and query.seed_items) for query in queries):
        return None
    lists = []
    for query in queries:
        seed_groups = {groups[seed] for seed in slots_of(state, query.seed_items).tolist() if seed in groups}
        lists.append(np.concatenate([slots_of(state, query.exclude), *map(variants.items_with, seed_groups)]))
    return Pairs.from_lists(lists)


def _only(mask: np.ndarray, items: np.ndarray) -> np.ndarray:
    narrowed = np.zeros_like(mask)
    narrowed[items] = mask[items]
    return narrowed


@compiled
def _first_eligible(
    masks: np.ndarray,
    mask_of: np.ndarray,
    numbers: np.ndarray,
    bounds: np.ndarray,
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
        new_starts[request], place, enough = count, starts[request], count + counts[request]
        if count == enough:
            continue
        mask, low, high = masks[mask_of[request]], bounds[request, 0], bounds[request, 1]
        is_bounded = not np.isnan(low)
        its_blocked = blocked[blocked_starts[request] : blocked_starts[request + 1]]
        for item in its_blocked:
            is_blocked[item] = True
        while place < ends[request] and count < enough:
            item, places[count] = items[place], place
            passes = mask[item] & ~is_blocked[item]
            if is_bounded:
                passes &= (low <= numbers[item]) & (numbers[item] <= high)
            count += passes
            place += 1
        for item in its_blocked:
            is_blocked[item] = False
    new_starts[len(counts)] = count
    return new_starts, places[:count]
