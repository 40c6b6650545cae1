"""Ids. They are text, and are never converted; but a spreadsheet may already have done that."""

import re
from collections.abc import Sequence

from stream_app.files.table import BadCell, BadFile, Batch, Cell, shown
from stream_app.messages import MAX_ID_BYTES, id_text

# UTF-8 takes at most four bytes for a character.
_SURELY_SHORT = MAX_ID_BYTES // 4
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d\d")
_FORMATTED = re.compile(r"\d+[.,]0+|\d{1,3}(,\d{3})+|\d{1,3}(\s\d{3})+|\d{1,3}(\.\d{3}){2,3}")
_TOTALS = frozenset({"Total", "TOTAL", "Totals", "Grand Total", "Grand total"})


class Ids:
    """Reads one column of ids. `as_written` turns off the doubts, for a column that the user has named."""

    def __init__(self, role: str, as_written: bool) -> None:
        self._role = role
        self._as_written = as_written
        self._is_first_batch = True

    def read(self, batch: Batch) -> Sequence[str]:
        cells = batch.cells[self._role]
        if self._is_first_batch and cells and not self._as_written:
            self._is_first_batch = False
            self._refuse_formatted(batch)
        try:
            is_plain = "+" not in "".join(cells) and all(cells) and _TOTALS.isdisjoint(cells)
            if is_plain and max(map(len, cells), default=0) <= _SURELY_SHORT:
                return cells
        except TypeError:
            pass  # Some cell is not text.
        return batch.convert(self._role, self._read_one)

    def _read_one(self, cell: Cell) -> str:
        if cell is None or cell == "":
            raise BadCell(f"the {self._role} id is missing")
        if not isinstance(cell, str):
            raise BadCell(f"the {self._role} id {shown(cell)} is neither text nor a number")
        if not self._as_written:
            if _ROUNDED.fullmatch(cell):
                raise BadCell(self._doubt(cell, "a long number that a spreadsheet has rounded"))
            if cell in _TOTALS:
                raise BadCell(self._doubt(cell, "a row of totals"))
        return id_text(cell, f"the {self._role} id")

    def _refuse_formatted(self, batch: Batch) -> None:
        """12.0 and 1,234 would not match the 12 and 1234 of other files and events."""
        cells = [cell for cell in batch.cells[self._role] if isinstance(cell, str) and cell not in _TOTALS]
        # Numbers below 1,000 show no sign of being grouped.
        telling = [cell for cell in cells if cell and not (cell.isdecimal() and len(cell) <= 3)]
        is_mixed = len(telling) < sum(map(bool, cells)) and any(cell[-2:] in (".0", ",0") for cell in telling)
        if telling and not is_mixed and all(map(_FORMATTED.fullmatch, telling)):
            line = batch.lines[batch.cells[self._role].index(telling[0])]
            doubt = self._doubt(telling[0], "a formatted number; save ids as text")
            raise BadFile(f"{batch.unit} {line}: {doubt}")

    def _doubt(self, cell: str, likeness: str) -> str:
        return (
            f"the {self._role} id {shown(cell)} looks like {likeness} "
            f"(if it is right, name its column with --columns {self._role}=…)"
        )
