"""Lines of text into rows of cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat

from stream_app.files.source import MAX_LINE

SPACE = " "
_MAX_LINES_IN_ROW = 1_000

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))

# The line that each row starts on, the rows, and the lines that could not be split with the cause.
Rows = tuple[Sequence[int], list[list[str]], dict[int, str]]


def split_rows(blocks: Iterable[tuple[int, list[str]]], separator: str) -> Iterator[Rows]:
    """Split each block. A row whose quoted cell runs past the end of a block comes with the next."""
    held: list[str] = []
    end = 1
    for first, lines in blocks:
        end = first + len(lines)
        if separator == SPACE:
            lines = [line.replace("\t", SPACE).strip() for line in lines]
        lines = held + lines
        rows = _one_to_a_line(lines, separator)
        if rows is not None:
            held = []
            yield range(end - len(lines), end), rows, {}
        else:
            split, held = _one_by_one(lines, end - len(lines), separator, is_last=False)
            yield split
    if held:
        yield _one_by_one(held, end - len(held), separator, is_last=True)[0]


def _reader(lines: Iterable[str], separator: str) -> "csv._reader":  # type: ignore[name-defined]
    # Strict, or a stray quote would swallow the rows after it.
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _one_to_a_line(lines: list[str], separator: str) -> list[list[str]] | None:
    if len(separator) > 1:  # Files with :: do not quote.
        return list(map(str.split, lines, repeat(separator)))
    try:
        rows = list(_reader(lines, separator))
    except csv.Error:
        return None
    return rows if len(rows) == len(lines) else None


def _one_by_one(lines: list[str], first: int, separator: str, is_last: bool) -> tuple[Rows, list[str]]:
    """The rows, and the lines at the end that may be the start of another."""
    numbers, rows, problems = [], [], {}
    start = 0
    while start < len(lines):
        following = range(start + 1, min(start + _MAX_LINES_IN_ROW, len(lines)))
        reader = _reader(chain([lines[start] + "\n"], (lines[at] + "\n" for at in following)), separator)
        try:
            row, used = next(reader), reader.line_num
        except csv.Error:
            ran_out = start + reader.line_num == len(lines)
            if ran_out and not is_last and sum(map(len, lines[start:])) < MAX_LINE:
                break
            row, used = _loosely_quoted(lines[start], separator), 1
        if row is None:
            problems[first + start] = 'a quoted cell does not end properly (inside one, write " as "")'
        else:
            numbers.append(first + start)
            rows.append(row)
        start += used
    return (numbers, rows, problems), lines[start:]


def _loosely_quoted(line: str, separator: str) -> list[str] | None:
    """A line that breaks the rules of quoting in a way that has only one reading."""
    edge = re.escape(separator)
    unpadded = re.sub(rf'((?:^|{edge}) *+"(?:[^"]++|"")*+") +(?={edge}|$)', r"\1", line)
    if rows := _one_to_a_line([unpadded], separator):
        return rows[0]
    # Many programs never quote tab-separated text, so there a quote is part of the cell.
    return line.split(separator) if separator == "\t" else None
