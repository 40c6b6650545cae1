"""A list in the making: who it is for, what it may hold, and what it holds so far."""

import numpy as np

from stream_app.messages import MAX_DEPTH
from stream_app.model.best import Best, in_order, offer, restart
from stream_app.model.compiler import compiled, first, inline, inner
from stream_app.model.items import is_known
from stream_app.model.model import Model
from stream_app.model.native import Native, column
from stream_app.model.timelines import ROLE, SCORES, TASTES, UNWANTED, in_time_order
from stream_app.model.values import mean_rating
from stream_app.ranking.filters import Filter, hide, is_hidden, next_turn
from stream_app.ranking.penalty import Penalty
from stream_app.ranking.settings import RankingSettings
from stream_app.ranking.sources import Sources, add_source, any_stale, gather
from stream_app.ranking.standings import Standings, catch_up
from stream_app.ranking.vectors import Interests

VISITOR = -1
# What an algorithm reads of a user.
READS_TASTES, READS_SCORES, READS_MARKS = 1, 2, 4


class Listing(Native):
    model: Model
    standings: Standings
    sieve: Filter
    penalty: Penalty
    best: Best

    seeds: np.ndarray = column("i4")
    tastes: Sources
    scores: Sources
    marks: Sources
    interests: Interests
    mean: float

    items: np.ndarray = column("i4")
    item_scores: np.ndarray = column("f8")
    count: int
    wanted: int

    def __init__(self, model: Model, settings: RankingSettings) -> None:
        standings = Standings(settings)
        super().__init__(
            model=model,
            standings=standings,
            sieve=Filter(standings=standings, shelves=model.items.shelves),
            penalty=Penalty(settings),
            best=Best(MAX_DEPTH),
            tastes=Sources(settings.max_history),
            scores=Sources(settings.max_history),
            marks=Sources(settings.max_history),
            interests=Interests(),
        )
        self.reserve(MAX_DEPTH, "items", "item_scores")

    def fit(self, items: int, shelves: int, nodes: int) -> None:
        self.standings.fit(items, shelves)
        self.sieve.fit(items, shelves)
        self.penalty.fit(items, nodes)


@compiled
def begin(listing: Listing, user: int, reads: int, depth: int, wanted: int) -> bool:
    """Start a list of `wanted` items, from the seeds and at most `depth` of the user's tastes.

    False if this process knows of no stale row among those that the list could read.
    """
    model, sieve, window = listing.model, listing.sieve, listing.model.histories.window
    if listing.standings.journalled != model.items.journalled:
        catch_up(listing.standings, model)
    next_turn(sieve)
    listing.wanted = wanted
    listing.count = listing.tastes.count = listing.scores.count = listing.marks.count = 0
    for place in range(len(listing.seeds) - 1, -1, -1):
        seed = listing.seeds[place]
        if is_known(model.items.sums[seed]) and not is_hidden(sieve, seed):
            hide(sieve, seed)
            add_source(listing.tastes, seed, 0, model.units.high, depth)
            add_source(listing.scores, seed, 0, model.units.high, window)
    listing.mean = (model.units.low + model.units.high) / 2
    if user != VISITOR:
        _read_user(listing, user, reads, depth)
    together, urpa = model.together.stale, model.urpa.stale
    return (
        any_stale(together, listing.tastes)
        or any_stale(together, listing.marks)
        or any_stale(urpa, listing.marks)
        or (reads & READS_SCORES != 0 and any_stale(urpa, listing.scores))
    )


@inline
def _read_user(listing: Listing, user: int, reads: int, depth: int) -> None:
    model, sieve, window = listing.model, listing.sieve, listing.model.histories.window
    sums, history = model.users.sums[user], in_time_order(model.histories, user)
    listing.mean = mean_rating(model.units, sums)
    if reads & READS_TASTES:
        gather(listing.tastes, history, TASTES, depth, sieve)
    if reads & READS_SCORES:
        gather(listing.scores, history, SCORES, window, sieve)
    if reads & READS_MARKS and sums.scores > sums.rated:
        gather(listing.marks, history, UNWANTED, window, sieve)
    for entry in history:
        if entry.stamp & ROLE:
            hide(sieve, entry.other)


@inline
def rounded(score: float) -> float:
    """To nine decimals, so that scores which are equal on paper tie."""
    return np.rint(score * 1e9) / 1e9


@inline
def start_round(listing: Listing) -> None:
    """Look for the best items to fill the rest of the list."""
    restart(listing.best, listing.wanted - listing.count)


@inline
def propose(listing: Listing, best: Best, item: int, score: float) -> None:
    if score >= best.bar:
        offer(best, item, score, listing.standings.popularity.values[item], listing.model.items.hashes[item])


@inner
def end_round(listing: Listing) -> None:
    for entry in in_order(listing.best):
        listing.items[listing.count], listing.item_scores[listing.count] = entry.item, entry.score
        listing.count += 1


@inline
def placed(listing: Listing) -> np.ndarray:
    return first(listing.items, listing.count)
