"""`explore`: new and little-seen items, drawn at random by

    weight(i) = e^(1.5 · cs(u, i)) / (max(1, age(i) in hours)³ · (1 + exposure(i))³)

An item's exposure is its impressions and the people who chose it, and only those with at most the median
take part. Its age counts from `published_at`, or else from its oldest field. The draw is a function of the
user and the model, so it holds still from page to page, and changes as events arrive.

It is a race: an item arrives after an exponential time, at a rate that is its weight. So the first arrivals
can be found without the fit of those that even the best fit would not bring in on time.
"""

from typing import Any

import numpy as np

from stream_app.contract.dating import SECOND
from stream_app.contract.messages import Reason
from stream_app.model.compiling import compiled, helper
from stream_app.model.hashing import item_hash
from stream_app.model.lifetimes import NEVER
from stream_app.ranking.batch import Batch
from stream_app.ranking.concepts import closest_categories, recent_concepts
from stream_app.ranking.context import Context, ItemCache
from stream_app.ranking.eligibility import Available
from stream_app.ranking.ordering import Ranked, rounded
from stream_app.ranking.pairs import Pairs

SOURCE = "explore"
_FIT = 1.5
_HOUR = 3600 * SECOND
# Older items are all as new as each other.
_OLD = 30 * 24
# How often the draw changes, in the time of the events.
_TICK = 60 * SECOND
_MOST_DRAWN = 2048
# A list's first draw is expected to bring twice the items that it has places for, and so many more.
_SPARE = 8


class _Entrants(ItemCache):
    """`items` are in the order of a race that is the same for everyone. The other arrays are by slot."""

    def __init__(self) -> None:
        self.tick = -1
        self.items = self._exposure = self._born = self._order = np.zeros(0, np.int64)
        self.weights = self._times = np.zeros(0)

    def update(self, context: Context, items: np.ndarray) -> None:
        state, is_available = context.state, context.current(Available).mask
        if len(self._order) < (slots := context.slot_count):
            self._order, self._times, self.weights = np.arange(slots), np.zeros(slots), np.zeros(slots)
            self._exposure, self._born = np.zeros(slots, np.int64), np.zeros(slots, np.int64)
        shown, times = state.ledger.shown.raters.heads, state.lifetimes.times
        impressions = shown["length"][items] - shown["gaps"][items]
        self._exposure[items] = state.items.sums["tastes"][items] + impressions
        published, described = times["published_at"][items], times["oldest_field"][items]
        self._born[items] = np.where(published > -NEVER, published, described)
        tick = max(state.trends.newest, int((self._born * is_available).max())) // _TICK
        is_new_race, self.tick = tick != self.tick or len(items) == slots, tick
        self._weigh(context, np.arange(slots) if is_new_race else items)
        # A stable sort is quick where little has moved.
        self._order = self._order[self._times[self._order].argsort(kind=None if is_new_race else "stable")]
        at_most = np.bincount(self._exposure[is_available], minlength=1).cumsum()
        median = at_most.searchsorted(at_most[-1] / 2)
        self.items = self._order[(is_available & (self._exposure <= median))[self._order]]

    def _weigh(self, context: Context, items: np.ndarray) -> None:
        hours = ((self.tick * _TICK - self._born[items]) / _HOUR).clip(1, _OLD)
        self.weights[items] = (hours * (1 + self._exposure[items])) ** -3
        chances = _chance(context.state.items.hashes[items], item_hash(str(self.tick)))
        self._times[items] = -np.log1p(-chances) / self.weights[items]


class Draws:
    """`drawn` has each request's first eligible entrants, in order. Those that `may_go_on` have more."""

    def __init__(self, batch: Batch, counts: np.ndarray) -> None:
        shares = np.array([query.explore for query in batch.queries])
        self._batch, self._expected = batch, np.where(shares > 0, 2 * shares * counts + _SPARE, 0)
        self.may_go_on, self.drawn = shares > 0, self._draw()

    def draw_all(self, is_wanting: np.ndarray) -> None:
        self._expected[is_wanting], self.may_go_on[is_wanting] = np.inf, False
        self.drawn = self._draw()

    def _draw(self) -> Ranked:
        batch, entrants = self._batch, self._batch.context.current(_Entrants)
        pairs = batch.eligible.first_of(entrants.items, _MOST_DRAWN * (self._expected > 0))
        seeds = np.array(
            [item_hash(f"{entrants.tick} {each.user_id} {each.seed_items}") for each in batch.queries]
        )
        places, chances, deadlines = _contenders(
            pairs.starts, pairs.items, batch.state.items.hashes, entrants.weights, seeds, self._expected
        )
        pairs = pairs.take(places)
        rates = entrants.weights[pairs.items] * np.exp(_FIT * recent_concepts(batch).dot(batch, pairs))
        times = -np.log1p(-chances) / rates
        order = np.lexsort((times, pairs.requests))
        order = order[times[order] <= pairs.spread(deadlines)]
        drawn = Ranked.of(pairs.take(order), rounded(-np.log(times[order])))
        drawn.filled_by[:] = SOURCE
        return drawn


def explain(batch: Batch, pairs: Pairs) -> list[list[Reason]]:
    return [[Reason("new"), *fits] for fits in closest_categories(batch, recent_concepts(batch), pairs)]


@helper
def _chance(hashes: Any, seed: int) -> Any:
    """A number between 0 and 1 for a hash, or for each of them. No product overflows."""
    mixed = (hashes ^ seed) & 0xFFFFFFFF
    mixed = ((mixed ^ mixed >> 16) * 0x45D9F3B ^ (hashes ^ seed) >> 32) & 0xFFFFFFFF
    mixed = (mixed ^ mixed >> 16) * 0x45D9F3B & 0xFFFFFFFF
    return ((mixed ^ mixed >> 16) + 0.5) / 2**32


@compiled
def _contenders(
    starts: np.ndarray,
    items: np.ndarray,
    hashes: np.ndarray,
    weights: np.ndarray,
    seeds: np.ndarray,
    expected: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The places and chances of all that may meet the deadlines, by which so many are `expected`."""
    places, chances, count = np.empty(len(items), np.int64), np.empty(len(items)), 0
    deadlines = np.zeros(len(seeds))
    for request in range(len(seeds)):
        total = 1e-300
        for place in range(starts[request], starts[request + 1]):
            total += weights[items[place]]
        deadlines[request] = expected[request] / total
        # A fit is at most 1, and −ln(1 − chance) is more than the chance.
        reach = deadlines[request] * np.exp(_FIT)
        for place in range(starts[request], starts[request + 1]):
            places[count], chances[count] = place, _chance(hashes[items[place]], seeds[request])
            count += chances[count] <= reach * weights[items[place]]
    return places[:count], chances[:count], deadlines
