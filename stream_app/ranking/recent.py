"""The newest of a user's tastes, from which the blend's personal signals start."""

from functools import cache

import numpy as np

from stream_app.contract.dating import SECOND
from stream_app.model.timelines import time_of
from stream_app.ranking.batch import Batch, once_per_batch
from stream_app.ranking.profiles import SEED, Opinions


@once_per_batch
def recent_tastes(batch: Batch) -> Opinions:
    return batch.profiles.tastes(batch.settings.blend.recent)


def faded(batch: Batch, decay: float) -> np.ndarray:
    """affinity(r) · decay^a for each recent taste, with a = 0 for the newest."""
    return _affinities(batch) * _powers(decay, batch.settings.blend.recent)[recent_tastes(batch).ages]


@once_per_batch
def _affinities(batch: Batch) -> np.ndarray:
    return batch.profiles.affinity(recent_tastes(batch))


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
