"""A batch's filters, worked out once for all the rounds of its lists.

Requests with the same filter share a mask. Where they differ in the bounds of one number, as each visitor's
highest price does, those bounds are tested on the few items that a list looks at, and the rest is shared.
"""

from collections import Counter
from collections.abc import Sequence
from math import inf, nan, nextafter
from typing import NamedTuple

import numpy as np

from stream_app.contract.filters import COMPARISONS, AnyOf, Condition, Filter, read_filter
from stream_app.contract.messages import Query
from stream_app.ranking.filtering import Filters

# With more comparisons than this on one name, masks would cost more than they save.
_MOST_SHARED_BOUNDS = 4
_UNBOUNDED = nan, nan
_NO_NUMBERS = np.zeros(0)


class Sieves(NamedTuple):
    """For each request: its mask if it has one, and the lowest and highest of `numbers` that pass, or NaN."""

    masks: list[np.ndarray | None]
    numbers: np.ndarray
    bounds: np.ndarray

    def part(self, requests: list[int]) -> "Sieves":
        return Sieves([self.masks[request] for request in requests], self.numbers, self.bounds[requests])


def sieves_of(filters: Filters, queries: Sequence[Query]) -> Sieves:
    read = [read_filter(query.filter) if query.filter else () for query in queries]
    numbers, bounds = _NO_NUMBERS, np.full((len(queries), 2), nan)
    if not any(read):
        return Sieves([None] * len(queries), numbers, bounds)
    if len(read) > _MOST_SHARED_BOUNDS and (name := _most_varied(read)):
        numbers, split = filters.numbers(name), [_without_bounds(parts, name) for parts in read]
        read, bounds[:] = [rest for rest, _ in split], [pair for _, pair in split]
    masks = {parts: filters.mask(parts) for parts in set(read) if parts}
    return Sieves(list(map(masks.get, read)), numbers, bounds)


def _most_varied(read: list[Filter]) -> str | None:
    comparisons = {part for parts in read for part in parts if _is_comparison(part)}
    counts = Counter(part[0] for part in comparisons).most_common(1)
    return str(counts[0][0]) if counts and counts[0][1] > _MOST_SHARED_BOUNDS else None


def _is_comparison(part: Condition | AnyOf) -> bool:
    return isinstance(part, Condition) and part.test in COMPARISONS


def _without_bounds(parts: Filter, name: str) -> tuple[Filter, tuple[float, float]]:
    rest, low, high = [], -inf, inf
    for part in parts:
        if not (isinstance(part, Condition) and part.name == name and part.test in COMPARISONS):
            rest.append(part)
        elif part.test in ("lt", "lte"):
            bound = part.values[0][1]
            high = min(high, nextafter(bound, -inf) if part.test == "lt" else bound)
        else:
            bound = part.values[0][1]
            low = max(low, nextafter(bound, inf) if part.test == "gt" else bound)
    return tuple(rest), (low, high) if len(rest) < len(parts) else _UNBOUNDED
