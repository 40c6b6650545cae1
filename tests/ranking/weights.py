"""Weights that could have been learned from anything, for the rules that must hold under all of them."""

import numpy as np

from stream_app.contract.weights import UNITS, Input, Parameters, Weights


def random_weights(context, seed=0):
    random, signs = np.random.default_rng(seed), np.resize([1, -1], UNITS)
    inputs = {}
    for name, signal in context.registry.signals.items():
        linear, hidden = random.normal(), random.normal(0, 0.3, UNITS)
        if signal.monotone:
            linear, hidden = abs(linear), abs(hidden) * signs
        inputs[name] = Input(random.random(), linear, hidden.tolist())
    biases, outputs = random.normal(size=UNITS), random.random(UNITS) * signs / 3
    return Weights(1, 0, Parameters(inputs, biases.tolist(), outputs.tolist()), in_use=["never", "allow"])


def with_random_weights(recommender, seed=0):
    recommender.model.weights = random_weights(recommender.ranker.context, seed)
    return recommender
