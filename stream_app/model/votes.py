"""Sums of people's votes for an item, which a few accounts cannot make by themselves."""

from typing import Any

import numpy as np

from stream_app.model.arrays import record
from stream_app.model.compiling import helper

VOTE_FIELDS = {"total": "f8", "largest": "f8"}
VOTES = record(**VOTE_FIELDS)
_DISTRUSTED, _MANY_VOTERS = 3, 150


@helper
def add_vote(votes: np.record, amount: float) -> None:
    votes.total += amount
    votes.largest = max(votes.largest, amount)


@helper
def distrust_among(voters: Any) -> Any:
    """How many voters count for nothing: three among 150, hardly any among few. For a number or an array."""
    return _DISTRUSTED * np.minimum(1.0, voters / _MANY_VOTERS) ** 2


@helper
def take_votes(votes: np.record, voters: int) -> float:
    """Their sum, less the largest for each voter who is distrusted. Leaves zeros."""
    trusted = votes.total - distrust_among(voters) * votes.largest
    votes.total = votes.largest = 0
    return trusted if trusted > 1e-9 else 0.0
