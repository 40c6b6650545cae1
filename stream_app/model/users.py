"""Who the users are: their slots, stated interests and erasures."""

from itertools import filterfalse

import numpy as np

from stream_app.contract.changes import Erasure, Fact, user_hash
from stream_app.contract.dating import last_moment
from stream_app.contract.messages import Path
from stream_app.model.arrays import grown
from stream_app.model.counting import USER_SUMS


class Users:
    """A user's slot is their index in every array."""

    def __init__(self) -> None:
        self.hashes = np.zeros(0, np.int64)
        self.sums = np.zeros(0, USER_SUMS)
        # An erasure drops what is dated before this.
        self.kept_from = np.zeros(0, np.int64)
        self.slots: dict[str, int] = {}
        self.ids: list[str | None] = []
        self.interests: dict[int, tuple[int, list[Path]]] = {}
        # Erased users who hold a slot, perhaps for nothing.
        self.erased: set[int] = set()
        self._erasure_times: dict[str, int] = {}
        self._free_slots: list[int] = []

    def add(self, user_ids: list[str]) -> None:
        """Give a slot to each id that has none."""
        for user_id in filterfalse(self.slots.__contains__, user_ids):
            self.slot_of(user_id)

    def slot_of(self, user_id: str) -> int:
        """The user's slot, which is made if need be."""
        if (slot := self.slots.get(user_id)) is not None:
            return slot
        if self._free_slots:
            slot = self._free_slots.pop()
            self.ids[slot] = user_id
        else:
            slot = len(self.ids)
            self.ids.append(user_id)
            if slot == len(self.hashes):
                self.hashes = grown(self.hashes, slot + 64)
                self.sums = grown(self.sums, len(self.hashes))
                self.kept_from = grown(self.kept_from, len(self.hashes))
        self.slots[user_id] = slot
        digest = user_hash(user_id)
        self.hashes[slot] = _short(digest)
        if digest in self._erasure_times:
            self._keep_after(slot, self._erasure_times[digest])
        return slot

    def interests_of(self, slot: int) -> list[Path]:
        return self.interests[slot][1] if slot in self.interests else []

    def describe(self, fact: Fact) -> None:
        slot = self.slot_of(fact.subject_id)
        held_time = self.interests.get(slot, (0,))[0]
        if fact.time >= self.kept_from[slot] and last_moment(fact.time) >= held_time:
            self.interests[slot] = max(fact.time, held_time), [tuple(path) for path in fact.value]

    def erase(self, erasures: list[Erasure]) -> list[int]:
        """Note erasures, and return the slots whose older opinions must go."""
        times = self._erasure_times
        for erasure in erasures:
            times[erasure.user_hash] = max(erasure.time, times.get(erasure.user_hash, 0))
        slots = [self.slots[each.user_id] for each in erasures if each.user_id in self.slots]
        if nameless := [_short(each.user_hash) for each in erasures if each.user_id is None]:
            slots += np.flatnonzero(np.isin(self.hashes, nameless)).tolist()
        for slot in slots:
            self._keep_after(slot, times.get(user_hash(self.ids[slot] or ""), -1))
        return slots

    def release(self, slot: int) -> None:
        del self.slots[self.ids[slot] or ""]
        self.ids[slot] = None
        self.hashes[slot] = self.sums[slot] = self.kept_from[slot] = 0
        self._free_slots.append(slot)

    def _keep_after(self, slot: int, time: int) -> None:
        self.kept_from[slot] = time + 1
        self.erased.add(slot)
        if slot in self.interests and self.interests[slot][0] <= time:
            del self.interests[slot]


def _short(digest: str) -> int:
    return int(digest[:15], 16)
