"""PopCs: popularity mixed with the similarity of concepts. Lines are those of Algorithm 2 in the thesis.

    (4.3)  pop(b)        = Σ of b's ratings                                          line 1
    (4.4)  npop(b)       = (pop(b) − min_pop + 0.5) / (max_pop − min_pop + 0.5)      lines 2 and 3
    (4.5)  cs(u, b)      = the cosine of the concept vectors of u and b              lines 4 to 6
           Neighbour(u)  = the K items with the highest cs                           line 7
    (4.6)  p_score(u, b) = α · npop(b) + (1 − α) · cs(u, b)                          line 8

α is `popcs.alpha`, and K is `popcs.neighbours`. Beyond the thesis, `novelty` lowers α, ignored items fade,
the unwanted penalty is subtracted, and a list that is longer than K goes on with the next K items.
"""

import numpy as np

from stream_app.contract.messages import Reason
from stream_app.model.counting import is_known
from stream_app.ranking.batch import Batch, once_per_batch
from stream_app.ranking.concept_blocks import contenders
from stream_app.ranking.concepts import Vectors, closest_categories, user_vectors
from stream_app.ranking.fading import with_fading
from stream_app.ranking.ordering import Ranked, best, best_of_all, rounded
from stream_app.ranking.pairs import Pairs
from stream_app.ranking.penalty import marks, penalties
from stream_app.ranking.profiles import INDIFFERENCE
from stream_app.ranking.reasons import Part, largest_parts, plain_part


def rank(batch: Batch, counts: np.ndarray) -> Ranked:
    k = batch.settings.popcs.neighbours
    neighbours, cs = _neighbours(batch, k * np.ceil(counts / k).astype(np.int64))  # (4.5) and line 7
    alpha = _alpha(batch, neighbours)
    p_score = with_fading(batch, neighbours, alpha * _npop(batch, neighbours) + (1 - alpha) * cs)  # (4.6)
    p_score = rounded(
        p_score - batch.settings.unwanted.popcs_factor * penalties(batch, marks(batch), neighbours)
    )
    if counts.max() <= k:
        ranked, places = best(batch.state, neighbours, p_score, counts)
        return Ranked.of(ranked, p_score[places])
    # Each K neighbours are ranked by themselves, as if they were a request of their own.
    starts = np.append((neighbours.ranks % k == 0).nonzero()[0], len(neighbours))
    ranked, places = best(batch.state, Pairs(starts, neighbours.items), p_score, np.diff(starts))
    return Ranked.of(Pairs(neighbours.starts, ranked.items), p_score[places])


def _alpha(batch: Batch, pairs: Pairs) -> np.ndarray:
    return pairs.spread(
        batch.settings.popcs.alpha * (1 - np.array([query.novelty for query in batch.queries]))
    )


def _pop(batch: Batch, items: np.ndarray) -> np.ndarray:
    """(4.3)"""
    return batch.state.items.sums["popularity"][items] / batch.state.units.per_point


def _npop(batch: Batch, pairs: Pairs) -> np.ndarray:
    """(4.4), with the 0.5 of line 3."""
    all_pop = _pop(batch, is_known(batch.state.items.sums))
    min_pop, max_pop = (all_pop.min(), all_pop.max()) if len(all_pop) else (0, 0)
    return (_pop(batch, pairs.items) - min_pop + 0.5) / (max_pop - min_pop + 0.5)


@once_per_batch
def _users(batch: Batch) -> Vectors:
    """Line 4. Line 5, the items' vectors, is `concept_vector` in the model's catalogue.

    A poor rating has its slight weight only beside better ones. Alone, it would be scaled up to a love.
    """
    tastes, units = batch.profiles.tastes(), batch.state.units
    affinity = batch.profiles.affinity(tastes)
    has_better = np.bincount(tastes.pairs.requests, affinity, len(batch)) > 0
    slight = ((tastes.values - units.low) / units.span - INDIFFERENCE) * tastes.pairs.spread(has_better)
    return user_vectors(batch, tastes.pairs, np.maximum(affinity, slight))


def _neighbours(batch: Batch, sizes: np.ndarray) -> tuple[Pairs, np.ndarray]:
    """Lines 6 and 7: so many eligible items with the highest cs, and that cs. More than K come in order."""
    lists, similarities = [], []
    for request, size in enumerate(sizes.tolist()):
        items, cs = contenders(batch, _users(batch), request, size)  # (4.5)
        places = best_of_all(batch.state, cs := rounded(cs), size, items)
        lists.append(items[places])
        similarities.append(cs[places])
    neighbours, cs = Pairs.from_lists(lists), np.concatenate(similarities)
    if sizes.max() <= batch.settings.popcs.neighbours:
        return neighbours, cs
    neighbours, places = best(batch.state, neighbours, cs, sizes)
    return neighbours, cs[places]


def explain(batch: Batch, pairs: Pairs) -> list[list[Reason]]:
    alpha, users = _alpha(batch, pairs), _users(batch)
    by_concepts = Part((1 - alpha) * users.dot(batch, pairs), closest_categories(batch, users, pairs))
    by_popularity = alpha * _npop(batch, pairs) * (_pop(batch, pairs.items) > 0)
    return largest_parts([by_concepts, plain_part(by_popularity, Reason("popular"))])
