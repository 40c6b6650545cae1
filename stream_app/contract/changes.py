"""Checked events, in the one form that Redis, its log and the model all take.

Every change is an absolute value with a date, and `dating.py` says which one wins. Besides:

- A user has three things on an item, each merged by itself: a rating, a mark, and whether they have seen it.
- A removal and an undo are kept as dated markers, so that a late, older event cannot bring anything back.
- An `unwanted` mark stands in for the rating unless the rating event, a removal too, is newer.

Redis settles ties by `sent`, and logs the winner last. The model gives a tie to the change that comes last.
"""

import hashlib
from math import nan
from typing import Any, Literal

from msgspec import UNSET, Struct

from stream_app.contract.dating import date_of, date_of_erasure
from stream_app.contract.messages import (
    Event,
    FeedbackEvent,
    ItemEvent,
    RatingEvent,
    UserEvent,
    category_paths,
    id_text,
)
from stream_app.contract.scale import Scale
from stream_app.errors import InvalidMessage

# The kinds of opinion. These numbers are stored. An `undo` event is an UNDO and an UNSEEN.
RATING, UNWANTED, LIKED, SEEN, UNDO, UNSEEN = range(6)
MARK_KINDS = {"unwanted": UNWANTED, "liked": LIKED, "seen": SEEN, "undo": UNDO}

Field = Literal["title", "categories", "available", "interests"]


class Opinions(Struct, array_like=True):
    """Ratings and marks, as columns. NaN is a removed rating, or a mark without a score."""

    user_ids: list[str] = []
    item_ids: list[str] = []
    times: list[int] = []
    kinds: list[int] = []
    values: list[float] = []
    sent: list[int] = []

    def append(self, user_id: str, item_id: str, time: int, kind: int, value: float, sent: int = 0) -> None:
        self.user_ids.append(user_id)
        self.item_ids.append(item_id)
        self.times.append(time)
        self.kinds.append(kind)
        self.values.append(value)
        self.sent.append(sent)


class Fact(Struct, array_like=True):
    """One field of an item or, for `interests`, of a user. Paths are sequences of levels."""

    subject_id: str
    field: Field
    time: int
    value: Any
    sent: int = 0


class Erasure(Struct, array_like=True):
    """`user_id` is None when only the stored hash is left, and so nothing remains to be removed."""

    user_hash: str
    time: int
    user_id: str | None = None


class Changes(Struct, array_like=True):
    opinions: Opinions
    facts: list[Fact] = []
    erasures: list[Erasure] = []


def user_hash(user_id: str) -> str:
    """What is kept of an erased user's id. SHA-1, because Redis's Lua has no other hash."""
    return hashlib.sha1(user_id.encode(), usedforsecurity=False).hexdigest()


class ChangeBuilder:
    """Checks events and gathers them into `changes`. An event that is refused adds nothing."""

    def __init__(self, scale: Scale) -> None:
        self.changes = Changes(Opinions())
        self.scale = scale

    def add(self, event: Event, sent: int, order: int | None = None) -> None:
        """`order` breaks ties in place of `sent`, where the caller can tell records apart more finely."""
        order = sent if order is None else order
        if isinstance(event, RatingEvent):
            value = nan if event.rating is None else self.scale.check(event.rating, "rating")
            self._add_opinion(event, sent, order, RATING, value)
        elif isinstance(event, FeedbackEvent):
            self._add_opinion(event, sent, order, MARK_KINDS[event.kind], self._score(event))
            if event.kind == "undo":
                self._add_opinion(event, sent, order, UNSEEN, nan)
        elif isinstance(event, UserEvent) and event.erase:
            user_id, time = id_text(event.user_id, "user_id"), date_of_erasure(event.timestamp, sent)
            self.changes.erasures.append(Erasure(user_hash(user_id), time, user_id))
        else:
            subject_id, values = _item_fields(event) if isinstance(event, ItemEvent) else _user_fields(event)
            time = date_of(event.timestamp, sent)
            self.changes.facts += [Fact(subject_id, name, time, value, order) for name, value in values]

    def _add_opinion(
        self, event: RatingEvent | FeedbackEvent, sent: int, order: int, kind: int, value: float
    ) -> None:
        user_id, item_id = id_text(event.user_id, "user_id"), id_text(event.item_id, "item_id")
        self.changes.opinions.append(user_id, item_id, date_of(event.timestamp, sent), kind, value, order)

    def _score(self, event: FeedbackEvent) -> float:
        if event.score is None:
            return nan
        if event.kind != "unwanted":
            raise InvalidMessage(f"score goes only with the kind unwanted, not {event.kind}")
        return self.scale.check(event.score, "score")


def _item_fields(event: ItemEvent) -> tuple[str, list[tuple[Field, Any]]]:
    item_id = id_text(event.item_id, "item_id")
    values: list[tuple[Field, Any]] = []
    if event.title is not UNSET:
        values.append(("title", event.title))
    if event.categories is not UNSET:
        values.append(("categories", category_paths(event.categories or [], "categories")))
    if event.available is not UNSET:
        values.append(("available", event.available))
    if not values:
        raise InvalidMessage("an item event needs title, categories or available")
    return item_id, values


def _user_fields(event: UserEvent) -> tuple[str, list[tuple[Field, Any]]]:
    if event.interests is UNSET:
        raise InvalidMessage('a user event needs interests or "erase": true')
    paths = category_paths(event.interests or [], "interests")
    return id_text(event.user_id, "user_id"), [("interests", paths)]
