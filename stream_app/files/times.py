"""A file's time column, as Unix seconds. Where one value has two readings, the rest of the column decides."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from stream_app.contract.dating import COMPACT_DATE, MOST_AHEAD, SECOND, microseconds, now, rfc3339
from stream_app.errors import InvalidMessage
from stream_app.files.dates import ORDERS, readings
from stream_app.files.numbers import is_number, read_number
from stream_app.files.options import DateOrder, ReadOptions
from stream_app.files.table import NO_VALUE, Ambiguous, BadCell, Batch, Cell, Table, shown

UNDATED = 0

_DAY = 86_400
# Spreadsheets count days from 1900. These are 1970 and 2100.
_SERIAL_EPOCH, _SERIAL_END = 25_569, 73_051
# From here up, a number can only be Unix time.
_SURELY_UNIX = 1e8


class Times:
    def __init__(self, table: Table, options: ReadOptions, role: str = "time") -> None:
        self._table, self._role = table, role
        self._options = options
        self._latest = now() + MOST_AHEAD

    def read(self, batch: Batch) -> Sequence[float]:
        cells = batch.cells.get(self._role)
        if not cells:
            return [UNDATED] * len(batch.lines)
        # Most columns are in one of the two forms that events take, and those are read at a stroke.
        filled = cells if all(cells) else [cell for cell in cells if cell != ""]
        with suppress(TypeError, ValueError):
            if seconds := self._all_unix(filled) or self._all_rfc3339(filled):
                if filled is cells:
                    return seconds
                each = iter(seconds)
                return [next(each) if cell else UNDATED for cell in cells]
        return batch.convert(self._role, self._read_one)

    def moment(self, cell: Cell) -> str | None:
        """When an item is published or expires, as RFC 3339 text. That may be long ago, or far ahead."""
        time = self._microseconds(cell)
        if time is None:
            return None
        # Such as a bare year, or a 0 or 1900-01-01 that stands for "never" and would hide the item.
        is_small_number = is_number(cell) and time < _SURELY_UNIX * SECOND
        if is_small_number or (self._role == "expires_at" and time < 2 * _DAY * SECOND):
            raise BadCell(f"{shown(cell)} is unlikely to be meant as a time")
        try:
            return rfc3339(time)
        except OverflowError:
            raise BadCell(f"the time {shown(cell)} is not in the years 1 to 9999") from None

    def _all_unix(self, cells: Sequence[str]) -> Sequence[float] | None:
        """If the least and the greatest are Unix time in one unit, so are all between."""
        digits = "".join(cells)
        if not digits.replace(".", "").isdecimal():
            return None
        numbers = list(map(float if "." in digits else int, cells))
        ends = [min(numbers), max(numbers)]
        if ends[0] < _SURELY_UNIX:
            return None
        seconds = [self._read_one(str(end)) for end in ends]
        if seconds == ends:
            return numbers
        return [number / 1000 for number in numbers] if seconds == [end / 1000 for end in ends] else None

    def _all_rfc3339(self, cells: Sequence[str]) -> Sequence[float] | None:
        if {cell[4:5] for cell in cells} != {"-"}:
            return None
        times = list(map(microseconds, cells))
        return [time / SECOND for time in times] if min(times) >= 0 and max(times) <= self._latest else None

    def _read_one(self, cell: Cell) -> float:
        time = self._microseconds(cell)
        if time is None:
            return UNDATED
        if not 0 <= time <= self._latest:
            cause = "before 1970" if time < 0 else "more than a day ahead of the clock"
            raise BadCell(f"the time {shown(cell.strip())} is {cause}")
        return time / SECOND

    def _microseconds(self, cell: Cell) -> int | None:
        if not isinstance(cell, str | None):
            raise BadCell(f"the time {shown(cell)} is neither text nor a number")
        if cell is None or cell.strip().lower() in NO_VALUE:
            return None
        text = cell.strip()
        try:
            # No number has a dash so far in, and most dates do.
            number = None if text[4:5] == "-" else read_number(text, self._options.decimal)
            return self._from_text(text) if number is None else self._from_number(number)
        except BadCell:
            raise
        except InvalidMessage:
            raise BadCell(f"the time {shown(text)} is neither like 2024-01-31 14:30 nor Unix time") from None

    def _from_number(self, number: float) -> int:
        if _is_serial(number) and self._has_serials:
            return round((number - _SERIAL_EPOCH) * _DAY) * SECOND
        if compact := _compact_date(number):
            if not self._has_compact_dates:
                raise BadCell(
                    f"the time {compact[0]} looks like a date, but others in its column are Unix time"
                )
            return microseconds(f"{compact[1]}T{compact[2] or '00'}")
        return microseconds(number)

    def _from_text(self, text: str) -> int:
        if text[4:5] == "-":
            with suppress(InvalidMessage):
                return microseconds(text)
        moments = readings(text)
        if not moments:
            return microseconds(text)
        if len(set(moments.values())) == 1 and len(moments) == len(ORDERS):
            return microseconds(moments["ymd"])
        orders = [order for order in self._orders if order in moments]
        if not orders:
            misfit = f"the date {shown(text)} is not in the order of the others, {self._orders[0]}"
            if self._options.date_order:
                raise BadCell(misfit)
            raise Ambiguous(f"{misfit}; write all dates one way, or give --date-order")
        if len({moments[order] for order in orders}) > 1:
            choices = " or ".join(f"{order} for {moments[order][:10]}" for order in orders)
            raise Ambiguous(
                f"the date {shown(text)} can be read in several ways; give --date-order {choices}"
            )
        return microseconds(moments[orders[0]])

    @cached_property
    def _orders(self) -> list[DateOrder]:
        """The orders that fit the file's dates."""
        if self._options.date_order:
            return [self._options.date_order]
        orders = list(ORDERS)
        for text in self._column():
            moments = readings(text)
            orders = [order for order in orders if order in moments] or orders
            if len(orders) == 1:
                break
        return orders

    @cached_property
    def _has_serials(self) -> bool:
        """As Unix time, the numbers would all fall within 14 hours of the first day of 1970."""
        return self._every_number(_is_serial)

    @cached_property
    def _has_compact_dates(self) -> bool:
        return self._every_number(_compact_date)

    def _every_number(self, fits: Callable[[float], object]) -> bool:
        for text in self._column():
            with suppress(Ambiguous):  # It is reported, with its line, when its turn comes.
                number = read_number(text, self._options.decimal)
                if number and not fits(number):
                    return False
        return True

    def _column(self) -> Iterator[str]:
        for batch in self._table.batches():
            yield from dict.fromkeys(cell for cell in batch.cells[self._role] if isinstance(cell, str))


def _is_serial(number: float) -> bool:
    return _SERIAL_EPOCH <= number < _SERIAL_END


def _compact_date(number: float) -> re.Match[str] | None:
    """20240131, or 20240131143000."""
    return COMPACT_DATE.fullmatch(f"{number:.15g}")
