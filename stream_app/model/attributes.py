"""Items' attributes and groups, with a column for each attribute that filters ask about."""

import sys
from collections import Counter
from collections.abc import Mapping

import numpy as np

from stream_app.contract.attributes import Value
from stream_app.contract.filters import SORTS, Sort
from stream_app.model.index import Index

_MOST_COLUMNS = 100


class Column:
    """One attribute of every item: its number or NaN, an index of other values, and whether it has one."""

    def __init__(self, items: int) -> None:
        self.numbers, self.exists = np.zeros(0), np.zeros(0, np.bool_)
        self.index: Index[str | bool] = Index()
        # Is replaced with every change.
        self.version = object()
        self.fit(items)

    def fit(self, items: int) -> None:
        more = items - len(self.numbers)
        self.numbers = np.concatenate([self.numbers, np.full(more, np.nan)])
        self.exists = np.concatenate([self.exists, np.zeros(more, np.bool_)])
        self.index.vectors.fit(items)
        self.version = object()

    def put(self, values: Mapping[int, Value | None]) -> None:
        items, numbers, terms = list(values), [], {}
        for item, value in values.items():
            is_number = value is not None and sort_of(value) == "number"
            numbers.append(value if is_number else np.nan)
            terms[item] = {} if is_number else dict.fromkeys(elements_of(value), 1.0)
        self.numbers[items], self.exists[items] = numbers, [value is not None for value in values.values()]
        self.index.put(terms)
        self.version = object()


class Attributes:
    """Everything is by the item's slot. `sorts` counts, for each name, the items with each sort of value."""

    def __init__(self) -> None:
        self.values: dict[int, dict[str, Value]] = {}
        self.sorts: dict[str, Counter[Sort]] = {}
        self.groups: dict[int, str] = {}
        self.members: dict[str, set[int]] = {}
        # The one that was used last comes last.
        self._columns: dict[str, Column] = {}
        self._items = 0

    def fit(self, items: int) -> None:
        self._items = items
        for column in self._columns.values():
            column.fit(items)

    def put(self, name: str, values: Mapping[int, Value | None]) -> None:
        name = sys.intern(name)
        sorts, changed = self.sorts.setdefault(name, Counter()), {}
        for item, value in values.items():
            own = self.values.setdefault(item, {})
            if (old := own.pop(name, None)) is not None:
                sorts[sort_of(old)] -= 1
            if value is not None:
                own[name] = value
                sorts[sort_of(value)] += 1
            elif not own:
                del self.values[item]
            if old != value or type(old) is not type(value):
                changed[item] = value
        self.sorts[name] = +sorts
        if not self.sorts[name]:
            del self.sorts[name]
        if changed and name in self._columns:
            self._columns[name].put(changed)

    def put_groups(self, groups: Mapping[int, str | None]) -> None:
        for item, group in groups.items():
            if (old := self.groups.pop(item, None)) is not None:
                self.members[old].remove(item)
                if not self.members[old]:
                    del self.members[old]
            if group is not None:
                self.groups[item] = group
                self.members.setdefault(group, set()).add(item)

    def column(self, name: str) -> Column:
        """Made at its first use, since most attributes are only ever shown."""
        if not (column := self._columns.pop(name, None)):
            column = Column(self._items)
            column.put({item: own[name] for item, own in self.values.items() if name in own})
            if len(self._columns) == _MOST_COLUMNS:
                del self._columns[next(iter(self._columns))]
        self._columns[name] = column
        return column


def sort_of(value: Value) -> Sort:
    return SORTS.get(type(value), "text")


def elements_of(value: Value | None) -> list:
    return value if isinstance(value, list) else [] if value is None else [value]
