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
from stream_app.ranking.pairs import Pairs
from stream_app.ranking.reasons import Part, plain_part, total_of
from stream_app.ranking.table import Table

_HALF_LIFE = 90 * DAY
_HABIT_FLOOR = 0.5
_HOUR = DAY / 24
# The rows of the table of each user's own items.
_AGAIN, _OFTEN, _STRONGLY, _LATELY, _LAST = range(5)


def _name_habit(batch: Batch, pairs: Pairs, terms: dict[str, np.ndarray]) -> Part:
    return plain_part(total_of(terms), Reason("again"))


@plugins.signal(explain=_name_habit, monotone=True)
def again(batch: Batch, pairs: Pairs) -> np.ndarray:
    """(the greatest strength)³ · ln(1 + habit(i) / 0.5), so that many views count for less than a purchase"""
    return _looked_up(batch, pairs, _AGAIN)


@plugins.signal(weight=None, explain=_name_habit)
def met_often(batch: Batch, pairs: Pairs) -> np.ndarray:
    """ln(1 + the user's interactions with i)"""
    return _looked_up(batch, pairs, _OFTEN)


@plugins.signal(weight=None, explain=_name_habit)
def met_strongly(batch: Batch, pairs: Pairs) -> np.ndarray:
    """2 · the greatest strength"""
    return _looked_up(batch, pairs, _STRONGLY)


@plugins.signal(weight=None, explain=_name_habit)
def met_lately(batch: Batch, pairs: Pairs) -> np.ndarray:
    """5 − ln(1 + the hours from the last of them to anyone's newest) / 2, and at least 0"""
    return _looked_up(batch, pairs, _LATELY)


@plugins.signal(weight=None, explain=_name_habit)
def met_last(batch: Batch, pairs: Pairs) -> np.ndarray:
    """3.5 − ln(1 + the user's interactions since the last of them) / 2, and at least 0"""
    return _looked_up(batch, pairs, _LAST)


@plugins.signal(weight=None, per_request=True)
def returning(batch: Batch) -> np.ndarray:
    """2 · ln(the user's interactions for each of their items), and at least 0"""
    profiles = batch.profiles
    return 2 * np.log(np.maximum(1, profiles.interaction_counts / np.maximum(1, profiles.item_counts)))


@plugins.source()
def habits(batch: Batch, depth: int) -> Pairs:
    """The user's own items with the highest `again`."""
    own = _own_items(batch)
    return batch.shortlisted(own.pairs, own.values[_AGAIN], 3 * depth) if own else Pairs.none(len(batch))


@plugins.source(learned_only=True)
def last_met(batch: Batch, depth: int) -> Pairs:
    """The user's own items that they met last."""
    own = _own_items(batch)
    return batch.shortlisted(own.pairs, own.values[_LAST], depth) if own else Pairs.none(len(batch))


def _looked_up(batch: Batch, pairs: Pairs, row: int) -> np.ndarray:
    own = _own_items(batch)
    return own.at(pairs)[row] if own else np.zeros(len(pairs))


@once_per_batch
def _own_items(batch: Batch) -> Table | None:
    if batch.profiles.from_seeds or not (done := batch.profiles.repeatable):
        return None
    times, newest = time_of(done.stamps), np.zeros(len(batch), np.int64)
    np.maximum.at(newest, done.pairs.requests, times)
    strengths = done.values / 100
    pairs, habit = done.pairs.summed(strengths * np.exp2((times - done.pairs.spread(newest)) / _HALF_LIFE))
    greatest, last, minus_since = (
        done.pairs.summed(each.astype(np.float64), largest=True)[1] for each in (strengths, times, -done.ages)
    )
    hours = np.maximum(0, batch.state.trends.newest - last) / _HOUR
    values = [
        greatest**3 * np.log1p(habit / _HABIT_FLOOR),
        np.log1p(done.pairs.summed(np.ones(len(done)))[1]),
        2 * greatest,
        np.maximum(0, 5 - np.log1p(hours) / 2),
        np.maximum(0, 3.5 - np.log1p(-minus_since) / 2),
    ]
    return Table(pairs, np.array(values))
