"""`popular`: by pop(i), the sum of i's ratings, in which a like or an interaction stands in for one."""

import numpy as np

from stream_app.contract.messages import Reason
from stream_app.ranking.batch import Batch
from stream_app.ranking.charts import Popularity
from stream_app.ranking.fading import faded_items, with_fading
from stream_app.ranking.ordering import Ranked
from stream_app.ranking.pairs import Pairs


def rank(batch: Batch, counts: np.ndarray) -> Ranked:
    chart = batch.context.current(Popularity)
    faded = faded_items(batch)[0]
    pairs = chart.top(batch, counts + faded.lengths)
    if not faded:
        return Ranked.of(pairs, chart.scores[pairs.items])
    return batch.best(pairs, with_fading(batch, pairs, chart.scores[pairs.items]), counts)


def explain(batch: Batch, pairs: Pairs) -> list[list[Reason]]:
    return [[Reason("popular")] for _ in pairs.items]
