"""Concept vectors of users, with one dimension for each node of the category tree."""

from collections.abc import Iterable

import numpy as np

from stream_app.messages import Path
from stream_app.model.compiler import inline, inner
from stream_app.model.lists import SlotSet, cells, empty, include, members
from stream_app.model.native import Native, column
from stream_app.model.shelves import CONCEPT, Shelves, concept_vector


class Vector(Native):
    weights: np.ndarray = column("f8")
    nodes: SlotSet

    def __init__(self) -> None:
        super().__init__(nodes=SlotSet())

    def fit(self, nodes: int) -> None:
        self.reserve(nodes, "weights")
        self.nodes.fit(nodes)


class Interests(Native):
    """The sum of a unit vector for each stated interest."""

    concepts: np.ndarray = column(CONCEPT)
    # The squared length of the part that is in no item's categories.
    unmatched: float

    def __init__(self) -> None:
        super().__init__()
        self.paths: list[Path] = []

    def state(self, paths: Iterable[Path], shelves: Shelves) -> None:
        self.paths = sorted(set(paths))
        total: dict[Path, float] = {}
        for path in self.paths:
            for node, weight in concept_vector([path]).items():
                total[node] = total.get(node, 0) + weight
        nodes = shelves.nodes
        self.concepts = np.array([(nodes[node], total[node]) for node in total if node in nodes], CONCEPT)
        self.unmatched = sum(total[node] ** 2 for node in total if node not in nodes)


@inner
def clear(vector: Vector) -> None:
    for node in members(vector.nodes):
        vector.weights[node] = 0
    empty(vector.nodes)


@inline
def add_concepts(vector: Vector, concepts: np.ndarray, factor: float) -> None:
    for concept in concepts:
        include(vector.nodes, concept.node)
        vector.weights[concept.node] += factor * concept.weight


@inner
def squared_length(vector: Vector) -> float:
    total = 0.0
    for node in members(vector.nodes):
        total += vector.weights[node] ** 2
    return total


@inner
def complete(vector: Vector, interests: Interests) -> None:
    """Add the stated interests, and scale to length 1."""
    add_concepts(vector, interests.concepts, 1.0)
    length = np.sqrt(squared_length(vector) + interests.unmatched)
    if length > 0:
        for node in members(vector.nodes):
            vector.weights[node] /= length


@inline
def dot(vector: Vector, shelves: Shelves, shelf: int) -> float:
    """For a vector of length 1, this is its cosine with every item on the shelf."""
    total = 0.0
    for concept in cells(shelves.concepts, shelf):
        total += vector.weights[concept.node] * concept.weight
    return total
