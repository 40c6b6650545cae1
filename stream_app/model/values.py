"""Ratings as whole numbers of small units, so that their sums do not depend on the order of arrival."""

import numpy as np

from stream_app.model.compiler import inline
from stream_app.model.native import Native
from stream_app.scale import POPULARITY_UNIT, Scale


class Units(Native):
    """Millionths, unless the scale is so wide that 32 bits hold only hundred-thousandths."""

    per_point: float
    low: int
    high: int
    per_scale: float

    def __init__(self, scale: Scale) -> None:
        fits = max(-scale.low, scale.high) * POPULARITY_UNIT < 2**31 - 1
        per_point = POPULARITY_UNIT if fits else POPULARITY_UNIT // 10
        low, high = (np.floor(end * per_point + 0.5) for end in (scale.low, scale.high))
        super().__init__(per_point=per_point, low=low, high=high, per_scale=max(1, high - low))


@inline
def in_units(units: Units, rating: float) -> int:
    return int(np.floor(rating * units.per_point + 0.5))


@inline
def liking(units: Units, value: int) -> float:
    """0 at the bottom of the scale and 1 at the top."""
    return (value - units.low) / units.per_scale


@inline
def mean_rating(units: Units, user_sums: np.record) -> float:
    """In units. Marks are left out, and with no ratings it is the middle of the scale."""
    return user_sums.total / user_sums.rated if user_sums.rated else (units.low + units.high) / 2
