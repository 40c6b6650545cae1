"""Coming back to an item. It counts only where a request's `repeats` lets the user's own items compete.

    habit(i) = Σ strength · 2^(−age / 90 days), over the user's interactions with i

Age counts back from the user's newest interaction, so that a long absence loses no habit.
"""

import numpy as np

from stream_app import plugins
from stream_app.contract.dating import DAY
from stream_app.contract.messages import Reason
from stream_app.model.timelines import time_of
from stream_app.ranking.batch import Batch, once_per_batch
from stream_app.ranking.ordering import best
from stream_app.ranking.pairs import Pairs
from stream_app.ranking.reasons import Part, plain_part

_HALF_LIFE = 90 * DAY
_HABIT_FLOOR = 0.5


def _name_habit(batch: Batch, pairs: Pairs, terms: dict[str, np.ndarray]) -> Part:
    return plain_part(terms["again"], Reason("again"))


@plugins.signal(explain=_name_habit)
def again(batch: Batch, pairs: Pairs) -> np.ndarray:
    """(the greatest strength)³ · ln(1 + habit(i) / 0.5), so that many views count for less than a purchase"""
    own, values = _habits(batch)
    return own.values_at(pairs, values) if own else np.zeros(len(pairs))


@plugins.source()
def habits(batch: Batch, depth: int) -> Pairs:
    """The user's own items with the highest `again`."""
    own, values = _habits(batch)
    if not own:
        return own
    places = batch.eligible.places_in(own)
    return best(batch.state, own.take(places), values[places], np.full(len(batch), 3 * depth))[0]


@once_per_batch
def _habits(batch: Batch) -> tuple[Pairs, np.ndarray]:
    if batch.profiles.from_seeds or not (done := batch.profiles.repeatable):
        return Pairs.none(len(batch)), np.zeros(0)
    times, newest = time_of(done.stamps), np.zeros(len(batch), np.int64)
    np.maximum.at(newest, done.pairs.requests, times)
    strengths = done.values / 100
    own, habit = done.pairs.summed(strengths * np.exp2((times - done.pairs.spread(newest)) / _HALF_LIFE))
    return own, done.pairs.summed(strengths, largest=True)[1] ** 3 * np.log1p(habit / _HABIT_FLOOR)
