"""The peer libraries behind one interface, each with its grid of settings, which starts at the first."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from stream_app.contract.dating import SECOND
from stream_app.evaluation.dataset import LIKED_FROM

DAY = 86_400
# The ways that a rating can become an entry of the user-item matrix.
FEEDS = {
    "every rating": np.ones_like,
    "liking": lambda liking: liking,
    "liked only": lambda liking: (liking >= LIKED_FROM).astype(float),
}


@dataclass(frozen=True)
class Interactions:
    """A timeline's columns, with users and items numbered in order of appearance."""

    users: np.ndarray
    items: np.ndarray
    liking: np.ndarray
    times: np.ndarray


class Peer(ABC):
    grid: ClassVar[dict[str, list[Any]]]
    batch_size: ClassVar[int | None] = None
    """How many ratings a streaming peer learns at a time. The others are trained anew at intervals."""

    def __init__(self, log: Interactions, feed: str, **settings: Any) -> None:
        self.log, self.settings = log, settings
        self.entries = FEEDS[feed](log.liking).astype(np.float32)

    @abstractmethod
    def learn(self, end: int) -> None:
        """Catch up with the ratings before row `end`."""

    @abstractmethod
    def scores(self, histories: sparse.csr_matrix) -> np.ndarray:
        """A score for each history and each item learned so far."""

    def history_entries(self, rows: np.ndarray, asked_at: np.ndarray) -> np.ndarray:
        """What the ratings in `rows` weigh in the history of a user who asks at the rows `asked_at`."""
        return self.entries[rows]

    def matrix(self, end: int) -> sparse.csr_matrix:
        matrix = sparse.csr_matrix((self.entries[:end], (self.log.users[:end], self.log.items[:end])))
        matrix.eliminate_zeros()
        return matrix


class Als(Peer):
    grid: ClassVar = {
        "factors": [32, 8, 16, 64, 128],
        "regularization": [10.0, 0.01, 100.0],
        "alpha": [5.0, 1.0, 20.0],
        "feed": list(FEEDS),
    }

    def learn(self, end: int) -> None:
        from implicit.cpu.als import AlternatingLeastSquares

        self._model = AlternatingLeastSquares(**self.settings, num_threads=1, random_state=0)
        self._model.fit(self.matrix(end), show_progress=False)

    def scores(self, histories: sparse.csr_matrix) -> np.ndarray:
        users = self._model.recalculate_user(np.arange(histories.shape[0]), histories)
        return users @ self._model.item_factors.T


class Cosine(Peer):
    grid: ClassVar = {"K": [100, 20, 500, 2000], "feed": list(FEEDS)}
    model_name = "CosineRecommender"

    def learn(self, end: int) -> None:
        from implicit import nearest_neighbours

        model = getattr(nearest_neighbours, self.model_name)(**self.settings, num_threads=1)
        model.fit(self.matrix(end).astype(np.float64), show_progress=False)
        self._similarity = model.similarity

    def scores(self, histories: sparse.csr_matrix) -> np.ndarray:
        return (histories @ self._similarity).toarray()


class Bm25(Cosine):
    grid: ClassVar = {**Cosine.grid, "B": [0.75, 0.0, 0.4, 1.0], "K1": [1.2, 0.3, 10.0, 100.0]}
    model_name = "BM25Recommender"


class Ease(Peer):
    """EASE (Steck, 2019) has a closed form, and needs no library.

    Its cost is cubic in the items, so those with a single rating are left out.
    """

    grid: ClassVar = {"penalty": [200.0, 30.0, 1000.0, 5000.0], "feed": list(FEEDS)}

    def learn(self, end: int) -> None:
        matrix = self.matrix(end)
        self._kept = np.flatnonzero(matrix.getnnz(axis=0) > 1)
        matrix = matrix[:, self._kept]
        gram = (matrix.T @ matrix).toarray(order="F")
        gram[np.diag_indices_from(gram)] += self.settings["penalty"]
        factor, _ = lapack.spotrf(gram, overwrite_a=True)
        upper, _ = lapack.spotri(factor, overwrite_c=True)
        self._weights = np.add(upper, upper.T, order="C")
        self._weights /= -upper.diagonal()
        np.fill_diagonal(self._weights, 0)

    def scores(self, histories: sparse.csr_matrix) -> np.ndarray:
        scores = np.zeros(histories.shape, np.float32)
        scores[:, self._kept] = histories[:, self._kept] @ self._weights
        return scores


class StreamingSlim(Peer):
    """rtrec: one bulk fit, then its incremental fit for each batch."""

    grid: ClassVar = {
        "alpha": [0.001, 0.1, 0.01, 0.0001],
        "decay_in_days": [180, 7, 30, None],
        "nn_feature_selection": [50, 200],
        "feed": ["every rating", "liking"],
    }
    batch_size = 1000
    # rtrec's defaults are made for star ratings.
    STARS = 5

    def __init__(self, log: Interactions, feed: str, **settings: Any) -> None:
        from rtrec.models import SLIM

        super().__init__(log, feed, **settings)
        self._model = SLIM(**settings)
        self._learned = 0

    def learn(self, end: int) -> None:
        log, rows = self.log, slice(self._learned, end)
        columns = log.users[rows], log.items[rows], log.times[rows] / SECOND, self.STARS * self.entries[rows]
        events = zip(*(column.tolist() for column in columns), strict=True)
        if self._learned:
            self._model.fit(events, progress_bar=False)
        else:
            self._model.add_interactions(events)
            self._model.bulk_fit(progress_bar=False)
        self._learned = end

    def history_entries(self, rows: np.ndarray, asked_at: np.ndarray) -> np.ndarray:
        days = (self.log.times[asked_at - 1] - self.log.times[rows]) / (DAY * SECOND)
        return self.entries[rows] * (self._model.interactions.get_decay_rate() or 1.0) ** days

    def scores(self, histories: sparse.csr_matrix) -> np.ndarray:
        return (histories @ self._model.model.item_similarity).toarray()


LIBRARIES: dict[str, type[Peer]] = {
    "implicit ALS": Als,
    "implicit BM25": Bm25,
    "implicit cosine": Cosine,
    "EASE": Ease,
    "rtrec SLIM": StreamingSlim,
}
