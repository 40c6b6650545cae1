"""The items: their slots, descriptions and sums, and a journal of which ones changed."""

from itertools import filterfalse

import numpy as np

from stream_app.changes import Fact
from stream_app.dating import last_moment
from stream_app.model.compiler import compiled, inline
from stream_app.model.native import Native, column, record
from stream_app.model.shelves import Shelves
from stream_app.model.similarity import item_hash
from stream_app.model.titles import TitleIndex

JOURNAL_LENGTH = 1 << 16

# `tastes` and `scores` count the entries of those views; `squares` sums the squares of the scores.
_SUMS = record(popularity="i8", squares="f8", tastes="i4", scores="i4", described="?", withdrawn="?")


class Items(Native):
    """A row may name an item before any event does, so a slot belongs to a hash, and its id may be empty."""

    hashes: np.ndarray = column("i8")
    sums: np.ndarray = column(_SUMS)
    shelves: Shelves
    title_index: TitleIndex
    count: int
    known: int
    # Open addressing, from a hash to its slot plus one.
    table: np.ndarray = column("i4")
    journal: np.ndarray = column("i4")
    journalled: int

    def __init__(self, for_lists: bool) -> None:
        super().__init__(shelves=Shelves(), title_index=TitleIndex(), journal=np.zeros(JOURNAL_LENGTH))
        self._for_lists = for_lists
        self.slots: dict[str, int] = {}
        self.ids: list[str] = []
        self.titles: list[str | None] = []
        self._times: dict[str, dict[int, int]] = {"title": {}, "categories": {}, "available": {}}

    def slots_of_hashes(self, hashes: np.ndarray) -> np.ndarray:
        """The slots of hashes, which are made if need be."""
        slots = np.empty(len(hashes), np.int32)
        done = 0
        while (done := _find_slots(self, hashes, slots, done)) < len(hashes):
            self.reserve(max(64, self.count + 1), "hashes", "sums")
            self.shelves.reserve(len(self.hashes), "of_item")
            self.title_index.words_of_item.reserve(len(self.hashes), "heads")
            self.table = np.zeros(2 * len(self.hashes), np.int32)
            count, self.count = self.count, 0
            _find_slots(self, self.hashes[:count].copy(), np.empty(count, np.int32), 0)
        new = self.count - len(self.ids)
        self.ids += [""] * new
        self.titles += [None] * new
        return slots

    def meet(self, item_ids: list[str]) -> None:
        """Give a slot and a shelf to each id that has none."""
        if new := dict.fromkeys(filterfalse(self.slots.__contains__, item_ids)):
            slots = self.slots_of_hashes(np.array([item_hash(each) for each in new], np.int64)).tolist()
            for item_id, slot in zip(new, slots, strict=True):
                self.slots[item_id] = slot
                self.ids[slot] = item_id
                self.shelves.put(slot, ())

    def known_slots(self) -> np.ndarray:
        return np.flatnonzero(self.sums["described"] | (self.sums["tastes"] + self.sums["scores"] > 0))

    def describe(self, fact: Fact) -> None:
        slot, times = self.slots[fact.subject_id], self._times[fact.field]
        if last_moment(fact.time) < times.get(slot, 0):
            return
        times[slot] = max(fact.time, times.get(slot, 0))
        if self._for_lists:
            self._set(slot, fact)
        _note_description(self, slot)

    def _set(self, slot: int, fact: Fact) -> None:
        if fact.field == "title":
            self.title_index.retitle(slot, self.titles[slot], fact.value)
            self.titles[slot] = fact.value
        elif fact.field == "categories":
            self.shelves.move(slot, tuple(sorted({tuple(path) for path in fact.value})))
        else:
            self.sums[slot]["withdrawn"] = not fact.value


@inline
def is_known(sums: np.record) -> bool:
    return sums.described or sums.tastes + sums.scores > 0


@inline
def journal(items: Items, item: int) -> None:
    items.journal[items.journalled % JOURNAL_LENGTH] = item
    items.journalled += 1


@compiled
def _note_description(items: Items, item: int) -> None:
    items.known += not is_known(items.sums[item])
    items.sums[item].described = True
    journal(items, item)


@compiled
def _find_slots(items: Items, hashes: np.ndarray, slots: np.ndarray, start: int) -> int:
    """Returns how far it got before the columns were full."""
    table, mask = items.table, len(items.table) - 1
    if mask < 0:
        return start
    for index in range(start, len(hashes)):
        place = hashes[index] & mask
        while table[place] and items.hashes[table[place] - 1] != hashes[index]:
            place = (place + 1) & mask
        if not table[place]:
            if items.count == len(items.hashes):
                return index
            items.hashes[items.count] = hashes[index]
            items.count += 1
            table[place] = items.count
        slots[index] = table[place] - 1
    return len(hashes)
