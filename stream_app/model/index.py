"""An inverted index: each item's weighted terms, and each term's items."""

from collections.abc import Hashable, Mapping
from itertools import chain
from typing import Generic, TypeVar

import numpy as np

from stream_app.model.arrays import grown, record
from stream_app.model.compiling import compiled
from stream_app.model.lists import Lists, cells_of

Term = TypeVar("Term", bound=Hashable)
# `slot` is a term's in a vector, and an item's in a posting.
WEIGHTED = record(slot="u4", weight="f8")


class Index(Generic[Term]):
    """A term that no item has any longer gives up its slot, so that changing descriptions leak nothing."""

    def __init__(self) -> None:
        self.vectors = Lists(WEIGHTED)
        self.postings = Lists(WEIGHTED)
        self.slots: dict[Term, int] = {}
        self.terms: list[Term] = []
        # How often each item's vector has been put. It may be too short for those that never were.
        self.revisions = np.zeros(0, np.int32)
        self._free_slots: list[int] = []

    def items_with(self, term: Term) -> np.ndarray:
        return self.postings.of(self.slots[term])["slot"] if term in self.slots else np.empty(0, np.uint32)

    def put(self, vectors: Mapping[int, Mapping[Term, float]]) -> None:
        """Replace the vectors of these items."""
        items = np.fromiter(vectors, np.int64)
        lengths = np.fromiter(map(len, vectors.values()), np.int64)
        terms = list(chain.from_iterable(vectors.values()))
        cells = np.empty(len(terms), WEIGHTED)
        cells["slot"] = list(map(self._slot_of, terms))
        cells["weight"] = list(chain.from_iterable(vector.values() for vector in vectors.values()))
        old_terms = np.unique(self.vectors.gather(items)[1]["slot"]).astype(np.int64)
        self.vectors.assign(items, lengths, cells)
        self.revisions = grown(self.revisions, len(self.vectors.heads))
        self.revisions[items] += 1
        self.postings.fit(len(self.terms))
        self.postings.reserve(cells["slot"].astype(np.int64), np.ones(len(cells), np.int64))
        is_replaced = np.zeros(len(self.vectors.heads), np.bool_)
        is_replaced[items] = True
        _post(self.postings.heads, self.postings.cells, old_terms, is_replaced, items.repeat(lengths), cells)
        for slot in old_terms[self.postings.heads["length"][old_terms] == 0].tolist():
            self._free_slots.append(self.slots.pop(self.terms[slot]))

    def _slot_of(self, term: Term) -> int:
        if (slot := self.slots.get(term)) is None:
            slot = self.slots[term] = self._free_slots.pop() if self._free_slots else len(self.terms)
            self.terms[slot : slot + 1] = [term]
        return slot


@compiled
def _post(
    heads: np.ndarray,
    postings: np.ndarray,
    old_terms: np.ndarray,
    is_replaced: np.ndarray,
    items: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Take the replaced items out of their old terms' postings, and then post each item's new cell."""
    for term in old_terms:
        held, kept = cells_of(heads, postings, term), 0
        for place in range(len(held)):
            if not is_replaced[held[place].slot]:
                held[kept] = held[place]
                kept += 1
        heads[term].length = kept
    for index in range(len(items)):
        head = heads[cells[index].slot]
        posting = postings[head.start + head.length]
        posting.slot, posting.weight = items[index], cells[index].weight
        head.length += 1
