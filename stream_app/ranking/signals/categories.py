"""How well items' categories fit a user's recent ratings and stated interests."""

import numpy as np

from stream_app import plugins
from stream_app.ranking.batch import Batch, once_per_batch
from stream_app.ranking.concepts import Vectors, closest_categories, user_vectors
from stream_app.ranking.nearness import nearness
from stream_app.ranking.ordering import best_of_all, rounded
from stream_app.ranking.pairs import Pairs
from stream_app.ranking.reasons import Part
from stream_app.ranking.recent import faded, recent_tastes


def _name_category(batch: Batch, pairs: Pairs, terms: dict[str, np.ndarray]) -> Part:
    return Part(terms["concepts"], closest_categories(batch, _recent_concepts(batch), pairs))


@plugins.signal(explain=_name_category)
def concepts(batch: Batch, pairs: Pairs) -> np.ndarray:
    """cs(u, i), where u sums the recent ratings by affinity(r) · concepts_decay^a, and the interests"""
    return _recent_concepts(batch).dot(batch, pairs)


@plugins.source()
def alike_categories(batch: Batch, depth: int) -> Pairs:
    """The items with the highest cs. This reads every item, so it is only for users with few neighbours."""
    users = _recent_concepts(batch)
    needy = ((nearness(batch).pairs.lengths < depth) & (users.nodes.lengths > 0)).nonzero()[0]
    if not len(needy):
        return Pairs.none(len(batch))
    lists = [np.zeros(0, np.int64)] * len(batch)
    for request in needy.tolist():
        cs = rounded(users.dot_with_all(batch, request))
        lists[request] = best_of_all(batch.state, np.where(batch.eligible.mask(request), cs, -np.inf), depth)
    return Pairs.from_lists(lists)


@once_per_batch
def _recent_concepts(batch: Batch) -> Vectors:
    return user_vectors(batch, recent_tastes(batch).pairs, faded(batch, batch.settings.blend.concepts_decay))
