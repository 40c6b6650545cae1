"""The items' descriptions, with an index of their concepts and one of their titles' words."""

import re
from collections.abc import Iterable, Mapping
from math import hypot
from typing import Any

import numpy as np

from stream_app.contract.changes import Fact
from stream_app.contract.dating import last_moment
from stream_app.contract.messages import Path
from stream_app.model.arrays import grown
from stream_app.model.index import Index

_WORD = re.compile(r"\w+")
_READ_CHARACTERS = 1000
_MOST_WORDS = 32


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


def _word_vector(title: str | None) -> dict[str, float]:
    words = dict.fromkeys(_WORD.findall((title or "")[:_READ_CHARACTERS].lower()))
    return dict.fromkeys(list(words)[:_MOST_WORDS], 1.0)


class Catalogue:
    """Everything is by the item's slot."""

    def __init__(self) -> None:
        self.titles: list[str | None] = []
        self.categories: list[tuple[Path, ...]] = []
        self.is_withdrawn = np.zeros(0, np.bool_)
        self.concepts: Index[Path] = Index()
        self.words: Index[str] = Index()
        self._times: dict[str, dict[int, int]] = {"title": {}, "categories": {}, "available": {}}

    def fit(self, items: int) -> None:
        self.titles += [None] * (items - len(self.titles))
        self.categories += [()] * (items - len(self.categories))
        self.is_withdrawn = grown(self.is_withdrawn, items)
        self.concepts.vectors.fit(items)
        self.words.vectors.fit(items)

    def describe(self, facts: list[Fact], slots: Mapping[str, int]) -> None:
        newest: dict[str, dict[int, Any]] = {field: {} for field in self._times}
        for fact in facts:
            item, times = slots[fact.subject_id], self._times[fact.field]
            if last_moment(fact.time) >= times.get(item, 0):
                times[item] = max(fact.time, times.get(item, 0))
                newest[fact.field][item] = fact.value
        for item, is_available in newest["available"].items():
            self.is_withdrawn[item] = not is_available
        if titles := _store(self.titles, newest["title"]):
            self.words.put({item: _word_vector(title) for item, title in titles.items()})
        paths = {item: tuple(sorted(set(map(tuple, value)))) for item, value in newest["categories"].items()}
        if categories := _store(self.categories, paths):
            self.concepts.put({item: concept_vector(paths) for item, paths in categories.items()})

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
