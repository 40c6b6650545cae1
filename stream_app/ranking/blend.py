"""The blend, the default: a weighted sum of seven signals. `similar` is its first four, for the seeds alone.

    just_now, lately = ln(1 + near(i) / (near_floor · the largest near of any item the user has not met))
    concepts         = the cosine with the concept vector of the user's newest ratings
    title            = ln(1 + words(i) / title_floor)

and the three of the prior. The list is exact: an item is passed over only if a bound on its score is too low.
"""

import numpy as np

from stream_app.dating import SECOND
from stream_app.model.best import could_enter
from stream_app.model.compiler import compiled, fetch_cell, first, inline, inner, prefetch
from stream_app.model.lists import cells
from stream_app.model.masks import SPAN, at_least, bit_count, pop_lowest
from stream_app.model.native import Native, column, record
from stream_app.model.timelines import ROLE, time_of
from stream_app.ranking.filters import is_eligible, is_open, open_in
from stream_app.ranking.listing import Listing, end_round, placed, propose, rounded, start_round
from stream_app.ranking.nearness import (
    JUST_NOW,
    LATELY,
    MARGIN,
    TITLE,
    Nearness,
    measure,
    met_items,
    ratios,
    set_bounds,
)
from stream_app.ranking.penalty import row_penalty, shelf_penalty, spread
from stream_app.ranking.prior import POPULAR, item_signals
from stream_app.ranking.settings import SIGNALS, RankingSettings
from stream_app.ranking.sources import listed, pull
from stream_app.ranking.standings import ACTIVE, AISLE, AWAY, Standing, aisle_count, stocked_shelves
from stream_app.ranking.vectors import Vector, add_concepts, clear, complete, dot

CONCEPTS = SIGNALS.index("concepts")
# How far the bar for the likeliest items is lowered at a time. It changes only the speed.
_STEP = 0.4


class Blend(Native):
    nearness: Nearness
    user: Vector
    concept_decays: np.ndarray = column("f8")
    active_within: float
    penalty_factor: float

    is_active: int
    with_prior: int
    most_from_concepts: float
    chosen: np.ndarray = column("u4")
    # What an item's categories add to its score, worked out once a request for each shelf that needs it.
    shelves: np.ndarray = column(record(turn="i8", score="f8"))

    def __init__(self, settings: RankingSettings) -> None:
        blend = settings.blend
        super().__init__(
            nearness=Nearness(blend),
            user=Vector(),
            concept_decays=blend.concepts_decay ** np.arange(blend.recent),
            active_within=blend.active_hours * 3600 * SECOND,
            penalty_factor=settings.unwanted.blend_factor,
        )

    def fit(self, items: int, shelves: int, nodes: int) -> None:
        self.nearness.fit(items)
        self.user.fit(nodes)
        self.reserve(items + 1, "chosen")
        self.reserve(shelves, "shelves")


@compiled
def rank_blend(blend: Blend, listing: Listing, with_prior: bool) -> None:
    standings, tastes = listing.standings, listed(listing.tastes)
    blend.with_prior = with_prior
    blend.is_active = len(tastes) > 0 and (
        not tastes[0].stamp & ROLE or standings.newest.top - time_of(tastes[0].stamp) < blend.active_within
    )
    _fetch_sources(listing)
    spread(listing.penalty, listing.model, listing.marks, listing.mean)
    _describe_user(blend, listing)
    measure(blend.nearness, listing, ACTIVE if blend.is_active else AWAY)
    start_round(listing)
    priors = standings.active_priors if blend.is_active else standings.away_priors
    _propose_near_items(blend, listing, priors)
    _propose_other_items(blend, listing, priors)
    end_round(listing)


@inline
def weights_of(blend: Blend, listing: Listing) -> np.ndarray:
    prior = listing.standings.prior
    return prior.active_weights if blend.is_active else prior.away_weights


@inner
def _fetch_sources(listing: Listing) -> None:
    """Ask memory for all of the scattered things at once, rather than wait for each in its turn."""
    items, rows = listing.model.items, listing.model.together.rows
    for source in listed(listing.tastes):
        fetch_cell(items.sums, source.item)
        fetch_cell(rows.heads, source.item)
        prefetch(items.title_index.words_of_item.heads[source.item].address)
        prefetch(items.shelves.concepts.heads[items.shelves.of_item[source.item]].address)


@inner
def _describe_user(blend: Blend, listing: Listing) -> None:
    model, shelves = listing.model, listing.model.items.shelves
    clear(blend.user)
    for age, source in enumerate(listed(listing.tastes)):
        concepts = cells(shelves.concepts, shelves.of_item[source.item])
        add_concepts(blend.user, concepts, pull(model, source) * blend.concept_decays[age])
    complete(blend.user, listing.interests)
    blend.most_from_concepts = MARGIN + (
        weights_of(blend, listing)[CONCEPTS] if blend.user.nodes.count else 0
    )


