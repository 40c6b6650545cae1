"""What all similarity measures share: their rows in memory, and as Redis stores them."""

from abc import ABC, abstractmethod
from itertools import pairwise

import numpy as np

from stream_app.model.arrays import record, starts_of
from stream_app.model.best import best_places
from stream_app.model.compiling import helper
from stream_app.model.lists import Lists
from stream_app.model.similarity.stale import Stale
from stream_app.model.state import State

_ROWS_AT_ONCE = 1000


class Measure(ABC):
    """A subclass says which rows a change touches, by its `Stale`, and what a row is, by `rows_of`.

    A row is an item's links, strongest first. A link is a `neighbour`'s slot, and some `numbers`. Redis holds
    the neighbour's hash and then the numbers, in the order given.
    """

    def __init__(self, state: State, stale: Stale, numbers: tuple[str, ...]) -> None:
        self.state, self.stale, self._numbers = state, stale, numbers
        self.link = record(neighbour="u4", **dict.fromkeys(numbers, "f4"))
        self._stored = record(hash="<i8", **dict.fromkeys(numbers, "<f4"))
        self._rows = Lists(self.link)

    @abstractmethod
    def rows_of(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lengths of the items' rows, and their links end to end. They leave out retired items."""

    def compute(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same, with an empty row for a deleted item."""
        lengths, has_row = np.zeros(len(items), np.int64), ~self.state.lifetimes.is_deleted[items]
        lengths[has_row], links = self.rows_of(items[has_row])
        return lengths, links

    @property
    def rows(self) -> Lists:
        self._rows.fit(len(self.state.items.hashes))
        return self._rows

    def put(self, items: np.ndarray, lengths: np.ndarray, links: np.ndarray) -> None:
        self.rows.assign(items, lengths, links)

    def refresh(self, items: np.ndarray) -> None:
        """Recompute, in place, those of the items' rows that are stale."""
        stale = self.stale.take(items)
        for start in range(0, len(stale), _ROWS_AT_ONCE):
            some = stale[start : start + _ROWS_AT_ONCE]
            self.put(some, *self.compute(some))

    def pack(self, lengths: np.ndarray, links: np.ndarray) -> list[bytes]:
        stored = np.empty(len(links), self._stored)
        stored["hash"] = self.state.items.hashes[links["neighbour"]]
        for number in self._numbers:
            stored[number] = links[number]
        data = stored.tobytes()
        return [data[start:end] for start, end in pairwise((starts_of(lengths) * stored.itemsize).tolist())]

    def unpack(self, packed: list[bytes]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows' lengths, their links without the items, and those items' hashes."""
        stored = np.frombuffer(b"".join(packed), self._stored)
        links = np.empty(len(stored), self.link)
        for number in self._numbers:
            links[number] = stored[number]
        lengths = np.fromiter(map(len, packed), np.int64, len(packed)) // stored.itemsize
        return lengths, links, stored["hash"].astype(np.int64)


@helper
def strongest(items: np.ndarray, strengths: np.ndarray, limit: int, hashes: np.ndarray) -> np.ndarray:
    """The places of a row's links, strongest first. It leaves out strengths of 0.

    Strengths are rounded, in place, to millionths, so that sums which are equal on paper tie. Ties go by the
    lower hash alone, since a row must not change with its neighbours' popularity.
    """
    for place in range(len(strengths)):
        strength = np.rint(strengths[place] * 1e6) / 1e6
        strengths[place] = strength if strength != 0 else -np.inf
    return best_places(items, strengths, limit, hashes[:0], hashes)
