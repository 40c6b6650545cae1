"""Checking a request, and bringing it into the one form that ranking reads."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec.structs import fields, replace

from stream_app.algorithms import ALGORITHMS
from stream_app.contract.filters import read_filter
from stream_app.contract.messages import (
    MAX_DEPTH,
    Id,
    Ids,
    Paths,
    Query,
    build,
    category_paths,
    decode,
    id_text,
)
from stream_app.errors import InvalidMessage
from stream_app.plugins import Algorithm

Asked = TypeVar("Asked", bound=Query)
Scenarios = Mapping[str, Mapping[str, Any]]
_any_fields = msgspec.json.Decoder(dict[str, Any])


def in_scenario(request: Asked, scenarios: Scenarios, written: Mapping[str, Any] | None = None) -> Asked:
    """The request, with its scenario's defaults for the fields that it leaves out.

    `written` are its fields as they were sent. Without them, a field at its default counts as left out.
    """
    if request.scenario is None:
        return request
    if request.scenario not in scenarios:
        known = f"it has {', '.join(scenarios)}" if scenarios else "it has none"
        raise InvalidMessage(f"the settings have no table [scenarios.{request.scenario:.50}]; {known}")
    written = msgspec.to_builtins(request) if written is None else written
    return build({**scenarios[request.scenario], **written}, type(request))


def read_request(value: bytes | None, decoder: msgspec.json.Decoder[Asked], scenarios: Scenarios) -> Asked:
    """A request's JSON, in its scenario."""
    request = decode(value, decoder)
    return (
        request if request.scenario is None else in_scenario(request, scenarios, decode(value, _any_fields))
    )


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
    # A client cannot know what a scenario adds.
    if algorithm and algorithm.from_seeds and not query.seed_items and (algorithms or not query.scenario):
        raise InvalidMessage(f"the algorithm {algorithm.name} needs seed_items")
    if query.filter:
        read_filter(query.filter)
    for boost in query.boost or ():
        read_filter(boost.filter)
