"""Checked events, in the one form that Redis, its log and the model all take.

Every change is an absolute value with a date, and `dating.py` says which one wins. Besides:

- A user has three things on an item, each merged by itself: a rating, a mark, and whether they have seen it.
- A removal and an undo are kept as dated markers, so that a late, older event cannot bring anything back.
- An `unwanted` mark stands in for the rating unless the rating event, a removal too, is newer.
- Interactions add up. Two are the same if their user, item, kind and stated time are.
- A deletion beats each field of its item that it would beat as a new value of that field.
- A change stays under the id that it was sent with. `model/visitors.py` says whose it is after a merge.

Redis settles ties by `sent`, and logs the winner last. The model gives a tie to the change that comes last.
"""

import hashlib
from typing import Any

from msgspec import Struct

# The kinds of opinion. These numbers are stored. An `undo` event is an UNDO and an UNSEEN.
RATING, UNWANTED, LIKED, SEEN, UNDO, UNSEEN = range(6)
MARK_KINDS = {"unwanted": UNWANTED, "liked": LIKED, "seen": SEEN, "undo": UNDO}

# Every other field is an item's. An attribute is the field ATTRIBUTE + its name.
INTERESTS, MERGED_INTO = USER_FIELDS = ("interests", "merged_into")
DELETED, ATTRIBUTE = "deleted", "attributes."
# The value of a deletion, in place of True, that only tidies up after an item has expired. It stays expired.
EXPIRED = "expired"
END_OF_TIME = 2**52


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


class Interaction(Struct, array_like=True, gc=False):
    """Its stated time, and the time when it was sent, are so much later than its date."""

    time: int
    stated_later: int
    sent_later: int
    kind: str
    item_id: str


class Fact(Struct, array_like=True):
    """One field of an item or a user. Paths are sequences of levels, and times are RFC 3339 text."""

    subject_id: str
    field: str
    time: int
    value: Any
    sent: int = 0


class Erasure(Struct, array_like=True):
    """Drops an id's events that are dated later than `after` and up to `time`, now and when they arrive.

    `user_id` is None when only the stored hash is left, and so nothing remains to be removed.
    """

    user_hash: str
    time: int
    user_id: str | None = None
    after: int = -1


class Trim(Struct, array_like=True):
    """Drops an id's interactions that are no longer kept, and its doubles. Later arrivals are not affected.

    They are those of these kinds that are dated later than `after` and up to `time`, and sent by `sent_by`.
    """

    user_id: str
    kinds: list[str]
    after: int
    time: int
    sent_by: int = END_OF_TIME


class Changes(Struct, array_like=True):
    """Erasures and trims take effect before the rest. Interactions are by user."""

    opinions: Opinions
    facts: list[Fact] = []
    erasures: list[Erasure] = []
    trims: list[Trim] = []
    interactions: dict[str, list[Interaction]] = {}

    def event_count(self) -> int:
        """Of the opinions and interactions."""
        return len(self.opinions.times) + sum(map(len, self.interactions.values()))


def user_hash(user_id: str) -> str:
    """What is kept of an erased user's id. SHA-1, because Redis's Lua has no other hash."""
    return hashlib.sha1(user_id.encode(), usedforsecurity=False).hexdigest()
