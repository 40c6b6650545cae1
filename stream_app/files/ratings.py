"""A file of ratings, as checked columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from stream_app.contract.scale import Scale
from stream_app.files.activity import ActivityFile, gather
from stream_app.files.columns import RATINGS
from stream_app.files.numbers import read_number
from stream_app.files.options import DEFAULTS, ReadOptions
from stream_app.files.source import naming
from stream_app.files.table import BadCell, BadFile, Batch, Cell, select, shown

if TYPE_CHECKING:
    import numpy as np


class RatingRows(NamedTuple):
    """Columns in the order of `RatingEvent`'s fields. A value of None removes a rating."""

    user_ids: Sequence[str]
    item_ids: Sequence[str]
    values: Sequence[float | None]
    seconds: Sequence[float]


class RatingsFile(ActivityFile):
    def __init__(self, path: Path, options: ReadOptions = DEFAULTS, scale: Scale | None = None) -> None:
        super().__init__(path, RATINGS, options)
        self._scale = scale

    def __iter__(self) -> Iterator[RatingRows]:
        fit = _Fit(self._scale)
        with naming(self._path):
            for unit, (lines, *columns) in self._good_rows(self._read_ratings):
                rows = RatingRows(*columns)
                unrated = self._options.skip_rating
                if unrated is not None and unrated in rows.values:
                    self.tally.unrated_rows += rows.values.count(unrated)
                    lines, *columns = select([value != unrated for value in rows.values], lines, *rows)
                    rows = RatingRows(*columns)
                fit.add(rows.values, lines, unit)
                self._count(rows.seconds)
                self.tally.removals += rows.values.count(None)
                if lines and not fit.first_outside:
                    yield rows
            self.tally.require_rows()
            fit.check()

    def _read_ratings(self, batch: Batch) -> list[float | None]:
        return batch.convert("rating", self._read_rating)

    def _read_rating(self, cell: Cell) -> float | None:
        if cell is None:
            return None
        if cell == "":
            raise BadCell("the rating is missing")
        value = read_number(cell, self._options.decimal) if isinstance(cell, str) else None
        if value is None:
            raise BadCell(f"the rating {shown(cell)} is not a number")
        return value


class _Fit:
    """Whether the file is on the scale. If it is not, even its rows within the scale mean something else."""

    def __init__(self, scale: Scale | None) -> None:
        self._scale = scale
        self._low, self._high = inf, -inf
        self.first_outside: str | None = None

    def add(self, values: Sequence[float | None], lines: Sequence[int], unit: str) -> None:
        distinct = [value for value in set(values) if value is not None]
        self._low, self._high = min([self._low, *distinct]), max([self._high, *distinct])
        if self._scale and not self.first_outside:
            outside = {value for value in distinct if not self._scale.low <= value <= self._scale.high}
            if outside:
                line, value = next(pair for pair in zip(lines, values, strict=True) if pair[1] in outside)
                self.first_outside = f"{unit} {line}: the rating {value:.15g}"

    def check(self) -> None:
        if self._scale is None or self._low > self._high:
            return
        advice = (
            f"the file's ratings run from {self._low:.15g} to {self._high:.15g}. "
            "Set the scale that they were given on (--scale or STREAM_APP_SCALE, before the first rating)"
        )
        if self.first_outside:
            raise BadFile(
                f"{self.first_outside} is outside the scale {self._scale}; {advice}, "
                'or drop a value that means "not rated" with --skip-rating'
            )
        if self._high <= (self._scale.low + self._scale.high) / 2:
            raise BadFile(f"no rating is in the upper half of the scale {self._scale}; {advice}")


@dataclass(frozen=True)
class Ratings:
    """A whole file in its own order, repeats included. Times are microseconds, and 0 where a row has none."""

    user_ids: list[str]
    item_ids: list[str]
    values: "np.ndarray"
    times: "np.ndarray"
    dated: bool
    skipped: int


def read_ratings(path: Path, options: ReadOptions = DEFAULTS, scale: Scale | None = None) -> Ratings:
    """Read a whole file into memory. A rating that the file also removes is left out."""
    import numpy as np  # Here, so that an import starts without it.

    file = RatingsFile(path, options, scale)
    user_ids, item_ids, ratings, times = gather(file)
    values = np.array(ratings, dtype=np.float64)
    if file.tally.removals:
        pairs = list(zip(user_ids, item_ids, strict=True))
        removed = {
            pairs[row]: (times[row], row) for row in np.argsort(times, kind="stable") if np.isnan(values[row])
        }
        kept = [row for row, pair in enumerate(pairs) if (times[row], row) > removed.get(pair, (-1, 0))]
        if not kept:
            raise BadFile(f"{path}: the file removes every rating that it has")
        user_ids, item_ids = [user_ids[row] for row in kept], [item_ids[row] for row in kept]
        values, times = values[kept], times[kept]
    skipped = file.tally.bad_rows + file.tally.unrated_rows
    return Ratings(user_ids, item_ids, values, times, bool(times.any()), skipped)
