"""Writing lists: JSON Lines with a line for each user, or CSV or Parquet with a row for each item."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import msgspec

from stream_app.contract.messages import Reason, Reply
from stream_app.errors import StreamAppError
from stream_app.files.replacing import replacing, require_writable
from stream_app.files.spool import Spool

_COLUMNS: dict[str, type] = {
    "user_id": str,
    "rank": int,
    "item_id": str,
    "title": str,
    "score": float,
    "predicted_rating": float,
    "source": str,
    "because": str,
    "list_id": str,
}
# A spreadsheet would run this, unless it is just a negative number.
_FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)(\s*[-=+@＝＋－＠]|[\t\r\n])")


class ListsFile:
    """The lists wait in a spool, since a table's columns are known only when the last has come."""

    def __init__(self, path: Path, first_rank: int = 1) -> None:
        writers = {
            ".jsonl": self._write_json_lines,
            ".ndjson": self._write_json_lines,
            ".csv": self._write_csv,
            ".parquet": self._write_parquet,
        }
        if path.suffix.lower() not in writers:
            raise StreamAppError(f"{path}: the name must end in .jsonl, .csv or .parquet, for the format")
        require_writable(path)
        self._path, self._write, self._first_rank = path, writers[path.suffix.lower()], first_rank
        self._attribute_types: defaultdict[str, set[type]] = defaultdict(set)
        self._open = ExitStack()

    def __enter__(self) -> Self:
        self._spool = self._open.enter_context(Spool())
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def add(self, replies: Sequence[Reply]) -> None:
        self._spool.add(replies)
        for reply in replies:
            for item in reply.items:
                for name, value in (item.attributes or {}).items():
                    self._attribute_types[name].add(type(value))

    def save(self) -> None:
        with replacing(self._path) as draft:
            self._write(draft)

    def _write_json_lines(self, path: Path) -> None:
        with path.open("w", encoding="ascii") as file:
            for replies in self._spool.read(list[dict[str, Any]]):
                for reply in replies:
                    del reply["request_id"]
                    # The standard encoder escapes all but ASCII, so that the file is safe in a terminal too.
                    file.write(json.dumps(reply) + "\n")

    def _write_csv(self, path: Path) -> None:
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(self._columns())
            for rows in self._rows():
                writer.writerows(map(_csv_cell, row) for row in rows)

    def _write_parquet(self, path: Path) -> None:
        from stream_app.files.parquet import write_parquet

        write_parquet(path, self._columns(), self._rows())

    def _columns(self) -> dict[str, type]:
        attributes = self._attribute_types.items()
        return _COLUMNS | {f"attributes.{name}": _common_type(types) for name, types in attributes}

    def _rows(self) -> Iterator[list[list[Any]]]:
        types = {name: _common_type(each) for name, each in self._attribute_types.items()}
        for replies in self._spool.read(list[Reply]):
            yield [
                [
                    *(reply.user_id, rank, item.item_id, item.title, item.score, item.predicted_rating),
                    *(item.source, in_words(item.because) or None, reply.list_id),
                    *(_as_type((item.attributes or {}).get(name), each) for name, each in types.items()),
                ]
                for reply in replies
                for rank, item in enumerate(reply.items, self._first_rank)
            ]


def in_words(reasons: Sequence[Reason] | None) -> str:
    """Such as `interacted (purchase) Dune; category Fiction > SF; new`."""
    parts = (
        (each.kind, each.interaction and f"({each.interaction})", each.title or each.item_id or each.category)
        for each in reasons or ()
    )
    return "; ".join(" ".join(filter(None, words)) for words in parts)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _common_type(types: set[type]) -> type:
    return next(iter(types)) if len(types) == 1 else float if types == {int, float} else str


def _as_type(value: Any, wanted: type) -> Any:
    return None if value is None else as_text(value) if wanted is str else wanted(value)


def _csv_cell(value: object) -> object:
    if isinstance(value, str):
        return "'" + value if _FORMULA.match(value) else value
    return as_text(value) if isinstance(value, bool | list) else value
