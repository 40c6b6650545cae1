"""Items' attributes and groups, with a column for each attribute that filters ask about."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import accumulate

import numpy as np

from stream_app.contract.attributes import MAX_TEXT_LENGTH, Value
from stream_app.contract.filters import SORTS, Sort
from stream_app.model.index import Index

# From here on, two integers may be one and the same float.
EXACT_BELOW = 2**53
# A column is as long as the catalogue. For an attribute that fewer than one item in so many has, that is
# more memory than its values take, so only some such columns are kept.
_RARE, _MOST_RARE_COLUMNS = 16, 100


class Column:
    """One attribute of every item: its number or NaN, an index of other values, and whether it has one.

    A number that a float may not hold exactly is in the index too.
    """

    def __init__(self, items: int) -> None:
        self.numbers, self.exists = np.full(items, np.nan), np.zeros(items, np.bool_)
        self.index: Index[str | float] = Index()

    def fit(self, items: int) -> None:
        more = items - len(self.numbers)
        self.numbers = np.concatenate([self.numbers, np.full(more, np.nan)])
        self.exists = np.concatenate([self.exists, np.zeros(more, np.bool_)])
        if self.index.slots:
            self.index.vectors.fit(items)

    def put(self, values: Mapping[int, Value | None]) -> None:
        items = np.fromiter(values, np.int64, len(values))
        numbers = [value if type(value) in (int, float) else np.nan for value in values.values()]
        self.numbers[items], self.exists[items] = numbers, [value is not None for value in values.values()]
        if self.index.slots or not (np.abs(self.numbers[items]) < EXACT_BELOW).all():
            self.index.vectors.fit(len(self.numbers))
            self.index.put({item: _terms_of(value) for item, value in values.items()})


class Attributes:
    """`by_name` holds each attribute's values, by the item's slot, and `sorts` how many are of each sort.

    One of the `versions` is replaced whenever its attribute changes.
    """

    def __init__(self) -> None:
        self.by_name: dict[str, dict[int, Value]] = {}
        self.sorts: dict[str, Counter[Sort]] = {}
        self.versions: dict[str, object] = {}
        self.groups: dict[int, str] = {}
        self.variants: Index[str] = Index()
        # The one that was used last comes last.
        self._columns: dict[str, Column] = {}
        self._short_columns: dict[str, tuple[Column, np.ndarray]] = {}
        self._items = 0

    def fit(self, items: int) -> None:
        self._items = items
        self.versions = dict.fromkeys(self.versions, object())
        if self.groups:
            self.variants.vectors.fit(items)
        for column in self._columns.values():
            column.fit(items)

    def put(self, name: str, values: Mapping[int, Value | None]) -> None:
        held, sorts, changed = self.by_name.setdefault(name, {}), self.sorts.get(name, Counter()), {}
        for item, value in values.items():
            if (old := held.pop(item, None)) is not None:
                sorts[sort_of(old)] -= 1
            if value is not None:
                held[item] = value
                sorts[sort_of(value)] += 1
            if old != value or type(old) is not type(value):
                changed[item] = value
        if changed:
            self._short_columns.pop(name, None)
        if not held:
            for table in (self.by_name, self.sorts, self.versions, self._columns):
                table.pop(name, None)
        elif changed:
            self.sorts[name], self.versions[name] = +sorts, object()
            if name in self._columns:
                self._columns[name].put(changed)

    def put_groups(self, groups: Mapping[int, str | None]) -> None:
        if changed := {item: group for item, group in groups.items() if group != self.groups.get(item)}:
            for item, group in changed.items():
                if group is None:
                    del self.groups[item]
                else:
                    self.groups[item] = group
            self.variants.vectors.fit(self._items)
            self.variants.put({item: _terms_of(group) for item, group in changed.items()})

    def shown(self, item: int, names: Iterable[str]) -> dict[str, Value]:
        """As a reply has them: a list ends where its texts together would be longer than one may be."""
        values = {name: self.by_name[name][item] for name in names if item in self.by_name.get(name, ())}
        for name, value in values.items():
            if isinstance(value, list):
                values[name] = value[: bisect_right(list(accumulate(map(len, value))), MAX_TEXT_LENGTH)]
        return values

    def column(self, name: str) -> Column:
        """Made at its first use, since most attributes are only ever shown."""
        if not (column := self._columns.pop(name, None)):
            column = Column(self._items)
            column.put(self.by_name[name])
            for each in self._rare_columns()[: 1 - _MOST_RARE_COLUMNS]:
                del self._columns[each]
        self._columns[name] = column
        return column

    def column_to_search(self, name: str) -> tuple[Column, np.ndarray | None]:
        """The same, unless that would push another out. It then holds only the items that come with it."""
        if (
            name not in self._columns
            and name not in self._short_columns
            and self._is_rare(name)
            and len(self._rare_columns()) >= _MOST_RARE_COLUMNS
        ):
            column = Column(len(values := self.by_name[name]))
            column.put(dict(enumerate(values.values())))
            self._short_columns[name] = column, np.fromiter(values, np.int64)
        return self._short_columns.get(name) or (self.column(name), None)

    def _is_rare(self, name: str) -> bool:
        return _RARE * len(self.by_name[name]) < self._items

    def _rare_columns(self) -> list[str]:
        return list(filter(self._is_rare, self._columns))


def sort_of(value: Value) -> Sort:
    return SORTS.get(type(value), "text")


def is_indexed(value: str | float) -> bool:
    return isinstance(value, str | bool) or abs(value) >= EXACT_BELOW


def _terms_of(value: Value | None) -> dict:
    if isinstance(value, list):
        return dict.fromkeys(value, 1.0)
    return {value: 1.0} if value is not None and is_indexed(value) else {}
