"""JSON Lines: one object a line. Optional fields are looked for in each object, since any may lack them."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from stream_app.contract.messages import decode
from stream_app.errors import InvalidMessage
from stream_app.files.columns import Columns, described
from stream_app.files.options import ReadOptions
from stream_app.files.source import line_blocks
from stream_app.files.table import BadFile, Batch, Cell, Table, shown, with_attributes_spread

_DECODER = msgspec.json.Decoder(dict[str, Any])
_EXACT_FLOATS = 2**53


def open_json_lines(path: Path, first_lines: list[str], columns: Columns, options: ReadOptions) -> Table:
    roles = list(columns.kind.names)
    names = list({key: None for _, record in _records(1, first_lines, {}) for key in record})
    if not names:
        raise BadFile("JSON must be one whole object a line (JSON Lines); `jq -c` writes that")
    places = columns.in_header(names)
    # An object without its "rating" is bad, even if it has a "score".
    fixed = {
        role: names[place]
        for role, place in places.items()
        if role in columns.kind.required or columns.is_chosen(role)
    }

    @lru_cache(maxsize=64)
    def keys_of_roles(*keys: str) -> list[str | None]:
        found = {role: keys[place] for role, place in columns.by_name(keys).items()} | fixed
        return [found.get(role) for role in roles]

    @lru_cache(maxsize=64)
    def other_keys(*keys: str) -> dict[str, str]:
        taken = {key: keys.index(key) for key in keys_of_roles(*keys) if key in keys}
        return {name: keys[place] for name, place in columns.others(keys, taken).items()}

    def others_of(record: dict[str, Any]) -> dict[str, Cell]:
        cells = {name: record[key] for name, key in other_keys(*record).items() if record[key] != ""}
        return with_attributes_spread(cells)

    def batches() -> Iterator[Batch]:
        for first, lines in line_blocks(path, options.encoding):
            problems: dict[int, str] = {}
            records = dict(_records(first, lines, problems))
            rows = [[record.get(key, "") for key in keys_of_roles(*record)] for record in records.values()]
            cells = {role: [_cell(row[place]) for row in rows] for place, role in enumerate(roles)}
            others = list(map(others_of, records.values())) if columns.kind.has_attributes else []
            yield Batch(list(records), dict(cells), problems, others=others)

    return Table(described(places, names), batches, is_typed=True)


def _records(first: int, lines: list[str], problems: dict[int, str]) -> Iterator[tuple[int, dict[Any, Any]]]:
    for number, line in enumerate(lines, first):
        try:
            if line.strip():
                yield number, decode(line.encode(), _DECODER)
        except InvalidMessage as error:
            problems[number] = f"{shown(line)} is not one JSON object ({error})"


def _cell(value: Any) -> Cell:
    """Numbers become text, so that every format is read by the same rules. The id 7.0 is 7."""
    if type(value) is float and value.is_integer() and abs(value) < _EXACT_FLOATS:
        value = int(value)
    return str(value) if type(value) in (int, float) else value
