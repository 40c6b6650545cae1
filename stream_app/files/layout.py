"""How a text file is laid out, judged from its first lines: separator, header, and where the rows start."""

import re
from collections import Counter
from dataclasses import dataclass

from stream_app.files.bare_logs import is_like_data, roles_by_content
from stream_app.files.columns import INTERACTIONS, ITEMS, RATINGS, Columns, plain_name
from stream_app.files.numbers import is_number
from stream_app.files.splitting import SPACE, split_rows
from stream_app.files.table import BadFile, shown

SAMPLE_LINES = 200
_MAX_ROWS_ABOVE_HEADER = 50
_SEPARATORS = ("::", "\t", ";", ",", "|", SPACE)
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACE}
_COMMENT = re.compile(r"(#+|%|//)( |$)")
_LIKE_DATA = re.compile(r"^[\d\s.]+$|::|\t|[;,|]\S")
# Roles whose names are likely enough as a title or a category.
_ALSO_TITLES = ("group", "deleted")

# The rows that are not blank, by line, with their cells stripped.
Sample = dict[int, list[str]]


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str] | None
    first_line: int
    width: int
    places: dict[str, int]

    @property
    def widths(self) -> set[int]:
        """The header and the rows may differ by separators at their end."""
        return {self.width, len(self.header)} if self.header else {self.width}


def find_layout(lines: list[str], columns: Columns, separator: str | None) -> Layout:
    if hint := re.fullmatch(r'"?sep=(.)"?\W*', lines[0], re.IGNORECASE):  # Excel's way to name it.
        lines, separator = ["", *lines[1:]], separator or hint[1]
    separator = _SEPARATOR_NAMES.get(separator or "", separator)
    if separator in ('"', "\n", "\r"):
        raise BadFile(f"{shown(separator)} cannot be the separator")
    samples = {each: _sample(lines, each) for each in ([separator] if separator else _SEPARATORS)}
    tables = {each: _without_titles(sample) for each, sample in samples.items()}
    separator = separator or _likeliest_separator(tables, columns)
    for each, sample in samples.items():
        for line in list(sample)[:_MAX_ROWS_ABOVE_HEADER]:
            if _has_names(sample[line], columns) and _heads_a_table(sample, line, each, likeliest=separator):
                return _under_header(each, sample, line, columns)
    if not separator or not tables[separator]:
        first = next(filter(str.strip, lines), "")
        raise BadFile(
            f"no columns of {', '.join(columns.kind.by_position)} are found in {shown(first)}; "
            "if there are some, name what stands between them with --separator"
        )
    return _by_position(separator, tables[separator], columns)


def _sample(lines: list[str], separator: str) -> Sample:
    found: Sample = {}
    for numbers, rows, problems in split_rows([(1, lines)], separator):
        found |= dict(zip(numbers, rows, strict=True))
        # Kept, or a badly quoted first row would be passed over like a title.
        found |= {line: lines[line - 1].split(separator) for line in problems}
    stripped = {line: [cell.strip() for cell in found[line]] for line in sorted(found)}
    return {line: row for line, row in stripped.items() if any(row)}


def _has_names(row: list[str], columns: Columns) -> bool:
    # Two names are not enough beside a number, as when the user "reader" gives the item "book" a 4.
    return columns.count_named(row) >= 2 + any(map(is_number, row))


def _heads_a_table(sample: Sample, line: int, separator: str, likeliest: str | None) -> bool:
    """Tells a header from a sentence or a list of tags that happens to hold the same words."""
    below = [row for number, row in sample.items() if number > line]
    fits_rows = not below or _usual_width(below) == len(sample[line])
    is_unrivalled = likeliest in (None, SPACE, separator)
    return (fits_rows and is_unrivalled) if separator == SPACE else (fits_rows or is_unrivalled)


def _under_header(separator: str, sample: Sample, line: int, columns: Columns) -> Layout:
    header = sample[line]
    # Of a header in two rows, the lower one names the columns.
    if columns.count_named(sample.get(line + 1, [])) > columns.count_named(header):
        return _under_header(separator, sample, line + 1, columns)
    places = columns.in_header(header)
    for number, row in sample.items():
        if number < line and _could_be_data(row, len(header), places):
            raise BadFile(
                f"line {number} looks like data, but the header is on line {line}; move it to the top"
            )
    below = [row for number, row in sample.items() if number > line]
    width = _usual_width(below) if below else len(header)
    if any(header[width:]) or any(any(row[len(header) :]) for row in below) or width <= max(places.values()):
        width = len(header)
    return Layout(separator, header, line, width, places)


