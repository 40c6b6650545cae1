"""`boost`: an item's factor is the product of those of the boosts whose filters it passes.

A score that is a logarithm of odds, as the blend's is, gains ln(factor). Any other is multiplied by it.
"""

from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from stream_app.contract.filters import read_filter
from stream_app.contract.messages import Boost
from stream_app.ranking.batch import Batch, Rank
from stream_app.ranking.ordering import Ranked, rounded

_MOST_BANDS = 8
# A smaller score, such as an old trend, would lose its place if it were rounded.
_LEAST_ROUNDED = 1e-3


class _Bands(NamedTuple):
    """Each boost's mask and factor, and masks of the items whose factors are equal, or else close.

    Where all items are in one band, it has no mask.
    """

    boosts: list[tuple[np.ndarray, float]]
    masks: list[np.ndarray | None]


def with_boosts(rank: Rank, is_log_odds: set[str | None], batch: Batch) -> Rank:
    """For this batch and its parts. `is_log_odds` has each `filled_by` whose scores are logarithms."""
    if not any(query.boost for query in batch.queries):
        return rank
    keys = [msgspec.json.encode(query.boost) for query in batch.queries]
    by_key = dict(zip(keys, batch.queries, strict=True))
    distinct = {key: _bands(batch, query.boost or []) for key, query in by_key.items()}
    by_query = {id(query): distinct[key] for query, key in zip(batch.queries, keys, strict=True)}
    return partial(_boosted, rank, is_log_odds, by_query)


def _boosted(
    rank: Rank, is_log_odds: set[str | None], by_query: dict[int, _Bands], batch: Batch, counts: np.ndarray
) -> Ranked:
    """Each band of items is ranked by itself, so that a boost can lift an item from any depth."""
    bands, ranked = [by_query[id(query)] for query in batch.queries], Ranked.none(len(batch))
    for number in range(max(len(each.masks) for each in bands)):
        masks = {
            request: each.masks[number] for request, each in enumerate(bands) if number < len(each.masks)
        }
        limits = {request: mask for request, mask in masks.items() if mask is not None}
        requests = np.fromiter(masks, np.int64)
        ranked = ranked.followed_by(rank(batch.part(requests, limits), counts[requests]), requests)

    pairs, factors = ranked.pairs, np.ones(len(ranked.pairs))
    for request, each in enumerate(bands):
        own = slice(pairs.starts[request], pairs.starts[request + 1])
        for mask, by in each.boosts:
            factors[own] *= np.where(mask[pairs.items[own]], by, 1)
    is_log = np.array([name in is_log_odds for name in ranked.filled_by.tolist()], np.bool_)
    scaled = np.where(ranked.scores < 0, ranked.scores / factors, ranked.scores * factors)
    scores = np.where(is_log, ranked.scores + np.log(factors), scaled)
    stays = (factors == 1) | (~is_log & (np.abs(scores) < _LEAST_ROUNDED))
    ranked.scores = np.where(stays, scores, rounded(scores))
    # With one band there is nothing to merge, and the algorithm's own order stands.
    is_merged = pairs.spread(np.array([len(each.masks) > 1 for each in bands]))
    order = np.lexsort(
        (-factors * is_merged, -ranked.scores * is_merged, ranked.tiers * is_merged, pairs.requests)
    )
    return ranked.take(order[pairs.ranks < pairs.spread(counts)])


def _bands(batch: Batch, boosts: list[Boost]) -> _Bands:
    filters = batch.context.filters
    masks = [(filters.mask(read_filter(boost.filter)), boost.by) for boost in boosts]
    by_factor = {1.0: filters.mask(())}
    for mask, by in masks:
        split: dict[float, np.ndarray] = {}
        for factor, band in by_factor.items():
            for new_factor, part in ((factor * by, band & mask), (factor, band & ~mask)):
                if part.any():
                    split[new_factor] = part | split.get(new_factor, False)
        while len(split) > _MOST_BANDS:
            factors = sorted(split)
            closest = int(np.diff(np.log(factors)).argmin())
            split[factors[closest]] |= split.pop(factors[closest + 1])
        by_factor = split
    return _Bands(masks, list(by_factor.values()) if len(by_factor) > 1 else [None])
