"""Two peers that let the sessions most like the current one vote."""

from abc import abstractmethod
from math import inf
from typing import Any, ClassVar, NamedTuple

import numpy as np

from benchmarks.quality.protocol import Grid, limit
from benchmarks.quality.streaming.events import Events
from benchmarks.quality.streaming.peer import HOUR
from benchmarks.quality.streaming.sessions import SESSION_GRID, SessionPeer, Sessions, decay
from stream_app.contract.messages import Repeats
from stream_app.model.compiling import compiled, helper

NEIGHBOUR_GRID: Grid = {
    "newest": [5, 1, 2, 3, 10, 20, 40, 80, 160],
    "neighbours": [100, 10, 20, 50, 200, 500, 1000, 2000],
    "sample": [200, 10, 25, 50, 100, 500, 1500],
    **SESSION_GRID,
}


class Weights(NamedTuple):
    by_age: np.ndarray
    """What each of the current session's items, newest first, adds to a similarity."""
    by_shared_age: np.ndarray
    """A neighbour's say, by the age of the newest item that it shares."""
    by_distance: np.ndarray
    """A vote for an item 0, 1, ... places from that shared one. There are none further off."""
    is_cosine: bool
    """Whether a similarity is divided by the root of the neighbour's length."""
    time_scale: float
    """A similarity falls by a factor of e as its neighbour gets this much older."""


class SessionNeighbours(SessionPeer):
    """The candidates are the sessions of the newest `sample` events of each current item."""

    def __init__(self, events: Events, repeats: Repeats, **settings: Any) -> None:
        super().__init__(events, repeats, **settings)
        self._weights = self.weights()
        self._slots = np.full(len(self.sessions.starts), _UNSEEN)

    @abstractmethod
    def weights(self) -> Weights: ...

    def add_scores(self, row: int, scores: np.ndarray) -> None:
        if len(items := self.current_items(row)):
            sizes, place = (self.settings["sample"], self.settings["neighbours"]), self.events.place_of[row]
            _add_votes(self.sessions, self._weights, items, place, *sizes, self._slots, scores)


class Vsknn(SessionNeighbours):
    """Vector multiplication session-based kNN (Ludewig and Jannach, 2018).

    sim(s, n) is the dot product of n's binary vector and s's, whose entries decay with age. An item scores
    the sum of sim(s, n) over the nearest n that hold it. The search may also choose the cosine, favour the
    neighbours that share a newer item, weigh by inverse frequency, and read only `reach` places either side
    of the shared item, which makes sessions out of a history that has no pauses.
    """

    grid: ClassVar = {
        "reach": [20, 1, 2, 5, 10, 50, 150, None],
        **NEIGHBOUR_GRID,
        "item_decay": ["harmonic", "same", "linear", "root", "quadratic"],
        "shared_decay": ["same", "linear", "root", "harmonic", "quadratic"],
        "cosine": [True, False],
        "idf_power": [0, 0.5, 1, 2, 4, 8],
    }

    def weights(self) -> Weights:
        settings, longest = self.settings, np.diff(self.events.user_starts).max()
        return Weights(
            by_age=decay(settings["item_decay"], settings["newest"]),
            by_shared_age=decay(settings["shared_decay"], settings["newest"]),
            by_distance=np.ones(1 + (settings["reach"] or longest)),
            is_cosine=settings["cosine"],
            time_scale=inf,
        )

    def add_scores(self, row: int, scores: np.ndarray) -> None:
        super().add_scores(row, scores)
        if power := self.settings["idf_power"]:
            items = np.flatnonzero(scores > 0)
            counts = self.sessions.item_ends[items] - self.sessions.item_starts[items]
            scores[items] *= np.log(row / counts) ** power


