"""Many growing lists, one for each owner, in one array."""

import mmap
from contextlib import suppress

import numpy as np

from stream_app.model.arrays import grown, record, starts_of
from stream_app.model.compiling import compiled, helper

HEAD_FIELDS = {"start": "i8", "length": "i4", "capacity": "i4"}
_HEAD = record(**HEAD_FIELDS)
_LARGE = 1 << 20


class Lists:
    """An owner's list is `cells[head.start : head.start + head.length]`.

    A list that outgrows its capacity moves to the free end of `cells`. When that is used up, all of them are
    packed into a new array. Spare room stays under a fifth of what is in use.
    """

    def __init__(self, cell: np.dtype, head: np.dtype = _HEAD) -> None:
        self.heads = np.zeros(0, head)
        self.cells = np.zeros(0, cell)
        self._free_from = 0
        self._is_filling = False

    def begin_filling(self) -> None:
        """While lists come whole, few move. So the free end may be long: untouched pages take no memory."""
        self._is_filling = True

    def end_filling(self) -> None:
        self._is_filling = False
        in_use = int(self.heads["length"].sum())
        if self._free_from > (most := in_use + in_use // 5 + len(self.heads)):
            self._repack(np.zeros(len(self.heads), np.int64))
        else:
            self.cells = self.cells[:most]

    def fit(self, owners: int) -> None:
        self.heads = grown(self.heads, owners)

    def of(self, owner: int) -> np.ndarray:
        head = self.heads[owner]
        return self.cells[head.start : head.start + head.length]

    def gather(self, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lengths of the owners' lists, and their cells end to end."""
        lengths = self.heads["length"][owners].astype(np.int64)
        starts = starts_of(lengths)
        cells = np.empty(starts[-1], self.cells.dtype)
        _copy_runs(_words(self.cells), self.heads["start"][owners], _words(cells), starts, lengths)
        return lengths, cells

    def assign(self, owners: np.ndarray, lengths: np.ndarray, cells: np.ndarray) -> None:
        """Replace the owners' lists with consecutive runs of `cells`. No owner may come twice."""
        self.heads["length"][owners] = 0
        self.reserve(owners, lengths)
        self.heads["length"][owners] = lengths
        _copy_runs(
            _words(cells), starts_of(lengths), _words(self.cells), self.heads["start"][owners], lengths
        )

    def reserve(self, owners: np.ndarray, counts: np.ndarray) -> None:
        """Make room for so many more cells in each owner's list. An owner may come more than once."""
        self._free_from = _move_outgrown(self.heads, _words(self.cells), self._free_from, owners, counts)
        if self._free_from < 0:
            self._repack(np.bincount(owners, counts, len(self.heads)).astype(np.int64))

    def _repack(self, coming: np.ndarray) -> None:
        lengths = self.heads["length"].astype(np.int64)
        capacities = lengths + coming + (lengths + coming + 8) // 16
        starts = starts_of(capacities)
        free = starts[-1] if self._is_filling else starts[-1] // 8
        cells = _allocate(int(starts[-1] + free) + len(lengths), self.cells.dtype)
        _copy_runs(_words(self.cells), self.heads["start"].copy(), _words(cells), starts, lengths)
        self.heads["start"], self.heads["capacity"] = starts[:-1], capacities
        self.cells, self._free_from = cells, int(starts[-1])


def _allocate(length: int, cell: np.dtype) -> np.ndarray:
    """A large array gets pages of its own, since the C allocator would keep those of every outgrown one."""
    if length * cell.itemsize < _LARGE:
        return np.empty(length, cell)
    pages = mmap.mmap(-1, length * cell.itemsize, mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.ndarray(length, cell, pages)


def _words(cells: np.ndarray) -> np.ndarray:
    """Cells as rows of 32-bit words, so that one compiled loop can copy any type of them."""
    return np.ndarray((len(cells), cells.itemsize // 4), np.uint32, cells)


@helper
def cells_of(heads: np.ndarray, cells: np.ndarray, owner: int) -> np.ndarray:
    return cells[heads[owner].start : heads[owner].start + heads[owner].length]


@compiled
def _copy_runs(
    source: np.ndarray, starts: np.ndarray, target: np.ndarray, target_starts: np.ndarray, lengths: np.ndarray
) -> None:
    width, source_words, target_words = source.shape[1], source.reshape(-1), target.reshape(-1)
    for run in range(len(lengths)):
        start, target_start = np.uint64(starts[run] * width), np.uint64(target_starts[run] * width)
        for word in range(np.uint64(lengths[run] * width)):
            target_words[target_start + word] = source_words[start + word]


@compiled
def _move_outgrown(
    heads: np.ndarray, cells: np.ndarray, free_from: int, owners: np.ndarray, counts: np.ndarray
) -> int:
    """Returns where the free end now starts, or −1 if it was too short."""
    for index in range(len(owners)):
        heads[owners[index]].length += counts[index]
    for owner in owners:
        head = heads[owner]
        if head.length > head.capacity:
            capacity = head.length + head.capacity // 4
            if free_from + capacity > len(cells):
                free_from = -1
                break
            for place in range(head.capacity):
                for word in range(cells.shape[1]):
                    cells[free_from + place, word] = cells[head.start + place, word]
            head.start, head.capacity = free_from, capacity
            free_from += capacity
    for index in range(len(owners)):
        heads[owners[index]].length -= counts[index]
    return free_from
