"""The counts and sums that follow from the entries in force."""

from typing import Any

import numpy as np

from stream_app.model.arrays import record
from stream_app.model.compiling import compiled, helper, int64
from stream_app.model.timelines import IS_RATED, OPINIONS, SCORES, TASTES, Stamps
from stream_app.model.units import Units

# `opinions`, `ratings`, `tastes` and `scores` count entries by their roles. Values are in units.
# `lasting` counts what keeps a user from being forgotten, and `waste` the interactions that only Redis holds.
USER_SUMS = record(
    rating_total="i8", opinions="i4", ratings="i4", scores="i4", interactions="i4", lasting="i4", waste="i4"
)
ITEM_SUMS = record(
    popularity="i8", approval="i8", score_squares="f8", tastes="i4", poor="i4", scores="i4", is_described="i4"
)
TOTALS = record(
    ratings="i8",  # Also those for which a mark stands in.
    interactions="i8",
    tastes="i8",
    approval="i8",
    scores="i8",
    users_with_opinions="i8",
    users_with_scores="i8",
    items_with_scores="i8",
    known_items="i8",
)


@helper
def is_known(sums: np.ndarray) -> np.ndarray:
    """For one item's sums, or an array of them."""
    return sums["is_described"] + sums["tastes"] + sums["scores"] > 0


@helper
def is_poor(stamp: Stamps, value: Stamps, units: Units) -> Any:
    """Whether a taste is a rating in the lower half of the scale. No interaction is, however weak."""
    return (stamp & IS_RATED != 0) & (2 * (value - units.low) < units.span)


@helper
def approval(stamp: int, value: int, units: Units) -> int:
    """A taste's liking, in units, unless it is poor. Anything else has none."""
    return value - units.low if stamp & TASTES and not is_poor(stamp, value, units) else 0


@compiled
def count_effects(
    effects: np.ndarray, user_sums: np.ndarray, item_sums: np.ndarray, all_totals: np.ndarray, units: Units
) -> None:
    totals = all_totals[0]
    for effect in effects:
        user, item = user_sums[effect.user_slot], item_sums[effect.item_slot]
        sign, value = effect.sign, int64(effect.value)
        totals.known_items -= is_known(item)
        totals.users_with_opinions += _crosses_zero(user.opinions, sign)
        user.opinions += sign
        user.lasting += sign if effect.stamp & OPINIONS else 0
        if effect.stamp & IS_RATED:
            user.ratings += sign
            user.rating_total += sign * value
        if effect.stamp & TASTES:
            item.tastes += sign
            totals.tastes += sign
            item.popularity += sign * value
            item.poor += sign if is_poor(effect.stamp, value, units) else 0
            item.approval += sign * approval(effect.stamp, value, units)
            totals.approval += sign * approval(effect.stamp, value, units)
        if effect.stamp & SCORES:
            totals.scores += sign
            totals.users_with_scores += _crosses_zero(user.scores, sign)
            totals.items_with_scores += _crosses_zero(item.scores, sign)
            user.scores += sign
            item.scores += sign
            item.score_squares += sign * (value / units.per_point) ** 2
        totals.known_items += is_known(item)


@helper
def _crosses_zero(count: int, sign: int) -> int:
    return sign if count == 0 or count + sign == 0 else 0
