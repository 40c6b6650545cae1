"""Other recommenders, each given what makes it fastest. They come with the `peers` extra."""

import time
import warnings
from importlib.util import find_spec

import numpy as np

from benchmarks.speed.data import Data
from benchmarks.speed.figures import Spread, verify

_RTREC_BATCH = 1_000


def missing(library: str) -> str | None:
    return None if find_spec(library) else f"{library} is not installed; it comes with the peers extra"


def rtrec_rate(data: Data, batches: int) -> Spread:
    """Ratings a second through `fit`, in batches of 1,000 in time order.

    A whole file takes minutes, so only a few evenly spaced batches are fitted. The ratings between them are
    added untimed, since a batch costs more the more ratings came before it.
    """
    from rtrec.models import SLIM

    ratings = data.ratings
    columns = _numbered(ratings.user_ids), _numbered(ratings.item_ids), ratings.times / 1e6, ratings.values
    order = np.argsort(ratings.times, kind="stable")
    events = list(zip(*(column[order].tolist() for column in columns), strict=True))
    model, added, seconds = SLIM(nn_feature_selection=50), 0, 0.0
    with warnings.catch_warnings(action="ignore"):
        for batch in range(batches):
            start = int((batch + 0.5) / batches * (len(events) - _RTREC_BATCH))
            model.add_interactions(events[added:start])
            added, started = start + _RTREC_BATCH, time.perf_counter()
            model.fit(events[start:added], progress_bar=False)
            seconds += time.perf_counter() - started
    verify(model.model.item_similarity.nnz, "rtrec learned nothing")
    return Spread.once(batches * _RTREC_BATCH / seconds)


def _numbered(ids: list[str]) -> np.ndarray:
    return np.unique(ids, return_inverse=True)[1]
