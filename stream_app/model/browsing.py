"""Looking things up in a model, for people rather than for lists."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from stream_app.contract.changes import LIKED, MARK_KINDS, SEEN, UNDO, UNSEEN, UNWANTED
from stream_app.model.interactions import number_in
from stream_app.model.state import State
from stream_app.model.timelines import ANY_ROLE, IS_ENGAGED, IS_RATED, kind_of, time_of

_SLICE = 1000
_MARK_NAMES = {kind: name for name, kind in MARK_KINDS.items()}


class HistoryEntry(Struct):
    """What a user's rating, mark and interactions with an item come to. `time` is in microseconds."""

    item_id: str
    title: str | None
    rating: float | None
    mark: str | None
    time: int
    # The kind of the newest, unless a rating or a mark outranks them.
    interaction: str | None = None


class ItemEntry(Struct):
    item_id: str
    title: str | None
    categories: list[str]


def history(state: State, user_id: str, limit: int) -> list[HistoryEntry]:
    """A user's ratings, marks and interactions that are in force, newest first."""
    if user_id not in state.users.slots:
        return []
    entries = state.histories.of(state.users.slots[user_id])
    entries = entries[entries["stamp"].argsort()[::-1]]
    # A mark of the user's own and one that a merge gave them may both be held. The newer counts.
    kinds = kind_of(entries["stamp"])
    parts = np.select([np.isin(kinds, (SEEN, UNSEEN)), np.isin(kinds, (UNWANTED, LIKED, UNDO))], [1, 2])
    is_shown = entries["stamp"] & ANY_ROLE != 0
    newest_of_part = np.unique(entries["other"] * np.int64(3) + parts, return_index=True)[1]
    is_shown[newest_of_part] |= np.isin(kinds[newest_of_part], (LIKED, SEEN))
    newest: dict[int, HistoryEntry] = {}
    for stamp, item, value in entries[is_shown][["stamp", "other", "value"]].tolist():
        if item not in newest and len(newest) < limit:
            title = state.catalogue.titles[item]
            newest[item] = HistoryEntry(state.items.ids[item], title, None, None, time_of(stamp))
        if item in newest and stamp & IS_RATED:
            newest[item].rating = value / state.units.per_point
        elif item in newest and stamp & IS_ENGAGED:
            newest[item].interaction = state.kinds.names[number_in(value)]
        elif item in newest and newest[item].mark in (None, "seen"):
            newest[item].mark = _MARK_NAMES[kind_of(stamp)]
    return list(newest.values())


def interests(state: State, user_id: str) -> list[str]:
    return [" > ".join(path) for path in state.users.interests_of(state.users.slots.get(user_id, -1))]


def scan_users(state: State, text: str) -> Iterator[list[str]]:
    """The users whose id holds the text, an exact match first.

    They come in slices of bounded work, some of them empty. The model may change between slices.
    """
    ids, folded = state.users.ids, text.casefold()
    if text in state.users.slots:
        yield [text]
    for start in range(0, len(ids), _SLICE):
        yield [
            each
            for each in ids[start : start + _SLICE]
            if each and each != text and folded in each.casefold()
        ]


def scan_items(state: State, text: str) -> Iterator[list[ItemEntry]]:
    """The known items whose id or title holds the text, in slices: an exact id, then by popularity."""
    items, folded, known = state.items, text.casefold(), state.items.known_slots()
    exact, titles = items.slots.get(text, -1), state.catalogue.titles
    if exact in known:
        yield [_item_entry(state, exact)]
    by_popularity = known[(-items.sums["popularity"][known]).argsort()]
    for start in range(0, len(known), _SLICE):
        yield [
            _item_entry(state, slot)
            for slot in by_popularity[start : start + _SLICE].tolist()
            if slot != exact and folded in f"{items.ids[slot]}\n{titles[slot] or ''}".casefold()
        ]


def top_categories(state: State, limit: int) -> list[str]:
    """The categories with the most items under them."""
    concepts = state.catalogue.concepts
    sizes = concepts.postings.heads["length"]
    largest = np.argsort(-sizes, kind="stable")[:limit].tolist()
    return [" > ".join(concepts.terms[node]) for node in largest if sizes[node]]


def _item_entry(state: State, slot: int) -> ItemEntry:
    categories = [" > ".join(path) for path in state.catalogue.categories[slot]]
    return ItemEntry(state.items.ids[slot], state.catalogue.titles[slot], categories)