@inline
def _shelf_score(blend: Blend, listing: Listing, shelf: int) -> float:
    held = blend.shelves[shelf]
    if held.turn != listing.sieve.turn:
        cosine = dot(blend.user, listing.model.items.shelves, shelf)
        penalty = blend.penalty_factor * shelf_penalty(listing.penalty, listing.model, shelf)
        held.turn, held.score = listing.sieve.turn, weights_of(blend, listing)[CONCEPTS] * cosine - penalty
    return held.score


@inner
def _propose_near_items(blend: Blend, listing: Listing, priors: Standing) -> None:
    nearness, best = blend.nearness, listing.best
    met, bounds = met_items(nearness), nearness.bounds
    # The likeliest go first. They raise the bar, so that most of the rest need no second look.
    floor = set_bounds(nearness, weights_of(blend, listing), blend.with_prior) - 2 * _STEP
    while floor > 0 and _count_from(nearness, floor) < best.limit:
        floor -= max(_STEP, floor / 16)
    for index in _between(blend, listing, floor, np.inf):
        _propose_near_item(blend, listing, priors, met[index], bounds[index])
    for index in _between(blend, listing, best.bar - blend.most_from_concepts, floor):
        _propose_near_item(blend, listing, priors, met[index], bounds[index])


@inline
def _count_from(nearness: Nearness, least: float) -> int:
    count = 0
    for start in range(0, nearness.met_count, SPAN):
        count += bit_count(at_least(nearness.bounds, start, least))
    return count


@inner
def _between(blend: Blend, listing: Listing, low: float, high: float) -> np.ndarray:
    """The places of the near items whose bounds lie in a range. What scoring them will read is fetched."""
    met, bounds, chosen, count = met_items(blend.nearness), blend.nearness.bounds, blend.chosen, 0
    shelves, states = listing.model.items.shelves, listing.standings.items
    for start in range(0, len(met), SPAN):
        mask = at_least(bounds, start, low) & ~at_least(bounds, start, high)
        while mask:
            place, mask = pop_lowest(mask)
            chosen[count] = start + place
            count += 1
    for index in first(chosen, count):
        shelf = states[met[index]].shelf
        prefetch(shelves.concepts.heads[shelf].address)
        fetch_cell(blend.shelves, shelf)
    return first(chosen, count)


@inline
def _propose_near_item(blend: Blend, listing: Listing, priors: Standing, item: int, bound: float) -> None:
    shelf = listing.standings.items[item].shelf
    if not is_open(listing.sieve, shelf):
        return
    score = _shelf_score(blend, listing, shelf)
    if bound + score + MARGIN >= listing.best.bar and is_eligible(listing.sieve, item):
        score -= blend.penalty_factor * row_penalty(listing.penalty, listing.model, item)
        weights, (just_now, lately, title) = weights_of(blend, listing), ratios(blend.nearness, listing, item)
        score += weights[JUST_NOW] * np.log(1 + just_now) + weights[LATELY] * np.log(1 + lately)
        score += weights[TITLE] * np.log(1 + title) if title else 0.0
        propose(
            listing, listing.best, item, rounded(score + (priors.values[item] if blend.with_prior else 0))
        )


@inner
def _propose_other_items(blend: Blend, listing: Listing, priors: Standing) -> None:
    best, with_prior = listing.best, blend.with_prior
    for aisle in range(aisle_count(listing.model.items.shelves)):
        least = best.bar - blend.most_from_concepts
        if (priors.aisle_peaks[aisle] if with_prior else 0.0) < least:
            continue
        mask = stocked_shelves(priors, aisle, least) & open_in(listing.sieve, aisle)
        while mask:
            place, mask = pop_lowest(mask)
            shelf = aisle * AISLE + place
            base, peak = _shelf_score(blend, listing, shelf), priors.peaks[shelf] if with_prior else 0.0
            if could_enter(best, rounded(base + peak), listing.standings.popularity.peaks[shelf]):
                _propose_shelf(blend, listing, priors, shelf, base)


@inner
def _propose_shelf(blend: Blend, listing: Listing, priors: Standing, shelf: int, base: float) -> None:
    for item in cells(listing.model.items.shelves.items, shelf):
        prior = priors.values[item] if blend.with_prior else 0.0
        has_chance = base + prior + MARGIN >= listing.best.bar
        if has_chance and not blend.nearness.sums[item].is_met and is_eligible(listing.sieve, item):
            penalty = blend.penalty_factor * row_penalty(listing.penalty, listing.model, item)
            propose(listing, listing.best, item, rounded(base - penalty + prior))


@compiled
def fill_signals(blend: Blend, listing: Listing, matrix: np.ndarray) -> None:
    """A row for each item of the list just made, and a column for each of SIGNALS."""
    standings = listing.standings
    for place, item in enumerate(placed(listing)):
        just_now, lately, title = ratios(blend.nearness, listing, item)
        matrix[place, JUST_NOW] = np.log(1 + just_now)
        matrix[place, LATELY] = np.log(1 + lately)
        matrix[place, TITLE] = np.log(1 + title)
        matrix[place, CONCEPTS] = dot(blend.user, listing.model.items.shelves, standings.items[item].shelf)
        for index, signal in enumerate(item_signals(standings.prior, standings, listing.model, item)):
            matrix[place, POPULAR + index] = signal
