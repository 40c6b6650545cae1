"""Who is asking, and how far an item is from what they usually choose. Only the learned weights read these.

A user's usual value of something is its mean over their recent tastes, each by affinity(r) · 0.8^a. Someone
who has given nothing but poor ratings counts as a visitor.
"""

import numpy as np

from stream_app import plugins
from stream_app.contract.dating import SECOND
from stream_app.model.timelines import time_of
from stream_app.ranking.batch import Batch, once_per_batch
from stream_app.ranking.nearness import JUST_NOW, LATELY, nearness
from stream_app.ranking.pairs import Pairs
from stream_app.ranking.profiles import SEED
from stream_app.ranking.recent import faded, is_in_visit, liked_ages, recent_tastes, shares_of
from stream_app.ranking.signals.momentum import ages
from stream_app.ranking.signals.popularity import fans

_MINUTE = 60 * SECOND
of_request = plugins.signal(weight=None, per_request=True)


@plugins.signal(weight=None)
def unusual_fame(batch: Batch, pairs: Pairs) -> np.ndarray:
    """|`fans` − its usual value|"""
    return np.abs(fans.values(batch.context, pairs.items) - pairs.spread(_usual_fans(batch))) * _known(
        batch, pairs
    )


@plugins.signal(weight=None)
def unusual_age(batch: Batch, pairs: Pairs) -> np.ndarray:
    """|age(i) − its usual value|"""
    return np.abs(ages(batch.context, pairs.items) - pairs.spread(_usual_age(batch))) * _known(batch, pairs)


@of_request
def known(batch: Batch) -> np.ndarray:
    """1 unless the user counts as a visitor"""
    return _is_known(batch)


@of_request
def absence(batch: Batch) -> np.ndarray:
    """ln(1 + the minutes from the user's newest taste to anyone's) / 4, or 0 with seeds"""
    tastes = recent_tastes(batch)
    minutes = np.maximum(0, batch.state.trends.newest - time_of(tastes.stamps)) / _MINUTE
    return (
        np.log1p(_sum(batch, minutes * ((tastes.ages == 0) & (tastes.stamps != SEED)))) / 4 * _is_known(batch)
    )


@of_request
def experience(batch: Batch) -> np.ndarray:
    """ln(1 + the user's items and seeds) / 2"""
    seeds = _sum(batch, recent_tastes(batch).stamps == SEED)
    return np.log1p(batch.profiles.item_counts + seeds) / 2 * _is_known(batch)


@of_request
def visit_length(batch: Batch) -> np.ndarray:
    """ln(1 + the recent tastes that are from the user's last visit)"""
    return np.log1p(_sum(batch, is_in_visit(batch))) * _is_known(batch)


@of_request
def last_affinity(batch: Batch) -> np.ndarray:
    """2 · the affinity of the newest taste"""
    return 2 * _sum(batch, faded(batch, 0))


@of_request
def last_fame(batch: Batch) -> np.ndarray:
    """`fans` of the newest taste that is not poor, halved"""
    return _sum(batch, _fans_of_tastes(batch) * (liked_ages(batch) == 0)) / 2


@of_request
def usual_fame(batch: Batch) -> np.ndarray:
    """The usual `fans`, halved"""
    return _usual_fans(batch) / 2


@of_request
def usual_age(batch: Batch) -> np.ndarray:
    """The usual age(i), halved"""
    return _usual_age(batch) / 2


@of_request
def nearest_now(batch: Batch) -> np.ndarray:
    """ln(1 + the largest near(i; just_now_decay) / 0.01): how much the rows know of this user"""
    return np.log1p(nearness(batch).largest[JUST_NOW] / 0.01)


@of_request
def nearest_lately(batch: Batch) -> np.ndarray:
    """ln(1 + the largest near(i; lately_decay) / 0.04)"""
    return np.log1p(nearness(batch).largest[LATELY] / 0.04)


def _sum(batch: Batch, by_taste: np.ndarray) -> np.ndarray:
    return np.bincount(recent_tastes(batch).pairs.requests, by_taste, len(batch))


@once_per_batch
def _is_known(batch: Batch) -> np.ndarray:
    return _sum(batch, liked_ages(batch) == 0)


def _known(batch: Batch, pairs: Pairs) -> np.ndarray:
    return pairs.spread(_is_known(batch))


@once_per_batch
def _shares(batch: Batch) -> np.ndarray:
    return shares_of(batch, faded(batch, 0.8))


@once_per_batch
def _fans_of_tastes(batch: Batch) -> np.ndarray:
    return fans.values(batch.context, recent_tastes(batch).pairs.items)


@once_per_batch
def _usual_fans(batch: Batch) -> np.ndarray:
    return _sum(batch, _shares(batch) * _fans_of_tastes(batch))


@once_per_batch
def _usual_age(batch: Batch) -> np.ndarray:
    return _sum(batch, _shares(batch) * ages(batch.context, recent_tastes(batch).pairs.items))
