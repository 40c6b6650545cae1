"""Ratings as whole numbers of small units, so that their sums do not depend on the order of arrival."""

from math import floor
from typing import NamedTuple

from stream_app.contract.scale import POPULARITY_UNIT, Scale


class Units(NamedTuple):
    """Millionths, unless the scale is so wide that 32 bits hold only hundred-thousandths.

    liking(value) = (value − low) / span, which is 0 at the bottom of the scale and 1 at the top.
    """

    per_point: float
    low: int
    high: int
    span: float


def units_of(scale: Scale) -> Units:
    fits = max(-scale.low, scale.high) * POPULARITY_UNIT < 2**31 - 1
    per_point = POPULARITY_UNIT if fits else POPULARITY_UNIT // 10
    low, high = (floor(end * per_point + 0.5) for end in (scale.low, scale.high))
    return Units(per_point=float(per_point), low=low, high=high, span=float(max(1, high - low)))
