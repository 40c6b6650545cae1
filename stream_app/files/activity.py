"""What files of ratings and of interactions share: a row has a user, an item, one value and a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stream_app.contract.dating import SECOND
from stream_app.files.columns import Columns, Kind
from stream_app.files.formats import open_table
from stream_app.files.ids import Ids
from stream_app.files.options import ReadOptions
from stream_app.files.source import naming
from stream_app.files.table import Batch, Tally
from stream_app.files.times import UNDATED, Times

if TYPE_CHECKING:
    import numpy as np


class ActivityFile:
    """Each iteration reads the file anew, in bounded memory, and raises by its end if the file is bad."""

    def __init__(self, path: Path, kind: Kind, options: ReadOptions) -> None:
        self._path, self._options = path, options
        with naming(path):
            columns = Columns(kind, options.columns)
            self._table = open_table(path, columns, options)
        self._users, self._items = (Ids(role, columns.is_chosen(role)) for role in ("user", "item"))
        self._times = Times(self._table, options)
        self.columns = self._table.columns
        self.tally = Tally()

    def _good_rows(
        self, read_values: Callable[[Batch], Sequence[Any]]
    ) -> Iterator[tuple[str, list[Sequence[Any]]]]:
        """For each batch, what its lines are called, and the lines, users, items, values and seconds."""
        self.tally = Tally()
        for batch in self._table.batches():
            users, items = self._users.read(batch), self._items.read(batch)
            values, seconds = read_values(batch), self._times.read(batch)
            self.tally.count_problems(batch, self._options.skip_bad_rows)
            yield batch.unit, batch.good(batch.lines, users, items, values, seconds)

    def _count(self, seconds: Sequence[float]) -> None:
        self.tally.rows += len(seconds)
        self.tally.undated_rows += seconds.count(UNDATED)


def gather(
    batches: Iterable[tuple[Sequence[str], Sequence[str], Sequence[Any], Sequence[float]]],
) -> tuple[list[str], list[str], list[Any], "np.ndarray"]:
    """A whole file's users, items, values and times in microseconds."""
    import numpy as np  # Here, so that an import starts without it.

    user_ids: list[str] = []
    item_ids: list[str] = []
    all_values: list[Any] = []
    times = []
    one_copy: dict[str, str] = {}
    for users, items, values, seconds in batches:
        user_ids += map(one_copy.setdefault, users, users)
        item_ids += map(one_copy.setdefault, items, items)
        all_values += values
        times.append(np.rint(np.array(seconds, dtype=np.float64) * SECOND).astype(np.int64))
    return user_ids, item_ids, all_values, np.concatenate(times)
