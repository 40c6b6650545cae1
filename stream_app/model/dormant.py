"""Stamps that mean nothing until their user or item turns up, and so are kept without a slot."""

import numpy as np

from stream_app.model.arrays import spans
from stream_app.model.timelines import kind_of, time_of

_TAKEN = -1
_NONE = np.zeros(0, np.int64)

Columns = tuple[np.ndarray, np.ndarray, np.ndarray]


class Dormant:
    """Each stamp waits for a hash, and comes with one other number: 24 bytes in all.

    Of those that share both numbers and their kind, only the newest need be kept.
    """

    def __init__(self) -> None:
        # Oldest first, and each over twice as long as the next. A run's three rows are sorted by the first.
        self._runs: list[np.ndarray] = []
        self._taken_count = 0

    def __len__(self) -> int:
        """Those that have been taken count until their room is given back."""
        return sum(run.shape[1] for run in self._runs)

    def put(self, awaited: np.ndarray, others: np.ndarray, stamps: np.ndarray) -> None:
        if len(stamps):
            run = np.array([awaited, others, stamps], np.int64)
            while self._runs and self._runs[-1].shape[1] <= 2 * run.shape[1]:
                run = np.hstack([self._runs.pop(), run])
            self._runs.append(_newest(run))

    def take(self, hashes: np.ndarray) -> Columns:
        """What waits for these hashes, in the order of arrival: places in `hashes`, others, and stamps."""
        found = []
        for run in self._runs:
            starts = run[0].searchsorted(hashes)
            lengths = run[0].searchsorted(hashes, "right") - starts
            if np.count_nonzero(lengths):
                found.append(_taken(run, spans(starts, lengths)))
                found[-1][0] = np.arange(len(hashes)).repeat(lengths)
        return self._joined(found)

    def take_by_other(self, others: np.ndarray) -> Columns:
        """The awaited hashes, others and stamps of all that came with one of these. It reads every one."""
        return self._joined([_taken(run, np.flatnonzero(np.isin(run[1], others))) for run in self._runs])

    def _joined(self, found: list[np.ndarray]) -> Columns:
        if not found:
            return _NONE, _NONE, _NONE
        firsts, others, stamps = _held(np.hstack(found))
        self._taken_count += len(stamps)
        if 2 * self._taken_count > len(self):
            self._runs, self._taken_count = list(filter(np.size, map(_held, self._runs))), 0
        return firsts, others, stamps


def _held(run: np.ndarray) -> np.ndarray:
    return run.compress(run[2] != _TAKEN, axis=1)


def _taken(run: np.ndarray, places: np.ndarray) -> np.ndarray:
    rows = run[:, places]
    run[2, places] = _TAKEN
    return rows


def _newest(run: np.ndarray) -> np.ndarray:
    """Sorted. The last to arrive wins a tie."""
    awaited, others, stamps = run = _held(run)
    order = np.lexsort((time_of(stamps), kind_of(stamps), others, awaited))
    things = np.array([awaited, others, kind_of(stamps)])[:, order]
    is_last = np.append((things[:, 1:] != things[:, :-1]).any(axis=0), True)
    return run.take(order[is_last], axis=1)
