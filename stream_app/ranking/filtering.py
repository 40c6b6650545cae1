"""Filters as masks over the catalogue."""

import operator
from collections.abc import Collection
from functools import reduce

import numpy as np

from stream_app.contract.filters import AnyOf, Condition, Filter, Sort, read_filter
from stream_app.contract.messages import Query
from stream_app.errors import InvalidMessage
from stream_app.model.attributes import Column, is_indexed
from stream_app.model.lifetimes import NEVER
from stream_app.model.state import State

_COMPARE = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
_MOST_KEPT_BYTES = 32_000_000
_MOST_KEPT_VALUES = 20


class Filters:
    """A condition's mask is kept until its attribute changes, so callers must not write to what they get."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._kept: dict[Condition, tuple[object, np.ndarray]] = {}

    def check(self, query: Query) -> None:
        """What only the catalogue can tell: a name that no item has, or a value of the wrong sort."""
        for written in filter(None, [query.filter, *(boost.filter for boost in query.boost or ())]):
            self._check(read_filter(written))
        for name in query.max_per or ():
            if name == "published_at" or not self._sorts_of(name):
                raise InvalidMessage(f"max_per names {name!r:.100}, which no item has as an attribute")

    def mask(self, parts: Filter) -> np.ndarray:
        """Whether each item passes."""
        masks = map(self._mask_of_part, parts)
        return reduce(operator.and_, masks) if parts else np.ones(len(self._state.items.hashes), np.bool_)

    def numbers(self, name: str) -> np.ndarray:
        """Each item's value, or NaN where that is no number."""
        if name != "published_at":
            return self._state.catalogue.attributes.column(name).numbers
        times = self._state.lifetimes.times[name]
        return np.where(times > -NEVER, times, np.nan)

    def _check(self, parts: Filter) -> None:
        for part in parts:
            if isinstance(part, AnyOf):
                for each in part.filters:
                    self._check(each)
            elif not (sorts := self._sorts_of(part.name)):
                raise InvalidMessage(f"a filter names {part.name!r:.100}, which no item has")
            else:
                for sort, value in part.values:
                    if sort not in sorts:
                        held = " or ".join(sorted(sorts))
                        raise InvalidMessage(f"in a filter, {part.name!r} takes {held}, not {value!r:.50}")

    def _sorts_of(self, name: str) -> Collection[Sort]:
        catalogue = self._state.catalogue
        if name == "categories":
            return ["text"] if catalogue.concepts.slots else []
        if name == "published_at":
            return ["number"] if self._state.lifetimes.published_count else []
        return catalogue.attributes.sorts.get(name, ())

    def _mask_of_part(self, part: Condition | AnyOf) -> np.ndarray:
        if isinstance(part, AnyOf):
            return reduce(operator.or_, map(self.mask, part.filters), ~self.mask(()))
        catalogue = self._state.catalogue
        version = catalogue.attributes.versions.get(part.name, catalogue.version)
        kept = self._kept.pop(part, None)
        if not kept or kept[0] is not version:
            mask = self._matches(part)
            kept = version, ~mask if part.is_negated else mask
        if len(part.values) <= _MOST_KEPT_VALUES:
            self._kept[part] = kept
            while len(self._kept) * max(len(kept[1]), 30_000) > _MOST_KEPT_BYTES:
                del self._kept[next(iter(self._kept))]
        return kept[1]

    def _matches(self, condition: Condition) -> np.ndarray:
        name, test, values, _ = condition
        catalogue = self._state.catalogue
        if name == "categories":
            has_any = catalogue.concepts.vectors.heads["length"] > 0
            return has_any if test == "exists" else catalogue.under(path for _, path in values)
        if name == "published_at":
            return _by_numbers(self.numbers(name), condition)
        column, items = catalogue.attributes.column_to_search(name)
        if items is None:
            return _search(column, condition)
        mask = np.zeros(len(self._state.items.hashes), np.bool_)
        mask[items] = _search(column, condition)
        return mask


def _search(column: Column, condition: Condition) -> np.ndarray:
    if condition.test == "exists":
        return column.exists.copy()
    if condition.test != "in":
        return _by_numbers(column.numbers, condition)
    numbers = tuple(each for each in condition.values if not is_indexed(each[1]))
    mask = _by_numbers(column.numbers, condition._replace(values=numbers))
    for _, value in condition.values:
        if is_indexed(value):
            mask[column.index.items_with(value)] = True
    return mask


def _by_numbers(numbers: np.ndarray, condition: Condition) -> np.ndarray:
    wanted = [value for _, value in condition.values]
    if condition.test == "in":
        return np.isin(numbers, wanted) if wanted else np.zeros(len(numbers), np.bool_)
    return ~np.isnan(numbers) if condition.test == "exists" else _COMPARE[condition.test](numbers, wanted[0])
