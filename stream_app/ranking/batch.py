"""A batch of requests for one algorithm: what algorithms, sources and signals are given."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np

from stream_app.contract.messages import Query
from stream_app.ranking.context import Context
from stream_app.ranking.eligibility import Eligibility
from stream_app.ranking.ordering import Ranked, best, rounded
from stream_app.ranking.pairs import Pairs
from stream_app.ranking.profiles import Profiles, slots_of
from stream_app.ranking.sieves import Sieves, sieves_of

Result = TypeVar("Result")
# Gives so many of each request's best items.
Rank = Callable[["Batch", np.ndarray], Ranked]


class Batch:
    """A request is its index in `queries`. `limits` are masks of the only items that some may be shown."""

    def __init__(
        self,
        context: Context,
        queries: Sequence[Query],
        from_seeds: bool = False,
        limits: Mapping[int, np.ndarray] | None = None,
    ) -> None:
        self.context, self.state, self.settings = context, context.state, context.settings
        self.queries, self.limits = queries, limits or {}
        self.profiles = Profiles(context.state, queries, from_seeds)
        self.results: dict[Callable[..., Any], Any] = {}

    def __len__(self) -> int:
        return len(self.queries)

    @cached_property
    def sieves(self) -> Sieves:
        return sieves_of(self.context.filters, self.queries)

    @cached_property
    def eligible(self) -> Eligibility:
        return Eligibility(self.context, self.queries, self.profiles, self.sieves, self.limits)

    def pairs_of(self, item_ids: Sequence[Sequence[str] | None]) -> Pairs:
        """From some ids for each request. Those that are unknown, or come again, are left out."""
        lists = [slots_of(self.state, ids) for ids, _ in zip(item_ids, self.queries, strict=True)]
        return Pairs.from_lists(lists).distinct()

    def item_ids(self, pairs: Pairs) -> list[str]:
        return list(map(self.state.items.ids.__getitem__, pairs.items.tolist()))

    def titles(self, pairs: Pairs) -> list[str | None]:
        return list(map(self.state.catalogue.titles.__getitem__, pairs.items.tolist()))

    def best(self, pairs: Pairs, scores: np.ndarray, counts: np.ndarray) -> Ranked:
        """Rank distinct pairs by their scores, and keep so many eligible ones for each request."""
        if not len(pairs.lengths) == len(counts) == len(self):
            raise ValueError("the pairs and the counts must be for the requests of this batch")
        eligible = self.eligible.places_in(pairs)
        scores = rounded(as_values(scores, len(pairs), "the scores")[eligible])
        pairs, places = best(self.state, pairs.take(eligible), scores, counts)
        return Ranked.of(pairs, scores[places])

    def shortlisted(self, pairs: Pairs, scores: np.ndarray, count: int) -> Pairs:
        """For a source: so many of each request's eligible pairs, by these scores."""
        places = self.eligible.places_in(pairs)
        return best(self.state, pairs.take(places), scores[places], np.full(len(self), count))[0]

    def part(self, requests: np.ndarray, limits: Mapping[int, np.ndarray] | None = None) -> "Batch":
        """Some of the requests, in order and numbered afresh, perhaps with narrower limits."""
        if len(requests) == len(self) and not limits:
            return self
        both = dict(self.limits)
        for key, mask in (limits or {}).items():
            both[key] = mask & both[key] if key in both else mask
        kept = requests.tolist()
        renumbered = {new: both[old] for new, old in enumerate(kept) if old in both}
        part = Batch(self.context, [self.queries[old] for old in kept], self.profiles.from_seeds, renumbered)
        part.sieves = self.sieves.part(kept)
        if len(kept) == len(self):
            part.profiles = self.profiles
        return part

    def fill(
        self,
        ranked: Ranked,
        counts: np.ndarray,
        rank: Rank,
        limit: Callable[[int], np.ndarray],
        tier: int,
        source: str | None = None,
    ) -> Ranked:
        """Go on with the lists that are shorter than their counts, from the items in each one's `limit`."""
        missing = counts - ranked.pairs.lengths
        if not len(short := (missing > 0).nonzero()[0]):
            return ranked
        more = rank(self.part(short, {request: limit(request) for request in short.tolist()}), missing[short])
        more.tiers += tier
        if source:
            more.filled_by[:] = [name or source for name in more.filled_by]
        return ranked.followed_by(more, short)


def once_per_batch(function: Callable[[Batch], Result]) -> Callable[[Batch], Result]:
    """For what several sources and signals share."""

    @wraps(function)
    def remembered(batch: Batch) -> Result:
        if function not in batch.results:
            batch.results[function] = function(batch)
        return batch.results[function]

    return remembered


def as_values(values: Any, count: int, what: str) -> np.ndarray:
    """Loops do not check their arrays, so what a plug-in may have made is checked here."""
    array = np.ascontiguousarray(values, np.float64)
    if array.shape != (count,) or np.count_nonzero(np.abs(array) < 1e100) < count:
        raise ValueError(f"{what} must be {count} finite numbers, one for each item")
    return array
