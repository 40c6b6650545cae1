"""The benchmark's own replay, with stand-in peers, since the libraries are an optional extra."""

from typing import ClassVar

import numpy as np
import pytest

from benchmarks.quality.peer_replay import PeerReplay
from benchmarks.quality.peers import Ease, Interactions, Peer
from benchmarks.quality.sequences import BY_USER, INTERLEAVED, events_to_feed
from stream_app.evaluation.protocols import evaluate
from tests.evaluation.generated import at_random, dataset, two_tastes


class Indifferent(Peer):
    """Scores everything alike, and learns after every rating."""

    batch_size = 1

    def learn(self, end):
        pass

    def scores(self, histories):
        return np.zeros(histories.shape)


class Contrary(Ease):
    grid: ClassVar = {"sign": [-1, 1], "penalty": [50.0], "feed": ["liked only"]}

    def scores(self, histories):
        return self.settings["sign"] * super().scores(histories)


def test_a_peer_gets_the_products_questions():
    random = np.random.default_rng(0)
    chances = 1 / np.arange(1, 61)
    rows = [
        (user, item, 5 - random.random() / 100, random.integers(10**6))
        for user in range(150)
        for item in random.choice(60, 8, replace=False, p=chances / chances.sum())
    ]
    popular = evaluate(dataset(rows), algorithms=["popular"]).algorithms["popular"]["hit_rate"]
    assert PeerReplay(dataset(rows)).hit_rate(Indifferent, {"feed": "liking"}) == popular


def test_a_peer_cannot_see_the_future():
    hit_rate = PeerReplay(at_random()).hit_rate(Ease, {"penalty": 10.0, "feed": "every rating"})
    assert hit_rate == pytest.approx(10 / 190, abs=0.03)


def test_the_search_keeps_the_better_setting():
    assert PeerReplay(two_tastes()).best_settings(Contrary)["sign"] == 1


def test_ease_is_a_ridge_regression_of_each_item_on_the_others():
    rated = np.random.default_rng(0).random((40, 6)) < 0.5
    users, items = np.nonzero(rated)
    ease = Ease(Interactions(users, items, np.ones(len(users)), users), "every rating", penalty=3.0)
    ease.learn(len(users))
    others = rated[:, 1:].astype(float)
    weights = np.linalg.solve(others.T @ others + 3 * np.eye(5), others.T @ rated[:, 0])
    assert ease.scores(ease.matrix(len(users)))[:, 0] == pytest.approx(others @ weights, abs=1e-5)


def test_the_last_two_items_of_a_sequence_are_never_fed():
    sequences = {"ann": list("abcdyz"), "bo": list("efghyz")}
    by_user, interleaved = (events_to_feed(sequences, order) for order in (BY_USER, INTERLEAVED))
    assert "".join(item for _, item in by_user) == "abcdefgh"
    assert "".join(item for _, item in interleaved) in ("aebfcgdh", "eafbgchd")
