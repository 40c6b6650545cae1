"""The items' descriptions, with an index of their concepts and one of their titles' words."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from math import hypot
from typing import Any

import numpy as np

from stream_app.contract.changes import ATTRIBUTE
from stream_app.contract.filters import Operand
from stream_app.contract.messages import Path, shortened
from stream_app.model.arrays import grown
from stream_app.model.attributes import Attributes, sort_of
from stream_app.model.index import Index
from stream_app.model.lifetimes import Described
from stream_app.model.words import words_of


def concept_vector(paths: Iterable[Path]) -> dict[Path, float]:
    """A concept is a node of the category tree.

    A path of length L gives its node at depth d the weight d / L. The sum is scaled to length 1.
    """
    vector: dict[Path, float] = {}
    for path in paths:
        for depth in range(1, len(path) + 1):
            vector[path[:depth]] = vector.get(path[:depth], 0) + depth / len(path)
    length = hypot(*vector.values())
    return {node: weight / length for node, weight in vector.items()}


class Catalogue:
    """Everything is by the item's slot. Titles are as replies show them; only Redis has the whole."""

    def __init__(self) -> None:
        self.titles: list[str | None] = []
        self.categories: list[tuple[Path, ...]] = []
        self.is_withdrawn = np.zeros(0, np.bool_)
        self.concepts: Index[Path] = Index()
        self.words: Index[str] = Index()
        self.attributes = Attributes()
        # Is replaced whenever categories or times of publication may have changed.
        self.version = object()

    def fit(self, items: int) -> None:
        self.titles += [None] * (items - len(self.titles))
        self.categories += [()] * (items - len(self.categories))
        self.is_withdrawn = grown(self.is_withdrawn, items)
        self.concepts.vectors.fit(items)
        self.words.vectors.fit(items)
        self.attributes.fit(items)
        self.version = object()

    def describe(self, described: Described) -> None:
        newest: dict[str, dict[int, Any]] = defaultdict(dict)
        for item, values in described.items():
            for field, value in values.items():
                newest[field][item] = value
        for field, by_item in newest.items():
            if field.startswith(ATTRIBUTE):
                self.attributes.put(field.removeprefix(ATTRIBUTE), by_item)
        self.attributes.put_groups(newest["group"])
        for item, is_available in newest["available"].items():
            self.is_withdrawn[item] = is_available is False
        shown = {item: title and shortened(title) for item, title in newest["title"].items()}
        if titles := _store(self.titles, shown):
            self.words.put(
                {item: dict.fromkeys(words_of(title or ""), 1.0) for item, title in titles.items()}
            )
        paths = {
            item: tuple(sorted(set(map(tuple, value or ())))) for item, value in newest["categories"].items()
        }
        if categories := _store(self.categories, paths):
            self.concepts.put({item: concept_vector(paths) for item, paths in categories.items()})
        if categories or newest["published_at"]:
            self.version = object()

    def values_of(self, item: int, name: str) -> Collection[Operand]:
        """The distinct values of an attribute or, for `categories`, every category that the item is under."""
        if name == "categories":
            return [("text", node) for node in concept_vector(self.categories[item])]
        if (value := self.attributes.by_name[name].get(item)) is None:
            return ()
        return {("text", each) for each in value} if isinstance(value, list) else [(sort_of(value), value)]

    def under(self, paths: Iterable[Path]) -> np.ndarray:
        """Whether each item is under one of these categories."""
        is_under = np.zeros(len(self.titles), np.bool_)
        for path in paths:
            is_under[self.concepts.items_with(path)] = True
        return is_under


def _store(column: list[Any], values: dict[int, Any]) -> dict[int, Any]:
    """Returns the values that differ from what was held."""
    changed = {item: value for item, value in values.items() if column[item] != value}
    for item, value in changed.items():
        column[item] = value
    return changed
