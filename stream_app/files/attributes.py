"""A catalogue's other columns, as its items' attributes."""

from functools import cached_property
from itertools import islice

import msgspec

from stream_app.contract.attributes import MAX_ATTRIBUTES, MAX_NAMES, Value, check_attribute
from stream_app.errors import InvalidMessage
from stream_app.files.sorts import TypedColumn, WrittenColumn
from stream_app.files.table import Cell, Omissions, Table

Attributes = dict[str, Value | None]


class OtherColumns:
    """A value that cannot be an attribute is left out and noted. It never makes its row bad."""

    def __init__(self, table: Table, decimal: str | None) -> None:
        self._table, self._decimal = table, decimal
        self._names_read: set[str] = set()

    @cached_property
    def _columns(self) -> dict[str, TypedColumn | WrittenColumn]:
        columns: dict[str, TypedColumn | WrittenColumn] = {}
        for batch in self._table.batches():
            for row in batch.others:
                for name, cell in row.items():
                    if name not in columns and len(columns) < MAX_NAMES:
                        is_typed = self._table.is_typed
                        columns[name] = TypedColumn() if is_typed else WrittenColumn(name, self._decimal)
                    if name in columns:
                        columns[name].see(cell)
        return columns

    def read(self, row: dict[str, Cell], room: int, where: str, omissions: Omissions) -> Attributes:
        """`room` is the bytes that the rest of the event leaves."""
        attributes: Attributes = {}
        for name, cell in row.items():
            try:
                if name not in self._columns:
                    raise InvalidMessage(f"it is past the limit of {MAX_NAMES:,} names in a catalogue")
                value = None if cell is None else self._columns[name].read(cell)
                check_attribute(name, value)
                # Only JSON's null removes an attribute.
                if value is not None or cell is None:
                    attributes[name] = value
            except InvalidMessage as error:
                omissions.add(name, where, str(error))
        for name in list(islice(attributes, MAX_ATTRIBUTES, None)):
            del attributes[name]
            omissions.add(name, where, f"it is past the limit of {MAX_ATTRIBUTES} attributes for an item")
        while attributes and _size(attributes) > room:
            del attributes[largest := max(attributes, key=lambda name: _size(attributes[name]))]
            omissions.add(largest, where, "with it, the item is past the limit of 1 MB")
        self._names_read.update(name for name, value in attributes.items() if value is not None)
        return attributes

    def sorts(self) -> dict[str, str]:
        """What each attribute was read as, and why if that may be a surprise."""
        return {
            name: f"{column.sort}, since {column.doubt}" if column.doubt else column.sort
            for name, column in (self._columns if self._names_read else {}).items()
            if name in self._names_read
        }


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))
