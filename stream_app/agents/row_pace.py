"""When similarity rows are recomputed, and how many at a time.

Most changes move no list, and storing a row costs far more than storing an event. So while events keep
coming, only rows that have drifted far are recomputed at once, and the others in a slow sweep. The sweep runs
at full speed once events stop, or when it is hurried. Either way, a measure has at most a share of the time.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from stream_app.model.similarity import MEASURES

SWEEP_SECONDS = 180
_LEAST_SWEEP_RATE = 20
# Shorter gaps are common in light traffic, where each would cost hundreds of rows.
_STOPPED_AFTER = 2.0
# A slice has a fixed cost, so changes gather for this long. With only small ones waiting, it is a second.
_GATHERING = {"together": 0.1, "urpa": 0.75}

# Storing a slice holds up Redis, so slices are shorter while events keep coming.
_SLICE_WHEN_QUIET = 0.02
_SLICE_UNDER_LOAD = 0.01
_MOST_ROWS = 1_000

_SHARE_IN_BULK, _SHARE_UNDER_LOAD = 0.03, 0.4
_BULK_RECORDS = 1_000
_QUIET_AFTER = 0.1
# A slice that sat out an outage must not earn a rest many times as long.
_LONGEST_REST = 1.0


def sweep_rate(stale_rows: int) -> float:
    """Rows a second, of those with only small changes."""
    return max(stale_rows / SWEEP_SECONDS, _LEAST_SWEEP_RATE)


class Backlog(NamedTuple):
    """A measure's stale rows."""

    rows: int
    may_be_large: bool
    is_hurried: bool


class Quota(NamedTuple):
    rows: int
    # Of those, how many may have only small changes.
    small: int


@dataclass
class _LastSlice:
    started: float = 0
    rested_at: float = 0
    was_full: bool = False


class RowPace:
    def __init__(self) -> None:
        self._rows_per_slice = dict.fromkeys(MEASURES, 8)
        self._last = dict.fromkeys(MEASURES, _LastSlice())
        self._changed_at = self._bulk_at = 0.0

    def note_batch(self, records: int) -> None:
        """A batch that this worker has read."""
        if records >= _BULK_RECORDS:
            self._bulk_at = time.monotonic()

    def note_change(self) -> None:
        """A batch that any worker has stored."""
        self._changed_at = time.monotonic()

    def first_due(self, backlogs: Mapping[str, Backlog]) -> tuple[str, float]:
        """The measure whose turn comes first, and the seconds until then."""
        now = time.monotonic()
        waits = {measure: max(0, self._turn(measure, backlog) - now) for measure, backlog in backlogs.items()}
        measure = min(waits, key=lambda each: (waits[each], self._last[each].rested_at))
        return measure, waits[measure]

    def quota(self, measure: str, backlog: Backlog) -> Quota:
        rows = self._rows_per_slice[measure]
        if self._is_catching_up(backlog):
            return Quota(rows, rows)
        seconds = min(time.monotonic() - self._last[measure].started, _LONGEST_REST)
        return Quota(rows, round(seconds * sweep_rate(backlog.rows)))

    def note_slice(self, measure: str, started: float, spent: float, rows: int) -> None:
        """Call it once the rows are stored. They took `spent` of processor time."""
        limit, share = self._rows_per_slice[measure], self._share()
        seconds = _SLICE_WHEN_QUIET if share == 1 else _SLICE_UNDER_LOAD
        if rows == limit or spent > seconds:
            # Rows differ a hundredfold in cost, so the size of a slice follows the clock.
            fitting = int(limit * seconds / max(spent, 1e-6))
            self._rows_per_slice[measure] = max(1, limit // 2, min(fitting, 2 * limit, _MOST_ROWS))
        # The share is of the clock's time, so that rows stand further back when processors are short.
        rested_at = min(started + (time.monotonic() - started) / share, time.monotonic() + _LONGEST_REST)
        self._last[measure] = _LastSlice(started, rested_at, rows == limit)

    def _turn(self, measure: str, backlog: Backlog) -> float:
        last = self._last[measure]
        rested_at = min(last.rested_at, max(self._changed_at, self._bulk_at) + _QUIET_AFTER)
        if last.was_full or self._is_catching_up(backlog):
            return rested_at
        gathered_at = last.started + (_GATHERING[measure] if backlog.may_be_large else _LONGEST_REST)
        return max(rested_at, min(gathered_at, self._changed_at + _STOPPED_AFTER))

    def _is_catching_up(self, backlog: Backlog) -> bool:
        return backlog.is_hurried or time.monotonic() >= self._changed_at + _STOPPED_AFTER

    def _share(self) -> float:
        quiet_since = time.monotonic() - _QUIET_AFTER
        if self._bulk_at > quiet_since:
            return _SHARE_IN_BULK
        return _SHARE_UNDER_LOAD if self._changed_at > quiet_since else 1.0
