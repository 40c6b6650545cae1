"""What a user can say about a file. Each field is the command-line option of the same name."""

from dataclasses import dataclass
from typing import Literal

DateOrder = Literal["dmy", "mdy", "ymd"]


@dataclass(frozen=True)
class ReadOptions:
    columns: str | None = None
    """Names or positions, as in `user=reader,rating=5`, or the file's order, as in `item,user,-,rating`."""
    encoding: str = "utf-8"
    skip_bad_rows: bool = False
    skip_rating: float | None = None
    """A value that means "not rated"."""
    date_order: DateOrder | None = None
    """How to read 01/02/2024, where no date in the file settles it."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where a number like 1,250 could be read both ways."""
    separator: str | None = None
    """What stands between cells, where it is not found unaided. `tab` and `space` name those."""


DEFAULTS = ReadOptions()
