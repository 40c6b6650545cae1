"""Which rows are out of date, and in what order they are recomputed.

Learning only notes whose history changed, and where. The notes become stale rows when rows are asked for,
so that many changes to one history cost one pass over it.
"""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np

from stream_app.model.compiler import compiled, inline, inner
from stream_app.model.lists import Lists, SlotSet, cells, empty, include, members, new_cell
from stream_app.model.native import Native, column, record
from stream_app.model.similarity import SHARDS
from stream_app.model.timelines import in_time_order, place_after, step_back

if TYPE_CHECKING:
    from stream_app.model.model import Model

NEVER = 2**63 - 1
WHOLE_HISTORY = 2**31


class _Notes(Lists):
    like: np.ndarray = column(record(time="i8", position="i8", item="i8"))


class Stale(Native):
    """One measure's stale rows. A change touches the rows of the items within `reach` of it in the history.

    With `uses_lengths` it also touches every row that could hold the changed item.
    """

    roles: int
    reach: int
    uses_lengths: int
    owned: np.ndarray = column("?")
    owns_any: int

    users: np.ndarray = column(record(since="i8", changes="i4", whole="?"))
    notes: _Notes
    noted_users: SlotSet
    resized_items: SlotSet
    noted_since: int

    rows: np.ndarray = column(record(since="i8", changes="i8"))
    stale_rows: int
    # The stale rows that the current round does not hold.
    waiting: SlotSet
    waiting_since: int

    def __init__(self, roles: int, reach: int, uses_lengths: bool = False) -> None:
        super().__init__(roles=roles, reach=reach, uses_lengths=uses_lengths, owned=np.zeros(SHARDS))
        self.notes = _Notes()
        self.noted_users, self.resized_items, self.waiting = SlotSet(), SlotSet(), SlotSet()
        self.noted_since = self.waiting_since = NEVER
        # The rest of the current round, and each row's oldest change as it stood when the round began.
        self._round = np.empty(0, np.int32)
        self._round_since = np.array([NEVER])

    def fit(self, users: int, items: int) -> None:
        if not self.owns_any:
            return
        self.reserve(users, "users")
        self.notes.reserve(users, "heads")
        self.noted_users.fit(users)
        self.reserve(items, "rows")
        self.resized_items.fit(items)
        self.waiting.fit(items)

    def own(self, model: "Model", shards: Collection[int]) -> None:
        self.owns_any = True
        self.fit(len(model.users.hashes), len(model.items.hashes))
        expand_notes(self, model)
        owned = np.isin(np.arange(SHARDS), list(shards))
        item_shards = model.items.hashes[: model.items.count] % SHARDS
        gained = np.flatnonzero((owned & ~self.owned)[item_shards])
        self.owned, self.owns_any = owned, bool(shards)
        mark_rows(self, model, gained.astype(np.int32))
        self.rows["changes"][np.flatnonzero(~owned[item_shards])] = 0
        self._next_round(np.flatnonzero(self.rows["changes"]).astype(np.int32))
        self.stale_rows = len(self._round)

    def count(self) -> int:
        return self.stale_rows + self.noted_users.count

    def oldest(self) -> int | None:
        if not self.count():
            return None
        return min(self.noted_since, self.waiting_since, int(self._round_since[0]))

    def take(self, model: "Model", limit: int) -> np.ndarray:
        """Up to `limit` stale rows, now counted as clean.

        Rows go in the order in which they turned stale, so none waits longer than one round of them all.
        Of those that did so together, the most changed go first.
        """
        expand_notes(self, model)
        taken = self._take_from_round(limit)
        if len(taken) < limit and self.waiting.count:
            self._next_round(self.waiting.slots[: self.waiting.count])
            taken = np.concatenate([taken, self._take_from_round(limit - len(taken))])
        return taken

    def _take_from_round(self, limit: int) -> np.ndarray:
        rows, self._round = self._round[:limit], self._round[limit:]
        self._round_since = self._round_since[len(rows) :]
        return rows[: take_stale(self, rows, len(rows))]

    def _next_round(self, rows: np.ndarray) -> None:
        self._round = rows[np.lexsort((-self.rows["changes"][rows], self.rows["since"][rows]))]
        self._round_since = np.append(self.rows["since"][self._round], NEVER)
        self.waiting.holds[self.waiting.slots[: self.waiting.count]] = False
        self.waiting.count, self.waiting_since = 0, NEVER


