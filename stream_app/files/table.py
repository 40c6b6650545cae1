"""The form that every format is read into: batches of cells, by the role of their column."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

from stream_app.errors import InvalidMessage, StreamAppError

# Text, where "" is an empty cell. JSON Lines and Parquet may also give a boolean, a list or an object,
# and None is JSON's null.
Cell = Any
# How programs write an empty cell, in lower case.
NO_VALUE = frozenset({"", "null", "none", "nan", "nat", "na", "n/a", "#n/a", "\\n"})
_MOST_OMITTED_COLUMNS = 10_000


class BadFile(StreamAppError):
    """The file as a whole cannot be read, so skipping rows would not help."""


class BadCell(InvalidMessage):
    """One value cannot be read, which makes its row bad."""


class Ambiguous(BadCell):
    """A value has two readings. Others like it would be skipped too, so it stops the whole file."""


@dataclass
class Batch:
    """Some rows, as columns. `problems` holds, by line, the cause of each bad row among or between them."""

    lines: Sequence[int]
    cells: dict[str, Sequence[Cell]]
    problems: dict[int, str] = field(default_factory=dict)
    unit: str = "line"
    others: Sequence[dict[str, Cell]] = ()
    """In a catalogue, each row's filled cells that have no role, by the name of their column."""

    def convert(self, role: str, read: Callable[[Cell], Any]) -> list[Any]:
        """Read a column, each distinct text once. A cell that is refused gives None and a problem."""
        cells = self.cells[role]
        try:
            if is_text(cells):
                values = {cell: read(cell) for cell in set(cells)}
                return list(map(values.__getitem__, cells))
        except InvalidMessage:
            pass  # Going cell by cell finds the lines.
        return [self.attempt(line, read, cell) for line, cell in zip(self.lines, cells, strict=True)]

    def attempt(self, line: int, read: Callable[[Any], Any], value: Any) -> Any:
        try:
            return read(value)
        except Ambiguous as error:
            raise BadFile(f"{self.unit} {line}: {error}") from None
        except InvalidMessage as error:
            self.problems.setdefault(line, str(error))
            return None

    def good(self, *columns: Sequence[Any]) -> list[Sequence[Any]]:
        """The columns without the bad rows."""
        if not self.problems:
            return list(columns)
        return select([line not in self.problems for line in self.lines], *columns)


@dataclass
class Table:
    columns: dict[str, str]
    """For people: the column that each role was found in."""
    batches: Callable[[], Iterator[Batch]]
    """Reads the file from its start, each time it is called."""
    is_typed: bool = False
    """Whether `others` hold numbers and booleans as such, so that text is meant as text."""


class Omissions:
    """The values that were left out of rows which are otherwise good, by column."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def add(self, column: str, where: str, cause: str) -> None:
        if column in self._first or len(self._first) < _MOST_OMITTED_COLUMNS:
            self._counts[column] += 1
            self._first.setdefault(column, f"{where}: {cause}")

    def described(self) -> dict[str, str]:
        return {
            column: self._first[column] + (f" (and {count - 1:,} more)" if count > 1 else "")
            for column, count in self._counts.items()
        }


@dataclass
class Tally:
    """What one pass through a file came to."""

    rows: int = 0
    bad_rows: int = 0
    unrated_rows: int = 0
    undated_rows: int = 0
    removals: int = 0
    first_problem: str | None = None

    def count_problems(self, batch: Batch, skip_bad_rows: bool) -> None:
        if not batch.problems:
            return
        line = min(batch.problems)
        problem = f"{batch.unit} {line}: {batch.problems[line]}"
        if not skip_bad_rows:
            raise BadFile(f"{problem}. Correct it, or leave such rows out with --skip-bad-rows")
        self.bad_rows += len(batch.problems)
        self.first_problem = self.first_problem or problem

    def require_rows(self) -> None:
        if self.rows:
            return
        if self.first_problem:
            raise BadFile(f"no row can be used; {self.first_problem}")
        raise BadFile("--skip-rating leaves no rows" if self.unrated_rows else "the file has no rows")


def select(wanted: Sequence[bool], *columns: Sequence[Any]) -> list[Sequence[Any]]:
    return [list(compress(column, wanted)) for column in columns]


def filled_rows(columns: dict[str, Sequence[Cell]]) -> list[dict[str, Cell]]:
    """Each row's cells that are not empty, by column."""
    return [
        {name: cell for name, cell in zip(columns, row, strict=True) if cell != ""}
        for row in zip(*columns.values(), strict=True)
    ]


def with_attributes_spread(row: dict[str, Cell]) -> dict[str, Cell]:
    """An object named `attributes`, as in an item event, holds more of the row's own cells."""
    if isinstance(row.get("attributes", ""), dict | None):
        row |= row.pop("attributes") or {}
    return row


def is_text(cells: Sequence[Cell]) -> bool:
    return set(map(type, cells)) == {str}


def shown(value: Cell) -> str:
    """A value as a message quotes it: short, on one line, and harmless in a terminal."""
    if isinstance(value, list | dict):
        return "[…]" if isinstance(value, list) else "{…}"
    if isinstance(value, str) and len(value) > 60:
        value = value[:60] + "…"
    return "null" if value is None else repr(value)
