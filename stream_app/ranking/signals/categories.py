"""How well items' categories fit a user's recent ratings and stated interests."""

import numpy as np

from stream_app import plugins
from stream_app.ranking.batch import Batch
from stream_app.ranking.concepts import closest_categories, recent_concepts
from stream_app.ranking.nearness import nearness
from stream_app.ranking.ordering import best_of_all, rounded
from stream_app.ranking.pairs import Pairs
from stream_app.ranking.reasons import Part
from stream_app.ranking.recent import is_active
from stream_app.ranking.scoring import ActivePrior, AwayPrior, prior_shares


def _name_category(batch: Batch, pairs: Pairs, terms: dict[str, np.ndarray]) -> Part:
    return Part(terms["concepts"], closest_categories(batch, recent_concepts(batch), pairs))


@plugins.signal(explain=_name_category, monotone=True)
def concepts(batch: Batch, pairs: Pairs) -> np.ndarray:
    """cs(u, i), where u sums the recent ratings by affinity(r) · concepts_decay^a, and the interests"""
    return recent_concepts(batch).dot(batch, pairs)


@plugins.source()
def alike_categories(batch: Batch, depth: int) -> Pairs:
    """The items with the highest concepts and prior together.

    This reads every item, so it is only for users whose rows are too short to fill a shortlist.
    """
    users, context = recent_concepts(batch), batch.context
    lists = [np.zeros(0, np.int64)] * len(batch)
    needy = ((nearness(batch).pairs.lengths < 3 * depth) & (users.nodes.lengths > 0)).nonzero()[0]
    for request in needy.tolist():
        prior = context.current(ActivePrior if is_active(batch)[request] else AwayPrior)
        scores = context.weights[prior.activity]["concepts"] * users.dot_with_all(batch, request)
        if not batch.profiles.from_seeds:
            scores += prior.scores * prior_shares(batch)[request]
        scores = rounded(scores)
        lists[request] = best_of_all(
            batch.state, np.where(batch.eligible.mask(request), scores, -np.inf), depth
        )
    return Pairs.from_lists(lists) if len(needy) else Pairs.none(len(batch))
