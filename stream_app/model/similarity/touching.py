"""Which rows a change touches, and about how far it moves each.

A rating is one rater more in its item's row, and as much again shared among the rows of the items around it
in the history. A row's drift is what it has been given, as a share of the weight of the raters that it has.
"""

from typing import NamedTuple

import numpy as np

from stream_app.model.arrays import record
from stream_app.model.compiling import compiled, helper, int64
from stream_app.model.similarity import SHARDS
from stream_app.model.timelines import SCORES, Timelines, place_after, step_back, time_of

WHOLE_HISTORY = 2**31
# `drift` is 0 for a clean row. The log positions are those at which it joined each queue that it is in.
ROW = record(waiting_since="i8", large_since="i8", drift="f8", is_waiting="i4", is_large="i4")
COUNTS = record(stale="i8", waiting="i8", large="i8")
USER = record(changes="i4", is_done="i4")
_STRETCH = record(start="i8", end="i8", changes="i8")


class Reach(NamedTuple):
    """A change to an entry with one of the `roles` touches the rows of those within `places` of it.

    From `large_drift` a row is due. A rater with r newer ones weighs 1 / sqrt(1 + r / fresh_raters).
    """

    roles: int
    places: int
    large_drift: float
    fresh_raters: float = np.inf


class Queues(NamedTuple):
    """Every stale row is `waiting` or in the round before. Those that have drifted far are `large` too."""

    rows: np.ndarray
    waiting: np.ndarray
    large: np.ndarray
    counts: np.ndarray


@compiled
def touched(
    histories: Timelines, users: np.ndarray, notes: np.ndarray, reach: Reach, window: int
) -> np.ndarray:
    """For each note, two stretches of the histories' cells whose rows it touches.

    The first is around the changed entry. The second, for a user's first note only, is around the edge of
    the window, which each of their changes moves by at most one place.
    """
    cells, stretches = histories.cells, np.zeros((len(notes), 2), _STRETCH)
    roles, places = reach.roles, reach.places
    for note in notes:
        if note.stamp & roles:
            users[note.user_slot].changes += 1
    for index in range(len(notes)):
        note, around, at_edge = notes[index], stretches[index, 0], stretches[index, 1]
        if not note.stamp & roles:
            continue
        user, head = users[note.user_slot], histories.heads[note.user_slot]
        changes, end = int64(user.changes), head.start + head.length
        touches_whole_window = changes * places >= min(head.length, window)
        if not touches_whole_window:
            place = place_after(histories, int64(note.user_slot), time_of(note.stamp), int64(note.item_slot))
            around.start = step_back(head, cells, place, roles, places + 1)
            around.end, around.changes = _step_on(cells, place, end, roles, places), 1
        if not user.is_done and (touches_whole_window or head.length + changes > window):
            edge = step_back(head, cells, end, roles, window)
            inside = window if touches_whole_window else changes + places
            at_edge.start = step_back(head, cells, edge, roles, changes)
            at_edge.end, at_edge.changes = _step_on(cells, edge, end, roles, inside), changes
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
def mark(
    queues: Queues,
    owned: np.ndarray,
    histories: Timelines,
    item_sums: np.ndarray,
    reach: Reach,
    notes: np.ndarray,
    positions: np.ndarray,
    stretches: np.ndarray,
) -> None:
    """Add to the drift of each note's own item and of those in its stretches, if their shards are owned."""
    counts, roles = queues.counts[0], reach.roles

    def move(item: int, by: float, position: int) -> None:
        row = queues.rows[item]
        if row.drift >= reach.large_drift:
            return
        if not row.drift:
            if not owned[histories.other_hashes[item] & (SHARDS - 1)]:
                return
            counts.stale += 1
            if not row.is_waiting:
                row.is_waiting, row.waiting_since, queues.waiting[counts.waiting] = 1, position, item
                counts.waiting += 1
        raters = max(1, item_sums[item].scores if roles == SCORES else item_sums[item].tastes)
        row.drift += by * (1 + np.sqrt(1 + raters / reach.fresh_raters)) / (2 * raters)
        if row.drift >= reach.large_drift and not row.is_large:
            row.is_large, row.large_since, queues.large[counts.large] = 1, position, item
            counts.large += 1

    for index in range(len(notes)):
        if notes[index].stamp & roles:
            move(notes[index].item_slot, 1.0, positions[index])
        for stretch in stretches[index]:
            entries, sharers = histories.cells[stretch.start : stretch.end], 0
            for entry in entries:
                sharers += entry.stamp & roles != 0
            for entry in entries:
                if entry.stamp & roles:
                    move(entry.other, stretch.changes / sharers, positions[index])
