"""Checking a request, and bringing it into the one form that ranking reads."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import fields, replace

from stream_app.algorithms import ALGORITHMS
from stream_app.contract.messages import MAX_DEPTH, Id, Ids, Paths, Query, category_paths, id_text
from stream_app.errors import InvalidMessage
from stream_app.plugins import Algorithm


def _ids(ids: Sequence[str | int], field: str) -> list[str]:
    return [id_text(each, f"an id in {field}") for each in ids]


# A field's type says how it is read, so a new field needs only its line in `Query`.
_READERS: list[tuple[Any, Callable[[Any, str], Any]]] = [
    (Id | None, id_text),
    (Ids | None, _ids),
    (Paths | None, category_paths),
]
_READ_FIELDS = [
    (field.name, read) for field in fields(Query) for kind, read in _READERS if field.type == kind
]


def query_of(request: Query, algorithms: Mapping[str, Algorithm] | None = ALGORITHMS) -> Query:
    """A checked copy, whose ids are text and whose category paths are tuples of levels.

    `algorithms` are those on offer. A client cannot know a worker's plug-ins, and passes None.
    """
    check_query(request, algorithms)
    query = replace(request)
    for name, read in _READ_FIELDS:
        if (value := getattr(request, name)) is not None:
            setattr(query, name, read(value, name))
    return query


def check_query(query: Query, algorithms: Mapping[str, Algorithm] | None) -> None:
    """The rules that a field's type cannot say."""
    algorithm = (algorithms or ALGORITHMS).get(query.algorithm)
    if algorithms and not algorithm:
        raise InvalidMessage(f"algorithm {query.algorithm!r:.50} is not one of {', '.join(algorithms)}")
    if query.n < 1 or query.offset < 0:
        raise InvalidMessage("n must be at least 1, and offset at least 0")
    if query.n + query.offset > MAX_DEPTH:
        raise InvalidMessage(f"n + offset is {query.n + query.offset:,}; the limit is {MAX_DEPTH:,}")
    if algorithm and algorithm.from_seeds and not query.seed_items:
        raise InvalidMessage(f"the algorithm {algorithm.name} needs seed_items")
