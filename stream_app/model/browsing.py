"""Looking things up in a model, for people rather than for lists."""

from collections.abc import Iterable
from itertools import chain, islice
from typing import TYPE_CHECKING

from msgspec import Struct

from stream_app.changes import MARK_KINDS, RATING, UNDO, UNWANTED
from stream_app.model.timelines import RATED, ROLE, kind_of, time_of

if TYPE_CHECKING:
    from stream_app.model.model import Model

_MARK_NAMES = {kind: name for name, kind in MARK_KINDS.items()}


class HistoryEntry(Struct):
    """What a user's rating and mark on an item come to. `time` is in microseconds."""

    item_id: str
    title: str | None
    rating: float | None
    mark: str | None
    time: int


class ItemEntry(Struct):
    item_id: str
    title: str | None
    categories: list[str]


def history(model: "Model", user_id: str, limit: int) -> list[HistoryEntry]:
    """A user's ratings and marks that are in force, newest first."""
    if user_id not in model.users.slots:
        return []
    entries = model.histories.read(model.users.slots[user_id])
    kinds = kind_of.py_func(entries["stamp"])
    standing = (entries["stamp"] & ROLE != 0) | ((kinds != RATING) & (kinds != UNWANTED) & (kinds != UNDO))
    entries = entries[standing]
    newest: dict[int, HistoryEntry] = {}
    for stamp, item, value in entries[entries["stamp"].argsort()[::-1]].tolist():
        if item not in newest and len(newest) < limit:
            time = time_of.py_func(stamp)
            newest[item] = HistoryEntry(model.items.ids[item], model.items.titles[item], None, None, time)
        if item in newest and stamp & RATED:
            newest[item].rating = value / model.units.per_point
        elif item in newest:
            newest[item].mark = _MARK_NAMES[kind_of.py_func(stamp)]
    return list(newest.values())


def newest_time(model: "Model", user_id: str) -> int:
    """The time of the newest thing that is held about a user, or 0."""
    if (user := model.users.slots.get(user_id)) is None:
        return 0
    stamp = int(model.histories.read(user)["stamp"].max(initial=0))
    return max(time_of.py_func(stamp), model.users.interests.get(user, (0,))[0])


def interests(model: "Model", user_id: str) -> list[str]:
    return [" > ".join(path) for path in model.users.interests_of(model.users.slots.get(user_id, -1))]


def find_users(model: "Model", text: str, limit: int) -> list[str]:
    """The users whose id holds the text, an exact match first."""
    folded = text.casefold()
    matches = (user_id for user_id in model.users.slots if folded in user_id.casefold())
    return _exact_first(text, text in model.users.slots, matches, limit)


def find_items(model: "Model", text: str, limit: int) -> list[ItemEntry]:
    """The known items whose id or title holds the text: an exact id first, and then by popularity."""
    items, folded = model.items, text.casefold()
    known = items.known_slots()
    matches = (
        items.ids[slot]
        for slot in known[(-items.sums["popularity"][known]).argsort(kind="stable")].tolist()
        if folded in items.ids[slot].casefold() or folded in (items.titles[slot] or "").casefold()
    )
    found = []
    for item_id in _exact_first(text, items.slots.get(text, -1) in known, matches, limit):
        slot = items.slots[item_id]
        paths = items.shelves.paths[items.shelves.of_item[slot]]
        found.append(ItemEntry(item_id, items.titles[slot], [" > ".join(path) for path in paths]))
    return found


def top_categories(model: "Model", limit: int) -> list[str]:
    """The categories with the most items under them."""
    return model.items.shelves.top_categories(limit)


def _exact_first(text: str, is_exact: bool, matches: Iterable[str], limit: int) -> list[str]:
    return list(islice(chain([text] * is_exact, (each for each in matches if each != text)), limit))
