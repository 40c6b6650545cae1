"""Checking events, and turning them into changes."""

from collections.abc import Collection
from math import nan
from typing import Any

from msgspec import UNSET

from stream_app.contract import kinds
from stream_app.contract.attributes import admit_attributes
from stream_app.contract.changes import (
    ATTRIBUTE,
    DELETED,
    INTERESTS,
    MARK_KINDS,
    MERGED_INTO,
    RATING,
    UNSEEN,
    Changes,
    Erasure,
    Fact,
    Interaction,
    Opinions,
    user_hash,
)
from stream_app.contract.dating import (
    date_of,
    date_of_erasure,
    date_of_stated,
    end_of_tick,
    last_moment,
    microseconds,
    rfc3339,
)
from stream_app.contract.list_ids import RATED, Credit, digest, origin_of
from stream_app.contract.messages import (
    MAX_CATEGORIES,
    Event,
    FeedbackEvent,
    InteractionEvent,
    ItemEvent,
    RatingEvent,
    UserEvent,
    category_paths,
    id_text,
    item_paths,
)
from stream_app.contract.scale import Scale
from stream_app.errors import InvalidMessage

ITEM_FIELDS = ("title", "categories", "available", "attributes", "group", "published_at", "expires_at")


class ChangeBuilder:
    """Checks events and gathers them into `changes` and `credits`. An event that is refused adds nothing.

    Without `known_kinds`, as in a client, any kind of interaction passes. `attribute_names` are those that
    the catalogue has already, and new ones are added to them.
    """

    def __init__(
        self,
        scale: Scale,
        known_kinds: Collection[str] | None = None,
        attribute_names: set[str] | None = None,
        most_categories: int = MAX_CATEGORIES,
    ) -> None:
        self.changes = Changes(Opinions())
        self.credits: list[Credit] = []
        self.scale, self._known_kinds, self._most_categories = scale, known_kinds, most_categories
        self._attribute_names = set() if attribute_names is None else attribute_names

    def add(self, event: Event, sent: int, order: int | None = None) -> None:
        """`order` breaks ties in place of `sent`, where the caller can tell records apart more finely."""
        order = sent if order is None else order
        if isinstance(event, RatingEvent):
            value = nan if event.rating is None else self.scale.check(event.rating, "rating")
            self._add_opinion(event, sent, order, RATING, value)
            if event.list_id is not None and event.rating is not None:
                self._credit(event, RATED, sent)
        elif isinstance(event, InteractionEvent):
            self._add_interaction(event, sent)
            if event.list_id is not None:
                self._credit(event, event.kind, sent)
        elif isinstance(event, FeedbackEvent):
            self._add_opinion(event, sent, order, MARK_KINDS[event.kind], self._score(event))
            if event.kind == "undo":
                self._add_opinion(event, sent, order, UNSEEN, nan)
            elif event.list_id is not None:
                self._credit(event, event.kind, sent)
        elif isinstance(event, ItemEvent):
            item_id, time = id_text(event.item_id, "item_id"), date_of(event.timestamp, sent)
            values = self._item_values(event)
            self.changes.facts += [Fact(item_id, name, time, value, order) for name, value in values.items()]
        elif event.erase:
            user_id, time = id_text(event.user_id, "user_id"), date_of_erasure(event.timestamp, sent)
            self.changes.erasures.append(Erasure(user_hash(user_id), time, user_id))
        else:
            self.changes.facts += _user_facts(event, sent, order)

    def _add_opinion(
        self, event: RatingEvent | FeedbackEvent, sent: int, order: int, kind: int, value: float
    ) -> None:
        user_id, item_id = id_text(event.user_id, "user_id"), id_text(event.item_id, "item_id")
        self.changes.opinions.append(user_id, item_id, date_of(event.timestamp, sent), kind, value, order)

    def _credit(self, event: RatingEvent | FeedbackEvent | InteractionEvent, kind: str, sent: int) -> None:
        if origin := origin_of(event.list_id):
            stated = None if event.timestamp is None else microseconds(event.timestamp)
            # It outlives an erasure, so the user is no part of it.
            fingerprint = digest(f"{event.list_id}/{kind}/{stated}/{event.item_id}", 16)
            time = date_of(event.timestamp, sent)
            self.credits.append(Credit(*origin, kind, fingerprint, str(event.user_id), time, sent))

    def _score(self, event: FeedbackEvent) -> float:
        if event.score is None:
            return nan
        if event.kind != "unwanted":
            raise InvalidMessage(f"score goes only with the kind unwanted, not {event.kind}")
        return self.scale.check(event.score, "score")

    def _add_interaction(self, event: InteractionEvent, sent: int) -> None:
        user_id, item_id = id_text(event.user_id, "user_id"), id_text(event.item_id, "item_id")
        check_kind(event.kind, self._known_kinds)
        stated = time = sent
        if event.timestamp is not None:
            time = date_of_stated(stated := microseconds(event.timestamp), sent, event.timestamp)
        interaction = Interaction(time, stated - time, sent - time, event.kind, item_id)
        self.changes.interactions.setdefault(user_id, []).append(interaction)

    def _item_values(self, event: ItemEvent) -> dict[str, Any]:
        if event.deleted:
            return {DELETED: True}
        values = {name: value for name in ITEM_FIELDS if (value := getattr(event, name)) is not UNSET}
        attributes = values.pop("attributes", {})
        if not values and not attributes:
            raise InvalidMessage(f'an item event needs {", ".join(ITEM_FIELDS)} or "deleted": true')
        if "categories" in values:
            values["categories"] = item_paths(values["categories"] or [], self._most_categories)
        if values.get("group") is not None:
            values["group"] = id_text(values["group"], "group")
        for name in ("published_at", "expires_at"):
            if values.get(name) is not None:
                values[name] = _moment(values[name], name)
        admit_attributes(attributes, self._attribute_names)
        return values | {ATTRIBUTE + name: value for name, value in attributes.items()}


def check_kind(kind: str, known: Collection[str] | None) -> None:
    if not (kinds.is_name(kind) if known is None else kind in known):
        raise InvalidMessage(
            f"kind {kind!r:.50} is not one of {', '.join(known or kinds.BUILT_IN):.200}; "
            "the settings table [kinds] adds others"
        )


def _moment(written: float | str, field: str) -> str:
    try:
        return rfc3339(microseconds(written))
    except InvalidMessage as error:
        raise InvalidMessage(str(error).replace("timestamp", field, 1)) from None
    except OverflowError:
        raise InvalidMessage(f"{field} {written!r:.50} is not in the years 1 to 9999") from None


def _user_facts(event: UserEvent, sent: int, order: int) -> list[Fact]:
    if event.interests is UNSET and event.merge_from is None:
        raise InvalidMessage('a user event needs interests, merge_from or "erase": true')
    user_id, time, facts = id_text(event.user_id, "user_id"), date_of(event.timestamp, sent), []
    if event.interests is not UNSET:
        facts.append(
            Fact(user_id, INTERESTS, time, category_paths(event.interests or [], "interests"), order)
        )
    if event.merge_from is not None and (visitor_id := id_text(event.merge_from, "merge_from")) != user_id:
        # It takes in every date that it ties with, but nothing that is sent later.
        facts.append(Fact(visitor_id, MERGED_INTO, min(last_moment(time), end_of_tick(sent)), user_id, order))
    return facts
