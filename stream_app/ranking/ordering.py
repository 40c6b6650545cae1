"""Putting items in order of their scores. Ties go to the more popular item, and then by a hash of its id."""

from dataclasses import dataclass, fields

import numpy as np

from stream_app.model.arrays import starts_of
from stream_app.model.best import best_places
from stream_app.model.compiling import compiled
from stream_app.model.state import State
from stream_app.ranking.pairs import Pairs, joined


@dataclass
class Ranked:
    """Each request's items, best first.

    `filled_by` names the algorithm that placed an item, or is None for the one that was asked for.
    `predicted` is a rating, or NaN. Scores compare only within one of the `tiers`, which rise.
    """

    pairs: Pairs
    scores: np.ndarray
    filled_by: np.ndarray
    predicted: np.ndarray
    tiers: np.ndarray

    @staticmethod
    def of(pairs: Pairs, scores: np.ndarray) -> "Ranked":
        return Ranked(
            pairs, scores, np.empty(len(pairs), object), np.full(len(pairs), np.nan), np.zeros(len(pairs))
        )

    @staticmethod
    def none(request_count: int) -> "Ranked":
        return Ranked.of(Pairs.none(request_count), np.zeros(0))

    def take(self, places: np.ndarray) -> "Ranked":
        return Ranked(self.pairs.take(places), **{name: getattr(self, name)[places] for name in _COLUMNS})

    def followed_by(self, more: "Ranked", requests: np.ndarray) -> "Ranked":
        """Go on with the lists of some requests. `more` is for those alone."""
        lengths = np.zeros_like(self.pairs.lengths)
        lengths[requests] = more.pairs.lengths
        pairs, places = joined([self.pairs, Pairs(starts_of(lengths), more.pairs.items)])
        both = {name: np.concatenate([getattr(self, name), getattr(more, name)]) for name in _COLUMNS}
        return Ranked(pairs, **{name: column[places] for name, column in both.items()})


_COLUMNS = [field.name for field in fields(Ranked) if field.name != "pairs"]


def rounded(scores: np.ndarray) -> np.ndarray:
    """To nine decimals, so that scores which are equal on paper tie."""
    return np.rint(scores * 1e9) / 1e9


def best(state: State, pairs: Pairs, scores: np.ndarray, counts: np.ndarray) -> tuple[Pairs, np.ndarray]:
    """So many of each request's best pairs, in order, and the places that they had. −∞ is never chosen."""
    ties = state.items.sums["popularity"], state.items.hashes
    starts, places = _best(pairs.starts, pairs.items, scores, counts, *ties)
    return Pairs(starts, pairs.items[places]), places


def in_order(state: State, items: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Some items, best first. `scores` has a value for every slot."""
    count = np.array([len(items)])
    return best(state, Pairs(starts_of(count), items), scores[items], count)[0].items


def best_of_all(state: State, scores: np.ndarray, count: int, items: np.ndarray | None = None) -> np.ndarray:
    """The best so many items, in no order, given a score for every slot. −∞ is never chosen.

    If the scores are only for some `items`, it returns places among those.
    """
    if np.count_nonzero(is_open := scores > -np.inf) <= count:
        return is_open.nonzero()[0]
    edge = np.partition(scores, -count)[-count]
    chosen = (scores > edge).nonzero()[0]
    tied = (scores == edge).nonzero()[0]
    for column, sign in ((state.items.sums["popularity"], 1), (state.items.hashes, -1)):
        if (missing := count - len(chosen)) < len(tied):
            keys = sign * column[tied if items is None else items[tied]]
            edge = np.partition(keys, -missing)[-missing]
            chosen, tied = np.concatenate([chosen, tied[keys > edge]]), tied[keys == edge]
    return np.concatenate([chosen, tied])


@compiled
def _best(
    starts: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
    counts: np.ndarray,
    popularity: np.ndarray,
    hashes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    new_starts, places, count = np.empty(len(starts), np.int64), np.empty(len(items), np.int64), 0
    for request in range(len(counts)):
        start, end, new_starts[request] = starts[request], starts[request + 1], count
        for place in best_places(items[start:end], scores[start:end], counts[request], popularity, hashes):
            places[count] = start + place
            count += 1
    new_starts[len(counts)] = count
    return new_starts, places[:count]
