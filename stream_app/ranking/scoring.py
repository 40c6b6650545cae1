"""Scoring with the fixed weights. Scores, reasons and `tune` all read the signals from here."""

import numpy as np

from stream_app.model.arrays import grown
from stream_app.plugins import Signal
from stream_app.ranking.baseline import Baseline, Steps
from stream_app.ranking.batch import Batch, as_values, once_per_batch
from stream_app.ranking.charts import Chart
from stream_app.ranking.context import Context, ItemCache
from stream_app.ranking.ordering import rounded
from stream_app.ranking.pairs import Pairs
from stream_app.ranking.recent import is_active


def signals_of(batch: Batch) -> list[Signal]:
    """A list from seeds alone leaves out what is the same for everyone."""
    signals = batch.context.weighted.values()
    return [signal for signal in signals if not (signal.per_item and batch.profiles.from_seeds)]


def signal_values(batch: Batch, pairs: Pairs) -> np.ndarray:
    """A row for each signal, and a column for each pair."""
    signals = signals_of(batch)
    values = np.empty((len(signals), len(pairs)))
    for row, signal in enumerate(signals):
        if signal.per_item:
            values[row] = batch.context.current(ItemSignals).values[signal.name][pairs.items]
        else:
            values[row] = as_values(signal.values(batch, pairs), len(pairs), f"the signal {signal.name}")
    return values


def terms(batch: Batch, pairs: Pairs) -> np.ndarray:
    """The signals' values, each times its weight."""
    return signal_values(batch, pairs) * pairs.spread(weights_of(batch))


def weights_of(batch: Batch) -> np.ndarray:
    """A row for each signal, and a column for each request."""
    away, active = batch.context.weights["away"], batch.context.weights["active"]
    weights = np.array([(away[signal.name], active[signal.name]) for signal in signals_of(batch)])
    weights = weights.take(is_active(batch), axis=1)
    if any(query.novelty for query in batch.queries):
        weights[[signal.per_item for signal in signals_of(batch)]] *= prior_shares(batch)
    return weights


@once_per_batch
def prior_shares(batch: Batch) -> np.ndarray:
    """(1 − novelty)²: what is left of the signals that are the same for everyone. A trace settles ties."""
    return np.maximum(1e-3, (1 - np.array([query.novelty for query in batch.queries])) ** 2)


def priors(batch: Batch, pairs: Pairs) -> np.ndarray:
    """The part of the score that does not depend on the user's tastes."""
    if batch.profiles.from_seeds:
        return np.zeros(len(pairs))
    found = {kind: batch.context.current(kind).scores.take(pairs.items) for kind in priors_in_use(batch)}
    if len(found) == 1:
        whole = found.popitem()[1]
    else:
        whole = np.where(pairs.spread(is_active(batch)), found[ActivePrior], found[AwayPrior])
    return (
        whole * pairs.spread(prior_shares(batch)) if any(query.novelty for query in batch.queries) else whole
    )


@once_per_batch
def priors_in_use(batch: Batch) -> dict[type["Prior"], np.ndarray]:
    """Each with the requests that it applies to."""
    both = {ActivePrior: is_active(batch), AwayPrior: ~is_active(batch)}
    return {kind: applies for kind, applies in both.items() if np.count_nonzero(applies)}


class ItemSignals(ItemCache):
    """The `values` of each signal that is the same for everyone."""

    def __init__(self) -> None:
        self.values: dict[str, np.ndarray] = {}

    def update(self, context: Context, items: np.ndarray) -> None:
        for name, signal in context.weighted.items():
            if signal.per_item:
                values = self.values[name] = grown(self.values.get(name, np.zeros(0)), context.slot_count)
                values[items] = as_values(signal.values(context, items), len(items), f"the signal {name}")

    def basis(self, context: Context) -> Steps:
        return context.current(Baseline).steps


class Prior(Chart, ItemCache):
    """The weighted sum of those signals, which is the same for all users of one `activity`."""

    activity: str

    def update(self, context: Context, items: np.ndarray) -> None:
        prior = np.zeros(len(items))
        for name, values in context.current(ItemSignals).values.items():
            prior += context.weights[self.activity][name] * values[items]
        self.put(context, items, rounded(prior))

    def basis(self, context: Context) -> Steps:
        return context.current(Baseline).steps


class ActivePrior(Prior):
    activity = "active"


class AwayPrior(Prior):
    activity = "away"
