"""Holding learning to a share of a worker's time."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import exp

# Time that was not used adds up to this many seconds: about the longest that a batch of events is held up.
_MOST_SAVED = 0.05
# The rate of events is measured over about so many seconds, and the cost of a draw over so many draws.
_RATE_SECONDS, _COST_DRAWS = 5, 50


class Budget:
    """All events get about the same chance, whether they come alone or in a burst, so the sample is fair."""

    def __init__(self, share: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._share, self._clock = share, clock
        self._at, self._saved, self._rate, self._cost = clock(), _MOST_SAVED, 0.0, 0.003

    def chance(self, events: int) -> float:
        """For each event of a new batch."""
        elapsed = self._clock() - self._at
        self._at += elapsed
        self._saved = min(_MOST_SAVED, self._saved + self._share * elapsed)
        self._rate = self._rate * exp(-elapsed / _RATE_SECONDS) + events / _RATE_SECONDS
        return max(0, min(self._share / self._rate, self._saved / events)) / self._cost if events else 0

    @property
    def is_spent(self) -> bool:
        """The chance rests on what draws cost of late, and those of this batch may cost far more."""
        return self._saved <= 0

    @contextmanager
    def spending(self) -> Iterator[None]:
        started = self._clock()
        yield
        spent = self._clock() - started
        self._saved -= spent
        self._cost += (spent - self._cost) / _COST_DRAWS
