"""A timeline as numbered columns, indexed by user and by item."""

import numpy as np

from benchmarks.quality.protocol import in_order_of_appearance
from stream_app.evaluation.dataset import LIKED_FROM, Dataset, Log


class Events:
    """A row is an event's number in time. Its place is its number once the rows are sorted by user."""

    def __init__(self, data: Dataset, log: Log) -> None:
        self.users, self.items = in_order_of_appearance(log.user_ids), in_order_of_appearance(log.item_ids)
        self.times = log.times
        self.item_count = int(self.items.max()) + 1
        self.items_known_at = np.append(0, np.maximum.accumulate(self.items) + 1)

        self.row_at = np.argsort(self.users, kind="stable")
        self.place_of = np.argsort(self.row_at)
        self.item_at, self.time_at = self.items[self.row_at], self.times[self.row_at]
        self.user_starts = np.append(0, np.cumsum(np.bincount(self.users)))
        self.places_by_item = self.place_of[np.argsort(self.items, kind="stable")]
        self.item_starts = np.append(0, np.cumsum(np.bincount(self.items)))[:-1]

        strengths = data.liking(log) if log.kinds is None else log.values
        is_first = np.zeros(len(log))
        is_first[np.unique(self.users * self.item_count + self.items, return_index=True)[1]] = 1
        # The ways that an event can count for its item.
        self.votes = {
            "every event": np.ones(len(log)),
            "strength": strengths,
            "strong only": (strengths >= LIKED_FROM).astype(float),
            "first only": is_first,
        }

    def history(self, row: int) -> slice:
        """The places of the earlier events of the row's user."""
        return slice(self.user_starts[self.users[row]], self.place_of[row])
