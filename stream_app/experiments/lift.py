"""A variant's lift in conversions per list, with an interval in which the user is the unit.

One user's lists are not independent, so the variance comes from how buckets of users differ. With c and l a
bucket's shares of its variant's conversions and lists, the delta method gives

    var(log rate) = Σ (c − l)² / (1 − l)

The divisor makes up for a large bucket's pull on the rate that it is compared with. The interval is
Student's, around the log of the ratio of two rates, with Welch's degrees of freedom. A variant has fewer of
those the more a few buckets outweigh the rest: 1 / Σ l² − 1, or the same of c if that is less.

Where a few users get most of the lists, they would drown any lift. So no bucket weighs more than twice the
median one. That is fair only if both sides' buckets hold as many users.
"""

from math import exp, sqrt
from typing import NamedTuple

import numpy as np

CONFIDENCE = 0.95
# With conversions in fewer buckets than this on either side, it is too early for an interval.
FEWEST_BUCKETS = 10
# So it is if one bucket all but makes a side's figures.
_FEWEST_DEGREES = 1.0
_HEAVIEST = 2


class Sums(NamedTuple):
    """A variant's, by bucket."""

    lists: np.ndarray
    conversions: np.ndarray

    @property
    def rate(self) -> float | None:
        return float(self.conversions.sum() / self.lists.sum()) if self.lists.any() else None


def capped(*sides: Sums) -> list[Sums]:
    """Each bucket keeps its rate."""
    lists = np.concatenate([side.lists for side in sides])
    most = _HEAVIEST * np.median(lists[lists > 0]) if lists.any() else 1
    return [Sums(*(sums * most / np.maximum(side.lists, most) for sums in side)) for side in sides]


def lift_of(variant: Sums, control: Sums) -> float | None:
    """0.1 is a rate that is 10% above control's."""
    rate, base = variant.rate, control.rate
    return rate / base - 1 if base and rate is not None else None


def interval_of(variant: Sums, control: Sums, comparisons: int = 1) -> tuple[float, float] | None:
    """None if it is too early. So many intervals all hold together with CONFIDENCE (Bonferroni)."""
    from scipy.special import stdtrit  # Slow to import, and no request needs it.

    lift, sides = lift_of(variant, control), (variant, control)
    if lift is None or min(np.count_nonzero(sums) for side in sides for sums in side) < FEWEST_BUCKETS:
        return None
    variances, degrees = np.array([_spread(side) for side in sides]).T
    if degrees.min() < _FEWEST_DEGREES:
        return None
    variance = variances.sum()
    welch = variance**2 / (variances**2 / degrees).sum() if variance else degrees.min()
    factor = exp(stdtrit(welch, 1 - (1 - CONFIDENCE) / 2 / comparisons) * sqrt(variance))
    return (1 + lift) / factor - 1, (1 + lift) * factor - 1


def _spread(side: Sums) -> tuple[float, float]:
    """The variance of the log of the rate, and its degrees of freedom."""
    lists, conversions = side.lists / side.lists.sum(), side.conversions / side.conversions.sum()
    variance = ((conversions - lists) ** 2 / (1 - lists)).sum()
    return variance, 1 / max((lists**2).sum(), (conversions**2).sum()) - 1
