"""Concept vectors of users, and their cosine with those of items: equation 4.5 of PopCs.

A vector has a dimension for each node of the category tree. An item's has length 1, and is in the catalogue.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from stream_app.contract.messages import Path, Reason, shortened
from stream_app.model.catalogue import concept_vector
from stream_app.model.compiling import compiled, helper
from stream_app.model.index import Index
from stream_app.model.lists import cells_of
from stream_app.ranking.batch import Batch, once_per_batch
from stream_app.ranking.pairs import Pairs, joined
from stream_app.ranking.recent import faded, recent_tastes


@dataclass
class Vectors:
    """A sparse vector for each request. In `nodes`, a node's slot stands where an item's would."""

    nodes: Pairs
    weights: np.ndarray

    def of(self, request: int) -> tuple[np.ndarray, np.ndarray]:
        """One vector's nodes and weights."""
        own = slice(self.nodes.starts[request], self.nodes.starts[request + 1])
        return self.nodes.items[own], self.weights[own]

    def dot(self, batch: Batch, pairs: Pairs, index: Index | None = None) -> np.ndarray:
        """With each pair's item. For a vector of length 1 this is the cosine, cs(u, b).

        With the `index` of words, the nodes are words.
        """
        concepts, nodes = index or batch.state.catalogue.concepts, self.nodes
        zeros = batch.state.scratch.zeros(len(concepts.terms), self.weights.dtype)
        vectors = concepts.vectors.heads, concepts.vectors.cells
        return _dot(nodes.starts, nodes.items, self.weights, zeros, *vectors, pairs.starts, pairs.items)

    def dot_with_all(self, batch: Batch, request: int) -> np.ndarray:
        """The same for one request and every item."""
        postings, products = batch.state.catalogue.concepts.postings, np.zeros(batch.context.slot_count)
        add_postings(*self.of(request), postings.heads, postings.cells, products)
        return products


def weighted_concepts(batch: Batch, pairs: Pairs, weights: np.ndarray) -> Vectors:
    """The items' vectors, each times its weight, end to end: a node may come more than once."""
    lengths, cells = batch.state.catalogue.concepts.vectors.gather(pairs.items)
    return Vectors(pairs.expand(lengths, cells["slot"]), cells["weight"] * weights.repeat(lengths))


def user_vectors(batch: Batch, tastes: Pairs, weights: np.ndarray) -> Vectors:
    """Σ weight · the item's vector, plus a unit vector for each stated interest, scaled to length 1."""
    terms, squares = weighted_concepts(batch, tastes, weights), np.zeros(len(batch))
    if batch.profiles.interests:
        stated, squares = _interest_vectors(batch)
        nodes, places = joined([terms.nodes, stated.nodes])
        terms = Vectors(nodes, np.concatenate([terms.weights, stated.weights])[places])
    nodes, sums = terms.nodes.summed(terms.weights)
    lengths = np.sqrt(squares + np.bincount(nodes.requests, sums * sums, len(batch)))
    return Vectors(nodes, sums / nodes.spread(np.maximum(lengths, 1e-300)))


@once_per_batch
def recent_concepts(batch: Batch) -> Vectors:
    """The users' vectors as the blend reads them, in which older tastes count for less."""
    return user_vectors(batch, recent_tastes(batch).pairs, faded(batch, batch.settings.blend.concepts_decay))


def _interest_vectors(batch: Batch) -> tuple[Vectors, np.ndarray]:
    """Also the squared length of each one's part that is in no item's categories."""
    slots, squares = batch.state.catalogue.concepts.slots, np.zeros(len(batch))
    nodes, weights = [np.zeros(0, np.int64)] * len(batch), list[float]()
    for request, paths in batch.profiles.interests.items():
        vector: Counter[Path] = Counter()
        for path in paths:
            vector.update(concept_vector([path]))
        nodes[request] = np.array([slots[node] for node in vector if node in slots], np.int64)
        weights += [weight for node, weight in vector.items() if node in slots]
        squares[request] = sum(weight**2 for node, weight in vector.items() if node not in slots)
    return Vectors(Pairs.from_lists(nodes), np.array(weights)), squares


def closest_categories(batch: Batch, users: Vectors, pairs: Pairs) -> list[list[Reason]]:
    """For each pair, the node that adds most to its cosine, if any does."""
    concepts, reasons = batch.state.catalogue.concepts, list[list[Reason]]()
    for request in range(len(batch)):
        nodes, weights = users.of(request)
        user = dict(zip(nodes.tolist(), weights.tolist(), strict=True))
        interests = batch.profiles.interests.get(request, ())
        stated = {path[: depth + 1] for path in interests for depth in range(len(path))}
        for item in pairs.items[pairs.starts[request] : pairs.starts[request + 1]].tolist():
            cells = concepts.vectors.of(item)[["slot", "weight"]].tolist()
            amounts = {concepts.terms[node]: user[node] * weight for node, weight in cells if user.get(node)}
            path = max(amounts, key=amounts.__getitem__, default=())
            reason = Reason(
                "interest" if path in stated else "category", category=shortened(" > ".join(path))
            )
            reasons.append([reason] if path else [])
    return reasons


@compiled
def _dot(
    node_starts: np.ndarray,
    nodes: np.ndarray,
    weights: np.ndarray,
    dense: np.ndarray,
    heads: np.ndarray,
    cells: np.ndarray,
    starts: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    products = np.zeros(len(items))
    for request in range(len(starts) - 1):
        if node_starts[request] == node_starts[request + 1]:
            continue
        for place in range(node_starts[request], node_starts[request + 1]):
            dense[nodes[place]] = weights[place]
        for place in range(np.uint64(starts[request]), np.uint64(starts[request + 1])):
            products[place] = dot_with_item(dense, heads, cells, items[place])
        for place in range(node_starts[request], node_starts[request + 1]):
            dense[nodes[place]] = 0
    return products


@helper
def dot_with_item(dense: np.ndarray, heads: np.ndarray, cells: np.ndarray, item: int) -> float:
    head, product = heads[np.uint64(item)], 0.0
    for each in range(np.uint64(head.start), np.uint64(head.start + head.length)):
        product += dense[cells[each].slot] * cells[each].weight
    return product


@compiled
def add_postings(
    nodes: np.ndarray, weights: np.ndarray, heads: np.ndarray, postings: np.ndarray, products: np.ndarray
) -> None:
    for index in range(len(nodes)):
        weight = weights[index]
        for posting in cells_of(heads, postings, nodes[index]):
            products[posting.slot] += weight * posting.weight
