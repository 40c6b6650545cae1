"""The unwanted penalty outside URPA: items sink as far as they are like something marked unwanted.

    penalty(i) = strength · (rows(i) + concept_share · concepts(i))

rows(i) is the largest, over the marks j, of severity(j) · i's share of the strongest link in either of j's
rows. concepts(i) is i's dot product with the node-by-node largest of severity(j) · j's concept vector, up to
the highest severity. Largest values, not sums: a sum would leave only obscure items after a hundred marks.
"""

import numpy as np

from stream_app.model.compiler import inline, inner
from stream_app.model.lists import cells, include
from stream_app.model.model import Model
from stream_app.model.native import Native, column, record
from stream_app.ranking.settings import UnwantedSettings
from stream_app.ranking.sources import Sources, listed, severity
from stream_app.ranking.vectors import Vector, clear, dot


class Penalty(Native):
    strength: float
    concept_share: float
    highest_severity: float
    turn: int
    by_rows: np.ndarray = column(record(turn="i8", share="f8"))
    concepts: Vector

    def __init__(self, settings: UnwantedSettings) -> None:
        super().__init__(strength=settings.strength, concept_share=settings.concept_share, concepts=Vector())

    def fit(self, items: int, nodes: int) -> None:
        self.reserve(items, "by_rows")
        self.concepts.fit(nodes)


@inner
def spread(penalty: Penalty, model: Model, marks: Sources, mean: float) -> None:
    penalty.turn += 1
    penalty.highest_severity = 0
    clear(penalty.concepts)
    shelves, by_node, by_rows, turn = (
        model.items.shelves,
        penalty.concepts.weights,
        penalty.by_rows,
        penalty.turn,
    )
    for mark in listed(marks):
        weight = severity(model, mark, mean)
        penalty.highest_severity = max(penalty.highest_severity, weight)
        for concept in cells(shelves.concepts, shelves.of_item[mark.item]):
            include(penalty.concepts.nodes, concept.node)
            by_node[concept.node] = max(by_node[concept.node], weight * concept.weight)
        for table in (model.together.rows, model.urpa.rows):
            row = cells(table, mark.item)
            scale = weight / (float(row[0].weight) * row[0].trust) if len(row) else 0.0
            for link in row:
                held = by_rows[link.item]
                share = scale * link.weight * link.trust
                held.share = max(held.share if held.turn == turn else 0.0, share)
                held.turn = turn


@inline
def shelf_penalty(penalty: Penalty, model: Model, shelf: int) -> float:
    """The part that all items on a shelf share."""
    if penalty.highest_severity == 0:
        return 0.0
    closeness = min(penalty.highest_severity, dot(penalty.concepts, model.items.shelves, shelf))
    return penalty.strength * penalty.concept_share * closeness


@inline
def row_penalty(penalty: Penalty, item: int) -> float:
    if penalty.highest_severity == 0 or penalty.by_rows[item].turn != penalty.turn:
        return 0.0
    return penalty.strength * penalty.by_rows[item].share
