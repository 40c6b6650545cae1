"""`popular`: by pop(i), the sum of i's ratings."""

import numpy as np

from stream_app.contract.messages import Reason
from stream_app.ranking.batch import Batch
from stream_app.ranking.charts import Popularity
from stream_app.ranking.ordering import Ranked
from stream_app.ranking.pairs import Pairs


def rank(batch: Batch, counts: np.ndarray) -> Ranked:
    chart = batch.context.current(Popularity)
    pairs = chart.top(batch, counts)
    return Ranked.of(pairs, chart.scores[pairs.items])


def explain(batch: Batch, pairs: Pairs) -> list[list[Reason]]:
    return [[Reason("popular")] for _ in pairs.items]
