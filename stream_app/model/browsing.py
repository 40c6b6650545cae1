"""Looking things up in a model, for people rather than for lists."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from stream_app.changes import LIKED, MARK_KINDS, SEEN
from stream_app.model.compiler import compiled
from stream_app.model.lists import cells
from stream_app.model.shelves import Shelves
from stream_app.model.timelines import RATED, ROLE, kind_of, time_of

if TYPE_CHECKING:
    from stream_app.model.model import Model

_SLICE = 1000
_MARK_NAMES = {kind: name for name, kind in MARK_KINDS.items()}


class HistoryEntry(Struct):
    """What a user's rating and mark on an item come to. `time` is in microseconds."""

    item_id: str
    title: str | None
    rating: float | None
    mark: str | None
    time: int


class ItemEntry(Struct):
    item_id: str
    title: str | None
    categories: list[str]


def history(model: "Model", user_id: str, limit: int) -> list[HistoryEntry]:
    """A user's ratings and marks that are in force, newest first."""
    if user_id not in model.users.slots:
        return []
    entries = model.histories.read(model.users.slots[user_id])
    kinds = kind_of.py_func(entries["stamp"])
    standing = (entries["stamp"] & ROLE != 0) | (kinds == LIKED) | (kinds == SEEN)
    entries = entries[standing]
    newest: dict[int, HistoryEntry] = {}
    for stamp, item, value in entries[entries["stamp"].argsort()[::-1]].tolist():
        if item not in newest and len(newest) < limit:
            time = time_of.py_func(stamp)
            newest[item] = HistoryEntry(model.items.ids[item], model.items.titles[item], None, None, time)
        if item in newest and stamp & RATED:
            newest[item].rating = value / model.units.per_point
        elif item in newest and newest[item].mark in (None, "seen"):
            newest[item].mark = _MARK_NAMES[kind_of.py_func(stamp)]
    return list(newest.values())


def interests(model: "Model", user_id: str) -> list[str]:
    return [" > ".join(path) for path in model.users.interests_of(model.users.slots.get(user_id, -1))]


def scan_users(model: "Model", text: str) -> Iterator[list[str]]:
    """The users whose id holds the text, an exact match first.

    They come in slices of bounded work, some of them empty. The model may change between slices.
    """
    ids, folded = model.users.ids, text.casefold()
    if text in model.users.slots:
        yield [text]
    for start in range(0, len(ids), _SLICE):
        yield [
            each
            for each in ids[start : start + _SLICE]
            if each and each != text and folded in each.casefold()
        ]


def scan_items(model: "Model", text: str) -> Iterator[list[ItemEntry]]:
    """The known items whose id or title holds the text, in slices: an exact id, then by popularity."""
    items, folded, known = model.items, text.casefold(), model.items.known_slots()
    exact = items.slots.get(text, -1)
    if exact in known:
        yield [_item_entry(model, exact)]
    by_popularity = known[(-items.sums["popularity"][known]).argsort()]
    for start in range(0, len(known), _SLICE):
        yield [
            _item_entry(model, slot)
            for slot in by_popularity[start : start + _SLICE].tolist()
            if slot != exact and folded in f"{items.ids[slot]}\n{items.titles[slot] or ''}".casefold()
        ]


def top_categories(model: "Model", limit: int) -> list[str]:
    """The categories with the most items under them."""
    shelves = model.items.shelves
    nodes = np.zeros(len(shelves.node_paths), np.int64)
    _count_items_under(shelves, nodes)
    largest = (-nodes).argsort(kind="stable")[:limit].tolist()
    return [" > ".join(shelves.node_paths[node]) for node in largest if nodes[node]]


def _item_entry(model: "Model", slot: int) -> ItemEntry:
    items = model.items
    paths = items.shelves.paths[items.shelves.of_item[slot]]
    return ItemEntry(items.ids[slot], items.titles[slot], [" > ".join(path) for path in paths])


@compiled
def _count_items_under(shelves: Shelves, nodes: np.ndarray) -> None:
    for shelf in range(shelves.count):
        for concept in cells(shelves.concepts, shelf):
            nodes[concept.node] += shelves.items.heads[shelf].length
