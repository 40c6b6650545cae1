"""A log of interactions, as checked columns."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from stream_app.contract.building import check_kind
from stream_app.contract.kinds import VIEW
from stream_app.errors import InvalidMessage, StreamAppError
from stream_app.files.activity import ActivityFile, gather
from stream_app.files.columns import INTERACTIONS, RATINGS, Columns, Kind
from stream_app.files.formats import open_table
from stream_app.files.numbers import is_number
from stream_app.files.options import DEFAULTS, ReadOptions
from stream_app.files.source import naming
from stream_app.files.table import BadCell, Batch, Cell, Table, shown

if TYPE_CHECKING:
    import numpy as np


class InteractionRows(NamedTuple):
    """Columns in the order of `InteractionEvent`'s fields."""

    user_ids: Sequence[str]
    item_ids: Sequence[str]
    kinds: Sequence[str]
    seconds: Sequence[float]


class InteractionsFile(ActivityFile):
    """`kind` is for the rows that name none. It never replaces a row's own, which may mean the opposite.

    Without `known_kinds`, any name passes for a kind, in lower case.
    """

    def __init__(
        self,
        path: Path,
        options: ReadOptions = DEFAULTS,
        kind: str | None = None,
        known_kinds: Collection[str] | None = None,
    ) -> None:
        super().__init__(path, INTERACTIONS, options)
        self._known_kinds = known_kinds
        self._spellings = {name.lower(): name for name in known_kinds or ()}
        self.kind_counts: Counter[str] = Counter()
        if kind is None and "kind" not in self.columns:
            kind = VIEW
        try:
            self._default_kind = None if kind is None else self._known(kind)
        except InvalidMessage as error:
            raise StreamAppError(f"--kind: {error}") from None

    def __iter__(self) -> Iterator[InteractionRows]:
        self.kind_counts = Counter()
        with naming(self._path):
            for _, (lines, *columns) in self._good_rows(self._read_kinds):
                rows = InteractionRows(*columns)
                self._count(rows.seconds)
                self.kind_counts.update(rows.kinds)
                if lines:
                    yield rows
            self.tally.require_rows()

    def _read_kinds(self, batch: Batch) -> Sequence[str | None]:
        if "kind" in batch.cells:
            return batch.convert("kind", self._read_kind)
        return [self._default_kind] * len(batch.lines)

    def _read_kind(self, cell: Cell) -> str:
        if not isinstance(cell, str | None):
            raise BadCell(f"the kind {shown(cell)} is not text")
        if cell and cell.strip():
            try:
                return self._known(cell)
            except InvalidMessage as error:
                raise BadCell(f"{error} (if that column holds no kinds, give --columns kind=-)") from None
        if self._default_kind is None:
            raise BadCell("the kind is missing, and --kind gives none")
        return self._default_kind

    def _known(self, written: str) -> str:
        kind = written.strip()
        if kind not in (self._known_kinds or ()):
            kind = self._spellings.get(kind.lower(), kind if self._known_kinds else kind.lower())
        check_kind(kind, self._known_kinds)
        return kind


@dataclass(frozen=True)
class Interactions:
    """A whole log in its own order, repeats included. Times are microseconds, and 0 where a row has none."""

    user_ids: list[str]
    item_ids: list[str]
    kinds: list[str]
    times: "np.ndarray"
    dated: bool
    skipped: int


def read_interactions(
    path: Path,
    options: ReadOptions = DEFAULTS,
    kind: str | None = None,
    known_kinds: Collection[str] | None = None,
) -> Interactions:
    """Read a whole log into memory."""
    file = InteractionsFile(path, options, kind, known_kinds)
    user_ids, item_ids, kinds, times = gather(file)
    return Interactions(user_ids, item_ids, kinds, times, bool(times.any()), file.tally.bad_rows)


def is_log(path: Path, options: ReadOptions = DEFAULTS) -> bool:
    """Whether the file has a kind column and no ratings. One that cannot be read is no log."""
    log = _opened_as(INTERACTIONS, path, options)
    return log is not None and "kind" in log.columns and not _has_ratings(log, path, options)


def is_unrated(path: Path, options: ReadOptions = DEFAULTS) -> bool:
    """Whether the file has users and items and no ratings, with or without a kind column."""
    log = _opened_as(INTERACTIONS, path, options)
    return log is not None and not _has_ratings(log, path, options)


def _has_ratings(log: Table, path: Path, options: ReadOptions) -> bool:
    ratings = _opened_as(RATINGS, path, options)
    # Without a header, whatever stands third is taken for the rating.
    if ratings is None or ratings.columns["rating"] == log.columns.get("time"):
        return False
    if ratings.columns["rating"] != log.columns.get("kind"):
        return True
    with naming(path):
        cells = next((batch.cells["rating"] for batch in ratings.batches() if batch.lines), ())
    return any(isinstance(cell, str) and is_number(cell) for cell in cells)


def _opened_as(kind: Kind, path: Path, options: ReadOptions) -> Table | None:
    try:
        with naming(path):
            return open_table(path, Columns(kind, options.columns), options)
    except StreamAppError:
        return None
