"""Fitting the net of `ranking/net.py`, one example at a time.

The loss is −ln of the chosen item's softmax over its shortlist. A step of Adam takes the new example and two
of the last 10,000. What is served is a running mean of the weights, which is steadier than the last ones.

Half the units can only add to a score, and half only take away. A monotone signal's weight in a unit has the
unit's sign, so the score cannot fall as it rises.
"""

from collections import deque
from random import Random
from typing import NamedTuple

import numpy as np

from stream_app.contract.weights import UNITS, Input, Parameters
from stream_app.learning.examples import Example
from stream_app.ranking.context import Context

_RATE, _MOMENTUM, _SCALE_MOMENTUM = 0.003, 0.9, 0.999
_KEPT, _REHEARSED = 10_000, 2
# The means are over about so many of the last examples.
_MEAN_WEIGHTS, _MEAN_SIGNALS = 1000, 2000
_SIGNS = np.resize(np.array([1, -1], np.float32), UNITS)


class _Views(NamedTuple):
    """The parts of one flat array."""

    means: np.ndarray
    linear: np.ndarray
    hidden: np.ndarray
    biases: np.ndarray
    outputs: np.ndarray

    @classmethod
    def of(cls, flat: np.ndarray) -> "_Views":
        inputs = flat[: -2 * UNITS].reshape(-1, UNITS + 2)
        return cls(inputs[:, 0], inputs[:, 1], inputs[:, 2:], flat[-2 * UNITS : -UNITS], flat[-UNITS:])


class Trainer:
    """It goes on from `start`, where a new signal counts for nothing, or else from the fixed weights."""

    def __init__(self, context: Context, start: Parameters | None) -> None:
        self._names = context.inputs.of_pairs + context.inputs.of_requests
        self._is_monotone = np.array([context.registry.signals[name].monotone for name in self._names])
        self._weights = np.zeros((len(self._names) + 2) * UNITS + 2 * len(self._names), np.float32)
        self._views = _Views.of(self._weights)
        if start:
            self._resume(start)
        else:
            self._begin(context.weights["active"])
        self._mean = self._weights.copy()
        self._direction, self._scale = np.zeros_like(self._weights), np.zeros_like(self._weights)
        self._steps, self._earlier_steps = 0, _MEAN_SIGNALS if start else 0
        self._kept, self._random = deque[Example](maxlen=_KEPT), Random(0)

    def learn(self, example: Example) -> None:
        self._steps += 1
        age, means = self._steps + self._earlier_steps, self._views.means
        means += (example.values.mean(axis=0) - means) / min(age, _MEAN_SIGNALS)
        # Half precision halves the memory, and is more than the signals are good for.
        self._kept.append(Example(example.values.astype(np.float16), example.chosen))
        gradient = np.zeros_like(self._weights)
        for each in (example, *self._random.choices(self._kept, k=_REHEARSED)):
            self._add_gradient(_Views.of(gradient), each)
        self._step(gradient)
        self._keep_monotone()
        self._mean += (self._weights - self._mean) * max(1 / _MEAN_WEIGHTS, 10 / (age + 10))

    def parameters(self) -> Parameters:
        means, linear, hidden, biases, outputs = (
            each.tolist() for each in _Views.of(self._mean.astype(float).round(5))
        )
        return Parameters(
            dict(zip(self._names, map(Input, means, linear, hidden), strict=True)), biases, outputs
        )

    def _add_gradient(self, gradient: _Views, example: Example) -> None:
        means, linear, hidden, biases, outputs = self._views
        signals = example.values - means
        units = np.maximum(signals @ hidden + biases, 0)
        scores = signals @ linear + units @ outputs
        errors = np.exp(scores - scores.max())
        errors /= errors.sum()
        errors[example.chosen] -= 1
        unit_errors = (units > 0) * np.outer(errors, outputs)
        gradient.linear[:] += errors @ signals
        gradient.hidden[:] += signals.T @ unit_errors
        gradient.biases[:] += unit_errors.sum(axis=0)
        gradient.outputs[:] += errors @ units

    def _step(self, gradient: np.ndarray) -> None:
        self._direction += (1 - _MOMENTUM) * (gradient - self._direction)
        self._scale += (1 - _SCALE_MOMENTUM) * (gradient * gradient - self._scale)
        rate = _RATE * (1 - _SCALE_MOMENTUM**self._steps) ** 0.5 / (1 - _MOMENTUM**self._steps)
        self._weights -= rate * self._direction / (np.sqrt(self._scale) + 1e-4)

    def _keep_monotone(self) -> None:
        _, linear, hidden, _, outputs = self._views
        linear[self._is_monotone & (linear < 0)] = 0
        hidden[self._is_monotone[:, np.newaxis] & (hidden * _SIGNS < 0)] = 0
        outputs[outputs * _SIGNS < 0] = 0

    def _begin(self, fixed: dict[str, float]) -> None:
        _, linear, hidden, _, outputs = self._views
        linear[:] = [fixed.get(name, 0) / 2 for name in self._names]
        hidden[:] = np.random.default_rng(0).normal(0, len(self._names) ** -0.5, hidden.shape)
        hidden[self._is_monotone] = np.abs(hidden[self._is_monotone]) * _SIGNS / 2
        outputs[:] = 0.02 * _SIGNS

    def _resume(self, start: Parameters) -> None:
        means, linear, hidden, biases, outputs = self._views
        biases[:], outputs[:] = start.biases, start.outputs
        for row, name in enumerate(self._names):
            if known := start.inputs.get(name):
                means[row], linear[row], hidden[row] = known.mean, known.linear, known.hidden
