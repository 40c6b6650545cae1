"""The newest of a user's tastes, from which the blend's personal signals start."""

from dataclasses import replace
from functools import cache

import numpy as np

from stream_app.contract.dating import SECOND
from stream_app.model.arrays import starts_of
from stream_app.model.timelines import time_of
from stream_app.ranking.batch import Batch, once_per_batch
from stream_app.ranking.profiles import SEED, Opinions

_PAUSE = 30 * 60 * SECOND
_OLDEST = 1000


@once_per_batch
def recent_tastes(batch: Batch) -> Opinions:
    return batch.profiles.tastes(batch.settings.blend.recent)


def faded(batch: Batch, decay: float) -> np.ndarray:
    """affinity(r) · decay^a for each recent taste, with a = 0 for the newest."""
    return _affinities(batch) * _powers(decay, batch.settings.blend.recent)[recent_tastes(batch).ages]


def shares_of(batch: Batch, weights: np.ndarray) -> np.ndarray:
    """Weights of the recent tastes, scaled so that each request's add up to 1, unless they are all 0."""
    tastes = recent_tastes(batch).pairs
    return weights / tastes.spread(np.maximum(np.bincount(tastes.requests, weights, len(batch)), 1e-300))


@once_per_batch
def liked_ages(batch: Batch) -> np.ndarray:
    """For each recent taste, the newer ones that are not poor. A poor one counts as the oldest of all."""
    is_liked = _affinities(batch) > 0
    return np.where(is_liked, _newer(batch, is_liked), _OLDEST)


@once_per_batch
def is_in_visit(batch: Batch) -> np.ndarray:
    """Whether each recent taste is a seed, or has no pause of 30 minutes between it and the user's newest."""
    times = time_of(recent_tastes(batch).stamps)
    follows_pause = np.zeros(len(times), np.bool_)
    follows_pause[:-1] = times[:-1] - times[1:] > _PAUSE
    return _newer(batch, follows_pause) == 0


def _newer(batch: Batch, flags: np.ndarray) -> np.ndarray:
    """How many of the user's newer tastes have the flag."""
    tastes, before = recent_tastes(batch).pairs, starts_of(flags.astype(np.int64))
    return before[:-1] - tastes.spread(before[tastes.starts[:-1]])


@once_per_batch
def _affinities(batch: Batch) -> np.ndarray:
    """Learned weights know only what they have seen, so without ratings a seed is as strong as is usual."""
    tastes, state = recent_tastes(batch), batch.state
    if not (state.totals.ratings or batch.profiles.from_seeds) and batch.context.net_for(batch.queries[0]):
        usual = state.units.low + (
            state.totals.approval / state.totals.tastes if state.totals.tastes else state.units.span
        )
        tastes = replace(tastes, values=np.where(tastes.stamps == SEED, usual, tastes.values))
    return batch.profiles.affinity(tastes)


@cache
def _powers(base: float, count: int) -> np.ndarray:
    return base ** np.arange(count)


@once_per_batch
def is_active(batch: Batch) -> np.ndarray:
    """Whether each request has seeds, or its user's newest rating is within `active_hours` of anyone's."""
    tastes, active = recent_tastes(batch), np.zeros(len(batch), np.bool_)
    has_tastes = tastes.pairs.lengths > 0
    newest = tastes.stamps[tastes.pairs.starts[:-1][has_tastes]]
    age = batch.state.trends.newest - time_of(newest)
    active[has_tastes] = (newest == SEED) | (age < batch.settings.blend.active_hours * 3600 * SECOND)
    return active
