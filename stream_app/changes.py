"""Checked events, in the one form that Redis, its log and the model all take.

Times are whole microseconds since 1970. Every change is an absolute value with a time, and the merge rule
is the same everywhere:

- For each rating, mark and field, the newest time wins, and on a tie the later record.
- A removal and an undo are kept as dated markers, so that a late, older event cannot bring anything back.
- An `unwanted` mark stands in for the rating unless the rating event, a removal too, is strictly newer.
- An erasure drops all of the user's changes that are dated at or before it, whenever they arrive.
"""

import hashlib
import time
from datetime import UTC, datetime, timedelta
from math import nan
from typing import Any, Literal

from msgspec import UNSET, Struct

from stream_app.errors import InvalidMessage
from stream_app.messages import (
    MAX_SECONDS_AHEAD,
    Event,
    FeedbackEvent,
    ItemEvent,
    RatingEvent,
    UserEvent,
    category_paths,
    id_text,
)
from stream_app.scale import Scale

# The kinds of opinion. These numbers are stored.
RATING, UNWANTED, LIKED, SEEN, UNDO = range(5)
MARK_KINDS = {"unwanted": UNWANTED, "liked": LIKED, "seen": SEEN, "undo": UNDO}

SECOND = 1_000_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# As seconds this is the year 5138, and as milliseconds 1973.
_MILLISECONDS_FROM = 1e11


class Opinions(Struct, array_like=True):
    """Ratings and marks, as columns. NaN is a removed rating, or a mark without a score."""

    user_ids: list[str] = []
    item_ids: list[str] = []
    times: list[int] = []
    kinds: list[int] = []
    values: list[float] = []

    def append(self, user_id: str, item_id: str, time: int, kind: int, value: float) -> None:
        self.user_ids.append(user_id)
        self.item_ids.append(item_id)
        self.times.append(time)
        self.kinds.append(kind)
        self.values.append(value)


class Fact(Struct, array_like=True):
    """One field of an item or, for `interests`, of a user. Paths are sequences of levels."""

    subject_id: str
    field: Literal["title", "categories", "available", "interests"]
    time: int
    value: Any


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


def now() -> int:
    return time.time_ns() // 1000


class RisingClock:
    """Never gives a time twice, so that events take effect in the order they were made, across topics too.

    Kafka dates a record to the millisecond, which is too coarse for that.
    """

    def __init__(self) -> None:
        self._last = 0

    def now(self) -> int:
        self._last = max(now(), self._last + 1)
        return self._last


event_clock = RisingClock()


def microseconds(timestamp: float | str) -> int:
    """Read an event's `timestamp`."""
    try:
        if not isinstance(timestamp, str):
            return round(timestamp * (SECOND if timestamp < _MILLISECONDS_FROM else 1000))
        moment = datetime.fromisoformat(timestamp.upper())
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1)
    except (ValueError, OverflowError):
        raise InvalidMessage(
            f"timestamp {timestamp!r:.50} is neither RFC 3339 text nor Unix seconds or milliseconds"
        ) from None


def rfc3339(time: int) -> str:
    return (EPOCH + timedelta(microseconds=time)).isoformat().replace("+00:00", "Z")


class ChangeBuilder:
    """Checks events and gathers them into `changes`. An event that is refused adds nothing."""

    def __init__(self, scale: Scale) -> None:
        self.changes = Changes(Opinions())
        self.scale = scale
        # When each change was sent, in milliseconds: between partitions, this says which record is the later.
        self.opinions_sent: list[int] = []
        self.facts_sent: list[int] = []
        self._latest_time = now() + MAX_SECONDS_AHEAD * SECOND

    def add(self, event: Event, sent: int) -> None:
        """`sent` is the time of the event's record, which also dates an event without a timestamp."""
        time = sent if event.timestamp is None else microseconds(event.timestamp)
        if not 0 <= time <= self._latest_time:
            cause = "before 1970" if time < 0 else "more than 10 minutes ahead of the clock"
            raise InvalidMessage(f"timestamp {event.timestamp or time / SECOND!r:.50} is {cause}")
        if isinstance(event, RatingEvent):
            value = nan if event.rating is None else self.scale.check(event.rating, "rating")
            self._add_opinion(event, time, sent, RATING, value)
        elif isinstance(event, FeedbackEvent):
            self._add_opinion(event, time, sent, MARK_KINDS[event.kind], self._score(event))
        elif isinstance(event, UserEvent) and event.erase:
            user_id = id_text(event.user_id, "user_id")
            self.changes.erasures.append(Erasure(user_hash(user_id), time, user_id))
        else:
            facts = _item_facts(event, time) if isinstance(event, ItemEvent) else _user_facts(event, time)
            self.changes.facts += facts
            self.facts_sent += [sent // 1000] * len(facts)

    def _add_opinion(
        self, event: RatingEvent | FeedbackEvent, time: int, sent: int, kind: int, value: float
    ) -> None:
        user_id, item_id = id_text(event.user_id, "user_id"), id_text(event.item_id, "item_id")
        self.changes.opinions.append(user_id, item_id, time, kind, value)
        self.opinions_sent.append(sent // 1000)

    def _score(self, event: FeedbackEvent) -> float:
        if event.score is None:
            return nan
        if event.kind != "unwanted":
            raise InvalidMessage(f"score goes only with the kind unwanted, not {event.kind}")
        return self.scale.check(event.score, "score")


def _item_facts(event: ItemEvent, time: int) -> list[Fact]:
    item_id = id_text(event.item_id, "item_id")
    facts = []
    if event.title is not UNSET:
        facts.append(Fact(item_id, "title", time, event.title))
    if event.categories is not UNSET:
        facts.append(Fact(item_id, "categories", time, category_paths(event.categories or [], "categories")))
    if event.available is not UNSET:
        facts.append(Fact(item_id, "available", time, event.available))
    if not facts:
        raise InvalidMessage("an item event needs title, categories or available")
    return facts


def _user_facts(event: UserEvent, time: int) -> list[Fact]:
    if event.interests is UNSET:
        raise InvalidMessage('a user event needs interests or "erase": true')
    paths = category_paths(event.interests or [], "interests")
    return [Fact(id_text(event.user_id, "user_id"), "interests", time, paths)]
