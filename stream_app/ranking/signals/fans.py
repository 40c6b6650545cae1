"""For `similar`: items that a seed's fans like more often than anyone would.

Rows hold what people choose next, which beside a well-known item is whatever was a hit at the time. So the
more fans a seed j has, the more this takes their place.

    excess(j, i) = (j's fans who like i − their likes · n(i) / all items' n) / sqrt(n(i) + 20)
    renown(j)    = (j's fans − 20) / 80, kept between 0 and 1
"""

from typing import NamedTuple

import numpy as np

from stream_app import plugins
from stream_app.model.fans import shared_fans
from stream_app.ranking.batch import Batch, once_per_batch
from stream_app.ranking.pairs import Pairs
from stream_app.ranking.reasons import Part, largest_contributors
from stream_app.ranking.recent import recent_tastes

_MOST_SEEDS, _MOST_FANS, _WINDOW = 5, 300, 500
_FEW_FANS, _MANY_FANS = 20, 100


class _Excess(NamedTuple):
    """Each seed's items end to end, with their terms of the signal; and each request's mean renown."""

    lengths: np.ndarray
    pairs: Pairs
    terms: np.ndarray
    renown: np.ndarray


def _name_seeds(batch: Batch, pairs: Pairs, terms: dict[str, np.ndarray]) -> Part:
    if not (excess := _excess(batch)):
        return Part(terms["same_fans"], [[]] * len(pairs))
    found, takers = excess.pairs.matches(pairs)
    givers = excess.lengths.cumsum().searchsorted(found, side="right")
    named = largest_contributors(batch, recent_tastes(batch), givers, takers, excess.terms[found], pairs)
    return Part(terms["same_fans"], named)


@plugins.signal(explain=_name_seeds)
def same_fans(batch: Batch, pairs: Pairs) -> np.ndarray:
    """The mean, over the five newest seeds, of renown(j) · excess(j, i) / its largest value"""
    if not _excess(batch):
        return np.zeros(len(pairs))
    items, values = _summed(batch)
    return items.values_at(pairs, values)


@plugins.source()
def fans_favourites(batch: Batch, depth: int) -> Pairs:
    """The items with the highest `same_fans`."""
    if not _excess(batch):
        return Pairs.none(len(batch))
    return batch.shortlisted(*_summed(batch), 3 * depth)


def share_of_rows(batch: Batch, pairs: Pairs) -> np.ndarray | float:
    """1 − 0.9 · the mean renown: what is left of the signals that read rows."""
    return 1 - 0.9 * pairs.spread(excess.renown) if (excess := _excess(batch)) else 1.0


@once_per_batch
def _summed(batch: Batch) -> tuple[Pairs, np.ndarray]:
    excess = _excess(batch)
    assert excess
    return excess.pairs.summed(excess.terms)


@once_per_batch
def _excess(batch: Batch) -> _Excess | None:
    if not batch.profiles.from_seeds:
        return None
    seeds, sums = recent_tastes(batch), batch.state.items.sums
    is_read = (seeds.ages < _MOST_SEEDS) & (sums["tastes"][seeds.pairs.items] > _FEW_FANS)
    if not is_read.any():
        return None
    rows = {seed: _row(batch, seed) for seed in set(seeds.pairs.items[is_read].tolist())}
    nothing = np.zeros(0, np.int64), np.zeros(0), 0.0
    items, terms, renown = zip(
        *(
            rows[seed] if read else nothing
            for seed, read in zip(seeds.pairs.items.tolist(), is_read, strict=True)
        ),
        strict=True,
    )
    lengths, shares = np.fromiter(map(len, items), np.int64), 1 / seeds.pairs.lengths.clip(1, _MOST_SEEDS)
    pairs = seeds.pairs.expand(lengths, np.concatenate(items))
    mean_renown = np.bincount(seeds.pairs.requests, renown, len(batch)) * shares
    return _Excess(lengths, pairs, np.concatenate(terms) * pairs.spread(shares), mean_renown)


def _row(batch: Batch, seed: int) -> tuple[np.ndarray, np.ndarray, float]:
    state = batch.state
    items, votes, fans, likes = shared_fans(state, seed, _MOST_FANS, min(_WINDOW, state.settings.max_history))
    counts = state.items.sums["tastes"][items]
    excess = (votes - likes * counts.astype(float) / state.totals.tastes) / np.sqrt(counts + 20)
    renown = min(1, max(0, fans - _FEW_FANS) / (_MANY_FANS - _FEW_FANS))
    if not renown or not len(kept := (excess > 0).nonzero()[0]):
        return items[:0], excess[:0], 0.0
    return items[kept], renown * excess[kept] / excess.max(), renown
