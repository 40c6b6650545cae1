"""The unwanted penalty outside URPA: items sink as far as they are like something marked unwanted.

    penalty(i) = strength · (rows(i) · (1 + concept_boost · alike(i)) + concept_share · severity · alike(i))

rows(i) is the largest, over the marks j, of severity(j) · 2^−(i's place in a row of j / places)². alike(i),
from 0 to 1, compares i's concepts with the node-by-node largest of the marks' own, and severity is their
highest. Largest values, not sums: a sum would leave only obscure items after a hundred marks.
"""

import numpy as np

from stream_app.model.compiler import inline, inner
from stream_app.model.lists import Lists, cells, include
from stream_app.model.model import Model
from stream_app.model.native import Native, column
from stream_app.ranking.settings import RankingSettings
from stream_app.ranking.sources import Sources, fetch_rows_ahead, listed, severity
from stream_app.ranking.vectors import Vector, clear, dot

_SHARE_BITS = 24
_WHOLE = 1 << _SHARE_BITS


class Penalty(Native):
    strength: float
    concept_share: float
    concept_boost: float
    by_place: np.ndarray = column("f8")
    highest_severity: float
    turn: int
    # The turn in the high bits and rows(i) in the low ones, so that one `max` also drops what is outdated.
    by_rows: np.ndarray = column("i8")
    concepts: Vector

    def __init__(self, settings: RankingSettings) -> None:
        unwanted, longest_row = settings.unwanted, max(settings.together.neighbours, settings.urpa.neighbours)
        super().__init__(strength=unwanted.strength, concept_share=unwanted.concept_share, concepts=Vector())
        by_place = 0.5 ** (np.arange(longest_row) / unwanted.places) ** 2
        self.by_place = by_place[by_place * _WHOLE >= 1]
        self.concept_boost = unwanted.concept_boost

    def fit(self, items: int, nodes: int) -> None:
        self.reserve(items, "by_rows")
        self.concepts.fit(nodes)


@inner
def spread(penalty: Penalty, model: Model, marks: Sources, mean: float) -> None:
    penalty.turn += marks.count > 0
    penalty.highest_severity = 0
    clear(penalty.concepts)
    shelves, by_node = model.items.shelves, penalty.concepts.weights
    for index, mark in enumerate(listed(marks)):
        weight = severity(model, mark, mean)
        penalty.highest_severity = max(penalty.highest_severity, weight)
        for concept in cells(shelves.concepts, shelves.of_item[mark.item]):
            include(penalty.concepts.nodes, concept.node)
            by_node[concept.node] = max(by_node[concept.node], weight * concept.weight)
        _spread_row(penalty, model.together.rows, marks, index, weight)
        _spread_row(penalty, model.urpa.rows, marks, index, weight)


@inner
def _spread_row(penalty: Penalty, rows: Lists, marks: Sources, index: int, weight: float) -> None:
    fetch_rows_ahead(rows, marks, index)
    row = cells(rows, marks.entries[index].item)
    by_rows, by_place, origin = penalty.by_rows, penalty.by_place, penalty.turn << _SHARE_BITS
    for place in range(min(len(row), len(by_place))):
        item = row[place].item
        by_rows[item] = max(by_rows[item], origin + int(weight * _WHOLE * by_place[place]))


@inner
def _alike(penalty: Penalty, model: Model, shelf: int) -> float:
    return min(1.0, dot(penalty.concepts, model.items.shelves, shelf) / penalty.highest_severity)


@inline
def shelf_penalty(penalty: Penalty, model: Model, shelf: int) -> float:
    """The part that all items on a shelf share."""
    if penalty.highest_severity == 0:
        return 0.0
    return penalty.strength * penalty.concept_share * penalty.highest_severity * _alike(penalty, model, shelf)


@inline
def row_penalty(penalty: Penalty, model: Model, item: int) -> float:
    if penalty.highest_severity == 0 or penalty.by_rows[item] >> _SHARE_BITS != penalty.turn:
        return 0.0
    boost = 1 + penalty.concept_boost * _alike(penalty, model, model.items.shelves.of_item[item])
    return penalty.strength * boost * (penalty.by_rows[item] % _WHOLE) / _WHOLE
