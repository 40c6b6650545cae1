"""The unwanted penalty outside URPA: items sink as far as they are like something that the user dislikes.

    penalty(i) = strength · (rows(i) · (1 + concept_boost · alike(i)) + concept_share · severity · alike(i))
    rows(i)    = the largest severity(j) · 2^−(i's place / places)² · fit(j, i), over the dislikes j
    fit(j, i)  = min(1, sqrt(n(j) / n(i))) · ((3.5 − backing(i) / sim(j, i)) / 1.5, kept between 0 and 1)

A dislike is a mark or, in the blend, a recent rating at the bottom of the scale. `fit` spares what is only
popular beside it, and what is much closer to something that the user loves: backing(i) is the highest sim to
a recent taste. alike(i), from 0 to 1, compares i's concepts with the node-by-node largest of the dislikes'
own, and severity is their highest. Largest values, not sums: a sum would leave only obscure items after a
hundred marks.
"""

from typing import NamedTuple

import numpy as np

from stream_app.model.similarity import MEASURES
from stream_app.model.timelines import IS_RATED, IS_UNWANTED, NO_VALUE
from stream_app.ranking.batch import Batch, once_per_batch
from stream_app.ranking.concepts import Vectors, weighted_concepts
from stream_app.ranking.pairs import Pairs, joined
from stream_app.ranking.profiles import Opinions
from stream_app.ranking.recent import recent_tastes

# A rating at the very bottom is half as severe as a mark, and one with this liking not at all.
_RATING_SEVERITY, _LOW_LIKING = np.log10(2) / 2, 0.25


def severities(batch: Batch, opinions: Opinions) -> np.ndarray:
    """log(I_pop) of URPA's Algorithm 1, for each opinion: 0 for all but the marks that line 4 penalises.

    Line 4:  a mark with the score s is penalised if s < UA_limit, the user's mean, or if it has no score.
    Line 6:  I_pop = 1 + (mean − s) / (mean − min), which is 2 at the bottom of the scale.
    """
    means = opinions.pairs.spread(batch.profiles.means)
    shortfall = np.maximum(means - opinions.values, 0) / np.maximum(means - batch.state.units.low, 1e-300)
    i_pop = 1 + np.where(opinions.stamps & NO_VALUE, 1, shortfall)
    return np.where(opinions.stamps & IS_UNWANTED, np.log10(i_pop), 0)


class Dislikes(NamedTuple):
    pairs: Pairs
    severities: np.ndarray
    are_marks: np.ndarray


def marks(batch: Batch) -> Dislikes:
    if not batch.profiles.has_marks:
        return Dislikes(Pairs.none(len(batch)), np.zeros(0), np.zeros(0, np.bool_))
    own = batch.profiles.marks
    return Dislikes(own.pairs, severities(batch, own), np.ones(len(own), np.bool_))


@once_per_batch
def marks_and_low_ratings(batch: Batch) -> Dislikes:
    tastes, units, marked = recent_tastes(batch), batch.state.units, marks(batch)
    lowness = 1 - (tastes.values - units.low) / (units.span * _LOW_LIKING)
    if not len(low := ((lowness > 0) & (tastes.stamps & IS_RATED != 0)).nonzero()[0]):
        return marked
    pairs, places = joined([tastes.pairs.take(low), marked.pairs])
    both = np.concatenate([_RATING_SEVERITY * lowness[low], marked.severities])
    return Dislikes(pairs, both[places], places >= len(low))


def penalties(batch: Batch, dislikes: Dislikes, pairs: Pairs) -> np.ndarray | float:
    """penalty(i) for distinct pairs."""
    disliked, severity, is_mark = dislikes
    if not disliked:
        return 0.0
    settings, highest = batch.settings.unwanted, np.zeros(len(batch))
    np.maximum.at(highest, disliked.requests, severity)
    highest = pairs.spread(highest)

    concepts = weighted_concepts(batch, disliked, severity)
    largest = Vectors(*concepts.nodes.summed(concepts.weights, largest=True))
    alike = np.minimum(1, largest.dot(batch, pairs) / np.maximum(highest, 1e-300))

    rows, counts = np.zeros(len(pairs)), batch.state.items.sums["tastes"]
    tastes = recent_tastes(batch)
    loved = tastes.pairs.take((batch.profiles.affinity(tastes) > 0).nonzero()[0])
    for measure in MEASURES:
        # URPA's rows are for marks, as in its paper.
        own = (is_mark | (measure != "urpa")).nonzero()[0]
        if not len(own):
            continue
        origins, places_in_row, places, sims = _links(batch, measure, disliked.take(own), pairs)
        if not len(places):
            continue
        linked = np.bincount(places, minlength=len(pairs)).nonzero()[0]
        _, _, backed, backers = _links(batch, measure, loved, pairs.take(linked))
        backing = np.zeros(len(pairs))
        np.maximum.at(backing, linked[backed], backers)
        fame = np.minimum(1, (counts[disliked.items[own[origins]]] + 1) / (counts[pairs.items[places]] + 1))
        fit = np.sqrt(fame) * ((3.5 - backing[places] / sims) / 1.5).clip(0, 1)
        np.maximum.at(
            rows, places, severity[own[origins]] * 0.5 ** (places_in_row / settings.places) ** 2 * fit
        )

    by_concepts = settings.concept_share * highest * alike
    return settings.strength * (rows * (1 + settings.concept_boost * alike) + by_concepts)


def _links(batch: Batch, measure: str, own: Pairs, pairs: Pairs) -> tuple[np.ndarray, ...]:
    """For each link from the user's items to a pair: its places in `own`, its row and `pairs`, and sim."""
    rows, counts = batch.context.rows(measure, own.items), batch.state.items.sums["tastes"]
    origins, places_in_row, places = own.links_to(pairs, rows)
    links = rows.cells[rows.heads["start"][own.items[origins]] + places_in_row]
    if measure == "urpa":
        sims = links["sim"].astype(float) * links["trust"]
    else:
        raters = np.minimum(counts[own.items[origins]], batch.settings.max_raters)
        sims = links["weight"] / np.sqrt((raters + 1.0) * (counts[pairs.items[places]] + 1))
    return origins, places_in_row, places, sims
