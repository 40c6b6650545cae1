"""Values of some pairs, which several signals look up."""

import numpy as np

from stream_app.ranking.pairs import Pairs


class Table:
    """`values` has a row for each quantity, and at least a column for each of the distinct `pairs`."""

    def __init__(self, pairs: Pairs, values: np.ndarray) -> None:
        self.pairs, self.values = pairs, values[:, : len(pairs)]
        self._last: tuple[Pairs, np.ndarray] | None = None

    def at(self, wanted: Pairs) -> np.ndarray:
        """Absent pairs get 0. Signals ask for the same pairs in turn, so the last answer is kept."""
        if not self._last or self._last[0] is not wanted:
            (here, there), found = self.pairs.matches(wanted), np.zeros((len(self.values), len(wanted)))
            for row, values in zip(found, self.values, strict=True):
                row[there] = values[here]
            self._last = wanted, found
        return self._last[1]
