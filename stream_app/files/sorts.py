"""What sort of value a column of attributes holds. The whole column decides, so that it never mixes sorts."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from stream_app.contract.attributes import Value
from stream_app.files.columns import plain_name
from stream_app.files.numbers import read_exactly
from stream_app.files.table import NO_VALUE, BadCell, Cell, shown
from stream_app.files.written_lists import looks_like_list, read_list

TEXT, NUMBER, BOOLEAN, LIST = "text", "number", "true or false", "list"

# Their digits are codes, even in a file where none starts with a zero.
_CODE_NAMES = re.compile(
    r".*(zip|zipcode|postcode|postalcode|phone|barcode)|plz|ean|upc|gtin|isbn\d*|sku|mpn"
)
# Other words for "no value" can be real text: NA is Namibia.
_NEVER_TEXT = ("NULL", "\\N")
_FAILED_FORMULA = re.compile(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)")
_CURRENCY = re.compile(r"^[$€£¥₹]|[$€£¥₹]$")


class TypedColumn:
    """From JSON or Parquet, where each value says what it is. If they disagree, all become text."""

    def __init__(self) -> None:
        self._sorts: set[str] = set()

    def see(self, cell: Cell) -> None:
        if isinstance(cell, bool):
            self._sorts.add(BOOLEAN)
        elif isinstance(cell, int | float):
            self._sorts.add(NUMBER if abs(cell) < 2**63 or isinstance(cell, float) else TEXT)
        elif isinstance(cell, str) or _is_texts(cell):
            self._sorts.add(TEXT if isinstance(cell, str) else LIST)

    @property
    def sort(self) -> str:
        return next(iter(self._sorts)) if len(self._sorts) == 1 else TEXT

    @property
    def doubt(self) -> str | None:
        return f"it mixes {' and '.join(sorted(self._sorts))}" if self._sorts > {NUMBER} else None

    def read(self, cell: Cell) -> Value | None:
        if isinstance(cell, int | float):
            return msgspec.json.encode(cell).decode() if self.sort == TEXT else cell
        if isinstance(cell, str) or _is_texts(cell):
            return cell
        raise BadCell(
            f"{shown(cell)} is nested, or else not text, a number, true or false, or a list of text"
        )


class WrittenColumn:
    """From delimited text. It stays text unless one other reading fits every cell."""

    def __init__(self, name: str, decimal: str | None) -> None:
        self._readings: list[tuple[str, Callable[[str], Any]]] = [(BOOLEAN, _boolean), (LIST, _texts)]
        self._marks = "" if _CODE_NAMES.fullmatch(plain_name(name)) else decimal or ".,"
        self._readings += [(NUMBER, partial(_amount, mark)) for mark in self._marks]
        self._number_count = self._other_count = 0
        self._currencies: set[str] = set()
        self._with_comma: str | None = None
        self._first_other: str | None = None

    def see(self, cell: str) -> None:
        if cell.lower() in NO_VALUE or _FAILED_FORMULA.fullmatch(cell):
            return
        self._readings = [reading for reading in self._readings if reading[1](cell) is not None]
        if any(_amount(mark, cell) is not None for mark in self._marks):
            self._number_count += 1
            self._currencies.update(_CURRENCY.findall(cell))
            self._with_comma = cell if "," in cell else self._with_comma
        else:
            self._other_count += 1
            self._first_other = self._first_other or cell

    @property
    def sort(self) -> str:
        has_values = self._number_count or self._other_count
        return self._readings[0][0] if self._readings and has_values and not self.doubt else TEXT

    @property
    def doubt(self) -> str | None:
        """Why a column that is mostly numbers is text."""
        if self._other_count:
            is_odd_one = self._number_count >= self._other_count
            return f"beside numbers it has {shown(self._first_other)}" if is_odd_one else None
        if len(self._currencies) > 1:
            return "it mixes currencies"
        if not self._readings:
            return "its numbers do not have one decimal mark"
        if len(self._readings) > 1 and self._with_comma:
            return f"{shown(self._with_comma)} can be read in two ways; say --decimal , or --decimal ."
        return None

    def read(self, cell: str) -> Value | None:
        """None stands for an empty cell."""
        if self.sort == TEXT:
            return None if cell in _NEVER_TEXT else cell
        return self._readings[0][1](cell)


def _amount(decimal: str, text: str) -> int | float | None:
    return read_exactly(_CURRENCY.sub("", text, 1).strip(), decimal)


def _boolean(text: str) -> bool | None:
    return {"true": True, "false": False}.get(text.lower())


def _texts(text: str) -> list[str] | None:
    return elements if looks_like_list(text) and _is_texts(elements := read_list(text)) else None


def _is_texts(cell: Cell) -> bool:
    return isinstance(cell, list) and all(isinstance(element, str) for element in cell)