def _could_be_data(row: list[str], width: int, places: dict[str, int]) -> bool:
    if len(row) != width or _COMMENT.match(row[0]) or width <= max(places.values()):
        return False
    if "rating" in places:
        return bool(row[places["user"]] and row[places["item"]] and is_number(row[places["rating"]]))
    return all(row[place] for place in places.values())


def _without_titles(sample: Sample) -> Sample:
    """The rows from the first that is neither a comment nor a title: a lone cell that is not like data."""
    for line, row in sample.items():
        is_title = sum(map(bool, row)) == 1 and not _LIKE_DATA.search("".join(row))
        if not is_title and not _COMMENT.match(row[0]):
            return {number: row for number, row in sample.items() if number >= line}
    return {}


def _likeliest_separator(samples: dict[str, Sample], columns: Columns) -> str | None:
    """The one that splits the most lines alike and, of those, the one that comes first in a line."""
    # With no header to confirm them, these are far more often part of a cell.
    doubtful = ("|", SPACE) if columns.kind is ITEMS else ("|",)
    merits = {}
    for separator, sample in samples.items():
        rows = list(sample.values())
        if rows and separator not in doubtful:
            width = _usual_width(rows)
            if width >= columns.kind.fewest_columns:
                alike = sum(len(row) == width for row in rows)
                # Titles and dates hold spaces too, so spaces must split far more lines than any rival.
                merits[separator] = (alike / 3 if separator == SPACE else alike, -len(rows[0][0]))
    return max(merits, key=merits.__getitem__, default=None)


def _by_position(separator: str, sample: Sample, columns: Columns) -> Layout:
    (line, first), *others = sample.items()
    rows = [row for _, row in others]
    width = _usual_width([first, *rows])
    if _is_unknown_header(first, rows, columns):
        return _under_header(separator, sample, line, columns)
    if separator == "," and not columns.is_chosen("rating") and columns.kind is RATINGS:
        _refuse_split_decimals(sample)
    if columns.kind is ITEMS and not columns.is_chosen("categories"):
        _refuse_ratings_as_items(sample)
    order = roles_by_content([first, *rows], width, columns) if columns.kind is INTERACTIONS else ()
    return Layout(separator, None, line, width, columns.by_position(width, order))


def _is_unknown_header(first: list[str], rows: list[list[str]], columns: Columns) -> bool:
    if any(map(is_number, first)):
        return False
    if columns.kind is RATINGS:
        return not any(re.search(r"\d", cell) for cell in first[:2]) or bool(columns.count_named(first))
    if columns.kind is INTERACTIONS:
        if is_like_data(first):
            return False
        signs = [
            columns.kind.role_of(first[0]),
            any(map(is_like_data, rows)),
            *(_lacks_digits_of_others(place, first, rows) for place in range(len(first))),
        ]
        return any(signs)
    # "Book" names the item column, but is also a likely category.
    roles = [columns.kind.role_of(cell) for cell in first]
    if roles[0] not in (None, *_ALSO_TITLES) or set(roles) - {None, "item", *_ALSO_TITLES}:
        return True
    if "itemid" in map(plain_name, first):
        return True
    # An item's row needs no number, so the only sign left is an id unlike all the others.
    return not columns.is_chosen("item") and _lacks_digits_of_others(0, first, rows)


def _lacks_digits_of_others(place: int, first: list[str], rows: list[list[str]]) -> bool:
    has_digit = [bool(re.search(r"\d", row[place])) for row in (first, *rows) if place < len(row)]
    return len(has_digit) > 2 and not has_digit[0] and all(has_digit[1:])


def _refuse_split_decimals(sample: Sample) -> None:
    long_rows = {line: row for line, row in sample.items() if len(row) > 3}
    if all(row[2].isdecimal() and row[3] in ("0", "5") for row in long_rows.values()):
        for line, row in long_rows.items():
            if row[3] == "5":
                raise BadFile(
                    f"line {line}: '{row[2]:.20},5' may be one rating, or a rating and a time; "
                    "put such ratings in quotes, or confirm the columns with --columns user,item,rating,time"
                )


def _refuse_ratings_as_items(sample: Sample) -> None:
    if all(len(row) > 2 and SPACE not in row[1] and is_number(row[2]) for row in sample.values()):
        raise BadFile(
            "this looks like ratings, with a number where the categories should be; "
            "if it is a catalogue, confirm the columns with --columns item,title,categories"
        )


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]
