"""`bought-together`: what is bought in the same basket as the seeds j.

    score(i) = Σ over j of together(j, i) / (sqrt(baskets(j)) · (n(i) + 10)^0.25)
    together(j, i) = the votes, as in `model/votes.py`, of j's newest baskets that hold i
    vote           = 1 / sqrt(the basket's size · (1 + newer baskets / 10))

A basket is a user's purchases within `baskets.minutes` of that of j, and a user's newest one with j stands
for them. n(i) counts the people who chose i. It is read from the histories, so it is always fresh.
`similar` fills the rest of the list.
"""

import numpy as np

from stream_app.contract.dating import SECOND
from stream_app.contract.messages import Reason
from stream_app.model.baskets import basket_rows
from stream_app.ranking.algorithms import blend
from stream_app.ranking.batch import Batch, once_per_batch
from stream_app.ranking.ordering import Ranked
from stream_app.ranking.pairs import Pairs
from stream_app.ranking.reasons import largest_contributors
from stream_app.ranking.recent import recent_tastes


def rank(batch: Batch, counts: np.ndarray) -> Ranked:
    lengths, items, weights = _rows(batch)
    pairs, scores = recent_tastes(batch).pairs.expand(lengths, items).summed(weights)
    ranked = batch.best(pairs, scores, counts)

    def never_together(request: int) -> np.ndarray:
        mask = np.ones(batch.context.slot_count, np.bool_)
        mask[pairs.items[pairs.starts[request] : pairs.starts[request + 1]]] = False
        return mask

    return batch.fill(ranked, counts, blend.rank, never_together, tier=1, source="similar")


def explain(batch: Batch, pairs: Pairs) -> list[list[Reason]]:
    seeds, (lengths, items, weights) = recent_tastes(batch), _rows(batch)
    found, takers = seeds.pairs.expand(lengths, items).matches(pairs)
    givers = lengths.cumsum().searchsorted(found, side="right")
    return largest_contributors(batch, seeds, givers, takers, weights[found], pairs)


@once_per_batch
def _rows(batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each seed, how many items it goes with, and then those items and their terms of the score."""
    settings, seeds = batch.settings.baskets, recent_tastes(batch).pairs.items
    lengths, items, together = basket_rows(
        batch.state, seeds, round(settings.minutes * 60 * SECOND), settings.newest
    )
    return lengths, items, together / (batch.state.items.sums["tastes"][items] + 10.0) ** 0.25
