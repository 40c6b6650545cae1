"""URPA as its paper prints it, for comparison: by equation 4 alone, with no shrinkage, damping or fill."""

import numpy as np

from stream_app.contract.messages import Reason
from stream_app.ranking.batch import Batch
from stream_app.ranking.ordering import Ranked
from stream_app.ranking.pairs import Pairs
from stream_app.ranking.prediction import explain_predictions, predict


def rank(batch: Batch, counts: np.ndarray) -> Ranked:
    predictions = predict(batch, as_printed=True)
    ratings = predictions.pairs.spread(predictions.means) + predictions.numerators / predictions.denominators
    ranked = batch.best(predictions.pairs, ratings, counts)
    ranked.predicted = predictions.ratings(batch, ranked.pairs)
    return ranked


def explain(batch: Batch, pairs: Pairs) -> list[list[Reason]]:
    return explain_predictions(batch, pairs, as_printed=True)
