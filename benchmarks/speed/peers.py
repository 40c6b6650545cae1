"""Other recommenders, each given what makes it fastest. They come with the `peers` extra."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.speed.data import Data
from benchmarks.speed.figures import Spread, verify

_RTREC_BATCH = 1_000


def missing(library: str) -> str | None:
    return None if find_spec(library) else f"{library} is not installed; it comes with the peers extra"


@contextmanager
def implicit_models(data: Data) -> Iterator[dict[str, dict[str, Callable[[str], np.ndarray]]]]:
    """For each way of calling implicit and each model, a function from a user to their top ten."""
    from implicit.cpu.als import AlternatingLeastSquares
    from implicit.nearest_neighbours import BM25Recommender, CosineRecommender
    from threadpoolctl import threadpool_limits

    user_ids, users = np.unique(data.ratings.user_ids, return_inverse=True)
    matrix = sparse.csr_matrix((np.ones(len(data)), (users, _numbered(data.ratings.item_ids))))
    rows = {user_id: (number, matrix[number]) for number, user_id in enumerate(user_ids.tolist())}

    def as_documented(model: Any, user_id: str) -> np.ndarray:
        number = rows[user_id][0]
        return model.recommend(number, matrix[number], N=10)[0]

    def with_sliced_rows(model: Any, user_id: str) -> np.ndarray:
        """Taking a user's row out of the matrix is most of a call, so this way is the harder to beat."""
        return model.recommend(*rows[user_id], N=10)[0]

    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        models = {
            # More iterations would not change the time that a list takes.
            "ALS": AlternatingLeastSquares(factors=32, iterations=2, num_threads=1, random_state=0),
            "cosine": CosineRecommender(num_threads=1),
            "BM25": BM25Recommender(num_threads=1),
        }
        for model in models.values():
            model.fit(matrix, show_progress=False)
        ways = {"as documented": as_documented, "rows sliced beforehand": with_sliced_rows}
        yield {
            way: {name: partial(call, model) for name, model in models.items()} for way, call in ways.items()
        }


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
