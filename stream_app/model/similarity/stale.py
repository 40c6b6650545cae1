"""Which rows are out of date, and in what order they are recomputed.

Learning only notes its effects. The notes become stale rows when rows are asked for, so that many changes to
one history cost one pass over it.
"""

from array import array
from collections.abc import Collection, Mapping

import numpy as np

from stream_app.model.arrays import grown
from stream_app.model.compiling import compiled
from stream_app.model.merging import EFFECT
from stream_app.model.similarity import SHARDS
from stream_app.model.similarity.touching import COUNTS, ROW, USER, Queues, Reach, mark, touched
from stream_app.model.state import State

_MANY_NOTES, _MOST_NOTES = 10_000, 100_000
_TRACE = 1e-9
_NONE = np.zeros(0, np.int64)


class Stale:
    """One measure's stale rows, in the shards that this process owns.

    With `uses_lengths`, a change also touches every row that could hold the changed item.
    """

    def __init__(self, state: State, reach: Reach, uses_lengths: bool = False) -> None:
        self._state, self._reach, self._uses_lengths = state, reach, uses_lengths
        self._owned, self._owns_any = np.zeros(SHARDS, np.bool_), False
        self._position, self._hurried_until = 0, -1
        # The effects as bytes, and the log position of each, since these are the quickest to add to.
        self._notes, self._note_positions = bytearray(), array("q")
        self._rows, self._waiting, self._large = np.zeros(0, ROW), _NONE, _NONE
        self._all_counts = np.zeros(1, COUNTS)
        self._counts = self._all_counts[0]
        # Rows are taken in rounds. Those that turn stale during one wait for the next, oldest first.
        self._round = self._round_since = _NONE

    def note(self, effects: list[np.ndarray], position: int) -> None:
        self._position = position
        if self._owns_any:
            for some in effects:
                self._notes += some.tobytes()
                self._note_positions += array("q", [position]) * len(some)
            if len(self._note_positions) > _MOST_NOTES:
                self._mark_noted()

    def own(self, shards: Collection[int]) -> None:
        self._mark_noted()
        owned = np.isin(np.arange(SHARDS), list(shards))
        gained, self._owned, self._owns_any = owned & ~self._owned, owned, bool(shards)
        self._mark_shards(gained, self._position)

    def hurry(self) -> None:
        """No change so far is to be left to add up, however small."""
        self._hurried_until = self._position

    @property
    def is_hurried(self) -> bool:
        return (oldest := self.oldest()) is not None and oldest <= self._hurried_until

    def count(self) -> int:
        """0 only when clean. Until rows are next taken, each change counts as one row."""
        return int(self._counts.stale) + min(len(self._note_positions), len(self._state.items.ids))

    def oldest(self) -> int | None:
        """The first log position whose change may be missing from a row."""
        waiting = self._rows["waiting_since"][self._waiting[: self._counts.waiting][:1]]
        return min(
            [*self._note_positions[:1], *self._round_since[:1].tolist(), *waiting.tolist()], default=None
        )

    def oldest_large(self) -> int | None:
        """The same, of the changes that may be large for their rows."""
        large = self._rows["large_since"][self._large[: self._counts.large][:1]]
        return min([*self._note_positions[:1], *large.tolist()], default=None)

    def take(self, items: np.ndarray) -> np.ndarray:
        """Those of the items whose rows are stale. They now count as clean."""
        self._mark_noted()
        if not self._counts.stale:
            return _NONE
        stale = _take_stale(self._rows, items)
        self._counts.stale -= len(stale)
        if not self._counts.stale:
            self._start_round(_NONE, _NONE)
            self._leave_large(self._counts.large)
        return stale

    def take_due(self, limit: int, small: int) -> np.ndarray:
        """Up to `limit` stale rows: those that have drifted far, and then up to `small` of the oldest."""
        self._mark_noted()
        large = self._leave_large(limit)
        taken = [self.take(large[self._rows["drift"][large] >= self._reach.large_drift])]
        wanted = min(small, limit - len(taken[0]))
        while wanted and self._counts.stale:
            if not len(self._round):
                waiting = self._waiting[: self._counts.waiting]
                self._start_round(waiting, self._rows["waiting_since"][waiting])
            due, self._round = self._round[:wanted], self._round[wanted:]
            self._round_since = self._round_since[wanted:]
            taken.append(self.take(due))
            wanted -= len(taken[-1])
        return np.concatenate(taken)

    def _leave_large(self, limit: int) -> np.ndarray:
        queue = self._large[: self._counts.large].copy()
        left, staying = queue[:limit], queue[limit:]
        self._large[: len(staying)], self._counts.large = staying, len(staying)
        self._rows["is_large"][left] = False
        return left

    def _mark_shards(self, shards: np.ndarray, position: int) -> None:
        """Mark every row in these shards, and forget those in shards that are not owned."""
        items, oldest = self._state.items, self.oldest()
        item_shards, rows = items.hashes[: len(items.ids)] % SHARDS, self._rows[: len(items.ids)]
        rows["drift"] = np.maximum(rows["drift"], _TRACE * shards[item_shards]) * self._owned[item_shards]
        stale = np.flatnonzero(rows["drift"])
        self._start_round(stale, np.full(len(stale), position if oldest is None else oldest))
        self._counts.stale = len(stale)
        if not len(stale):
            self._leave_large(self._counts.large)
        if shards.any():
            self.hurry()  # Nothing says how far these rows have drifted.

    def _start_round(self, items: np.ndarray, since: np.ndarray) -> None:
        self._round, self._round_since = items.copy(), since
        self._rows["is_waiting"][self._waiting[: self._counts.waiting]] = False
        self._counts.waiting = 0

    def _mark_noted(self) -> None:
        state, slots = self._state, len(self._state.items.hashes)
        self._rows, self._waiting = grown(self._rows, slots), grown(self._waiting, slots)
        self._large = grown(self._large, slots)
        if not self._note_positions:
            return
        notes, positions = np.frombuffer(self._notes, EFFECT), np.array(self._note_positions)
        self._notes, self._note_positions = bytearray(), array("q")
        if len(notes) > max(_MANY_NOTES, 4 * len(state.items.ids)):
            # So many changes leave hardly a row as it was.
            return self._mark_shards(self._owned, int(positions[0]))
        if self._uses_lengths:
            notes = np.concatenate([self._notes_for_raters(notes), notes], dtype=EFFECT)
            positions = np.concatenate([np.full(len(notes) - len(positions), positions[0]), positions])
        users = state.scratch.zeros(len(state.users.hashes), USER)
        stretches = touched(state.by_user, users, notes, self._reach, state.settings.max_history)
        queues = Queues(self._rows, self._waiting, self._large, self._all_counts)
        mark(queues, self._owned, state.by_user, state.items.sums, self._reach, notes, positions, stretches)

    def _notes_for_raters(self, notes: np.ndarray) -> np.ndarray:
        """As if every rater of the noted items had just rated them again."""
        roles = self._reach.roles
        made = self._state.as_if_rated_again(np.unique(notes["item_slot"][notes["stamp"] & roles != 0]))
        return made[made["stamp"] & roles != 0]


class StaleRows:
    """The stale rows of every measure that workers share."""

    def __init__(self, measures: Mapping[str, Stale]) -> None:
        self.of = measures

    def own(self, shards: Collection[int]) -> None:
        """Gaining a shard makes all of its rows stale."""
        for stale in self.of.values():
            stale.own(shards)

    def hurry(self) -> None:
        for stale in self.of.values():
            stale.hurry()

    def count(self, measure: str) -> int:
        return self.of[measure].count()


@compiled
def _take_stale(rows: np.ndarray, items: np.ndarray) -> np.ndarray:
    stale, count = np.empty(len(items), np.int64), 0
    for item in items:
        if rows[item].drift:
            rows[item].drift, stale[count] = 0, item
            count += 1
    return stale[:count]
