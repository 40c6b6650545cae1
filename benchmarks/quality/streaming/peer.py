"""What the streaming peers share: which items may be listed, and what fills a short list."""

from abc import ABC, abstractmethod
from math import inf, log
from typing import Any, ClassVar

import numpy as np

from benchmarks.quality.protocol import LIST_LENGTH, Grid, Settings, limit
from benchmarks.quality.streaming.events import Events
from stream_app.contract.dating import SECOND
from stream_app.contract.messages import Repeats
from stream_app.model.compiling import compiled
from stream_app.ranking.profiles import TOO_SOON

HOUR = 3600 * SECOND
NO_ITEM = -1
VOTES = ["every event", "strength", "strong only", "first only"]
TREND_GRID: Grid = {"trend_hours": [24, 0.01, 0.05, 0.25, 1, 4, 96, 384, 1536, None], "votes": VOTES}


class StreamingPeer(ABC):
    """Equal scores, and so the rest of a short list, go by a trend with a half-life of `trend_hours`."""

    grid: ClassVar[Grid]
    starts: ClassVar[list[Settings]] = [{}]
    """Settings that help only in combination, which a search of one at a time would miss."""

    def __init__(self, events: Events, repeats: Repeats, **settings: Any) -> None:
        self.events, self.settings, self._repeats = events, settings, repeats
        votes = events.votes[settings["votes"]]
        self.vote_at = votes[events.row_at]
        # Newer votes grow, so that older ones need not decay. As logarithms they cannot overflow.
        half_lives = (events.times - events.times[0]) / (limit(settings["trend_hours"]) * HOUR)
        with np.errstate(divide="ignore"):
            self._log_votes = np.log(votes) + log(2) * half_lives
        self._log_trends = np.full(events.item_count, -inf)
        self._learned = 0

    @abstractmethod
    def add_scores(self, row: int, scores: np.ndarray) -> None:
        """Score items for the row's user, at its time. Those left at 0 only fill the list."""

    def learn(self, rows: slice) -> None:
        np.logaddexp.at(self._log_trends, self.events.items[rows], self._log_votes[rows])

    def top(self, row: int) -> np.ndarray:
        """The list just before a row, padded with `NO_ITEM`. Rows must be asked about in order."""
        events = self.events
        self.learn(slice(self._learned, row))
        self._learned = row
        scores = np.zeros(events.items_known_at[row])
        self.add_scores(row, scores)
        history = events.history(row)
        barred = events.item_at[history]
        if self._repeats == "allow":
            barred = barred[events.time_at[history] > events.times[row] - TOO_SOON]
        scores[barred] = -1
        return _best(scores, self._log_trends, LIST_LENGTH)


@compiled
def _best(scores: np.ndarray, trends: np.ndarray, length: int) -> np.ndarray:
    """The first items by score and then by trend, of those whose score is not negative."""
    best = np.full(length, NO_ITEM)
    last_score, last_trend = -0.5, 0.0
    for item in range(len(scores)):
        score, trend = scores[item], trends[item]
        if score < last_score or (score == last_score and trend <= last_trend):
            continue
        place = length - 1
        while place > 0:
            ahead = best[place - 1]
            if ahead != NO_ITEM and (scores[ahead], trends[ahead]) >= (score, trend):
                break
            best[place] = ahead
            place -= 1
        best[place] = item
        if best[-1] != NO_ITEM:
            last_score, last_trend = scores[best[-1]], trends[best[-1]]
    return best
