"""What all similarity measures share: their rows in memory, and as Redis stores them."""

from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np

from stream_app.model.best import Best, in_order, offer, restart
from stream_app.model.compiler import inline, inner
from stream_app.model.lists import Lists, assign
from stream_app.model.native import Native, column
from stream_app.model.similarity.stale import Stale, expand_notes, take_stale

if TYPE_CHECKING:
    from stream_app.model.model import Model

# Weights are rounded to millionths before a row is cut, so that sums which are equal on paper tie.
_ROUNDING = 1e6
_ROWS_AT_ONCE = 1000
_BANDS = 320
_FIRST_BAND = 107 << 3


class Measure(Native):
    """A subclass says which rows a change touches, by its `Stale`, and what a row is, by `fill_rows`.

    Its `rows` hold each item's links, strongest first: a neighbour's slot, and then some numbers.
    """

    rows: Lists
    stale: Stale
    best: Best
    # The items that the row being computed has met.
    met: np.ndarray = column("u4")
    # The strengths of those that it may hold, and how many of those fall into each band.
    strengths: np.ndarray = column("f8")
    bands: np.ndarray = column("i4")

    def __init__(self, rows: Lists, stale: Stale, neighbours: int) -> None:
        super().__init__(rows=rows, stale=stale, best=Best(neighbours))
        self.best.limit = neighbours
        self.reserve(_BANDS, "bands")
        self.version = 0
        self._link = rows.like.dtype
        self._numbers = (self._link.names or ())[1:]
        self._stored = np.dtype([("hash", "<i8"), *((name, "<f4") for name in self._numbers)])

    def fill_rows(self, model: "Model", items: np.ndarray, lengths: np.ndarray, links: np.ndarray) -> int:
        """Write the items' rows one after another, and return the number of links."""
        raise NotImplementedError

    def fit(self, users: int, items: int) -> None:
        self.rows.reserve(items, "heads")
        self.reserve(items + 1, "met", "strengths")
        self.stale.fit(users, items)

    def compute(self, model: "Model", items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lengths, links = np.empty(len(items), np.int32), np.empty(len(items) * self.best.limit, self._link)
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


@inline
def _band(strength: float) -> int:
    """Eight bands to each doubling from 2^−20 up, read off the float's bits."""
    return min(max((int(np.float32(strength).view(np.int32)) >> 20) - _FIRST_BAND, 0), _BANDS - 1)


@inline
def _band_start(band: int) -> float:
    return float(np.int32((band + _FIRST_BAND) << 20).view(np.float32))


@inner
def strongest(
    best: Best, bands: np.ndarray, met: np.ndarray, strengths: np.ndarray, hashes: np.ndarray
) -> np.ndarray:
    """A row, strongest first. Counting by bands spares the heap all but a few that do not make it."""
    for index in range(len(met)):
        bands[_band(strengths[index])] += 1
    lowest, above = _BANDS, 0
    while lowest > 0 and above < best.limit:
        lowest -= 1
        above += bands[lowest]
    for band in range(_BANDS):
        bands[band] = 0
    # A strength just under the lowest band may still tie with one in it, once both are rounded.
    least = _band_start(lowest) * (1 - 1e-6) - 1 / _ROUNDING if lowest else -np.inf
    restart(best, best.limit)
    for index in range(len(met)):
        if strengths[index] >= least:
            strength = np.rint(strengths[index] * _ROUNDING) / _ROUNDING
            if strength != 0:
                offer(best, met[index], strength, 0.0, hashes[met[index]])
    return in_order(best)
