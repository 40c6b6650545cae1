"""`boost`: an item's factor is the product of those of the boosts whose filters it passes.

A score that is a logarithm of odds, as the blend's is, gains ln(factor). Any other is multiplied by it.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from stream_app.contract.filters import read_filter
from stream_app.contract.messages import Boost
from stream_app.ranking.batch import Batch, Rank
from stream_app.ranking.ordering import Ranked, rounded

_MOST_BANDS = 8


class _Bands(NamedTuple):
    """Each boost's mask and factor, and masks of the items whose factors are equal, or else close."""

    boosts: list[tuple[np.ndarray, float]]
    masks: list[np.ndarray]


def boosted(rank: Rank, is_log_odds: set[str | None], batch: Batch, counts: np.ndarray) -> Ranked:
    """Each band of items is ranked by itself, so that a boost can lift an item from any depth.

    `is_log_odds` has the values of `filled_by` for which scores are logarithms.
    """
    if not any(query.boost for query in batch.queries):
        return rank(batch, counts)
    keys = [msgspec.json.encode(query.boost) for query in batch.queries]
    by_key = dict(zip(keys, batch.queries, strict=True))
    distinct = {key: _bands(batch, query.boost or []) for key, query in by_key.items()}
    bands = [distinct[key] for key in keys]

    ranked = Ranked.none(len(batch))
    for number in range(max(len(each.masks) for each in bands)):
        limits = {
            request: each.masks[number] for request, each in enumerate(bands) if number < len(each.masks)
        }
        requests = np.fromiter(limits, np.int64)
        ranked = ranked.followed_by(rank(batch.part(requests, limits), counts[requests]), requests)

    pairs, factors = ranked.pairs, np.ones(len(ranked.pairs))
    for request, each in enumerate(bands):
        own = slice(pairs.starts[request], pairs.starts[request + 1])
        for mask, by in each.boosts:
            factors[own] *= np.where(mask[pairs.items[own]], by, 1)
    is_log = np.array([name in is_log_odds for name in ranked.filled_by.tolist()], np.bool_)
    scaled = np.where(ranked.scores < 0, ranked.scores / factors, ranked.scores * factors)
    ranked.scores = np.where(
        factors == 1, ranked.scores, rounded(np.where(is_log, ranked.scores + np.log(factors), scaled))
    )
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
    return _Bands(masks, list(by_factor.values()))
