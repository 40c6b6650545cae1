"""`explore`: new and little-seen items, drawn at random by

    weight(i) = e^(1.5 · cs(u, i)) / (max(1, age(i) in hours)³ · (1 + exposure(i))³)

An item's exposure is its impressions and the people who chose it, and only those with at most the median
take part. Its age counts from `published_at`, or else from its oldest field. The draw is a function of the
user and the model, so it holds still from page to page, and changes as events arrive.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_app.contract.dating import SECOND
from stream_app.contract.messages import Reason
from stream_app.model.hashing import item_hash
from stream_app.model.lifetimes import NEVER
from stream_app.ranking.batch import Batch
from stream_app.ranking.concepts import closest_categories, recent_concepts
from stream_app.ranking.context import Context, ItemCache
from stream_app.ranking.eligibility import Available
from stream_app.ranking.pairs import Pairs

SOURCE = "explore"
_FIT = 1.5
_HOUR = 3600 * SECOND
# Older items are all as new as each other.
_OLD = 30 * 24
# How often the draw changes, in the time of the events.
_TICK = 60 * SECOND
_MOST_DRAWN = 4096


class _Entrants(NamedTuple):
    items: np.ndarray
    log_weights: np.ndarray
    tick: int


class _Exposure(ItemCache):
    """The entrants, heaviest first if there are many. They are worked out when asked for."""

    _entrants: _Entrants | None = None

    def update(self, context: Context, items: np.ndarray) -> None:
        self._entrants = None

    def entrants(self, context: Context) -> _Entrants:
        self._entrants = self._entrants or _weigh(context)
        return self._entrants


def picks(batch: Batch, request: int) -> Iterator[tuple[int, float]]:
    """A request's eligible entrants and their scores, in the order in which they are drawn."""
    items, log_weights, tick = batch.context.current(_Exposure).entrants(batch.context)
    places = batch.eligible.mask(request)[items].nonzero()[0][:_MOST_DRAWN]
    items, query = items[places], batch.queries[request]
    lists = [items if each == request else items[:0] for each in range(len(batch))]
    fit = recent_concepts(batch).dot(batch, Pairs.from_lists(lists))
    # The largest of ln(weight) plus Gumbel noise is a draw in proportion to the weights.
    draw = _uniform(batch.state.items.hashes[items], f"{tick} {query.user_id} {query.seed_items}")
    scores = log_weights[places] + _FIT * fit - np.log(-np.log(draw))
    for place in (-scores).argsort():
        yield items.item(place), round(scores.item(place), 9)


def explain(batch: Batch, pairs: Pairs) -> list[list[Reason]]:
    return [[Reason("new"), *fits] for fits in closest_categories(batch, recent_concepts(batch), pairs)]


def _weigh(context: Context) -> _Entrants:
    state, items = context.state, context.current(Available).mask.nonzero()[0]
    shown = state.ledger.shown.raters.heads
    exposure = state.items.sums["tastes"][items] + shown["length"][items] - shown["gaps"][items]
    published, described = (state.lifetimes.times[name][items] for name in ("published_at", "oldest_field"))
    born = np.where(published > -NEVER, published, described)
    now = max(state.trends.newest, int(born.max(initial=0)))
    log_weights = -3 * np.log(((now - born) / _HOUR).clip(1, _OLD) * (1 + exposure))
    places = (exposure <= np.median(exposure)).nonzero()[0] if len(items) else items
    if len(places) > _MOST_DRAWN:
        chance = _uniform(state.items.hashes[items[places]], str(now // _TICK))
        places = places[(np.log(-np.log(chance)) - log_weights[places]).argsort()]
    return _Entrants(items[places], log_weights[places], now // _TICK)


def _uniform(hashes: np.ndarray, seed: str) -> np.ndarray:
    """A number between 0 and 1 for each hash."""
    mixed = (hashes ^ item_hash(seed)).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return ((mixed >> np.uint64(12)) + 0.5) / 2**52
