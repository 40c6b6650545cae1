"""Which items there are: their slots and sums, and a journal of which ones changed."""

from collections.abc import Collection
from itertools import filterfalse

import numpy as np

from stream_app.model.arrays import grown
from stream_app.model.compiling import compiled
from stream_app.model.counting import ITEM_SUMS, is_known
from stream_app.model.hashing import item_hash

_JOURNAL_LENGTH = 1 << 16


class Items:
    """An item's slot is its index in every array. The arrays have spare slots, of items that are not known.

    A row may name an item before any event does, so a slot belongs to a hash, and its id may be empty.
    """

    def __init__(self) -> None:
        self.slots: dict[str, int] = {}
        self.ids: list[str] = []
        self.hashes = np.zeros(16, np.int64)
        self.sums = np.zeros(16, ITEM_SUMS)
        # Open addressing, from a hash to its slot plus one.
        self._table = np.zeros(32, np.int32)
        # Goes up with every change to an item.
        self.version = 0
        self._journal = np.zeros(_JOURNAL_LENGTH, np.int64)
        self._journal_from = 0

    def add(self, item_ids: list[str]) -> None:
        """Give a slot to each id that has none."""
        if new := dict.fromkeys(filterfalse(self.slots.__contains__, item_ids)):
            slots = self.slots_of_hashes(hashes_of(new)).tolist()
            for item_id, slot in zip(new, slots, strict=True):
                self.slots[item_id] = slot
                self.ids[slot] = item_id

    def slots_of_hashes(self, hashes: np.ndarray) -> np.ndarray:
        """The slots of hashes, which are made if need be."""
        slots, done, count = np.empty(len(hashes), np.int64), 0, len(self.ids)
        while True:
            found, count = _find_slots(self._table, self.hashes, count, hashes[done:], slots[done:], True)
            if (done := done + found) == len(hashes):
                break
            self._grow(count + 1)
        self.ids += [""] * (count - len(self.ids))
        return slots

    def find(self, hashes: np.ndarray) -> np.ndarray:
        """The slots of hashes, or −1."""
        slots = np.empty(len(hashes), np.int64)
        _find_slots(self._table, self.hashes, len(self.ids), hashes, slots, False)
        return slots

    def known_slots(self) -> np.ndarray:
        return np.flatnonzero(is_known(self.sums))

    def note_changed(self, items: np.ndarray) -> None:
        start = self.version - self._journal_from
        self.version += len(items)
        if start + len(items) <= _JOURNAL_LENGTH:
            self._journal[start : start + len(items)] = items
        else:
            self._journal_from = self.version

    def changed_since(self, version: int) -> np.ndarray:
        """The distinct items that changed after a version: all slots, if that was long ago or is −1."""
        if version < self._journal_from or self.version - version > len(self.hashes) // 4:
            return np.arange(len(self.hashes))
        changed = self._journal[version - self._journal_from : self.version - self._journal_from]
        return np.unique(changed) if len(changed) > 1 else changed.copy()

    def _grow(self, length: int) -> None:
        held = self.hashes
        self.hashes, self.sums = grown(held, length), grown(self.sums, length)
        self._table = np.zeros(1 << (2 * len(self.hashes)).bit_length(), np.int32)
        _find_slots(self._table, self.hashes, 0, held, np.empty(len(held), np.int64), True)
        # Whoever follows the journal must start over, with longer arrays.
        self.version = self._journal_from = self.version + 1


def hashes_of(item_ids: Collection[str]) -> np.ndarray:
    return np.fromiter(map(item_hash, item_ids), np.int64, len(item_ids))


@compiled
def _find_slots(
    table: np.ndarray, held: np.ndarray, count: int, hashes: np.ndarray, slots: np.ndarray, may_add: bool
) -> tuple[int, int]:
    """Returns how many slots it found before `held` was full, and how many hashes that now holds."""
    mask = len(table) - 1
    for index in range(len(hashes)):
        place = hashes[index] & mask
        while table[place] and held[table[place] - 1] != hashes[index]:
            place = (place + 1) & mask
        if may_add and not table[place]:
            if count == len(held):
                return index, count
            held[count] = hashes[index]
            count += 1
            table[place] = count
        slots[index] = table[place] - 1
    return len(hashes), count
