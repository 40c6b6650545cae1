"""A catalogue file, as checked item events. An empty cell leaves its field as it is."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from stream_app.contract.messages import MAX_PATHS, ItemEvent, category_paths, check_size
from stream_app.files.columns import ITEMS, Columns
from stream_app.files.formats import open_table
from stream_app.files.ids import Ids
from stream_app.files.options import DEFAULTS, ReadOptions
from stream_app.files.source import naming
from stream_app.files.table import BadCell, Cell, Tally, shown
from stream_app.files.times import UNDATED, Times

# An import gives one to a row that has none.
_ROOM_FOR_A_DATE = bytes(16)
_NO_CATEGORY = "(no genres listed)"
_WRITTEN_LIST = re.compile(r"""\[\s*(["'\[{]|\]$)""")
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"?|'((?:[^'\\]|\\.)*+)'?""")
_AVAILABLE = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "in stock"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "out of stock"], False),
}


class ItemsFile:
    """Each iteration reads the file anew, in bounded memory, and raises by its end if the file is bad."""

    def __init__(self, path: Path, options: ReadOptions = DEFAULTS) -> None:
        self._path, self._options = path, options
        with naming(path):
            columns = Columns(ITEMS, options.columns)
            self._table = open_table(path, columns, options)
        self._ids = Ids("item", columns.is_chosen("item"))
        self._times = Times(self._table, options)
        self.columns = self._table.columns
        self.tally = Tally()

    def __iter__(self) -> Iterator[list[ItemEvent]]:
        self.tally = tally = Tally()
        with naming(self._path):
            for batch in self._table.batches():
                blank = [""] * len(batch.lines)
                fields = (batch.cells.get(role, blank) for role in ("title", "categories", "available"))
                rows = zip(self._ids.read(batch), self._times.read(batch), *fields, strict=True)
                events = [
                    batch.attempt(line, _event, row) for line, row in zip(batch.lines, rows, strict=True)
                ]
                tally.count_problems(batch, self._options.skip_bad_rows)
                events = list(*batch.good(events))
                tally.rows += len(events)
                tally.undated_rows += sum(event.timestamp == UNDATED for event in events)
                if events:
                    yield events
            tally.require_rows()


def read_items(path: Path, options: ReadOptions = DEFAULTS) -> list[ItemEvent]:
    return [event for events in ItemsFile(path, options) for event in events]


def _event(row: tuple[str, float, Cell, Cell, Cell]) -> ItemEvent:
    item_id, seconds, title, categories, available = row
    fields: dict[str, Any] = {}
    if title != "":
        if not isinstance(title, str | None):
            raise BadCell(f"the title {shown(title)} is not text")
        fields["title"] = title and unicodedata.normalize("NFC", title.strip())
    if categories != "":
        fields["categories"] = _paths(categories)
    if available not in ("", None):
        fields["available"] = _availability(available)
    if not fields:
        raise BadCell(f"the item {shown(item_id)} has no title, categories or availability")
    event = ItemEvent(item_id, timestamp=seconds, **fields)
    check_size(msgspec.json.encode(event) + _ROOM_FOR_A_DATE)
    return event


def _paths(cell: Cell) -> list[str | list[str]]:
    if isinstance(cell, str) and _WRITTEN_LIST.match(cell):
        cell = _written_list(cell)
    elif isinstance(cell, str):
        cell = [path for part in cell.split("|") if (path := part.strip())]
    try:
        paths = msgspec.convert([] if cell is None else cell, list[str | list[str]])
    except msgspec.ValidationError:
        raise BadCell(f"the categories {shown(cell)} are neither text nor a list of paths") from None
    if len(paths) > MAX_PATHS:
        raise BadCell(f"the item has {len(paths):,} categories; the limit is {MAX_PATHS}")
    category_paths(paths, "categories")
    return [path for path in paths if not (isinstance(path, str) and path.lower() == _NO_CATEGORY)]


def _written_list(text: str) -> Any:
    """A list that was saved into a cell, as JSON or, by pandas, as Python."""
    as_json = _QUOTED.sub(lambda match: match[0] if match[1] is None else _as_json_text(match[1]), text)
    try:
        return msgspec.json.decode(as_json)
    except (msgspec.DecodeError, RecursionError):
        raise BadCell(f"the categories {shown(text)} cannot be read as a list; put | between them") from None


def _as_json_text(python_text: str) -> str:
    return '"' + python_text.replace("\\'", "'").replace('"', '\\"') + '"'


def _availability(cell: Cell) -> bool:
    word = str(cell).strip().lower() if isinstance(cell, str | bool) else ""
    if word not in _AVAILABLE:
        raise BadCell(f"available is {shown(cell)}, not true or false")
    return _AVAILABLE[word]