class StaleRows:
    """The stale rows of every measure, for the shards that this process computes."""

    def __init__(self, model: "Model", measures: Mapping[str, Stale]) -> None:
        self._model, self._measures = model, measures

    def own(self, shards: Collection[int]) -> None:
        """Gaining a shard makes all of its rows stale."""
        for stale in self._measures.values():
            stale.own(self._model, shards)

    def count(self, measure: str) -> int:
        """0 only when clean. Until rows are next computed, a changed history counts as one row."""
        return self._measures[measure].count()

    def oldest(self, measure: str) -> int | None:
        """The first log position whose change may be missing from a row."""
        return self._measures[measure].oldest()


@inline
def _mark(stale: Stale, model: "Model", item: int, position: int) -> None:
    row = stale.rows[item]
    if row.changes:
        row.changes += 1
        if position >= row.since:
            return
    elif stale.owned[model.items.hashes[item] & (SHARDS - 1)]:
        row.changes = 1
        stale.stale_rows += 1
        include(stale.waiting, item)
    else:
        return
    row.since = position
    stale.waiting_since = min(stale.waiting_since, position)


@inner
def _note_user(stale: Stale, user: int, position: int) -> np.record:
    if not stale.noted_users.holds[user]:
        stale.users[user].since = position
        include(stale.noted_users, user)
    stale.users[user].since = min(stale.users[user].since, position)
    stale.noted_since = min(stale.noted_since, position)
    return stale.users[user]


@inner
def note_change(stale: Stale, model: "Model", user: int, item: int, time: int) -> None:
    _mark(stale, model, item, model.position)
    if stale.uses_lengths:
        include(stale.resized_items, item)
    noted = _note_user(stale, user, model.position)
    noted.changes += 1
    window = min(model.histories.heads[user].length, model.histories.window)
    noted.whole = noted.whole or noted.changes * stale.reach >= window
    if not noted.whole:
        note = new_cell(stale.notes, user)
        note.time, note.position, note.item = time, model.position, item


@compiled
def expand_notes(stale: Stale, model: "Model") -> None:
    for item in members(stale.resized_items):
        for rater in cells(model.raters, item):
            if rater.stamp & stale.roles:
                _note_user(stale, rater.other, stale.noted_since).whole = True
    empty(stale.resized_items)
    for user in members(stale.noted_users):
        _expand_history(stale, model, user)
    empty(stale.noted_users)
    stale.noted_since = NEVER


@inner
def _expand_history(stale: Stale, model: "Model", user: int) -> None:
    noted, window = stale.users[user], model.histories.window
    history = in_time_order(model.histories, user)
    # Each change moves the window's edge by at most one place.
    if noted.whole:
        _mark_around(stale, model, history, len(history), window + noted.changes, 0, noted.since)
    else:
        for note in cells(stale.notes, user):
            place = place_after(model.histories, user, note.time, note.item)
            _mark_around(stale, model, history, place, stale.reach + 1, stale.reach, note.position)
        if len(history) + noted.changes > window:
            edge = step_back(history, len(history), stale.roles, window)
            inside = noted.changes + stale.reach
            _mark_around(stale, model, history, edge, noted.changes, inside, noted.since)
    noted.changes, noted.whole = 0, False
    stale.notes.heads[user].length = 0


@inner
def _mark_around(
    stale: Stale, model: "Model", history: np.ndarray, place: int, before: int, after: int, position: int
) -> None:
    for index in range(step_back(history, place, stale.roles, before), len(history)):
        if index >= place and after == 0:
            break
        if history[index].stamp & stale.roles:
            after -= index >= place
            _mark(stale, model, history[index].other, position)


@compiled
def mark_rows(stale: Stale, model: "Model", items: np.ndarray) -> None:
    for item in items:
        _mark(stale, model, item, model.position)


@compiled
def take_stale(stale: Stale, items: np.ndarray, count: int) -> int:
    """Move the stale ones of `count` items to the front, count them as clean, and say how many they are."""
    taken = 0
    for index in range(count):
        if stale.rows[items[index]].changes:
            stale.rows[items[index]].changes = 0
            items[taken] = items[index]
            taken += 1
    stale.stale_rows -= taken
    return taken
