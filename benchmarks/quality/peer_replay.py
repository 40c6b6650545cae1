"""The product's replay, put to a peer library, and the search for its best settings."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.quality.peers import Interactions, Peer
from benchmarks.quality.protocol import LIST_LENGTH, SEARCH_FROM, in_order_of_appearance, search
from stream_app.evaluation.dataset import LEARNED_SHARE, Dataset
from stream_app.evaluation.timeline import Timeline

TRAININGS = 10
SEARCH_TRAININGS = 2
_QUESTIONS_AT_ONCE = 500


class PeerReplay:
    def __init__(self, data: Dataset) -> None:
        self._timeline = Timeline(data)
        ratings = self._timeline.ratings
        users, items = in_order_of_appearance(ratings.user_ids), in_order_of_appearance(ratings.item_ids)
        self._log = Interactions(users, items, data.liking(ratings), ratings.times)
        self._rows_of_user = np.split(np.argsort(users, kind="stable"), np.cumsum(np.bincount(users)))

    def best_settings(self, peer_type: type[Peer]) -> dict[str, Any]:
        """The best on the stretch just before the tested one."""

        def score(settings: dict[str, Any]) -> float:
            peer = peer_type(self._log, **settings)
            return self._hit_rate(peer, SEARCH_FROM, LEARNED_SHARE, SEARCH_TRAININGS)

        return search(peer_type.grid, score)

    def hit_rate(self, peer_type: type[Peer], settings: dict[str, Any]) -> float:
        tested = len(self._log.users) - self._timeline.row_at(LEARNED_SHARE)
        trainings = -(-tested // peer_type.batch_size) if peer_type.batch_size else TRAININGS
        return self._hit_rate(peer_type(self._log, **settings), LEARNED_SHARE, 1.0, trainings)

    def _hit_rate(self, peer: Peer, start: float, end: float, trainings: int) -> float:
        questions = self._timeline.questions(start, end)
        edges = np.linspace(self._timeline.row_at(start), self._timeline.row_at(end), trainings + 1)
        hits = 0
        for learned, until in pairwise(edges.astype(int)):
            peer.learn(learned)
            popularity = np.bincount(self._log.items[:learned], self._log.liking[:learned])
            asked = questions[(learned <= questions) & (questions < until)]
            for first in range(0, len(asked), _QUESTIONS_AT_ONCE):
                hits += self._hits(peer, asked[first : first + _QUESTIONS_AT_ONCE], popularity)
        return hits / len(questions)

    def _hits(self, peer: Peer, asked: np.ndarray, popularity: np.ndarray) -> int:
        """Each user brings their current history. Equal scores, such as a new user's, go by popularity."""
        log, item_count = self._log, len(popularity)
        earlier = [rows[rows < row] for row in asked for rows in [self._rows_of_user[log.users[row]]]]
        earlier = [rows[log.items[rows] < item_count] for rows in earlier]
        question = np.repeat(np.arange(len(asked)), [len(rows) for rows in earlier])
        rows = np.concatenate(earlier)
        entries = peer.history_entries(rows, asked[question]).astype(np.float32)
        histories = sparse.csr_matrix((entries, (question, log.items[rows])), (len(asked), item_count))
        histories.eliminate_zeros()

        scores = peer.scores(histories)
        scores[question, log.items[rows]] = -np.inf
        places = np.argsort(np.argsort(-popularity, kind="stable"))
        hits = 0
        for item, item_scores in zip(log.items[asked], scores, strict=True):
            if item < item_count and (own := item_scores[item]) > -np.inf:
                ahead = np.count_nonzero(
                    (item_scores > own) | ((item_scores == own) & (places < places[item]))
                )
                hits += int(ahead < LIST_LENGTH)
        return hits
