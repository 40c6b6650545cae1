"""The dates of items' fields, and whether each item is published, expired or deleted."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_app.contract.changes import ATTRIBUTE, DELETED, EXPIRED, Fact
from stream_app.contract.dating import last_moment, microseconds, now
from stream_app.model.arrays import grown, record
from stream_app.model.dormant import Dormant
from stream_app.model.timelines import TIME_SHIFT, time_of

NEVER = 2**62
# By an item's slot, the new value of each field that has changed. A deletion makes them None.
Described = dict[int, dict[str, Any]]

_TIMES = record(
    published_at="i8", expires_at="i8", deleted_at="i8", oldest_field="i8", last_sent="i8", was_expired="i8"
)
_UNDESCRIBED = (-NEVER, NEVER, -1, -NEVER, 0, False)


class Lifetimes:
    """Everything is by the item's slot, and as of `now`.

    An item `is_retired` if it is deleted or has expired, and `is_live` if it is neither that nor unpublished.
    No row holds a retired item, and a deleted one has no row.
    """

    def __init__(self) -> None:
        self.times = np.zeros(0, _TIMES)
        self.is_deleted, self.is_retired, self.is_live = (np.zeros(0, np.bool_) for _ in range(3))
        self.attribute_names: set[str] = set()
        self.published_count = 0
        self.now = self._judged_at = now()
        self._next_change = NEVER
        self._dates: dict[int, dict[str, int]] = {}
        # Of items without a slot. A stamp's lowest bit says whether it is EXPIRED.
        self._deletions = Dormant()

    def fit(self, items: int) -> None:
        held = len(self.times)
        self.times, self.is_deleted, self.is_retired, self.is_live = (
            grown(each, items) for each in (self.times, self.is_deleted, self.is_retired, self.is_live)
        )
        self.times[held:], self.is_live[held:] = _UNDESCRIBED, True

    def are_described(self, items: np.ndarray) -> np.ndarray:
        return self.times["oldest_field"][items] >= 0

    def newest_field(self, item: int) -> int:
        return max(self._dates[item].values())

    def set_aside(self, hashes: np.ndarray, deletions: list[Fact]) -> None:
        """Keep the deletions of items that have no slot."""
        stamps = np.array([fact.time << TIME_SHIFT | (fact.value == EXPIRED) for fact in deletions], np.int64)
        self._deletions.put(hashes, np.zeros_like(hashes), stamps)

    def take_up(self, items: np.ndarray, hashes: np.ndarray) -> np.ndarray:
        """Apply those to new items. `judge` must follow, for the items that it returns."""
        places, _, stamps = self._deletions.take(hashes)
        for item, stamp in zip(items[places].tolist(), stamps.tolist(), strict=True):
            self._note_deletion(item, time_of(stamp), bool(stamp & 1))
        return np.unique(items[places]) if len(places) else places

    def merge(self, facts: list[Fact], slots: Mapping[str, int]) -> Described:
        """Apply the rule for time. `judge` must follow, for the items that it returns."""
        described: Described = {}
        deleted_at, last_sent = self.times["deleted_at"], dict[int, int]()
        for fact in facts:
            item, latest = slots[fact.subject_id], last_moment(fact.time)
            dates, values = self._dates.setdefault(item, {}), described.setdefault(item, {})
            last_sent[item] = max(fact.sent, last_sent.get(item, 0))
            if fact.field == DELETED:
                for field in [field for field, date in dates.items() if date <= latest]:
                    del dates[field]
                    values[field] = None
                self._note_deletion(item, fact.time, fact.value == EXPIRED)
            elif latest >= max(held := dates.get(fact.field, 0), deleted_at.item(item)):
                field = sys.intern(fact.field)
                dates[field], values[field] = max(fact.time, held), fact.value
        items = np.fromiter(described, np.int64)
        self.times["last_sent"][items] = np.maximum(self.times["last_sent"][items], list(last_sent.values()))
        self.times["oldest_field"][items] = [
            min(self._dates[item].values(), default=-NEVER) for item in described
        ]
        for item, values in described.items():
            self._take(item, values)
        return described

    def _note_deletion(self, item: int, time: int, has_expired: bool) -> None:
        times = self.times[item]
        if time >= times["deleted_at"]:
            times["deleted_at"], times["was_expired"] = time, has_expired
        if "expires_at" not in self._dates.get(item, ()):
            times["expires_at"] = 0 if times["was_expired"] else NEVER

    def _take(self, item: int, values: dict[str, Any]) -> None:
        times, dates = self.times, self._dates[item]
        for field, value in values.items():
            if field == "published_at":
                self.published_count += (value is not None) - int(times[field][item] > -NEVER)
                times[field][item] = -NEVER if value is None else microseconds(value)
            elif field == "expires_at" and field in dates:
                times[field][item] = NEVER if value is None else microseconds(value)
            elif value is not None and field.startswith(ATTRIBUTE):
                self.attribute_names.add(field.removeprefix(ATTRIBUTE))
        if not dates:
            del self._dates[item]

    def advance(self, time: int) -> np.ndarray:
        """Move `now`. Returns the items that must be judged again."""
        self.now = time
        if self._judged_at <= time < self._next_change:
            return np.zeros(0, np.int64)
        starts, ends = self.times["published_at"], self.times["expires_at"]
        early, late = sorted((self._judged_at, time))
        self._next_change = self._first_ahead(starts, ends)
        self._judged_at = time
        return np.flatnonzero(((early < starts) & (starts <= late)) | ((early < ends) & (ends <= late)))

    def judge(self, items: np.ndarray) -> np.ndarray:
        """Returns those of the items that have retired, been deleted, or come back."""
        is_deleted = (self.times["deleted_at"][items] >= 0) & ~self.are_described(items)
        starts, ends = self.times["published_at"][items], self.times["expires_at"][items]
        is_retired = is_deleted | (ends <= self.now)
        changed = items[(is_retired != self.is_retired[items]) | (is_deleted != self.is_deleted[items])]
        self.is_deleted[items], self.is_retired[items] = is_deleted, is_retired
        self.is_live[items] = ~is_retired & (starts <= self.now)
        self._next_change = min(self._next_change, self._first_ahead(starts, ends))
        self._judged_at = self.now
        return changed

    def _first_ahead(self, *moments: np.ndarray) -> int:
        return min(int(each[each > self.now].min(initial=NEVER)) for each in moments)
