"""The methods that `Client`, `BlockingClient` and `Recommender` share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Generic, TypeVar

from msgspec import UNSET, UnsetType

from stream_app.contract.attributes import Value
from stream_app.contract.kinds import VIEW
from stream_app.contract.messages import (
    Event,
    FeedbackEvent,
    FeedbackKind,
    InteractionEvent,
    ItemEvent,
    RatingEvent,
    UserEvent,
    build,
)

Done = TypeVar("Done")
Answer = TypeVar("Answer")
When = datetime | str | float | None
PathList = Sequence[str | Sequence[str]]


class Verbs(ABC, Generic[Done, Answer]):
    """Bad arguments raise `InvalidMessage`. An event without a `timestamp` is dated when sent.

    `list_id` is that of the reply in which the user found the item.
    """

    @abstractmethod
    def _send(self, event: Event) -> Done: ...

    @abstractmethod
    def recommend(self, user_id: str | int | None = None, **fields: Any) -> Answer:
        """A list for a user or, without one, for a visitor. The fields are those of a `Query`."""

    def rate(
        self,
        user_id: str | int,
        item_id: str | int,
        rating: float | None,
        *,
        timestamp: When = None,
        list_id: str | None = None,
    ) -> Done:
        """Rate an item, replacing any earlier rating. None removes the rating."""
        return self._emit(
            RatingEvent, timestamp, user_id=user_id, item_id=item_id, rating=rating, list_id=list_id
        )

    def feedback(
        self,
        user_id: str | int,
        item_id: str | int,
        kind: FeedbackKind = "unwanted",
        *,
        score: float | None = None,
        timestamp: When = None,
        list_id: str | None = None,
    ) -> Done:
        """Mark an item `unwanted`, `liked` or `seen`, or `undo` the mark."""
        return self._emit(
            FeedbackEvent,
            timestamp,
            user_id=user_id,
            item_id=item_id,
            kind=kind,
            score=score,
            list_id=list_id,
        )

    def interact(
        self,
        user_id: str | int,
        item_id: str | int,
        kind: str = VIEW,
        *,
        timestamp: When = None,
        list_id: str | None = None,
    ) -> Done:
        """Note a view, a purchase or another kind of interaction."""
        return self._emit(
            InteractionEvent, timestamp, user_id=user_id, item_id=item_id, kind=kind, list_id=list_id
        )

    def describe_item(
        self,
        item_id: str | int,
        title: str | UnsetType | None = UNSET,
        categories: PathList | UnsetType | None = UNSET,
        available: bool | UnsetType = UNSET,
        *,
        attributes: Mapping[str, Value | None] | UnsetType = UNSET,
        group: str | int | UnsetType | None = UNSET,
        published_at: When | UnsetType = UNSET,
        expires_at: When | UnsetType = UNSET,
        deleted: bool = False,
        timestamp: When = None,
    ) -> Done:
        """Set some of an item's fields and attributes; the others keep their values."""
        fields: dict[str, Any] = {
            "title": title,
            "categories": categories,
            "available": available,
            "attributes": attributes,
        }
        fields |= {"group": group, "published_at": published_at, "expires_at": expires_at, "deleted": deleted}
        given = {name: value for name, value in fields.items() if value is not UNSET}
        return self._emit(ItemEvent, timestamp, item_id=item_id, **given)

    def delete_item(self, item_id: str | int, *, timestamp: When = None) -> Done:
        """Drop an item's description. It is in no list until it is described again."""
        return self.describe_item(item_id, deleted=True, timestamp=timestamp)

    def merge(self, user_id: str | int, visitor_id: str | int, *, timestamp: When = None) -> Done:
        """Give a user all that a visitor did up to now. What that id does afterwards stays its own."""
        return self._emit(UserEvent, timestamp, user_id=user_id, merge_from=visitor_id)

    def describe_user(self, user_id: str | int, interests: PathList, *, timestamp: When = None) -> Done:
        """Replace a user's stated interests."""
        return self._emit(UserEvent, timestamp, user_id=user_id, interests=interests)

    def erase(self, user_id: str | int, *, timestamp: When = None) -> Done:
        """Remove all that is held about a user. It is dated when sent, whatever its `timestamp`."""
        return self._emit(UserEvent, timestamp, user_id=user_id, erase=True)

    def _emit(self, event_type: type[Event], timestamp: When, **fields: Any) -> Done:
        return self._send(build({**fields, "timestamp": timestamp}, event_type))
