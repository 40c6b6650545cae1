"""Which rows are out of date, and in what order they are recomputed.

Learning only notes its effects. The notes become stale rows when rows are asked for, so that many changes to
one history cost one pass over it.
"""

from array import array
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from stream_app.model.arrays import grown, record
from stream_app.model.compiling import compiled, helper, int64
from stream_app.model.merging import EFFECT
from stream_app.model.similarity import SHARDS
from stream_app.model.state import State
from stream_app.model.timelines import Timelines, place_after, step_back, time_of

WHOLE_HISTORY = 2**31
_MANY_NOTES, _MOST_NOTES = 10_000, 100_000
# `changes` is 0 for a clean row, and `since` is the log position of the first of them.
_ROW = record(since="i8", changes="i8", is_waiting="i8")
_USER = record(changes="i4", is_done="i4")


class _Queue(NamedTuple):
    """The arrays of a `Stale`, as the loop that marks rows takes them."""

    rows: np.ndarray
    waiting: np.ndarray
    counts: np.ndarray
    owned: np.ndarray
    item_hashes: np.ndarray


class Stale:
    """One measure's stale rows, in the shards that this process owns.

    A change to an entry with one of the `roles` touches the rows of the items within `reach` of it in the
    history. With `uses_lengths` it also touches every row that could hold the changed item.
    """

    def __init__(self, state: State, roles: int, reach: int, uses_lengths: bool = False) -> None:
        self._state, self._roles, self._reach, self._uses_lengths = state, roles, reach, uses_lengths
        self._owned, self._owns_any = np.zeros(SHARDS, np.bool_), False
        self._position = 0
        # The effects as bytes, and the log position of each, since these are the quickest to add to.
        self._notes, self._note_positions = bytearray(), array("q")
        self._rows = np.zeros(0, _ROW)
        self._all_counts = np.zeros(1, record(stale="i8", waiting="i8"))
        self._counts = self._all_counts[0]
        # Rows are taken in rounds. Those that turn stale during one wait for the next, oldest first.
        self._round = np.zeros(0, np.int64)
        self._waiting = np.zeros(0, np.int64)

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

    def count(self) -> int:
        return int(self._counts.stale) + min(len(self._note_positions), len(self._state.items.ids))

    def oldest(self) -> int | None:
        positions = self._note_positions[:1].tolist()
        if self._counts.stale:
            firsts = np.concatenate([self._round[:1], self._waiting[: self._counts.waiting][:1]])
            positions += self._rows["since"][firsts].tolist()
        return min(positions, default=None)

    def take(self, items: np.ndarray) -> np.ndarray:
        """Those of the items whose rows are stale. They now count as clean."""
        self._mark_noted()
        stale = _take_stale(self._rows, items) if self._counts.stale else items[:0]
        self._counts.stale -= len(stale)
        return stale

    def take_oldest(self, limit: int) -> np.ndarray:
        """Up to `limit` stale rows, now counted as clean. None waits longer than one round of them all."""
        self._mark_noted()
        due, self._round = self._round[:limit], self._round[limit:]
        if len(due) < limit and self._counts.waiting:
            self._start_round(self._waiting[: self._counts.waiting])
            return np.concatenate([self.take(due), self.take_oldest(limit - len(due))])
        return self.take(due)

    def _mark_shards(self, shards: np.ndarray, position: int) -> None:
        """Mark every row in these shards, and forget those in shards that are not owned."""
        items = self._state.items
        item_shards, rows = items.hashes[: len(items.ids)] % SHARDS, self._rows[: len(items.ids)]
        rows["since"][shards[item_shards] & (rows["changes"] == 0)] = position
        rows["changes"] = (rows["changes"] + shards[item_shards]) * self._owned[item_shards]
        self._start_round(np.flatnonzero(rows["changes"]))
        self._counts.stale = len(self._round)

    def _start_round(self, items: np.ndarray) -> None:
        """Of rows that turned stale together, the most changed go first."""
        self._round = items[np.lexsort((-self._rows["changes"][items], self._rows["since"][items]))]
        self._rows["is_waiting"][self._waiting[: self._counts.waiting]] = False
        self._counts.waiting = 0

    def _mark_noted(self) -> None:
        state = self._state
        self._rows = grown(self._rows, len(state.items.hashes))
        self._waiting = grown(self._waiting, len(state.items.hashes))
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
        users = state.scratch.zeros(len(state.users.hashes), _USER)
        stretches = _touched(
            state.by_user, users, notes, self._roles, self._reach, state.settings.max_history
        )
        queue = _Queue(self._rows, self._waiting, self._all_counts, self._owned, state.items.hashes)
        _mark(queue, state.histories.cells, self._roles, notes, positions, stretches)

    def _notes_for_raters(self, notes: np.ndarray) -> np.ndarray:
        """As if every rater of the noted items had just rated them again."""
        made = self._state.as_if_rated_again(np.unique(notes["item_slot"][notes["stamp"] & self._roles != 0]))
        return made[made["stamp"] & self._roles != 0]


