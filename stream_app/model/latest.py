"""What the users who were active last are on now. Each has one say, however much they do."""

from typing import NamedTuple

import numpy as np

from stream_app.model.compiling import compiled
from stream_app.model.counting import approval
from stream_app.model.interactions import value_of
from stream_app.model.timelines import TASTES, Timelines, step_back, time_of
from stream_app.model.units import Units

_USERS = 200
# If so many users, and one in so many, have been noted and nobody has asked, the next to ask reads all users.
_MOST_NOTED, _NOTED_SHARE = 20_000, 8


class Says(NamedTuple):
    """Each user's newest taste, latest first. Equal times go by a hash of the user's id."""

    users: np.ndarray
    items: np.ndarray
    times: np.ndarray
    approvals: np.ndarray


class Latest:
    def __init__(self) -> None:
        self._users = np.zeros(0, np.int64)
        # The time and hash of the last of those. Every other user is behind that, or has been noted.
        self._edge = (-1, 0)
        self._noted: list[np.ndarray] = []
        self._noted_count, self._most_noted = 0, _MOST_NOTED

    def note(self, effects: np.ndarray) -> None:
        if self._noted_count <= self._most_noted:
            self._noted.append(effects["user_slot"][time_of(effects["stamp"]) >= self._edge[0]])
            self._noted_count += 1 + len(self._noted[-1])

    def says(self, histories: Timelines, units: Units) -> Says:
        says, edge = _latest_of(np.unique(np.concatenate([self._users, *self._noted])), histories, units)
        if self._noted_count > self._most_noted or edge < self._edge:
            says, edge = _latest_of(histories.heads["length"].nonzero()[0], histories, units)
        self._users, self._edge, self._noted, self._noted_count = says.users, edge, [], 0
        self._most_noted = max(_MOST_NOTED, len(histories.heads) // _NOTED_SHARE)
        return says


def _latest_of(users: np.ndarray, histories: Timelines, units: Units) -> tuple[Says, tuple[int, int]]:
    items, times, approvals = _newest_tastes(histories, units, users)
    least = max(0, np.partition(times, -_USERS)[-_USERS]) if len(users) > _USERS else 0
    kept = (times >= least).nonzero()[0]
    kept = kept[np.lexsort((histories.owner_hashes[users[kept]], times[kept]))[: -_USERS - 1 : -1]]
    says = Says(users[kept], items[kept], times[kept], approvals[kept])
    is_full = len(kept) == _USERS
    return says, (int(says.times[-1]), int(histories.owner_hashes[says.users[-1]])) if is_full else (-1, 0)


@compiled
def _newest_tastes(histories: Timelines, units: Units, users: np.ndarray) -> tuple[np.ndarray, ...]:
    """The time is −1 for a user who has none."""
    items, times, approvals = np.zeros(len(users), np.int64), np.full(len(users), -1), np.zeros(len(users))
    for index in range(len(users)):
        head = histories.heads[users[index]]
        if head.length:
            entry = histories.cells[step_back(head, histories.cells, head.start + head.length, TASTES, 1)]
            if entry.stamp & TASTES:
                items[index], times[index] = entry.other, time_of(entry.stamp)
                value = value_of(entry.stamp, entry.value, units)
                approvals[index] = approval(entry.stamp, value, units) / units.span
    return items, times, approvals