class Stan(SessionNeighbours):
    """Sequence and time aware neighbourhood (Garg et al., 2019).

    sim(s, n) is the cosine of n's binary vector and s's, whose entries are exp(−age / λ1), times
    exp(−(t(s) − t(n)) / λ2). An item scores the sum of sim(s, n) · exp(−d / λ3) over the nearest n, where d
    is its distance in n from the newest item of s that n shares.
    """

    grid: ClassVar = {
        "lambda2_hours": [None, 0.25, 1, 4, 24, 168, 720, 2880, 11520],
        "lambda3": [4, 0.5, 1, 2, 8, 16, 32, 64, 256],
        "lambda1": [2, 0.25, 0.5, 1, 4, 8, 16, None],
        **NEIGHBOUR_GRID,
    }
    # Beyond so many times λ3, a vote is under 1% of a full one.
    REACH = 5

    def weights(self) -> Weights:
        newest, lambda3 = self.settings["newest"], self.settings["lambda3"]
        return Weights(
            by_age=np.exp(-np.arange(newest) / limit(self.settings["lambda1"])),
            by_shared_age=np.ones(newest),
            by_distance=np.exp(-np.arange(self.REACH * lambda3 + 1) / lambda3),
            is_cosine=True,
            time_scale=float(limit(self.settings["lambda2_hours"]) * HOUR),
        )


_UNSEEN = -1


@helper
def _candidates(
    sessions: Sessions, by_age: np.ndarray, items: np.ndarray, own: int, sample: int, slots: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each candidate's dot product, and the place and the age of the newest item that it shares.

    `slots` is room to number the sessions in, and is left as it was found.
    """
    most, count = len(items) * sample, 0
    products, shared_places = np.empty(most), np.empty(most, np.int64)
    shared_ages, counted_ages = np.empty(most, np.int64), np.empty(most, np.int64)
    for age, item in enumerate(items):
        end = sessions.item_ends[item]
        for place in sessions.places_by_item[max(sessions.item_starts[item], end - sample) : end][::-1]:
            session = sessions.session_at[place]
            if session == own:
                continue
            slot = slots[session]
            if slot == _UNSEEN:
                slots[session], products[count], shared_places[count] = count, by_age[age], place
                shared_ages[count] = counted_ages[count] = age
                count += 1
            elif counted_ages[slot] != age:
                products[slot] += by_age[age]
                counted_ages[slot] = age
    for place in shared_places[:count]:
        slots[sessions.session_at[place]] = _UNSEEN
    return products[:count], shared_places[:count], shared_ages[:count]


@compiled
def _add_votes(
    sessions: Sessions,
    weights: Weights,
    items: np.ndarray,
    asked_place: int,
    sample: int,
    neighbours: int,
    slots: np.ndarray,
    scores: np.ndarray,
) -> None:
    own, now = sessions.session_at[asked_place], sessions.time_at[asked_place]
    similarities, shared_places, shared_ages = _candidates(
        sessions, weights.by_age, items, own, sample, slots
    )
    for slot, place in enumerate(shared_places):
        session = sessions.session_at[place]
        end = sessions.ends[session]
        if weights.is_cosine:
            similarities[slot] /= np.sqrt(end - sessions.starts[session])
        if weights.time_scale < inf:
            similarities[slot] *= np.exp((sessions.time_at[end - 1] - now) / weights.time_scale)

    # Of equally similar sessions the first go in, which share a newer item or came to it later.
    spare = len(similarities) - neighbours
    threshold = np.partition(similarities, spare)[spare] if spare > 0 else 0.0
    room_for_ties = neighbours - np.count_nonzero(similarities > threshold)
    last_voters = np.full(len(scores), _UNSEEN, np.int32)
    for slot, shared in enumerate(shared_places):
        if similarities[slot] == threshold:
            room_for_ties -= 1
        if similarities[slot] < threshold or (similarities[slot] == threshold and room_for_ties < 0):
            continue
        say = similarities[slot] * weights.by_shared_age[shared_ages[slot]]
        session = sessions.session_at[shared]
        start, end = sessions.starts[session], sessions.ends[session]
        # Outwards, since an item that comes twice counts once, where it is nearest.
        for distance in range(min(len(weights.by_distance), max(shared - start + 1, end - shared))):
            for place in (shared + distance, shared - distance):
                if start <= place < end and sessions.vote_at[place] > 0:
                    item = sessions.item_at[place]
                    if last_voters[item] != slot:
                        last_voters[item] = slot
                        scores[item] += say * weights.by_distance[distance] * sessions.vote_at[place]