class StaleRows:
    """The stale rows of every measure that workers share."""

    def __init__(self, measures: Mapping[str, Stale]) -> None:
        self._measures = measures

    def own(self, shards: Collection[int]) -> None:
        """Gaining a shard makes all of its rows stale."""
        for stale in self._measures.values():
            stale.own(shards)

    def count(self, measure: str) -> int:
        """0 only when clean. Until rows are next computed, each change counts as one row."""
        return self._measures[measure].count()

    def oldest(self, measure: str) -> int | None:
        """The first log position whose change may be missing from a row."""
        return self._measures[measure].oldest()


@compiled
def _touched(
    histories: Timelines, users: np.ndarray, notes: np.ndarray, roles: int, reach: int, window: int
) -> np.ndarray:
    """For each note, the start and end in `cells` of two stretches of history whose rows it touches.

    The first is around the changed entry. The second, for a user's first note only, is around the edge of
    the window, which each of their changes moves by at most one place.
    """
    cells, stretches = histories.cells, np.zeros((len(notes), 2, 2), np.int64)
    for note in notes:
        if note.stamp & roles:
            users[note.user_slot].changes += 1
    for index in range(len(notes)):
        note = notes[index]
        if not note.stamp & roles:
            continue
        user, head = users[note.user_slot], histories.heads[note.user_slot]
        changes, end = int64(user.changes), head.start + head.length
        touches_whole_window = changes * reach >= min(head.length, window)
        if not touches_whole_window:
            place = place_after(histories, int64(note.user_slot), time_of(note.stamp), int64(note.item_slot))
            stretches[index, 0, 0] = step_back(head, cells, place, roles, reach + 1)
            stretches[index, 0, 1] = _step_on(cells, place, end, roles, reach)
        if not user.is_done and (touches_whole_window or head.length + changes > window):
            edge = step_back(head, cells, end, roles, window)
            stretches[index, 1, 0] = step_back(head, cells, edge, roles, changes)
            inside = window if touches_whole_window else changes + reach
            stretches[index, 1, 1] = _step_on(cells, edge, end, roles, inside)
        user.is_done = 1
    for note in notes:
        users[note.user_slot].changes = users[note.user_slot].is_done = 0
    return stretches


@helper
def _step_on(cells: np.ndarray, place: int, end: int, roles: int, steps: int) -> int:
    while steps > 0 and place < end:
        steps -= cells[place].stamp & roles != 0
        place += 1
    return place


@compiled
def _mark(
    queue: _Queue,
    cells: np.ndarray,
    roles: int,
    notes: np.ndarray,
    positions: np.ndarray,
    stretches: np.ndarray,
) -> None:
    """Count a change for the row of each note's own item, and for the rows of its stretches."""

    counts = queue.counts[0]

    def mark(item: int, position: int) -> None:
        row = queue.rows[item]
        if row.changes:
            row.changes += 1
        elif queue.owned[queue.item_hashes[item] & (SHARDS - 1)]:
            row.changes, row.since = 1, position
            counts.stale += 1
            if not row.is_waiting:
                row.is_waiting, queue.waiting[counts.waiting] = 1, item
                counts.waiting += 1

    for index in range(len(notes)):
        if notes[index].stamp & roles:
            mark(notes[index].item_slot, positions[index])
        for stretch in range(2):
            for entry in cells[stretches[index, stretch, 0] : stretches[index, stretch, 1]]:
                if entry.stamp & roles:
                    mark(entry.other, positions[index])


@compiled
def _take_stale(rows: np.ndarray, items: np.ndarray) -> np.ndarray:
    stale, count = np.empty(len(items), np.int64), 0
    for item in items:
        if rows[item].changes:
            rows[item].changes, stale[count] = 0, item
            count += 1
    return stale[:count]
