"""The learned score: a linear term, and one layer of hidden units over the same signals x.

    score = Σ linear · x + Σ over the units of output · max(0, bias + Σ hidden · (x − mean))

A signal of the request moves no item by itself. Through the units, it changes what the others count for.
"""

import numpy as np

from stream_app.contract.weights import UNITS, Parameters
from stream_app.model.compiling import compiled
from stream_app.ranking.pairs import Pairs

# So many pairs' signals stay in the processor's nearest cache while every unit reads them.
_AT_ONCE = 256


class Net:
    """`of_pairs` and `of_requests` name the rows that it is given. A signal that it lacks counts for 0."""

    def __init__(self, parameters: Parameters, of_pairs: list[str], of_requests: list[str]) -> None:
        self._hidden, self._linear = _weights_of(parameters, of_pairs)
        self._by_request, _ = _weights_of(parameters, of_requests)
        shifts = [each.mean * np.array(each.hidden) for each in parameters.inputs.values()]
        self._biases = np.array(parameters.biases - np.sum(shifts, axis=0), np.float32)
        self._outputs = np.array(parameters.outputs, np.float32)

    def scores(self, pairs: Pairs, values: np.ndarray, request_values: np.ndarray) -> np.ndarray:
        weights = self._linear, self._hidden, self._outputs
        return _scores(*weights, self._biases_for(request_values), pairs.requests, values)

    def terms(self, pairs: Pairs, values: np.ndarray, request_values: np.ndarray) -> np.ndarray:
        """What each signal adds to a score, on the straight way from all being 0 (integrated gradients).

        They add up to the score, less that of an item with no signal at all.
        """
        starts, rises = pairs.spread(self._biases_for(request_values)), self._hidden @ values
        gains = np.maximum(starts + rises, 0) - np.maximum(starts, 0)
        slopes = np.divide(gains, rises, out=np.zeros_like(gains), where=rises != 0)
        return values * (
            self._linear[:, np.newaxis] + self._hidden.T @ (self._outputs[:, np.newaxis] * slopes)
        )

    def _biases_for(self, request_values: np.ndarray) -> np.ndarray:
        """Not as a product of matrices, whose rounding would depend on the other requests."""
        shifts = (self._by_request.T[:, :, np.newaxis] * request_values[:, np.newaxis]).cumsum(axis=0)[-1]
        return np.add(self._biases[:, np.newaxis], shifts, order="C")


def _weights_of(parameters: Parameters, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    hidden, linear = np.zeros((UNITS, len(names)), np.float32), np.zeros(len(names), np.float32)
    for place, name in enumerate(names):
        if known := parameters.inputs.get(name):
            hidden[:, place], linear[place] = known.hidden, known.linear
    return hidden, linear


@compiled
def _scores(
    linear: np.ndarray,
    hidden: np.ndarray,
    outputs: np.ndarray,
    biases: np.ndarray,
    requests: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    """The innermost loops run along the pairs, so that the compiler can do several at a time."""
    scores, sums = np.zeros(len(requests), np.float32), np.zeros(_AT_ONCE, np.float32)
    tile, weights = (
        np.zeros((len(linear) + 3, _AT_ONCE), np.float32),
        np.zeros((len(linear) + 3, UNITS), np.float32),
    )
    for start in range(0, len(requests), _AT_ONCE):
        own, asking, present = scores[start : start + _AT_ONCE], requests[start : start + _AT_ONCE], 0
        # 1. Gather the signals that are not 0 throughout, and add their linear terms.
        for signal in range(len(linear)):
            row, weight, any_value = values[signal, start : start + _AT_ONCE], linear[signal], False
            for place in range(len(own)):
                tile[present, place] = row[place]
                own[place] += weight * row[place]
                any_value |= row[place] != 0
            weights[present] = hidden[:, signal]
            present += any_value
        weights[present : present + 3] = 0
        # 2. Add each unit. Four signals to a pass spare three of four writes.
        for unit in range(UNITS):
            for place in range(len(own)):
                sums[place] = biases[unit, np.uint64(asking[place])]
            for at in range(0, present, 4):
                a, b, c, d = (
                    weights[at, unit],
                    weights[at + 1, unit],
                    weights[at + 2, unit],
                    weights[at + 3, unit],
                )
                for place in range(_AT_ONCE):
                    total = sums[place] + a * tile[at, place] + b * tile[at + 1, place]
                    sums[place] = total + c * tile[at + 2, place] + d * tile[at + 3, place]
            output = outputs[unit]
            for place in range(len(own)):
                own[place] += output * max(sums[place], np.float32(0))
    return scores
