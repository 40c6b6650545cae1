"""A log without a header. After its user and item may come a kind, a time and counts, in any order."""

from collections.abc import Callable, Sequence

from stream_app.contract.dating import COMPACT_DATE, MOST_AHEAD, SECOND, microseconds, now
from stream_app.contract.kinds import BUILT_IN, is_name
from stream_app.errors import InvalidMessage
from stream_app.files.columns import Columns
from stream_app.files.dates import readings
from stream_app.files.numbers import is_number
from stream_app.files.table import BadFile

# 1990. A smaller number is more likely a count or an id than Unix time.
_EARLIEST = 631_152_000 * SECOND


def roles_by_content(rows: Sequence[Sequence[str]], width: int, columns: Columns) -> list[str | None]:
    """The role of each column, or None for one that is not read."""
    cells = {
        place: [row[place] for row in rows if len(row) == width and row[place]] for place in range(2, width)
    }

    def mostly(fits: Callable[[str], bool]) -> list[int]:
        return [place for place, column in cells.items() if 2 * sum(map(fits, column)) > len(column)]

    words = mostly(_is_word)
    kinds = [place for place in words if any(cell.lower() in BUILT_IN for cell in cells[place])]
    roles: list[str | None] = ["user", "item", *[None] * len(cells)]
    for role, places in {"kind": kinds or words, "time": mostly(_is_time)}.items():
        if places and not columns.is_chosen(role) and not columns.is_listed:
            if len(places) > 1:
                raise BadFile(
                    f"both column {places[0] + 1} and column {places[1] + 1} could be the {role}; "
                    f"choose with --columns {role}={places[0] + 1}, or {role}=- for neither"
                )
            roles[places[0]] = role
    return roles


def is_like_data(row: Sequence[str]) -> bool:
    return any(cell.lower() in BUILT_IN or _is_time(cell) for cell in row[2:])


def _is_word(cell: str) -> bool:
    return cell[0].isalpha() and bool(is_name(cell)) and not _is_time(cell)


def _is_time(cell: str) -> bool:
    if COMPACT_DATE.fullmatch(cell) or (not is_number(cell) and readings(cell)):
        return True
    try:
        return _EARLIEST <= microseconds(cell) <= now() + MOST_AHEAD
    except InvalidMessage:
        return False
