"""Ids. They are text, and are never converted; but a spreadsheet may already have done that."""

import re
from collections.abc import Sequence
from contextlib import suppress

from stream_app.contract.messages import MAX_ID_BYTES, id_text
from stream_app.files.table import BadCell, BadFile, Batch, Cell, shown

# UTF-8 takes at most four bytes for a character.
_SURELY_SHORT = MAX_ID_BYTES // 4
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d\d")
# With decimals, and with thousands in groups.
_NUMBER_FORMATS = re.compile(r"\d+[.,]0+"), re.compile(r"\d{1,3}([.,\s]\d{3})*")
_TOTALS = frozenset({"Total", "TOTAL", "Totals", "Grand Total", "Grand total"})


class Ids:
    """Reads one column of ids. `as_written` turns off the doubts, for a column that the user has named."""

    def __init__(self, role: str, as_written: bool) -> None:
        self._role = role
        self._as_written = as_written
        self._is_judged = as_written

    def read(self, batch: Batch) -> Sequence[str]:
        cells = batch.cells[self._role]
        with suppress(TypeError):  # Some cell is not text.
            longest, joined = max(map(len, cells), default=0), "".join(cells)
            # Numbers below 1,000 show no sign of being grouped, so judgement waits for another id.
            if not self._is_judged and joined and not (longest <= 3 and joined.isdecimal()):
                self._is_judged = True
                self._refuse_formatted(batch)
            if longest <= _SURELY_SHORT and "+" not in joined and all(cells) and _TOTALS.isdisjoint(cells):
                return cells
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
        cells = batch.cells[self._role]
        ids = [cell for cell in cells if cell and cell not in _TOTALS]
        for form in _NUMBER_FORMATS:
            if all(map(form.fullmatch, ids)) and (marked := [each for each in ids if not each.isdecimal()]):
                doubt = self._doubt(marked[0], "a formatted number; save ids as text")
                raise BadFile(f"{batch.unit} {batch.lines[cells.index(marked[0])]}: {doubt}")

    def _doubt(self, cell: str, likeness: str) -> str:
        return (
            f"the {self._role} id {shown(cell)} looks like {likeness} "
            f"(if it is right, name its column with --columns {self._role}=…)"
        )
