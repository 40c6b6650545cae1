"""The ratings or interactions, and the catalogue, that an evaluation runs on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec import UNSET

from stream_app.contract.building import ChangeBuilder
from stream_app.contract.changes import RATING, Changes, Interaction, Opinions
from stream_app.contract.dating import now
from stream_app.contract.kinds import strengths_of
from stream_app.contract.messages import ItemEvent
from stream_app.contract.scale import Scale
from stream_app.errors import StreamAppError
from stream_app.files.interactions import Interactions, is_log, read_interactions
from stream_app.files.items import read_items
from stream_app.files.options import DEFAULTS, ReadOptions
from stream_app.files.ratings import Ratings, read_ratings
from stream_app.learning.sampling import LIKED_FROM as LIKED_FROM
from stream_app.model.settings import ModelSettings

POOR_BELOW = 0.5
LEARNED_SHARE = 0.8


@dataclass(frozen=True)
class Log:
    """Ratings as parallel arrays, or with `kinds` interactions, whose values are their strengths.

    Indexing takes rows, as it does of an array.
    """

    user_ids: np.ndarray
    item_ids: np.ndarray
    values: np.ndarray
    times: np.ndarray
    kinds: np.ndarray | None = None

    @classmethod
    def of(cls, ratings: Ratings) -> "Log":
        user_ids, item_ids = (np.array(ids, dtype=object) for ids in (ratings.user_ids, ratings.item_ids))
        return cls(user_ids, item_ids, ratings.values, ratings.times)

    @classmethod
    def of_interactions(cls, log: Interactions, strengths: Mapping[str, float]) -> "Log":
        user_ids, item_ids, kinds = (
            np.array(each, dtype=object) for each in (log.user_ids, log.item_ids, log.kinds)
        )
        return cls(user_ids, item_ids, np.array([strengths[kind] for kind in log.kinds]), log.times, kinds)

    @property
    def noun(self) -> str:
        return "ratings" if self.kinds is None else "interactions"

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | np.ndarray) -> "Log":
        kinds = None if self.kinds is None else self.kinds[rows]
        return Log(self.user_ids[rows], self.item_ids[rows], self.values[rows], self.times[rows], kinds)

    def changes(self) -> Changes:
        user_ids, item_ids, times = self.user_ids.tolist(), self.item_ids.tolist(), self.times.tolist()
        if self.kinds is None:
            return Changes(Opinions(user_ids, item_ids, times, [RATING] * len(self), self.values.tolist()))
        changes = Changes(Opinions())
        for user_id, item_id, time, kind in zip(user_ids, item_ids, times, self.kinds.tolist(), strict=True):
            changes.interactions.setdefault(user_id, []).append(Interaction(time, 0, 0, kind, item_id))
        return changes

    def shuffled(self, seed: int, *, keep_re_ratings: bool) -> "Log":
        """The rows in an order that the seed alone decides, since a file's own order can give answers away.

        With `keep_re_ratings`, a user and an item keep one row for each time and kind. Otherwise they keep
        their newest rating, or their strongest interaction.
        """
        keys = np.stack(
            [alphabetical_numbers(self.user_ids), alphabetical_numbers(self.item_ids), self.times]
        )
        if self.kinds is not None:
            keys = np.vstack(
                [
                    keys[:2],
                    np.rint(100 * self.values).astype(np.int64),
                    keys[2:],
                    alphabetical_numbers(self.kinds),
                ]
            )
        order = np.lexsort(keys[::-1])
        keys = keys[: None if keep_re_ratings else 2, order]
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
        """Any interaction but an impression is a choice, and counts as liked."""
        if ratings.kinds is not None:
            return np.where(ratings.values > 0, 1.0, np.nan)
        # Rounded, so that a rating exactly at a threshold is on the same side of it on every scale.
        return ((ratings.values - self.scale.low) / (self.scale.high - self.scale.low)).round(9)

    def item_count(self) -> int:
        tested = () if self.test is None else self.test.item_ids
        return len({*self.ratings.item_ids, *tested, *(str(item.item_id) for item in self.items)})

    def catalogue(self, is_timed: bool = False) -> Changes:
        """What is in stock today says nothing of the past, so every item is. A replay heeds lifetimes."""
        names = ("title", "categories", "group", *(("published_at", "expires_at") if is_timed else ()))
        builder = ChangeBuilder(self.scale)
        for item in self.items:
            if fields := {name: value for name in names if (value := getattr(item, name)) is not UNSET}:
                builder.add(ItemEvent(item.item_id, timestamp=item.timestamp, **fields), now())
        return builder.changes


def load(
    ratings: Path,
    *,
    items: Path | None = None,
    test: Path | None = None,
    scale: Scale | None = None,
    options: ReadOptions = DEFAULTS,
    kind: str | None = None,
    settings: ModelSettings | None = None,
) -> Dataset:
    """Read the files. They are logs if they have a kind column, or `kind` is given.

    Without a `scale`, it is the ratings' own range, or for a log that of the settings.
    """
    paths, settings, notes = [path for path in (ratings, test) if path], settings or ModelSettings(), []
    if kind or is_log(ratings, options):
        strengths = strengths_of(settings.kinds)
        read = [read_interactions(path, options, kind, strengths) for path in paths]
        logs, skipped = (
            [Log.of_interactions(each, strengths) for each in read],
            sum(each.skipped for each in read),
        )
        scale = scale or settings.scale
    else:
        rated = [read_ratings(path, options, scale) for path in paths]
        logs, skipped = list(map(Log.of, rated)), sum(each.skipped for each in rated)
    if skipped:
        notes.append(f"Rows left out: {skipped:,}.")
    if scale is None:
        scale = _own_range(np.concatenate([log.values for log in logs]))
        notes.append(f"No --scale given: using the file's own range, {scale}.")
    # Columns and separators describe one file's layout, which the catalogue does not share.
    catalogue = read_items(items, replace(options, columns=None, separator=None)) if items else []
    if catalogue and {str(item.item_id) for item in catalogue}.isdisjoint(logs[0].item_ids):
        raise StreamAppError(f"no item in {items} is rated in {ratings}; the two files use different ids")
    return Dataset(logs[0], scale, catalogue, logs[1] if test else None, notes)


def _own_range(values: np.ndarray) -> Scale:
    low, high = float(values.min()), float(values.max())
    if low == high:
        raise StreamAppError(f"every rating is {low:.15g}, which gives no range; name one with --scale")
    try:
        return Scale(low, high)
    except ValueError as error:
        raise StreamAppError(f"the ratings' own range cannot be used: {error}") from None
