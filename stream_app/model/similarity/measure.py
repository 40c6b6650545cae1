"""What all similarity measures share: their rows in memory, and as Redis stores them."""

from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np

from stream_app.model.best import Best
from stream_app.model.lists import Lists, assign
from stream_app.model.native import Native, column
from stream_app.model.similarity.stale import Stale, expand_notes, take_stale

if TYPE_CHECKING:
    from stream_app.model.model import Model

# Weights are rounded to millionths before a row is cut, so that sums which are equal on paper tie.
ROUNDING = 1e6
_ROWS_AT_ONCE = 1000


class Measure(Native):
    """A subclass says which rows a change touches, by its `Stale`, and what a row is, by `fill_rows`.

    Its `rows` hold each item's links, strongest first: a neighbour's slot, and then some numbers.
    """

    rows: Lists
    stale: Stale
    best: Best
    neighbours: int
    # The items that the row being computed has met.
    met: np.ndarray = column("u4")

    def __init__(self, rows: Lists, stale: Stale, neighbours: int) -> None:
        super().__init__(rows=rows, stale=stale, best=Best(neighbours), neighbours=neighbours)
        self.version = 0
        self._link = rows.like.dtype
        self._numbers = (self._link.names or ())[1:]
        self._stored = np.dtype([("hash", "<i8"), *((name, "<f4") for name in self._numbers)])

    def fill_rows(self, model: "Model", items: np.ndarray, lengths: np.ndarray, links: np.ndarray) -> int:
        """Write the items' rows one after another, and return the number of links."""
        raise NotImplementedError

    def fit(self, users: int, items: int) -> None:
        self.rows.reserve(items, "heads")
        self.reserve(items + 1, "met")
        self.stale.fit(users, items)

    def compute(self, model: "Model", items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lengths, links = np.empty(len(items), np.int32), np.empty(len(items) * self.neighbours, self._link)
        return lengths, links[: self.fill_rows(model, items, lengths, links)]

    def refresh(self, model: "Model", items: np.ndarray) -> None:
        """Recompute, in place, those of the items' rows that are stale."""
        expand_notes(self.stale, model)
        stale = items[: take_stale(self.stale, items, len(items))]
        for start in range(0, len(stale), _ROWS_AT_ONCE):
            some = stale[start : start + _ROWS_AT_ONCE]
            assign(self.rows, some, *self.compute(model, some))
        self.version += len(stale)

    def refresh_all(self, model: "Model") -> None:
        self.refresh(model, np.arange(model.items.count, dtype=np.int32))

    def pack(self, item_hashes: np.ndarray, lengths: np.ndarray, links: np.ndarray) -> list[bytes]:
        stored = np.empty(len(links), self._stored)
        stored["hash"] = item_hashes[links["item"]]
        for field in self._numbers:
            stored[field] = links[field]
        data = stored.tobytes()
        ends = accumulate((lengths * stored.itemsize).tolist(), initial=0)
        return [data[start:end] for start, end in pairwise(ends)]

    def unpack(self, packed: list[bytes]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows' lengths, their links without the items, and those items' hashes."""
        stored = np.frombuffer(b"".join(packed), self._stored)
        links = np.empty(len(stored), self._link)
        for field in self._numbers:
            links[field] = stored[field]
        lengths = np.fromiter(map(len, packed), np.int32, len(packed)) // stored.itemsize
        return lengths, links, stored["hash"].astype(np.int64)
