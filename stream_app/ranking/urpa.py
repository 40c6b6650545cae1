"""URPA: ratings predicted from the rows of the user's items, with unwanted items penalised.

(5)  pop_sim(j, i) = max(0, sim − log10(1 + n(j) / users))  if n(j) > T_min, else sim
           w(j, i) = pop_sim · trust, and for a mark also + strength · log10(I_pop) · w / the row's largest w
(4)      predicted = mean(u) + Σ dev(u, j) w(j, i) / Σ w(j, i)
             score = the same, with `damping` added to the divisor
"""

from math import nan

import numpy as np

from stream_app.model.compiler import compiled, first, inline, inner
from stream_app.model.lists import cells, new_cell
from stream_app.model.model import Model
from stream_app.model.native import Native, column, record
from stream_app.model.similarity.urpa import UrpaRows
from stream_app.ranking.filters import bar, choose_only, is_eligible
from stream_app.ranking.listing import Listing, end_round, propose, rounded, start_round
from stream_app.ranking.settings import RankingSettings
from stream_app.ranking.sources import fetch_rows_ahead, listed, severity


class Predictor(Native):
    damping: float
    popular_above: float
    strength: float
    sums: np.ndarray = column(record(deviations="f8", weights="f8"))
    met: np.ndarray = column("u4")
    met_count: int
    # The eligible items that score below the user's mean.
    below: np.ndarray = column("i4")
    below_count: int
    as_printed: int
    # For `urpa-paper`, the rows turned round: for each item, the items whose neighbour it is.
    neighbour_of: UrpaRows

    def __init__(self, settings: RankingSettings) -> None:
        popular_above = settings.urpa.popular_above
        super().__init__(
            damping=settings.urpa.damping,
            popular_above=nan if popular_above is None else popular_above,
            strength=settings.unwanted.strength,
            neighbour_of=UrpaRows(),
        )

    def fit(self, items: int) -> None:
        self.reserve(items + 1, "sums", "met", "below")
        self.neighbour_of.reserve(items, "heads")


@inline
def _discount(predictor: Predictor, model: Model, item: int) -> float:
    """Equation 5's log(I_pop)."""
    count, threshold = model.items.sums[item].scores, predictor.popular_above
    if np.isnan(threshold):
        threshold = model.scores / max(1, model.scored_items)
    return np.log10(1 + count / model.scoring_users) if count > threshold else 0.0


@inner
def forget(predictor: Predictor) -> None:
    all_sums = predictor.sums
    for item in first(predictor.met, predictor.met_count):
        all_sums[item].deviations = all_sums[item].weights = 0
    predictor.met_count = predictor.below_count = 0


@inner
def add_row(predictor: Predictor, listing: Listing, source: np.record) -> None:
    """Add one of the user's items to both sums of equation 4."""
    all_sums, met, count = predictor.sums, predictor.met, predictor.met_count
    as_printed, discount, boost = predictor.as_printed, source.discount, source.boost
    deviation = (source.value - listing.mean) / listing.model.units.per_point
    for link in cells(predictor.neighbour_of if as_printed else listing.model.urpa.rows, source.item):
        weight = link.weight - discount if as_printed else _weight(link, discount) * boost
        item, sums = link.item, all_sums[link.item]
        is_new = (sums.weights == 0) & (weight != 0)
        sums.deviations, sums.weights = sums.deviations + deviation * weight, sums.weights + abs(weight)
        met[np.uint64(count)] = item
        count += is_new
    predictor.met_count = count


@inline
def _weight(link: np.record, discount: float) -> float:
    return max(0.0, link.weight - discount) * link.trust


@inline
def _lift(predictor: Predictor, item: int) -> float:
    return rounded(predictor.sums[item].deviations / (predictor.sums[item].weights + predictor.damping))


@compiled
def rank_urpa(predictor: Predictor, listing: Listing) -> None:
    """List what scores above the user's mean, and bar from the fill both that and what scores below it."""
    model, sieve = listing.model, listing.sieve
    predictor.as_printed = 0
    forget(predictor)
    for index, source in enumerate(listed(listing.scores)):
        fetch_rows_ahead(model.urpa.rows, listing.scores, index)
        source.discount = _discount(predictor, model, source.item)
        penalty = predictor.strength * severity(model, source, listing.mean)
        if penalty > 0:
            largest = 0.0
            for link in cells(model.urpa.rows, source.item):
                largest = max(largest, _weight(link, source.discount))
            source.boost = 1 + penalty / largest if largest > 0 else 1.0
        add_row(predictor, listing, source)
    count = predictor.met_count
    start_round(listing)
    mean = listing.mean / model.units.per_point
    all_sums, damping, least_lift = predictor.sums, predictor.damping, 0.0
    for item in first(predictor.met, count):
        if all_sums[item].deviations > least_lift * (all_sums[item].weights + damping):
            lift = _lift(predictor, item)
            if lift > 0 and is_eligible(sieve, item):
                propose(listing, listing.best, item, rounded(mean + lift))
                least_lift = max(0.0, listing.best.bar - mean - 1e-8)
    end_round(listing)
    if listing.count < listing.wanted:
        for item in first(predictor.met, count):
            lift = _lift(predictor, item)
            if lift != 0 and is_eligible(sieve, item):
                bar(sieve, item)
                predictor.below[predictor.below_count] = item
                predictor.below_count += lift < 0


@compiled
def keep_only_below_mean(predictor: Predictor, listing: Listing) -> None:
    below = first(predictor.below, predictor.below_count)
    for item in below:
        listing.sieve.barred[item] = 0
    choose_only(listing.sieve, below)


@compiled
def predict(predictor: Predictor, listing: Listing, ratings: np.ndarray) -> None:
    """Equation 4 for each item of the list, clipped to the scale; NaN for one with no neighbour."""
    units = listing.model.units
    for place in range(listing.count):
        sums = predictor.sums[listing.items[place]]
        ratings[place] = np.nan
        if sums.weights > 0:
            rating = listing.mean + units.per_point * sums.deviations / sums.weights
            ratings[place] = rounded(min(max(rating, units.low), units.high) / units.per_point)


@compiled
def turn_rows_round(predictor: Predictor, model: Model) -> None:
    for item in range(model.items.count):
        predictor.neighbour_of.heads[item].length = 0
    for item in range(model.items.count):
        for link in cells(model.paper.rows, item):
            turned = new_cell(predictor.neighbour_of, link.item)
            turned.item, turned.weight, turned.trust = item, link.weight, link.trust


@compiled
def rank_as_printed(predictor: Predictor, listing: Listing) -> None:
    """Algorithm 1 as printed: the target's neighbours, signed weights, and line 8 subtracted."""
    model = listing.model
    predictor.as_printed = 1
    forget(predictor)
    for source in listed(listing.scores):
        penalty = predictor.strength * severity(model, source, listing.mean)
        source.discount = _discount(predictor, model, source.item) + penalty
        add_row(predictor, listing, source)
    start_round(listing)
    for item in first(predictor.met, predictor.met_count):
        if is_eligible(listing.sieve, item):
            lift = predictor.sums[item].deviations / predictor.sums[item].weights
            propose(listing, listing.best, item, rounded(listing.mean / model.units.per_point + lift))
    end_round(listing)
