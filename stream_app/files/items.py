"""A catalogue file, as checked item events. An empty cell leaves its field as it is."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from stream_app.contract.dating import microseconds, now
from stream_app.contract.messages import (
    MAX_MESSAGE_BYTES,
    MAX_PATHS,
    ItemEvent,
    check_size,
    id_text,
    item_paths,
)
from stream_app.errors import InvalidMessage
from stream_app.files.attributes import OtherColumns
from stream_app.files.columns import ITEMS, Columns
from stream_app.files.formats import open_table
from stream_app.files.ids import Ids
from stream_app.files.options import DEFAULTS, ReadOptions
from stream_app.files.source import naming
from stream_app.files.table import NO_VALUE, BadCell, Batch, Cell, Omissions, Tally, shown
from stream_app.files.times import UNDATED, Times
from stream_app.files.written_lists import looks_like_list, read_list

# An import gives one to a row that has none.
_ROOM_FOR_A_DATE = bytes(16)
_ATTRIBUTES_KEY = b',"attributes":'
_NO_CATEGORY = "(no genres listed)"
_TRUTH = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False),
}
_AVAILABLE = _TRUTH | {"in stock": True, "out of stock": False}


class ItemsFile:
    """Each iteration reads the file anew, in bounded memory, and raises by its end if the file is bad."""

    def __init__(self, path: Path, options: ReadOptions = DEFAULTS) -> None:
        self._path, self._options = path, options
        with naming(path):
            columns = Columns(ITEMS, options.columns)
            self._table = table = open_table(path, columns, options)
        self._ids = Ids("item", columns.is_chosen("item"))
        self._times = Times(table, options)
        # A value of these that cannot be read is left out, since the column may be meant otherwise.
        self._doubtful: dict[str, Callable[[Cell], Any]] = {
            "group": _group,
            "published_at": Times(table, options, "published_at").moment,
            "expires_at": Times(table, options, "expires_at").moment,
            "deleted": partial(_truth, "deleted", _TRUTH),
        }
        self.other_columns = OtherColumns(table, options.decimal)
        self.columns = table.columns
        self.tally, self.omissions = Tally(), Omissions()
        self.hidden: Counter[str] = Counter()
        """How many rows keep their item out of lists, by cause."""

    def __iter__(self) -> Iterator[list[ItemEvent]]:
        self.tally = tally = Tally()
        self.omissions, self.hidden = Omissions(), Counter()
        with naming(self._path):
            for batch in self._table.batches():
                rows = zip(batch.lines, self._ids.read(batch), self._times.read(batch), strict=True)
                events = [
                    batch.attempt(line, partial(self._event, batch, item_id, seconds), place)
                    for place, (line, item_id, seconds) in enumerate(rows)
                ]
                tally.count_problems(batch, self._options.skip_bad_rows)
                events = list(*batch.good(events))
                tally.rows += len(events)
                tally.undated_rows += sum(event.timestamp == UNDATED for event in events)
                self.hidden.update(filter(None, map(_why_hidden, events)))
                if events:
                    yield events
            tally.require_rows()

    def _event(self, batch: Batch, item_id: str, seconds: float, place: int) -> ItemEvent:
        cells = {role: column[place] for role, column in batch.cells.items() if column[place] != ""}
        where = f"{batch.unit} {batch.lines[place]}"
        fields = self._doubtful_fields(cells, where)
        if fields.pop("deleted", False):
            return ItemEvent(item_id, timestamp=seconds, deleted=True)
        fields |= _description(cells)
        event = ItemEvent(item_id, timestamp=seconds, **fields)
        size = len(check_size(msgspec.json.encode(event) + _ROOM_FOR_A_DATE))
        room = MAX_MESSAGE_BYTES - size - len(_ATTRIBUTES_KEY)
        others = batch.others[place] if batch.others else {}
        if attributes := self.other_columns.read(others, room, where, self.omissions):
            event.attributes = attributes
        elif not fields:
            raise BadCell(
                f"the item {shown(item_id)} has no title, categories or availability, nor any other field"
            )
        return event

    def _doubtful_fields(self, cells: dict[str, Cell], where: str) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for role, read in self._doubtful.items():
            cell = cells.get(role, "")
            if not (isinstance(cell, str) and cell.strip().lower() in NO_VALUE):
                try:
                    fields[role] = None if cell is None else read(cell)
                except InvalidMessage as error:
                    self.omissions.add(role, where, str(error))
        return fields


def read_items(path: Path, options: ReadOptions = DEFAULTS) -> list[ItemEvent]:
    return [event for events in ItemsFile(path, options) for event in events]


def _description(cells: dict[str, Cell]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if "title" in cells:
        if not isinstance(title := cells["title"], str | None):
            raise BadCell(f"the title {shown(title)} is not text")
        fields["title"] = title and unicodedata.normalize("NFC", title.strip())
    if "categories" in cells:
        fields["categories"] = _paths(cells["categories"])
    if cells.get("available") is not None:
        fields["available"] = _truth("available", _AVAILABLE, cells["available"])
    return fields


def _why_hidden(event: ItemEvent) -> str | None:
    if event.deleted:
        return "deleted"
    if isinstance(event.expires_at, str) and microseconds(event.expires_at) <= now():
        return "expired"
    if isinstance(event.published_at, str) and microseconds(event.published_at) > now():
        return "not_yet_published"
    return None


def _group(cell: Cell) -> str:
    if not isinstance(cell, str):
        raise BadCell(f"the group {shown(cell)} is neither text nor a number")
    return id_text(cell, "the group")


def _paths(cell: Cell) -> list[str | list[str]]:
    if isinstance(cell, str) and looks_like_list(cell):
        if (written := read_list(cell)) is None:
            raise BadCell(f"the categories {shown(cell)} cannot be read as a list; put | between them")
        cell = written
    elif isinstance(cell, str):
        cell = [path for part in cell.split("|") if (path := part.strip())]
    try:
        paths = msgspec.convert([] if cell is None else cell, list[str | list[str]])
    except msgspec.ValidationError:
        raise BadCell(f"the categories {shown(cell)} are neither text nor a list of paths") from None
    if len(paths) > MAX_PATHS:
        raise BadCell(f"the item has {len(paths):,} categories; the limit is {MAX_PATHS}")
    item_paths(paths)
    return [path for path in paths if not (isinstance(path, str) and path.lower() == _NO_CATEGORY)]


def _truth(role: str, words: dict[str, bool], cell: Cell) -> bool:
    word = str(cell).strip().lower() if isinstance(cell, str | bool) else ""
    if word not in words:
        raise BadCell(f"{role} is {shown(cell)}, not true or false")
    return words[word]
