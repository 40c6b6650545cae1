"""Stored interactions as columns, with no Python object for each. It makes a load several times faster.

A line is an `Interaction` as `writing.py` encodes it: [1704067200000000,0,25,"view","dune"]
"""

import msgspec
import numpy as np

from stream_app.model.arrays import grown
from stream_app.model.compiling import compiled, helper, int64
from stream_app.model.interactions import Times
from stream_app.model.loading import Coded, InteractionPage

_NEWLINE, _COMMA, _MINUS, _ZERO = b"\n,-0"
_texts_in = msgspec.json.Decoder(str).decode_lines


class LineReader:
    """Its codes for kinds and items hold from one page to the next."""

    def __init__(self) -> None:
        self._kinds, self._items = _Codebook(), _Codebook()

    def page_of(self, lines_by_user: dict[str, bytes]) -> InteractionPage:
        data = np.frombuffer(bytearray().join(lines_by_user.values()), np.uint8)
        numbers, kinds, items = _split(data, int(np.count_nonzero(data == _NEWLINE)))
        user_ends = np.fromiter(map(len, lines_by_user.values()), np.int64).cumsum()
        counts = np.diff(items[:, 0].searchsorted(user_ends), prepend=0)
        coded = self._kinds.coded(data, kinds), self._items.coded(data, items)
        return InteractionPage(list(lines_by_user), counts, Times(*numbers), *coded)


class _Codebook:
    """Numbers JSON strings in the order in which they first come."""

    def __init__(self) -> None:
        self._count = 0
        # Open addressing, from a string to its code plus one.
        self._table = np.zeros(0, np.int32)
        # The strings, a line each, and where each starts.
        self._lines, self._starts = np.zeros(0, np.uint8), np.zeros(1, np.int64)

    def coded(self, data: np.ndarray, spans: np.ndarray) -> Coded:
        """Of the strings that start and stop at these places."""
        known = self._count
        self._make_room(known + len(spans), self._starts[known] + len(data))
        codes, self._count = _find_codes(self._table, self._lines, self._starts, known, data, spans)
        return Coded(codes, _texts_in(self._lines[self._starts[known] : self._starts[self._count]].data))

    def _make_room(self, count: int, length: int) -> None:
        self._lines, self._starts = grown(self._lines, length), grown(self._starts, count + 1)
        if len(self._table) < 2 * count:
            self._table = np.zeros(1 << (2 * count).bit_length(), np.int32)
            held = np.column_stack([self._starts[: self._count], self._starts[1 : self._count + 1] - 1])
            _find_codes(self._table, self._lines, self._starts, 0, self._lines, held)


@compiled
def _split(data: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lines' three numbers, and where their kinds and their items start and stop, quotes included."""

    def byte_at(place: int) -> int:
        return int64(data[np.uint64(place)])

    numbers = np.empty((3, count), np.int64)
    kinds, items = np.empty((count, 2), np.int64), np.empty((count, 2), np.int64)
    # No step passes a newline, so none leaves the data, whatever it holds.
    place = 0
    for line in range(count):
        for column in range(3):
            place += byte_at(place) != _NEWLINE
            number, is_negative = 0, byte_at(place) == _MINUS
            place += is_negative
            while byte_at(place) >= _ZERO:
                number = 10 * number + byte_at(place) - _ZERO
                place += 1
            numbers[column, line] = -number if is_negative else number
        place += byte_at(place) != _NEWLINE
        # A kind's name has no comma in it.
        kinds[line, 0] = place
        while byte_at(place) != _COMMA and byte_at(place) != _NEWLINE:
            place += 1
        kinds[line, 1], items[line, 0] = place, place + 1
        while byte_at(place) != _NEWLINE:
            place += 1
        items[line, 1], place = place - 1, place + 1
        if items[line, 0] >= items[line, 1]:
            raise ValueError("Redis holds a line that is not an interaction")
    return numbers, kinds, items


@compiled
def _find_codes(
    table: np.ndarray, lines: np.ndarray, starts: np.ndarray, count: int, data: np.ndarray, spans: np.ndarray
) -> tuple[np.ndarray, int]:
    """Adds the strings that are new, for which there must be room. Also returns how many it now holds."""

    def is_line(code: int, start: int, length: int) -> bool:
        same, line_start = 0, starts[code]
        while same < length and lines[np.uint64(line_start + same)] == data[np.uint64(start + same)]:
            same += 1
        return same == length and lines[line_start + length] == _NEWLINE

    hashes, codes, mask = _hashes(data, spans), np.empty(len(spans), np.int64), len(table) - 1
    for index in range(len(spans)):
        place, start, length = hashes[index] & mask, spans[index, 0], spans[index, 1] - spans[index, 0]
        while table[place] and not is_line(table[place] - 1, start, length):
            place = (place + 1) & mask
        if not table[place]:
            for each in range(length):
                lines[starts[count] + each] = data[start + each]
            lines[starts[count] + length], starts[count + 1] = _NEWLINE, starts[count] + length + 1
            count += 1
            table[place] = count
        codes[index] = table[place] - 1
    return codes, count


@helper
def _hashes(data: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """FNV-1a, with its high bits folded into the low ones."""
    hashes = np.empty(len(spans), np.int64)
    for index in range(len(spans)):
        value = int64(0x811C9DC5)
        for place in range(np.uint64(spans[index, 0]), np.uint64(spans[index, 1])):
            value = (value ^ int64(data[place])) * 0x01000193 & 0xFFFFFFFF
        hashes[index] = value ^ value >> 15
    return hashes
