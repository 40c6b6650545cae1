"""Finding the items with the highest cosine, exactly, without taking it with every item.

Items of like categories are put in blocks. A block's ceiling is a vector with each node's greatest weight
among its items, so none of them has a higher product with a user than that has. Blocks are read from the
highest such bound down, until the rest cannot matter.
"""

import numpy as np

from stream_app.model.arrays import grown, spans
from stream_app.model.compiling import compiled, helper
from stream_app.model.index import WEIGHTED, Index
from stream_app.model.lists import Lists
from stream_app.ranking.batch import Batch
from stream_app.ranking.concepts import Vectors, add_postings, dot_with_item
from stream_app.ranking.context import Context, ItemCache

_BLOCK_LENGTH = 32
# Items are sorted by so many of their nodes, the most common first.
_SORTING_NODES = 6
# Items whose categories change go to spare blocks, which are always read: one for so many others.
_BLOCKS_PER_SPARE = 100
_NO_ITEM = -1
# Cosines are counted in so many steps, to tell how high one must be to matter.
_STEPS = 2048
# Blocks pay only if the catalogue has so many items for each that is wanted.
_LEAST_CHOICE = 25


def contenders(batch: Batch, users: Vectors, request: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Eligible items and their cosines: the highest so many, all that tie with those, and maybe others."""
    context, is_eligible = batch.context, batch.eligible.mask(request)
    if users.nodes.lengths[request] and context.slot_count >= _LEAST_CHOICE * count:
        return context.current(ConceptBlocks).contenders(context, users, request, is_eligible, count)
    items = is_eligible.nonzero()[0]
    return items, users.dot_with_all(batch, request)[items]


class ConceptBlocks(ItemCache):
    def __init__(self) -> None:
        # The blocks end to end, and each item's place in them. The spare ones are last.
        self._members, self._places = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self._first_spare = self._next_place = 0
        # The members' vectors by place, since memory is read far faster in order.
        self._vectors = Lists(WEIGHTED)
        # For each node, its weight in the ceiling of each block that has it.
        self._ceilings = Lists(WEIGHTED)
        self._revisions = np.zeros(0, np.int64)

    def update(self, context: Context, items: np.ndarray) -> None:
        concepts = context.state.catalogue.concepts
        revisions = grown(concepts.revisions, context.slot_count)
        if len(self._places) != context.slot_count:
            return self._arrange(concepts, revisions[: context.slot_count])
        changed = items[revisions[items] != self._revisions[items]]
        if self._next_place + len(changed) > len(self._members):
            return self._arrange(concepts, revisions[: context.slot_count])
        self._members[self._places[changed]] = _NO_ITEM
        self._append(concepts, changed)
        self._revisions[changed] = revisions[changed]
        self._ceilings.fit(len(concepts.terms))

    def contenders(
        self, context: Context, users: Vectors, request: int, is_eligible: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        concepts, (nodes, weights) = context.state.catalogue.concepts, users.of(request)
        bounds = np.zeros(len(self._members) // _BLOCK_LENGTH)
        add_postings(nodes, np.abs(weights), self._ceilings.heads, self._ceilings.cells, bounds)
        bounds[self._first_spare :] = 1
        steps = (np.minimum(bounds, 1) * _STEPS).astype(np.int16)
        blocks = self._members, steps, (-steps).argsort(kind="stable")
        zeros = context.state.scratch.zeros(len(concepts.terms), weights.dtype)
        vectors = self._vectors.heads, self._vectors.cells
        return _read_blocks(*blocks, nodes, weights, zeros, *vectors, is_eligible, count)

    def _arrange(self, concepts: Index, revisions: np.ndarray) -> None:
        self._places, self._revisions = np.zeros(len(revisions), np.int64), revisions.copy()
        self._first_spare = -(-len(revisions) // _BLOCK_LENGTH)
        block_count = self._first_spare + self._first_spare // _BLOCKS_PER_SPARE + 1
        self._members, self._vectors = np.full(block_count * _BLOCK_LENGTH, _NO_ITEM), Lists(WEIGHTED)
        self._vectors.fit(len(self._members))
        lengths, cells = concepts.vectors.gather(np.arange(len(revisions)))
        self._next_place = 0
        self._append(concepts, _by_categories(lengths, cells["slot"]))
        self._next_place = self._first_spare * _BLOCK_LENGTH
        self._ceilings = _ceilings(cells, self._places.repeat(lengths) // _BLOCK_LENGTH, len(concepts.terms))

    def _append(self, concepts: Index, items: np.ndarray) -> None:
        places = self._next_place + np.arange(len(items))
        self._members[places], self._places[items] = items, places
        self._vectors.assign(places, *concepts.vectors.gather(items))
        self._next_place += len(items)


def _by_categories(lengths: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """The items, whose nodes these are end to end, in an order that keeps like ones together."""
    rarities = (-np.bincount(nodes)).argsort(kind="stable").argsort()[nodes]
    items, ranks = np.arange(len(lengths)).repeat(lengths), spans(np.zeros_like(lengths), lengths)
    rarities = np.sort(items << 32 | rarities) & 0xFFFFFFFF
    keys, is_used = np.full((_SORTING_NODES, len(lengths)), -1), ranks < _SORTING_NODES
    keys[ranks[is_used], items[is_used]] = rarities[is_used]
    return np.lexsort(keys[::-1])


def _ceilings(cells: np.ndarray, blocks: np.ndarray, node_count: int) -> Lists:
    """From the items' vectors end to end, and the block of each cell's item."""
    keys, places = np.unique(cells["slot"].astype(np.int64) << 32 | blocks, return_inverse=True)
    weights = np.zeros(len(keys))
    np.maximum.at(weights, places, cells["weight"].copy())
    postings, ceilings = np.empty(len(keys), WEIGHTED), Lists(WEIGHTED)
    postings["slot"], postings["weight"] = keys & 0xFFFFFFFF, weights
    ceilings.fit(node_count)
    ceilings.assign(np.arange(node_count), np.bincount(keys >> 32, minlength=node_count), postings)
    return ceilings


@compiled
def _read_blocks(
    members: np.ndarray,
    bound_steps: np.ndarray,
    order: np.ndarray,
    nodes: np.ndarray,
    weights: np.ndarray,
    dense: np.ndarray,
    heads: np.ndarray,
    cells: np.ndarray,
    is_eligible: np.ndarray,
    wanted: int,
) -> tuple[np.ndarray, np.ndarray]:
    for place in range(len(nodes)):
        dense[nodes[place]] = weights[place]
    items, cosines, count = np.empty(len(members), np.int64), np.empty(len(members)), 0
    # `floor` is the highest step that so many as are wanted have reached, and `reached` their number.
    by_step, floor, reached = np.zeros(_STEPS + 1, np.int64), 0, 0
    for block in order:
        # What is just under the floor may tie with it once it is rounded.
        if bound_steps[block] < floor - 1:
            break
        for place in range(block * _BLOCK_LENGTH, (block + 1) * _BLOCK_LENGTH):
            cosine = dot_with_item(dense, heads, cells, place)
            step, item = _step(cosine), members[place]
            if step >= floor - 1 and item != _NO_ITEM and is_eligible[item]:
                items[count], cosines[count], count = item, cosine, count + 1
                by_step[step] += 1
                reached += step >= floor
        while reached - by_step[floor] >= max(wanted, 1):
            reached -= by_step[floor]
            floor += 1
    for node in nodes:
        dense[node] = 0
    kept = 0
    for place in range(count):
        items[kept], cosines[kept] = items[place], cosines[place]
        kept += _step(cosines[place]) >= floor - 1
    return items[:kept], cosines[:kept]


@helper
def _step(cosine: float) -> int:
    return min(max(int(cosine * _STEPS), 0), _STEPS)
