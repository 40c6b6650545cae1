"""When similarity rows are recomputed, and how many at a time.

While events keep coming, rows are paced, and many changes to a waiting row cost one recomputation. Each
measure gets at most a share of the time, and writes at most one row for each item in its sweep.
"""

import time

from stream_app.model.similarity import MEASURES

# Storing a slice holds up Redis, so slices are shorter while events keep coming.
_SLICE_WHEN_QUIET = 0.02
_SLICE_UNDER_LOAD = 0.01
_MOST_ROWS = 1_000

_SHARE_IN_BULK = 0.03
_SHARE_UNDER_LOAD = {"together": 0.6, "urpa": 0.5}
_SWEEP_SECONDS = {"together": 0.5, "urpa": 3.0}
_BULK_RECORDS = 1_000
_QUIET_AFTER = 0.1
# A slice that sat out an outage must not earn a rest many times as long.
_LONGEST_REST = 1.0


class RowPace:
    def __init__(self) -> None:
        self.rows_per_slice = dict.fromkeys(MEASURES, 8)
        self._next_turn = dict.fromkeys(MEASURES, 0.0)
        self._batch_at = self._bulk_at = 0.0

    def note_batch(self, records: int) -> None:
        self._batch_at = time.monotonic()
        if records >= _BULK_RECORDS:
            self._bulk_at = self._batch_at

    def first_due(self, measures: list[str]) -> tuple[str, float]:
        """The measure whose turn comes first, and the seconds until then."""
        measure = min(measures, key=self._next_turn.__getitem__)
        return measure, min(self._next_turn[measure], self._batch_at + _QUIET_AFTER) - time.monotonic()

    def note_slice(self, measure: str, started: float, spent: float, rows: int, items: int) -> None:
        """Call it once the rows are stored. They took `spent` of processor time, and a sweep has `items`."""
        limit, share = self.rows_per_slice[measure], self._share(measure)
        seconds = _SLICE_WHEN_QUIET if share == 1 else _SLICE_UNDER_LOAD
        if rows == limit or spent > seconds:
            # Rows differ a hundredfold in cost, so the size of a slice follows the clock.
            fitting = int(limit * seconds / max(spent, 1e-6))
            self.rows_per_slice[measure] = max(1, limit // 2, min(fitting, 2 * limit, _MOST_ROWS))
        # The share is of the clock's time, so that rows stand further back when processors are short.
        turn = max((time.monotonic() - started) / share, _SWEEP_SECONDS[measure] * rows / max(items, 1))
        self._next_turn[measure] = min(started + turn, time.monotonic() + _LONGEST_REST)

    def _share(self, measure: str) -> float:
        quiet_since = time.monotonic() - _QUIET_AFTER
        if self._bulk_at > quiet_since:
            return _SHARE_IN_BULK
        return _SHARE_UNDER_LOAD[measure] if self._batch_at > quiet_since else 1.0
