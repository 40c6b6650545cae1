"""A request, checked and in the one form that ranking reads."""

from collections.abc import Sequence

from msgspec import Struct

from stream_app.errors import InvalidMessage
from stream_app.messages import ALGORITHMS, MAX_DEPTH, Path, Request, category_paths, id_text


class Query(Struct, gc=False):
    user_id: str | None = None
    algorithm: str = "blend"
    n: int = 10
    offset: int = 0
    seed_items: Sequence[str] = ()
    interests: Sequence[Path] = ()
    categories: Sequence[Path] = ()
    exclude: Sequence[str] = ()
    candidates: Sequence[str] | None = None
    explain: bool = False


def query_of(request: Request, algorithms: Sequence[str] = ALGORITHMS) -> Query:
    if request.algorithm not in algorithms:
        raise InvalidMessage(f"algorithm {request.algorithm!r:.50} is not one of {', '.join(algorithms)}")
    if request.n + request.offset > MAX_DEPTH:
        raise InvalidMessage(f"n + offset is {request.n + request.offset:,}; the limit is {MAX_DEPTH:,}")
    if request.algorithm == "similar" and not request.seed_items:
        raise InvalidMessage("the algorithm similar needs seed_items")
    return Query(
        None if request.user_id is None else id_text(request.user_id, "user_id"),
        request.algorithm,
        request.n,
        request.offset,
        _ids(request.seed_items, "an id in seed_items") if request.seed_items else (),
        category_paths(request.interests, "interests") if request.interests else (),
        category_paths(request.categories, "categories") if request.categories else (),
        _ids(request.exclude, "an id in exclude") if request.exclude else (),
        None if request.candidates is None else _ids(request.candidates, "an id in candidates"),
        request.explain,
    )


def _ids(ids: Sequence[str | int], field: str) -> list[str]:
    return [id_text(each, field) for each in ids]
