"""The items that a list is drawn from: a user's newest ratings or marks, and a request's seeds."""

import numpy as np

from stream_app.model.compiler import compiled, first, inline, inner
from stream_app.model.lists import Lists, fetch
from stream_app.model.model import Model
from stream_app.model.native import Native, column, record
from stream_app.model.similarity.stale import Stale
from stream_app.model.timelines import NO_VALUE, UNWANTED
from stream_app.model.values import liking
from stream_app.ranking.filters import Filter, is_hidden

# A poor rating never draws in similar items.
_INDIFFERENCE = 0.25
_ROWS_AHEAD = 4


class Sources(Native):
    """Newest first. A seed has no role in its stamp. An algorithm sets the rest as it reads the rows."""

    entries: np.ndarray = column(record(item="i4", value="i4", stamp="i8", discount="f8", boost="f8"))
    count: int

    def __init__(self, most: int) -> None:
        super().__init__()
        self.reserve(most, "entries")

    def read(self) -> np.ndarray:
        return self.entries[: self.count]


@inline
def listed(sources: Sources) -> np.ndarray:
    return first(sources.entries, sources.count)


@inline
def add_source(sources: Sources, item: int, stamp: int, value: int, limit: int) -> None:
    if sources.count < limit:
        source = sources.entries[sources.count]
        source.item, source.stamp, source.value, source.discount, source.boost = item, stamp, value, 0, 1
        sources.count += 1


@inner
def gather(sources: Sources, history: np.ndarray, roles: int, limit: int, sieve: Filter) -> None:
    """Items that are hidden by now are seeds, which stand in for whatever the history holds on them."""
    place = len(history)
    while place > 0 and sources.count < limit:
        place -= 1
        entry = history[place]
        if entry.stamp & roles and not is_hidden(sieve, entry.other):
            add_source(sources, entry.other, entry.stamp, entry.value, limit)


@inline
def fetch_rows_ahead(rows: Lists, sources: Sources, index: int) -> None:
    """Called before each source's row is read. Waiting for memory would take longer than the sums."""
    for ahead in range(index + _ROWS_AHEAD if index else 0, min(index + _ROWS_AHEAD + 1, sources.count)):
        fetch(rows, sources.entries[ahead].item)


@inline
def pull(model: Model, source: np.record) -> float:
    return max(0.0, liking(model.units, source.value) - _INDIFFERENCE)


@inline
def severity(model: Model, source: np.record, mean: float) -> float:
    """log10(I_pop) of URPA's Algorithm 1, line 6. It is 0 for all but the marks that line 4 penalises."""
    if not source.stamp & UNWANTED:
        return 0.0
    if source.stamp & NO_VALUE:
        return np.log10(2.0)
    return np.log10(1 + (mean - source.value) / (mean - model.units.low)) if source.value < mean else 0.0


@compiled
def any_stale(stale: Stale, sources: Sources) -> bool:
    """False only if the rows of all of the sources are current, or are another process's to compute."""
    found = sources.count > 0 and stale.noted_users.count > 0
    if stale.stale_rows:
        for source in listed(sources):
            found |= stale.rows[source.item].changes > 0
    return found
