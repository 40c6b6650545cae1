"""Fitting the weights of a linear score to the items that users really chose."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

# The pull towards the starting weights. A signal that the data says nothing about keeps its weight.
_PULL = 2.0


def fit_weights(lists: list[np.ndarray], chosen: list[int], start: np.ndarray) -> np.ndarray:
    """The weights, none below 0, under which a softmax over each list best predicts its chosen row.

    A list is a matrix with a row for each item and a column for each signal.
    """
    if not lists:
        return start
    terms = np.zeros((len(lists), max(map(len, lists)), len(start)))
    padding = np.full(terms.shape[:2], -np.inf)
    for number, matrix in enumerate(lists):
        terms[number, : len(matrix)] = matrix
        padding[number, : len(matrix)] = 0
    chosen_rows = np.arange(len(lists)), np.array(chosen)
    chosen_terms = terms[chosen_rows].sum(axis=0)

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_chances = log_softmax(terms @ weights + padding, axis=1)
        expected_terms = np.tensordot(np.exp(log_chances), terms, axes=2)
        moved = weights - start
        loss = _PULL * moved @ moved - log_chances[chosen_rows].sum()
        return loss, 2 * _PULL * moved + expected_terms - chosen_terms

    return minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(start)).x
