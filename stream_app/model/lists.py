"""Many growing arrays, one for each owner, which compiled loops can lengthen."""

import ctypes

import numpy as np

from stream_app.model.compiler import CACHE_LINE, array_at, compiled, first, inline, inner, prefetch, realloc
from stream_app.model.native import Native, column, record

HEAD = {"address": "i8", "length": "i4", "capacity": "i4"}

_free = ctypes.CDLL(None).free
_free.argtypes = [ctypes.c_void_p]


class Lists(Native):
    """The cells come from the C allocator. A subclass gives their type by declaring `like`."""

    heads: np.ndarray = column(record(**HEAD))
    like: np.ndarray = column("u4")

    def read(self, owner: int) -> np.ndarray:
        """A copy of an owner's cells."""
        address, length, *_ = self.heads.item(owner)
        return np.frombuffer(ctypes.string_at(address, length * self.like.itemsize), self.like.dtype)

    def __del__(self, free: ctypes._CFuncPtr = _free) -> None:  # type: ignore[name-defined]
        addresses = self.heads["address"]
        for address in addresses[addresses != 0].tolist():
            free(address)


@inline
def cells(lists: Lists, owner: int) -> np.ndarray:
    """An owner's cells, valid until the list is next lengthened."""
    head = lists.heads[owner]
    return array_at(head.address, head.length, lists.like)


@inline
def fetch(lists: Lists, owner: int) -> None:
    """Start to bring a list into the processor's cache."""
    head = lists.heads[owner]
    for offset in range(0, head.length * lists.like.itemsize, CACHE_LINE):
        prefetch(head.address + offset)


@inner
def set_capacity(lists: Lists, owner: int, capacity: int) -> None:
    head = lists.heads[owner]
    address = realloc(head.address, max(1, capacity * lists.like.itemsize))
    if address == 0:
        raise MemoryError
    head.address = address
    head.capacity = capacity


@inline
def append(lists: Lists, owner: int) -> int:
    """Add a cell for the caller to fill, and return its place."""
    head = lists.heads[owner]
    if head.length == head.capacity:
        # Growing by only a sixteenth keeps the unused share of memory near 3%.
        set_capacity(lists, owner, head.length + head.length // 16 + 2)
    head.length += 1
    return head.length - 1


@inline
def new_cell(lists: Lists, owner: int) -> np.record:
    place = append(lists, owner)
    return cells(lists, owner)[place]


@inner
def push(lists: Lists, owner: int, number: int) -> None:
    place = append(lists, owner)
    cells(lists, owner)[place] = number


@inner
def remove(lists: Lists, owner: int, number: int) -> None:
    """Take out a number that the list holds once. The last one takes its place."""
    numbers, place = cells(lists, owner), 0
    while numbers[place] != number:
        place += 1
    numbers[place] = numbers[len(numbers) - 1]
    lists.heads[owner].length -= 1


@compiled
def assign(lists: Lists, owners: np.ndarray, lengths: np.ndarray, values: np.ndarray) -> None:
    """Replace the owners' lists with consecutive runs of `values`."""
    start = 0
    for index in range(len(owners)):
        head = lists.heads[owners[index]]
        head.length = lengths[index]
        if head.length > head.capacity:
            set_capacity(lists, owners[index], head.length)
        target = cells(lists, owners[index])
        for place in range(head.length):
            target[place] = values[start + place]
        start += head.length


class SlotSet(Native):
    """A set of small integers that is quick to fill, to walk and to empty."""

    slots: np.ndarray = column("i4")
    holds: np.ndarray = column("?")
    count: int

    def fit(self, size: int) -> None:
        # One spare cell, since `include` writes before it knows whether the slot is new.
        self.reserve(size + 1, "slots", "holds")


@inline
def include(chosen: SlotSet, slot: int) -> None:
    chosen.slots[chosen.count] = slot
    chosen.count += not chosen.holds[slot]
    chosen.holds[slot] = True


@inline
def members(chosen: SlotSet) -> np.ndarray:
    return first(chosen.slots, chosen.count)


@inner
def empty(chosen: SlotSet) -> None:
    for slot in members(chosen):
        chosen.holds[slot] = False
    chosen.count = 0
