"""The unwanted penalty outside URPA: items sink as far as they are like something marked unwanted.

    penalty(i) = strength · (rows(i) · (1 + concept_boost · alike(i)) + concept_share · severity · alike(i))

rows(i) is the largest, over the marks j, of severity(j) · 2^−(i's place in a row of j / places)². alike(i),
from 0 to 1, compares i's concepts with the node-by-node largest of the marks' own, and severity is their
highest. Largest values, not sums: a sum would leave only obscure items after a hundred marks.
"""

import numpy as np

from stream_app.model.similarity import MEASURES
from stream_app.model.timelines import IS_UNWANTED, NO_VALUE
from stream_app.ranking.batch import Batch
from stream_app.ranking.concepts import Vectors, weighted_concepts
from stream_app.ranking.pairs import Pairs
from stream_app.ranking.profiles import Opinions


def severities(batch: Batch, opinions: Opinions) -> np.ndarray:
    """log(I_pop) of URPA's Algorithm 1, for each opinion: 0 for all but the marks that line 4 penalises.

    Line 4:  a mark with the score s is penalised if s < UA_limit, the user's mean, or if it has no score.
    Line 6:  I_pop = 1 + (mean − s) / (mean − min), which is 2 at the bottom of the scale.
    """
    means = opinions.pairs.spread(batch.profiles.means)
    shortfall = np.maximum(means - opinions.values, 0) / np.maximum(means - batch.state.units.low, 1e-300)
    i_pop = 1 + np.where(opinions.stamps & NO_VALUE, 1, shortfall)
    return np.where(opinions.stamps & IS_UNWANTED, np.log10(i_pop), 0)


def penalties(batch: Batch, pairs: Pairs) -> np.ndarray | float:
    """penalty(i) for distinct pairs."""
    if not batch.profiles.has_marks:
        return 0.0
    settings, marks = batch.settings.unwanted, batch.profiles.marks.pairs
    severity, highest = severities(batch, batch.profiles.marks), np.zeros(len(batch))
    np.maximum.at(highest, marks.requests, severity)
    highest = pairs.spread(highest)

    concepts = weighted_concepts(batch, marks, severity)
    largest = Vectors(*concepts.nodes.summed(concepts.weights, largest=True))
    alike = np.minimum(1, largest.dot(batch, pairs) / np.maximum(highest, 1e-300))

    rows = np.zeros(len(pairs))
    for measure in MEASURES:
        lengths, links = batch.context.rows(measure, marks.items).gather(marks.items)
        found, places = marks.expand(lengths, links["neighbour"]).matches(pairs)
        ends = lengths.cumsum()
        mark = ends.searchsorted(found, side="right")
        place_in_row = found - (ends - lengths)[mark]
        np.maximum.at(rows, places, severity[mark] * 0.5 ** (place_in_row / settings.places) ** 2)

    by_concepts = settings.concept_share * highest * alike
    return settings.strength * (rows * (1 + settings.concept_boost * alike) + by_concepts)
