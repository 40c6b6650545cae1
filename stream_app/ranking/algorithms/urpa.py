"""URPA: the items with the highest predicted ratings, which is line 14 of its Algorithm 1.

    score = equation 4, with `damping` added to its denominator

`prediction.py` has the lines before it, and equations 4 and 5.
The list holds the items that score above the user's mean. PopCs fills the rest, with those below it last.
"""

import numpy as np

from stream_app.contract.messages import Reason
from stream_app.ranking.algorithms import popcs
from stream_app.ranking.batch import Batch
from stream_app.ranking.ordering import Ranked, rounded
from stream_app.ranking.pairs import Pairs
from stream_app.ranking.prediction import explain_predictions, predict


def rank(batch: Batch, counts: np.ndarray) -> Ranked:
    predictions = predict(batch, as_printed=False)
    pairs = predictions.pairs
    above_mean = rounded(predictions.numerators / (predictions.denominators + batch.settings.urpa.damping))
    places = (above_mean > 0).nonzero()[0]
    liked = pairs.take(places)
    ranked = batch.best(liked, liked.spread(predictions.means) + above_mean[places], counts)

    def signs(request: int) -> np.ndarray:
        """For each item: 1 above the user's mean, −1 below it, and 0 at it or with no prediction."""
        own = slice(pairs.starts[request], pairs.starts[request + 1])
        all_signs = np.zeros(batch.context.slot_count, np.int8)
        all_signs[pairs.items[own]] = np.sign(above_mean[own])
        return all_signs

    ranked = batch.fill(ranked, counts, popcs.rank, lambda request: signs(request) == 0, 1, "popcs")
    ranked = batch.fill(ranked, counts, popcs.rank, lambda request: signs(request) < 0, 2, "popcs")
    ranked.predicted = predictions.ratings(batch, ranked.pairs)
    return ranked


def explain(batch: Batch, pairs: Pairs) -> list[list[Reason]]:
    return explain_predictions(batch, pairs, as_printed=False)
