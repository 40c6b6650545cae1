"""Who the users are: their slots, stated interests and erasures."""

from itertools import filterfalse
from typing import Any, NamedTuple

import numpy as np

from stream_app.contract.changes import Erasure, Fact, user_hash
from stream_app.contract.dating import last_moment
from stream_app.contract.messages import Path
from stream_app.model.arrays import grown
from stream_app.model.counting import USER_SUMS


class Interests(NamedTuple):
    time: int
    paths: list[Path]


def newer_interests(held: Interests | None, fact: Fact) -> Interests:
    if held and last_moment(fact.time) < held.time:
        return held
    return Interests(max(fact.time, held.time if held else 0), [tuple(path) for path in fact.value])


class Users:
    """A user's slot is their index in every array."""

    def __init__(self) -> None:
        self.hashes = np.zeros(0, np.int64)
        self.sums = np.zeros(0, USER_SUMS)
        # An event that is dated from this on is neither erased nor merged away.
        self.plain_from = np.zeros(0, np.int64)
        # When an interaction or a merge was last sent for the user.
        self.last_sent = np.zeros(0, np.int64)
        self.slots: dict[str, int] = {}
        self.ids: list[str | None] = []
        self.interests: dict[int, Interests] = {}
        self.given_interests: dict[int, Interests] = {}
        # Users who hold a slot, perhaps for nothing.
        self.perhaps_idle: set[int] = set()
        # By a user's hash, the stretches of time that are erased: where each starts, and its end.
        self._erased: dict[str, tuple[tuple[int, int], ...]] = {}
        self._free_slots: list[int] = []

    def add(self, user_ids: list[str]) -> None:
        """Give a slot to each id that has none."""
        if not (new := list(dict.fromkeys(filterfalse(self.slots.__contains__, user_ids)))):
            return
        slots = [self._free_slots.pop() for _ in self._free_slots[-len(new) :]]
        for slot, user_id in zip(slots, new, strict=False):
            self.ids[slot] = user_id
        end = len(self.ids)
        self.ids += new[len(slots) :]
        slots += range(end, len(self.ids))
        if len(self.ids) > len(self.hashes):
            self.hashes = grown(self.hashes, len(self.ids) + 63)
            self.sums, self.plain_from, self.last_sent = (
                grown(each, len(self.hashes)) for each in (self.sums, self.plain_from, self.last_sent)
            )
        self.slots.update(zip(new, slots, strict=True))
        digests = list(map(user_hash, new))
        self.hashes[slots] = list(map(short_hash, digests))
        if self._erased:
            for slot, digest in zip(slots, digests, strict=True):
                for _, time in self._erased.get(digest, ()):
                    self._note_erased(slot, time)

    def slot_of(self, user_id: str) -> int:
        """The user's slot, which is made if need be."""
        self.add([user_id])
        return self.slots[user_id]

    def interests_of(self, slot: int) -> list[Path]:
        """The newest that the user, or a visitor who became them, has stated."""
        own, given = self.interests.get(slot), self.given_interests.get(slot)
        newest = given if given and (not own or given.time > own.time) else own
        return newest.paths if newest else []

    def erase(self, erasure: Erasure) -> int | None:
        """Note an erasure, and return its user's slot if it names one who has a slot."""
        stretches = dict(self._erased.get(erasure.user_hash, ()))
        stretches[erasure.after] = max(erasure.time, stretches.get(erasure.after, 0))
        self._erased[erasure.user_hash] = tuple(stretches.items())
        if (slot := self.slots.get(erasure.user_id or "")) is not None:
            self._note_erased(slot, erasure.time)
        return slot

    def name(self, erasures: list[Erasure]) -> list[Erasure]:
        """With the ids of those users who are held, where an erasure has only their hash."""
        if not (nameless := [short_hash(each.user_hash) for each in erasures if each.user_id is None]):
            return erasures
        ids = [self.ids[slot] or "" for slot in np.flatnonzero(np.isin(self.hashes, nameless)).tolist()]
        by_hash = dict(zip(map(user_hash, ids), ids, strict=True))
        return [
            Erasure(each.user_hash, each.time, each.user_id or by_hash.get(each.user_hash), each.after)
            for each in erasures
        ]

    def is_erased(self, slot: int, times: Any) -> Any:
        """For one time, or an array of them."""
        found = np.zeros(np.shape(times), np.bool_)
        if self.plain_from[slot]:
            for after, time in self._erased.get(user_hash(self.ids[slot] or ""), ()):
                found |= (after < times) & (times <= time)
        return found

    def release(self, slot: int) -> None:
        del self.slots[self.ids[slot] or ""]
        self.ids[slot] = None
        self.hashes[slot] = self.sums[slot] = self.plain_from[slot] = self.last_sent[slot] = 0
        self._free_slots.append(slot)

    def _note_erased(self, slot: int, time: int) -> None:
        self.plain_from[slot] = max(self.plain_from[slot], time + 1)
        self.perhaps_idle.add(slot)


def short_hash(digest: str) -> int:
    return int(digest[:15], 16)
