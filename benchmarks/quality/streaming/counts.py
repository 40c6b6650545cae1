"""Two peers that only count events."""

from typing import ClassVar

import numpy as np

from benchmarks.quality.protocol import limit
from benchmarks.quality.streaming.peer import HOUR, VOTES, StreamingPeer


class Trending(StreamingPeer):
    """An item's events, each worth half as much after every `trend_hours`."""

    grid: ClassVar = {
        "trend_hours": [24, 0.02, 0.05, 0.12, 0.25, 0.5, 1, 2, 4, 8, 48, 96, 192, 384, 768, 1536, 6144, None],
        "votes": VOTES,
    }

    def add_scores(self, row: int, scores: np.ndarray) -> None:
        """With no scores, the trend decides the whole list."""


class OwnMostFrequent(StreamingPeer):
    """The user's own events with an item, which may fade with age, and then popularity."""

    grid: ClassVar = {
        "half_life_days": [None, 1, 3, 7, 14, 30, 90, 365],
        "votes": VOTES,
        "trend_hours": [None],
    }

    def add_scores(self, row: int, scores: np.ndarray) -> None:
        events, history = self.events, self.events.history(row)
        days = (events.times[row] - events.time_at[history]) / (24 * HOUR)
        worth = self.vote_at[history] * 0.5 ** (days / limit(self.settings["half_life_days"]))
        np.add.at(scores, events.item_at[history], worth)
