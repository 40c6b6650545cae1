"""The blend, the default: a weighted sum of seven signals. `similar` is its first four, for the seeds alone.

    just_now, lately = ln(1 + near(i) / (near_floor · the largest near of any item the user has not met))
    concepts         = the cosine with the concept vector of the user's newest ratings
    title            = ln(1 + words(i) / title_floor)

and the three of the prior. The list is exact: an item is passed over only if a bound on its score is too low.
"""

import numpy as np

from stream_app.changes import SECOND
from stream_app.model.best import could_enter
from stream_app.model.compiler import compiled, inline, inner
from stream_app.model.lists import cells
from stream_app.model.native import Native, column, record
from stream_app.model.timelines import ROLE, time_of
from stream_app.ranking.filters import is_eligible, is_hidden, is_open
from stream_app.ranking.listing import Listing, end_round, placed, propose, rounded, start_round
from stream_app.ranking.nearness import Nearness, measure, met_items
from stream_app.ranking.penalty import row_penalty, shelf_penalty, spread
from stream_app.ranking.prior import POPULAR, item_signals
from stream_app.ranking.settings import SIGNALS, RankingSettings
from stream_app.ranking.sources import listed, pull
from stream_app.ranking.standings import Standing
from stream_app.ranking.vectors import Vector, add_concepts, clear, complete, dot

JUST_NOW, LATELY, CONCEPTS, TITLE = map(SIGNALS.index, ("just_now", "lately", "concepts", "title"))


class Blend(Native):
    nearness: Nearness
    user: Vector
    concept_decays: np.ndarray = column("f8")
    active_within: float
    near_floor: float
    title_floor: float
    penalty_factor: float

    is_active: int
    # What turns an item's sums into the ratios under the logarithms.
    just_now_scale: float
    lately_scale: float
    # The items that are near, as columns, so that their bounds are worked out many at a time.
    items: np.ndarray = column("i4")
    just_now: np.ndarray = column("f4")
    lately: np.ndarray = column("f4")
    words: np.ndarray = column("f4")
    bounds: np.ndarray = column("f4")
    # What an item's categories add to its score, worked out once a request for each shelf that needs it.
    shelves: np.ndarray = column(record(turn="i8", score="f8"))

    def __init__(self, settings: RankingSettings) -> None:
        blend = settings.blend
        super().__init__(
            nearness=Nearness(blend),
            user=Vector(),
            concept_decays=blend.concepts_decay ** np.arange(blend.recent),
            active_within=blend.active_hours * 3600 * SECOND,
            near_floor=blend.near_floor,
            title_floor=blend.title_floor,
            penalty_factor=settings.unwanted.blend_factor,
        )

    def fit(self, items: int, shelves: int, nodes: int) -> None:
        self.nearness.fit(items)
        self.user.fit(nodes)
        self.reserve(items + 1, "items", "just_now", "lately", "words", "bounds")
        self.reserve(shelves, "shelves")


@compiled
def rank_blend(blend: Blend, listing: Listing, with_prior: bool) -> None:
    standings, tastes = listing.standings, listed(listing.tastes)
    blend.is_active = len(tastes) > 0 and (
        not tastes[0].stamp & ROLE or standings.newest.top - time_of(tastes[0].stamp) < blend.active_within
    )
    priors = standings.active_priors if blend.is_active else standings.away_priors
    spread(listing.penalty, listing.model, listing.marks, listing.mean)
    most_from_concepts = weights_of(blend, listing)[CONCEPTS] * _describe_user(blend, listing) + 1e-9
    measure(blend.nearness, listing)
    start_round(listing)
    _propose_near_items(blend, listing, priors, with_prior, most_from_concepts)
    _propose_other_items(blend, listing, priors, with_prior, most_from_concepts)
    end_round(listing)


@inline
def weights_of(blend: Blend, listing: Listing) -> np.ndarray:
    prior = listing.standings.prior
    return prior.active_weights if blend.is_active else prior.away_weights


@inner
def _describe_user(blend: Blend, listing: Listing) -> float:
    """Make the user's concept vector, and return the highest cosine that it could have."""
    model, shelves = listing.model, listing.model.items.shelves
    clear(blend.user)
    for age, source in enumerate(listed(listing.tastes)):
        concepts = cells(shelves.concepts, shelves.of_item[source.item])
        add_concepts(blend.user, concepts, pull(model, source) * blend.concept_decays[age])
    complete(blend.user, listing.interests)
    return 1.0 if blend.user.nodes.count else 0.0


@inline
def _shelf_score(blend: Blend, listing: Listing, shelf: int) -> float:
    held = blend.shelves[shelf]
    if held.turn != listing.sieve.turn:
        held.turn = listing.sieve.turn
        held.score = weights_of(blend, listing)[CONCEPTS] * dot(
            blend.user, listing.model.items.shelves, shelf
        )
        held.score -= blend.penalty_factor * shelf_penalty(listing.penalty, listing.model, shelf)
    return held.score


@inline
def near_ratios(blend: Blend, listing: Listing, item: int) -> tuple[float, float, float]:
    """What `just_now`, `lately` and `title` add to 1 under their logarithms."""
    sums, rarity = blend.nearness.sums[item], listing.standings.items[item].rarity
    return (
        sums.just_now * rarity * blend.just_now_scale,
        sums.lately * rarity * blend.lately_scale,
        sums.words / blend.title_floor,
    )


