"""Scoring with the learned weights."""

import numpy as np

from stream_app.ranking.baseline import Baseline, Steps
from stream_app.ranking.batch import Batch, as_values, once_per_batch
from stream_app.ranking.context import Context, ItemCache
from stream_app.ranking.net import Net
from stream_app.ranking.pairs import Pairs
from stream_app.ranking.scoring import prior_shares

# A plug-in's signal may be of any size, and the net's are single precision.
_LARGEST = 1000


def net_of(batch: Batch) -> Net | None:
    """The net that ranks this batch, if one does. Lists from seeds alone keep the fixed weights."""
    return None if batch.profiles.from_seeds else batch.context.net_for(batch.queries[0])


def inputs(batch: Batch, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """A row for each signal of pairs, with a column for each pair; and the same for those of requests."""
    names, signals = batch.context.inputs, batch.context.registry.signals
    values = np.empty((len(names.of_pairs), len(pairs)), np.float32)
    first_of_items = len(names.of_pairs) - len(names.of_items)
    for row, name in enumerate(names.of_pairs[:first_of_items]):
        values[row] = as_values(signals[name].values(batch, pairs), len(pairs), f"the signal {name}")
    values[first_of_items:] = batch.context.current(_ItemInputs).values.take(pairs.items, axis=0).T
    return values.clip(-_LARGEST, _LARGEST, out=values), _request_values(batch)


def scores(net: Net, batch: Batch, pairs: Pairs) -> np.ndarray:
    """`novelty` discounts what an item would score with no personal signal."""
    values, request_values = inputs(batch, pairs)
    found = net.scores(pairs, values, request_values).astype(np.float64)
    if any(query.novelty for query in batch.queries):
        values[: len(batch.context.inputs.personal)] = 0
        found -= pairs.spread(1 - prior_shares(batch)) * net.scores(pairs, values, request_values)
    return found


def terms(net: Net, batch: Batch, pairs: Pairs) -> dict[str, np.ndarray]:
    """What each signal adds to those scores."""
    values, request_values = inputs(batch, pairs)
    found = net.terms(pairs, values, request_values).astype(np.float64)
    values[: len(batch.context.inputs.personal)] = 0
    found -= pairs.spread(1 - prior_shares(batch)) * net.terms(pairs, values, request_values)
    return dict(zip(batch.context.inputs.of_pairs, found, strict=True))


@once_per_batch
def _request_values(batch: Batch) -> np.ndarray:
    signals, names = batch.context.registry.signals, batch.context.inputs.of_requests
    values = [as_values(signals[name].values(batch), len(batch), f"the signal {name}") for name in names]
    return np.clip(values, -_LARGEST, _LARGEST).astype(np.float32)


class _ItemInputs(ItemCache):
    """`values` has a row for each item, so that its signals are read together."""

    values: np.ndarray

    def update(self, context: Context, items: np.ndarray) -> None:
        names, signals = context.inputs.of_items, context.registry.signals
        if len(items) == context.slot_count:
            self.values = np.empty((len(items), len(names)), np.float32)
        columns = [
            as_values(signals[name].values(context, items), len(items), f"the signal {name}")
            for name in names
        ]
        self.values[items] = np.transpose(columns)

    def basis(self, context: Context) -> Steps:
        return context.current(Baseline).steps
