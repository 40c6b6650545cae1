"""The category tree, and the items grouped by their categories.

A shelf holds up to 64 items that have the same paths, and so the same concept vector. Ranking works out
a cosine or a filter once for a shelf, and passes over a whole shelf whose best item cannot make the list.
"""

from collections.abc import Iterable
from math import hypot

import numpy as np

from stream_app.messages import Path
from stream_app.model.compiler import compiled
from stream_app.model.lists import Lists, cells, new_cell, push, remove
from stream_app.model.native import Native, column, record

_SHELF_SIZE = 64
CONCEPT = record(node="u4", weight="f8")


def concept_vector(paths: Iterable[Path]) -> dict[Path, float]:
    """A path of length L gives its node at depth d the weight d / L. The sum is scaled to length 1."""
    vector: dict[Path, float] = {}
    for path in paths:
        for depth in range(1, len(path) + 1):
            vector[path[:depth]] = vector.get(path[:depth], 0) + depth / len(path)
    length = hypot(*vector.values())
    return {node: weight / length for node, weight in vector.items()}


class Concepts(Lists):
    like: np.ndarray = column(CONCEPT)


class Postings(Lists):
    like: np.ndarray = column(record(shelf="u4", weight="f8"))


class Shelves(Native):
    items: Lists
    # The concept vectors both ways round: each shelf's nodes, and the shelves under each node.
    concepts: Concepts
    under: Postings
    of_item: np.ndarray = column("u4")
    count: int

    def __init__(self) -> None:
        super().__init__(items=Lists(), concepts=Concepts(), under=Postings())
        self.paths: list[tuple[Path, ...]] = []
        self.nodes: dict[Path, int] = {}
        self.node_paths: list[Path] = []
        self._with_room: dict[tuple[Path, ...], set[int]] = {}
        self._free_shelves: list[int] = []
        self._free_nodes: list[int] = []

    def put(self, item: int, paths: tuple[Path, ...]) -> None:
        with_room = self._with_room.setdefault(paths, set())
        shelf = with_room.pop() if with_room else self._open(paths)
        if _put(self, item, shelf) < _SHELF_SIZE:
            with_room.add(shelf)

    def move(self, item: int, paths: tuple[Path, ...]) -> None:
        shelf = self.of_item.item(item)
        if self.paths[shelf] != paths:
            self._with_room.setdefault(self.paths[shelf], set()).add(shelf)
            if _take(self, item, shelf) == 0:
                self._close(shelf)
            self.put(item, paths)

    def _open(self, paths: tuple[Path, ...]) -> int:
        if not self._free_shelves:
            self._free_shelves.append(self.count)
            self.paths.append(())
            self.count = len(self.paths)
            self.items.reserve(self.count, "heads")
            self.concepts.reserve(self.count, "heads")
        shelf = self._free_shelves.pop()
        self.paths[shelf] = paths
        vector = [(self._slot_of(node), weight) for node, weight in concept_vector(paths).items()]
        _post(self, shelf, np.array(vector, CONCEPT))
        return shelf

    def _slot_of(self, node: Path) -> int:
        if node not in self.nodes:
            if not self._free_nodes:
                self._free_nodes.append(len(self.node_paths))
                self.node_paths.append(())
                self.under.reserve(len(self.node_paths), "heads")
            self.nodes[node] = self._free_nodes.pop()
            self.node_paths[self.nodes[node]] = node
        return self.nodes[node]

    def _close(self, shelf: int) -> None:
        """Free an empty shelf, and the nodes that only it used, so that changing categories leak nothing."""
        paths, self.paths[shelf] = self.paths[shelf], ()
        self._free_shelves.append(shelf)
        self._with_room[paths].remove(shelf)
        if not self._with_room[paths]:
            del self._with_room[paths]
        _post(self, shelf, np.empty(0, CONCEPT))
        for node in concept_vector(paths):
            if not self.under.heads[self.nodes[node]]["length"]:
                self._free_nodes.append(self.nodes.pop(node))


@compiled
def _post(shelves: Shelves, shelf: int, vector: np.ndarray) -> None:
    """Replace a shelf's concept vector."""
    for concept in cells(shelves.concepts, shelf):
        postings, place = cells(shelves.under, concept.node), 0
        while postings[place].shelf != shelf:
            place += 1
        postings[place] = postings[len(postings) - 1]
        shelves.under.heads[concept.node].length -= 1
    shelves.concepts.heads[shelf].length = 0
    for concept in vector:
        own = new_cell(shelves.concepts, shelf)
        posting = new_cell(shelves.under, concept.node)
        own.node, own.weight, posting.shelf, posting.weight = (
            concept.node,
            concept.weight,
            shelf,
            concept.weight,
        )


@compiled
def _put(shelves: Shelves, item: int, shelf: int) -> int:
    push(shelves.items, shelf, item)
    shelves.of_item[item] = shelf
    return shelves.items.heads[shelf].length


@compiled
def _take(shelves: Shelves, item: int, shelf: int) -> int:
    remove(shelves.items, shelf, item)
    return shelves.items.heads[shelf].length