@inner
def _collect_near_items(blend: Blend, listing: Listing, priors: Standing, with_prior: bool) -> int:
    states, all_sums, prior_values = listing.standings.items, blend.nearness.sums, priors.values
    items, just_now, lately, words, bounds = (
        blend.items,
        blend.just_now,
        blend.lately,
        blend.words,
        blend.bounds,
    )
    count = 0
    top_just_now = top_lately = np.float32(0)
    for item in met_items(blend.nearness):
        state, sums = states[item], all_sums[item]
        counts = state.listed & (not is_hidden(listing.sieve, item))
        rarity = state.rarity * np.float32(counts)
        near_now, near_lately = sums.just_now * rarity, sums.lately * rarity
        items[count], just_now[count], lately[count], words[count] = item, near_now, near_lately, sums.words
        bounds[count] = prior_values[item] if with_prior else 0.0
        top_just_now, top_lately = max(top_just_now, near_now), max(top_lately, near_lately)
        count += counts
    blend.just_now_scale = 1 / (blend.near_floor * float(top_just_now)) if top_just_now > 1e-30 else 0.0
    blend.lately_scale = 1 / (blend.near_floor * float(top_lately)) if top_lately > 1e-30 else 0.0
    return count


@inline
def _log1p_at_most(ratio: np.float32) -> np.float32:
    """A float's bits, read as a whole number, are within 0.06 of a multiple of its logarithm."""
    bits = np.float32(np.float32(1) + ratio).view(np.int32)
    return np.float32(bits) * np.float32(np.log(2.0) / 2**23) - np.float32(127 * np.log(2.0) - 0.0601)


@inner
def _propose_near_items(
    blend: Blend, listing: Listing, priors: Standing, with_prior: bool, most_from_concepts: float
) -> None:
    count, weights, best = (
        _collect_near_items(blend, listing, priors, with_prior),
        weights_of(blend, listing),
        listing.best,
    )
    just_now, lately, words, bounds = blend.just_now, blend.lately, blend.words, blend.bounds
    now_weight, now_scale = np.float32(weights[JUST_NOW]), np.float32(blend.just_now_scale)
    lately_weight, lately_scale = np.float32(weights[LATELY]), np.float32(blend.lately_scale)
    title_weight, title_scale = np.float32(weights[TITLE]), np.float32(1 / blend.title_floor)
    for index in range(count):
        bounds[index] += (
            now_weight * _log1p_at_most(just_now[index] * now_scale)
            + lately_weight * _log1p_at_most(lately[index] * lately_scale)
            + title_weight * _log1p_at_most(words[index] * title_scale)
        )
    for index in range(count):
        if bounds[index] + most_from_concepts < best.bar or not is_eligible(
            listing.sieve, blend.items[index]
        ):
            continue
        item = blend.items[index]
        score = _shelf_score(blend, listing, listing.standings.items[item].shelf)
        score -= blend.penalty_factor * row_penalty(listing.penalty, item)
        if bounds[index] + score + 1e-4 >= best.bar:
            now_ratio, lately_ratio, title_ratio = near_ratios(blend, listing, item)
            score += weights[JUST_NOW] * np.log(1 + now_ratio) + weights[LATELY] * np.log(1 + lately_ratio)
            score += weights[TITLE] * np.log(1 + title_ratio) if title_ratio else 0.0
            propose(listing, best, item, rounded(score + (priors.values[item] if with_prior else 0.0)))


@inner
def _propose_other_items(
    blend: Blend, listing: Listing, priors: Standing, with_prior: bool, most_from_concepts: float
) -> None:
    shelves, best, peaks = listing.model.items.shelves, listing.best, priors.peaks
    for shelf in range(shelves.count):
        peak = peaks[shelf] if with_prior else 0.0
        if peak + most_from_concepts < best.bar or not is_open(listing.sieve, shelf):
            continue
        base = _shelf_score(blend, listing, shelf)
        if not could_enter(best, rounded(base + peak), listing.standings.popularity.peaks[shelf]):
            continue
        for item in cells(shelves.items, shelf):
            prior = priors.values[item] if with_prior else 0.0
            if base + prior + 1e-9 < best.bar or blend.nearness.sums[item].is_met:
                continue
            if is_eligible(listing.sieve, item):
                penalty = blend.penalty_factor * row_penalty(listing.penalty, item)
                propose(listing, best, item, rounded(base - penalty + prior))


@compiled
def fill_signals(blend: Blend, listing: Listing, matrix: np.ndarray) -> None:
    """A row for each item of the list just made, and a column for each of SIGNALS."""
    standings = listing.standings
    for place, item in enumerate(placed(listing)):
        now_ratio, lately_ratio, title_ratio = near_ratios(blend, listing, item)
        matrix[place, JUST_NOW] = np.log(1 + now_ratio)
        matrix[place, LATELY] = np.log(1 + lately_ratio)
        matrix[place, TITLE] = np.log(1 + title_ratio)
        matrix[place, CONCEPTS] = dot(blend.user, listing.model.items.shelves, standings.items[item].shelf)
        for index, signal in enumerate(item_signals(standings.prior, standings, listing.model, item)):
            matrix[place, POPULAR + index] = signal
