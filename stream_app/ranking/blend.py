"""The blend, the default: a weighted sum of seven signals. `similar` is its first four, for the seeds alone.

    just_now, lately = ln(1 + near(i) / (near_floor · the largest near of any item the user has not met))
    concepts         = the cosine with the concept vector of the user's newest ratings
    title            = ln(1 + words(i) / title_floor)

and the three of the prior. The list is exact: an item is passed over only if a bound on its score is too low.
"""

import numpy as np

from stream_app.changes import SECOND
from stream_app.model.best import could_enter
from stream_app.model.compiler import compiled, fetch_cell, first, inline, inner, prefetch
from stream_app.model.lists import cells
from stream_app.model.native import Native, column, record
from stream_app.model.timelines import ROLE, time_of
from stream_app.ranking.filters import is_eligible, is_open
from stream_app.ranking.listing import Listing, end_round, placed, propose, rounded, start_round
from stream_app.ranking.nearness import (
    JUST_NOW,
    LATELY,
    TITLE,
    Nearness,
    add_bounds,
    measure,
    met_items,
    ratios,
)
from stream_app.ranking.penalty import row_penalty, shelf_penalty, spread
from stream_app.ranking.prior import POPULAR, item_signals
from stream_app.ranking.settings import SIGNALS, RankingSettings
from stream_app.ranking.sources import listed, pull
from stream_app.ranking.standings import Standing
from stream_app.ranking.vectors import Vector, add_concepts, clear, complete, dot

CONCEPTS = SIGNALS.index("concepts")
# Covers the rounding of a bound to single precision.
_MARGIN = 1e-5


class Blend(Native):
    nearness: Nearness
    user: Vector
    concept_decays: np.ndarray = column("f8")
    active_within: float
    penalty_factor: float

    is_active: int
    with_prior: int
    most_from_concepts: float
    # For each item that is near, the most that it could score, concepts aside.
    bounds: np.ndarray = column("f4")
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
        self.reserve(items + 1, "bounds", "chosen")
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
    measure(blend.nearness, listing)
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
    blend.most_from_concepts = _MARGIN + (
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
    met, best, with_prior, values = met_items(blend.nearness), listing.best, blend.with_prior, priors.values
    bounds, top = first(blend.bounds, len(met)), -np.inf
    for index in range(len(met)):
        bounds[index] = values[met[index]] * (1 + _MARGIN) if with_prior else 0.0
    add_bounds(blend.nearness, weights_of(blend, listing), bounds)
    for index in range(len(met)):
        if bounds[index] > top and is_eligible(listing.sieve, met[index]):
            top = bounds[index]
    # The likeliest go first. They raise the bar, so that most of the rest need no second look.
    ceiling = top
    for floor in (top - 1, top - 2, -np.inf):
        least = max(floor, best.bar - blend.most_from_concepts)
        for index in _between(blend, listing, least, ceiling):
            if bounds[index] + blend.most_from_concepts >= best.bar:
                _propose_near_item(blend, listing, priors, met[index], bounds[index])
        if least > floor:
            return
        ceiling = floor


@inner
def _between(blend: Blend, listing: Listing, low: float, high: float) -> np.ndarray:
    """The places of the near items whose bounds lie in a range. What scoring them will read is fetched."""
    met, bounds, chosen, count = met_items(blend.nearness), blend.bounds, blend.chosen, 0
    for index in range(len(met)):
        chosen[np.uint64(count)] = index
        count += (bounds[index] > low) & (bounds[index] <= high)
    shelves = listing.model.items.shelves
    for index in first(chosen, count):
        shelf = listing.standings.items[met[index]].shelf
        prefetch(shelves.concepts.heads[shelf].address)
        fetch_cell(blend.shelves, shelf)
        fetch_cell(listing.sieve.barred, met[index])
    return first(chosen, count)


@inner
def _propose_near_item(blend: Blend, listing: Listing, priors: Standing, item: int, bound: float) -> None:
    if not is_eligible(listing.sieve, item):
        return
    score = _shelf_score(blend, listing, listing.standings.items[item].shelf)
    score -= blend.penalty_factor * row_penalty(listing.penalty, listing.model, item)
    if bound + score + _MARGIN >= listing.best.bar:
        weights, (just_now, lately, title) = weights_of(blend, listing), ratios(blend.nearness, listing, item)
        score += weights[JUST_NOW] * np.log(1 + just_now) + weights[LATELY] * np.log(1 + lately)
        score += weights[TITLE] * np.log(1 + title) if title else 0.0
        propose(
            listing, listing.best, item, rounded(score + (priors.values[item] if blend.with_prior else 0))
        )


@inner
def _propose_other_items(blend: Blend, listing: Listing, priors: Standing) -> None:
    shelves, best, with_prior = listing.model.items.shelves, listing.best, blend.with_prior
    peaks, least = first(priors.peaks, shelves.count), best.bar - blend.most_from_concepts
    for shelf in range(len(peaks)):
        peak = peaks[shelf] if with_prior else 0.0
        if peak >= least and is_open(listing.sieve, shelf):
            base = _shelf_score(blend, listing, shelf)
            if could_enter(best, rounded(base + peak), listing.standings.popularity.peaks[shelf]):
                _propose_shelf(blend, listing, priors, shelf, base)
                least = best.bar - blend.most_from_concepts


@inner
def _propose_shelf(blend: Blend, listing: Listing, priors: Standing, shelf: int, base: float) -> None:
    for item in cells(listing.model.items.shelves.items, shelf):
        prior = priors.values[item] if blend.with_prior else 0.0
        has_chance = base + prior + _MARGIN >= listing.best.bar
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
