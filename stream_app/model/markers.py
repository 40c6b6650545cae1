"""Removals and undos of which the user or the item has no slot.

Such a marker only beats older events of its pair, and any of those would bring both slots.
"""

import numpy as np

from stream_app.contract.changes import RATING, UNDO, UNSEEN, Erasure, user_hash
from stream_app.model.dormant import Dormant
from stream_app.model.items import Items, hashes_of
from stream_app.model.timelines import NO_VALUE, kind_of, time_of
from stream_app.model.users import Users, short_hash

# The slots of users and of items, and the stamps.
Placed = tuple[np.ndarray, np.ndarray, np.ndarray]


def are_markers(stamps: np.ndarray) -> np.ndarray:
    kinds = kind_of(stamps)
    return (stamps & NO_VALUE != 0) & ((kinds == RATING) | (kinds == UNDO) | (kinds == UNSEEN))


class Markers:
    """One waits first for its user, with the item's hash, and then for its item, with the user's slot."""

    def __init__(self, users: Users, items: Items) -> None:
        self._users, self._items = users, items
        self._for_users, self._for_items = Dormant(), Dormant()

    def set_aside(self, user_ids: list[str], item_ids: list[str], stamps: np.ndarray) -> np.ndarray:
        """Keep those that lack a slot, and say which they are."""
        users = np.array([self._users.slots.get(each, -1) for each in user_ids], np.int64)
        hashes, has_user = hashes_of(item_ids), users >= 0
        strangers = [short_hash(user_hash(user_ids[place])) for place in np.flatnonzero(~has_user).tolist()]
        self._for_users.put(np.array(strangers, np.int64), hashes[~has_user], stamps[~has_user])
        is_kept = ~has_user
        is_kept[has_user] = self._find_items(users[has_user], hashes[has_user], stamps[has_user]) < 0
        return is_kept

    def of_new_users(self, users: np.ndarray) -> Placed:
        places, hashes, stamps = self._for_users.take(self._users.hashes[users])
        items = self._find_items(users[places], hashes, stamps)
        return users[places][items >= 0], items[items >= 0], stamps[items >= 0]

    def of_new_items(self, items: np.ndarray) -> Placed:
        places, users, stamps = self._for_items.take(self._items.hashes[items])
        return users, items[places], stamps

    def wait_for_users(self) -> bool:
        return bool(self._for_users)

    def leave(self, users: list[int]) -> None:
        """These are about to give up their slots."""
        if users and self._for_items:
            hashes, theirs, stamps = self._for_items.take_by_other(np.array(users))
            self._for_users.put(self._users.hashes[theirs], hashes, stamps)

    def erase(self, erasures: list[Erasure]) -> None:
        """Only to free their room: what is erased is passed over in any case."""
        for erasure in erasures if self._for_users else ():
            user = np.array([short_hash(erasure.user_hash)])
            places, hashes, stamps = self._for_users.take(user)
            stays = (time_of(stamps) <= erasure.after) | (time_of(stamps) > erasure.time)
            self._for_users.put(user[places][stays], hashes[stays], stamps[stays])

    def _find_items(self, users: np.ndarray, hashes: np.ndarray, stamps: np.ndarray) -> np.ndarray:
        """The items' slots. Where that is −1, the marker now waits for its item."""
        items = self._items.find(hashes)
        self._for_items.put(hashes[items < 0], users[items < 0], stamps[items < 0])
        # It is a sign of life, as it would be in the history.
        np.maximum.at(self._users.last_sent, users[items < 0], time_of(stamps[items < 0]))
        return items
