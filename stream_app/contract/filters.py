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
# A value comes with its sort, since 1 equals True.
Operand = tuple[Sort, Any]
SORTS: dict[type, Sort] = {str: "text", int: "number", float: "number", bool: "true or false"}
COMPARISONS = ("lt", "lte", "gt", "gte")
OPERATORS = ("eq", "ne", "in", "not_in", *COMPARISONS, "exists")
# A larger filter is read anew each time, so that callers cannot fill the cache with megabytes.
_MOST_CACHED_BYTES = 2_000


class Condition(NamedTuple):
    """`test` is "in", "exists" or a comparison."""

    name: str
    test: str
    values: tuple[Operand, ...]
    is_negated: bool = False


class AnyOf(NamedTuple):
    filters: tuple["Filter", ...]


# All of its parts must hold.
Filter = tuple[Condition | AnyOf, ...]


def read_filter(written: dict[str, Any]) -> Filter:
    try:
        text = msgspec.json.encode(written)
        return _read_cached(text) if len(text) <= _MOST_CACHED_BYTES else _read(text)
    except (TypeError, UnicodeEncodeError) as error:
        raise InvalidMessage(f"the filter is not JSON: {error}") from None
    except RecursionError:
        raise InvalidMessage("the filter is nested too deeply") from None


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
                for operator, operand in tests.items():
                    self._count(1, len(operand) if isinstance(operand, list) else 1)
                    try:
                        parts.append(_condition(name, operator, operand))
                    except InvalidMessage as error:
                        raise InvalidMessage(f"in the filter on {name!r:.100}, {error}") from None
        return tuple(parts)

    def _count(self, conditions: int, values: int) -> None:
        self.condition_count += conditions
        self.value_count += values
        if self.condition_count > MAX_CONDITIONS:
            raise InvalidMessage(f"the filter is past the limit of {MAX_CONDITIONS:,} conditions")
        if self.value_count > MAX_VALUES:
            raise InvalidMessage(f"the filter is past the limit of {MAX_VALUES:,} values")


def _condition(name: str, operator: str, operand: Any) -> Condition:
    if operator not in OPERATORS:
        raise InvalidMessage(f"{operator:.50} is not one of {', '.join(OPERATORS)}")
    if isinstance(operand, list) != (operator in ("in", "not_in")):
        raise InvalidMessage(f"{operator} takes {'one value' if isinstance(operand, list) else 'a list'}")
    if isinstance(operand, list):
        distinct = dict.fromkeys(_value(name, operator, each) for each in operand)
        return Condition(name, "in", tuple(distinct), operator == "not_in")
    if operator == "exists":
        if not isinstance(operand, bool):
            raise InvalidMessage("exists takes true or false")
        return Condition(name, operator, (), not operand)
    value = _value(name, operator, operand)
    if operator not in COMPARISONS:
        return Condition(name, "in", (value,), operator == "ne")
    if value[0] != "number":
        raise InvalidMessage(f"{operator} takes a number, not {operand!r:.50}")
    return Condition(name, operator, (value,))


def _value(name: str, operator: str, operand: Any) -> Operand:
    sort = SORTS.get(type(operand))
    if not sort or (isinstance(operand, int) and abs(operand) >= 2**63):
        raise InvalidMessage(f"{operator} takes text, a number, or true or false, not {operand!r:.50}")
    if name == "published_at" and sort != "true or false":
        return "number", float(microseconds(operand))
    if name == "categories" and sort == "text":
        return sort, category_paths([operand], operator)[0]
    return sort, operand
