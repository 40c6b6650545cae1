"""Reading a request's `filter`, or a boost's, into conditions."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import msgspec

from stream_app.contract.dating import microseconds
from stream_app.contract.messages import category_paths
from stream_app.errors import InvalidMessage

# Each filter under `any` counts as a condition too.
MAX_CONDITIONS = 1_000
MAX_NESTING = 8
MAX_VALUES = 10_000

Sort = Literal["text", "number", "true or false"]
SORTS: dict[type, Sort] = {str: "text", int: "number", float: "number", bool: "true or false"}
COMPARISONS = ("lt", "lte", "gt", "gte")
OPERATORS = ("eq", "ne", "in", "not_in", *COMPARISONS, "exists")
# A larger filter is read anew each time, so that callers cannot fill the cache with megabytes.
_MOST_CACHED_BYTES = 2_000


class Condition(NamedTuple):
    """`test` is "in", "exists" or a comparison. Values come with their sorts, since 1 equals True."""

    name: str
    test: str
    values: tuple[tuple[Sort, Any], ...]
    is_negated: bool = False


class AnyOf(NamedTuple):
    filters: tuple["Filter", ...]


# All of its parts must hold.
Filter = tuple[Condition | AnyOf, ...]


def read_filter(written: dict[str, Any]) -> Filter:
    try:
        text = msgspec.json.encode(written)
    except (TypeError, UnicodeEncodeError, RecursionError) as error:
        raise InvalidMessage(f"the filter is not JSON: {error}") from None
    return _read_cached(text) if len(text) <= _MOST_CACHED_BYTES else _read(text)


def _read(text: bytes) -> Filter:
    return _Reader().filter(msgspec.json.decode(text), 1)


_read_cached = lru_cache(1024)(_read)


@dataclass
class _Reader:
    condition_count: int = 0
    value_count: int = 0

    def filter(self, written: Any, depth: int) -> Filter:
        if not isinstance(written, dict):
            raise InvalidMessage(f'a filter is an object like {{"brand": "Acme"}}, not {written!r:.50}')
        if depth > MAX_NESTING:
            raise InvalidMessage(f"the filter is past the limit of {MAX_NESTING} levels")
        parts: list[Condition | AnyOf] = []
        for name, rule in written.items():
            if name == "any":
                if not isinstance(rule, list):
                    raise InvalidMessage("in a filter, any takes a list of filters")
                self._count(len(rule), 0)
                parts.append(AnyOf(tuple(self.filter(each, depth + 1) for each in rule)))
            else:
                tests = rule if isinstance(rule, dict) else {"in" if isinstance(rule, list) else "eq": rule}
                if not tests:
                    raise InvalidMessage(f"the filter on {name!r:.100} is empty")
                parts += [self._condition(name, operator, operand) for operator, operand in tests.items()]
        return tuple(parts)

    def _condition(self, name: str, operator: str, operand: Any) -> Condition:
        where = f"in the filter on {name!r:.100}, {operator:.50}"
        if operator not in OPERATORS:
            raise InvalidMessage(f"{where} is not one of {', '.join(OPERATORS)}")
        if isinstance(operand, list) != (operator in ("in", "not_in")):
            raise InvalidMessage(f"{where} takes {'one value' if isinstance(operand, list) else 'a list'}")
        operands = operand if isinstance(operand, list) else [operand]
        self._count(1, len(operands))
        if operator == "exists":
            if not isinstance(operand, bool):
                raise InvalidMessage(f"{where} takes true or false")
            return Condition(name, operator, (), not operand)
        values = tuple(_value(name, each, where) for each in operands)
        if operator not in COMPARISONS:
            return Condition(name, "in", values, operator in ("ne", "not_in"))
        if values[0][0] != "number":
            raise InvalidMessage(f"{where} takes a number, not {operand!r:.50}")
        return Condition(name, operator, values)

    def _count(self, conditions: int, values: int) -> None:
        self.condition_count += conditions
        self.value_count += values
        if self.condition_count > MAX_CONDITIONS:
            raise InvalidMessage(f"the filter is past the limit of {MAX_CONDITIONS:,} conditions")
        if self.value_count > MAX_VALUES:
            raise InvalidMessage(f"the filter is past the limit of {MAX_VALUES:,} values")


def _value(name: str, operand: Any, where: str) -> tuple[Sort, Any]:
    sort = SORTS.get(type(operand))
    if not sort or (isinstance(operand, int) and abs(operand) >= 2**63):
        raise InvalidMessage(f"{where} takes text, a number, or true or false, not {operand!r:.50}")
    if name == "published_at" and sort != "true or false":
        return "number", microseconds(operand)
    if name == "categories" and sort == "text":
        return sort, category_paths([operand], "the filter")[0]
    return sort, operand
