"""The ratings and the catalogue that an evaluation runs on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec import UNSET, structs

from stream_app.contract.building import ChangeBuilder
from stream_app.contract.changes import RATING, Changes, Opinions
from stream_app.contract.dating import now
from stream_app.contract.messages import ItemEvent
from stream_app.contract.scale import Scale
from stream_app.errors import StreamAppError
from stream_app.files.items import read_items
from stream_app.files.options import DEFAULTS, ReadOptions
from stream_app.files.ratings import Ratings, read_ratings

LIKED_FROM = 0.7
POOR_BELOW = 0.5
LEARNED_SHARE = 0.8


@dataclass(frozen=True)
class Log:
    """Ratings as parallel arrays. Indexing takes rows, as it does of an array."""

    user_ids: np.ndarray
    item_ids: np.ndarray
    values: np.ndarray
    times: np.ndarray

    @classmethod
    def of(cls, ratings: Ratings) -> "Log":
        user_ids, item_ids = (np.array(ids, dtype=object) for ids in (ratings.user_ids, ratings.item_ids))
        return cls(user_ids, item_ids, ratings.values, ratings.times)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | np.ndarray) -> "Log":
        return Log(self.user_ids[rows], self.item_ids[rows], self.values[rows], self.times[rows])

    def changes(self) -> Changes:
        user_ids, item_ids, times = self.user_ids.tolist(), self.item_ids.tolist(), self.times.tolist()
        return Changes(Opinions(user_ids, item_ids, times, [RATING] * len(self), self.values.tolist()))

    def shuffled(self, seed: int, *, keep_re_ratings: bool) -> "Log":
        """The rows in an order that the seed alone decides, since a file's own order can give answers away.

        Of a user's ratings of one item the newest is kept or, with `keep_re_ratings`, one for each time.
        """
        users, items = alphabetical_numbers(self.user_ids), alphabetical_numbers(self.item_ids)
        order = np.lexsort((self.times, items, users))
        keys = np.stack([users, items, self.times] if keep_re_ratings else [users, items])[:, order]
        is_last = np.append(np.diff(keys).any(axis=0), True)
        return self[np.random.default_rng(seed).permutation(order[is_last])]


def alphabetical_numbers(ids: np.ndarray) -> np.ndarray:
    """Each id's place among the distinct ones."""
    place = {each: number for number, each in enumerate(sorted(set(ids)))}
    return np.fromiter(map(place.__getitem__, ids), np.int64, len(ids))


@dataclass(frozen=True)
class Dataset:
    ratings: Log
    scale: Scale
    items: Sequence[ItemEvent] = ()
    test: Log | None = None
    notes: Sequence[str] = ()
    """What the reader of the results should know about how the files were read."""

    def liking(self, ratings: Log) -> np.ndarray:
        # Rounded, so that a rating exactly at a threshold is on the same side of it on every scale.
        return ((ratings.values - self.scale.low) / (self.scale.high - self.scale.low)).round(9)

    def item_count(self) -> int:
        tested = () if self.test is None else self.test.item_ids
        return len({*self.ratings.item_ids, *tested, *(str(item.item_id) for item in self.items)})

    def catalogue(self) -> Changes:
        """Titles and categories. What is in stock today says nothing of the past, so every item is."""
        builder = ChangeBuilder(self.scale)
        for item in self.items:
            if item.title is not UNSET or item.categories is not UNSET:
                builder.add(structs.replace(item, available=UNSET), now())
        return builder.changes


def load(
    ratings: Path,
    *,
    items: Path | None = None,
    test: Path | None = None,
    scale: Scale | None = None,
    options: ReadOptions = DEFAULTS,
) -> Dataset:
    """Read the files. Without a `scale`, it is the ratings' own range."""
    files = [read_ratings(path, options, scale) for path in (ratings, test) if path]
    notes = []
    if skipped := sum(file.skipped for file in files):
        notes.append(f"Rows left out: {skipped:,}.")
    if scale is None:
        scale = _own_range(np.concatenate([file.values for file in files]))
        notes.append(f"No --scale given: using the file's own range, {scale}.")
    # Columns and separators describe one file's layout, which the catalogue does not share.
    catalogue = read_items(items, replace(options, columns=None, separator=None)) if items else []
    if catalogue and {str(item.item_id) for item in catalogue}.isdisjoint(files[0].item_ids):
        raise StreamAppError(f"no item in {items} is rated in {ratings}; the two files use different ids")
    return Dataset(Log.of(files[0]), scale, catalogue, Log.of(files[1]) if test else None, notes)


def _own_range(values: np.ndarray) -> Scale:
    low, high = float(values.min()), float(values.max())
    if low == high:
        raise StreamAppError(f"every rating is {low:.15g}, which gives no range; name one with --scale")
    try:
        return Scale(low, high)
    except ValueError as error:
        raise StreamAppError(f"the ratings' own range cannot be used: {error}") from None
