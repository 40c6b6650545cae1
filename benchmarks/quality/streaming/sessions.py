"""Histories cut into sessions, for the peers that learn from those."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from benchmarks.quality.protocol import Grid, limit
from benchmarks.quality.streaming.events import Events
from benchmarks.quality.streaming.peer import HOUR, TREND_GRID, StreamingPeer
from stream_app.contract.messages import Repeats

SESSION_GRID: Grid = {
    "gap_hours": [None, 0.02, 0.1, 0.5, 4, 36],
    "current": ["history", "last visit", "this visit"],
    **TREND_GRID,
}
# What something is worth at a distance of 1, 2, ... places, out of `count`.
DECAYS = {
    "same": lambda distances, count: np.ones(len(distances)),
    "linear": lambda distances, count: (count + 1 - distances) / count,
    "root": lambda distances, count: distances**-0.5,
    "harmonic": lambda distances, count: 1 / distances,
    "quadratic": lambda distances, count: distances**-2.0,
}


def decay(name: str, count: int) -> np.ndarray:
    return DECAYS[name](np.arange(1, count + 1), count)


class Sessions(NamedTuple):
    """Session s is the places from `starts[s]` to `ends[s]`. Ends move on only as events are learned."""

    session_at: np.ndarray
    item_at: np.ndarray
    time_at: np.ndarray
    vote_at: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    places_by_item: np.ndarray
    item_starts: np.ndarray
    item_ends: np.ndarray


class SessionPeer(StreamingPeer):
    """A pause of over `gap_hours` ends a session. With None, a user's whole history is one.

    The current session is the `newest` events of the user's "history", of their "last visit" even if it is
    over, or of "this visit", which may have none yet.
    """

    starts: ClassVar = [
        {},
        *(
            {"gap_hours": gap, "current": current}
            for gap in (0.1, 4)
            for current in ("last visit", "this visit")
        ),
    ]

    def __init__(self, events: Events, repeats: Repeats, **settings: Any) -> None:
        super().__init__(events, repeats, **settings)
        is_start = np.append(True, np.diff(events.time_at) > limit(settings["gap_hours"]) * HOUR)
        is_start[events.user_starts[:-1]] = True
        starts = np.flatnonzero(is_start)
        self.sessions = Sessions(
            session_at=np.cumsum(is_start) - 1,
            item_at=events.item_at,
            time_at=events.time_at,
            vote_at=self.vote_at,
            starts=starts,
            ends=starts.copy(),
            places_by_item=events.places_by_item,
            item_starts=events.item_starts,
            item_ends=events.item_starts.copy(),
        )

    def learn(self, rows: slice) -> None:
        super().learn(rows)
        np.add.at(self.sessions.ends, self.sessions.session_at[self.events.place_of[rows]], 1)
        np.add.at(self.sessions.item_ends, self.events.items[rows], 1)

    def current_items(self, row: int) -> np.ndarray:
        """The current session's distinct items, newest first."""
        history, sessions = self.events.history(row), self.sessions
        start, end = history.start, history.stop
        if start < end and self.settings["current"] != "history":
            place = end if self.settings["current"] == "this visit" else end - 1
            start = sessions.starts[sessions.session_at[place]]
        newest = sessions.item_at[max(start, end - self.settings["newest"]) : end]
        return np.array([*dict.fromkeys(newest[::-1].tolist())], np.int64)
