"""The newest of a user's tastes, from which the blend's personal signals start."""

import numpy as np

from stream_app.dating import SECOND
from stream_app.model.timelines import TIME_SHIFT
from stream_app.ranking.batch import Batch, once_per_batch
from stream_app.ranking.profiles import SEED, Opinions


@once_per_batch
def recent_tastes(batch: Batch) -> Opinions:
    return batch.profiles.tastes(batch.settings.blend.recent)


def faded(batch: Batch, tastes: Opinions, decay: float) -> np.ndarray:
    """affinity(r) · decay^a, with a = 0 for the newest."""
    return batch.profiles.affinity(tastes) * (decay ** np.arange(batch.settings.blend.recent))[tastes.ages]


@once_per_batch
def is_active(batch: Batch) -> np.ndarray:
    """Whether each request has seeds, or its user's newest rating is within `active_hours` of anyone's."""
    tastes, active = recent_tastes(batch), np.zeros(len(batch), np.bool_)
    has_tastes = tastes.pairs.lengths > 0
    newest = tastes.stamps[tastes.pairs.starts[:-1][has_tastes]]
    age = batch.state.trends.newest - (newest >> TIME_SHIFT)
    active[has_tastes] = (newest == SEED) | (age < batch.settings.blend.active_hours * 3600 * SECOND)
    return active
