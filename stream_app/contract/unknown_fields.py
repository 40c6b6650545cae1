"""Reading events that have fields which are not ours.

Such fields are counted by name. A few say that the event is the opposite of what the rest of it says, as a
database's change feed does of a deleted row, and ignoring those would store something untrue.
"""

from collections import Counter
from typing import Any

import msgspec
from msgspec import UNSET

from stream_app.contract.messages import (
    Event,
    FeedbackEvent,
    InteractionEvent,
    ItemEvent,
    RatingEvent,
    UserEvent,
    decode,
)
from stream_app.errors import InvalidMessage

# Only so many names, this long, are told apart, since a producer may put ids in them.
MOST_NAMES, LONGEST_NAME, OTHER_NAMES = 100, 64, "(others)"

_YES: list[Any] = [True, 1, "true", "True", "TRUE", "t", "yes", "1"]
_NO: list[Any] = [False, 0, "false", "False", "FALSE", "f", "no", "0"]
# Each field, and the values with which it says so.
SAYS_DELETED = {
    **dict.fromkeys(["__deleted", "_deleted", "deleted", "is_deleted", "isDeleted"], _YES),
    "__op": ["d"],
}
SAYS_UNAVAILABLE = {
    **dict.fromkeys(["in_stock", "inStock", "is_available", "isAvailable", "active", "is_active"], _NO),
    **dict.fromkeys(["out_of_stock", "outOfStock", "sold_out", "soldOut", "discontinued"], _YES),
    "availability": [*_NO, "out of stock", "out_of_stock"],
}
# What each kind of event may say instead, when its subject is gone.
TAKES_BACK: dict[type[Event], dict[str, Any]] = {
    RatingEvent: {"rating": None},
    FeedbackEvent: {"kind": "undo"},
    InteractionEvent: {},
    ItemEvent: {"deleted": True, "available": False},
    UserEvent: {"erase": True},
}

_fields = msgspec.json.Decoder(dict[str, msgspec.Raw])
_FLAGS = SAYS_DELETED | SAYS_UNAVAILABLE


class EventDecoder:
    def __init__(self, event_type: type[Event]) -> None:
        strict: Any = msgspec.defstruct(
            event_type.__name__, [], bases=(event_type,), forbid_unknown_fields=True
        )
        self._strict, self._lenient = msgspec.json.Decoder(strict), msgspec.json.Decoder(event_type)
        self._known = frozenset(event_type.__struct_fields__)
        self._takes_back = TAKES_BACK[event_type]
        # A producer that adds a field adds it every time, and then trying the strict decoder is wasted.
        self._expects_unknown = False

    def decode(self, value: bytes | None, unknown: Counter[str]) -> Event:
        """Read an event, and count its unknown fields in `unknown`."""
        if not self._expects_unknown:
            try:
                return decode(value, self._strict)
            except InvalidMessage:
                pass
        event, fields = decode(value, self._lenient), decode(value, _fields)
        names = fields.keys() - self._known
        self._expects_unknown = bool(names)
        for name in names & _FLAGS.keys():
            self._check_flag(event, name, fields[name])
        for name in names:
            name = name[:LONGEST_NAME]
            unknown[name if name in unknown or len(unknown) < MOST_NAMES else OTHER_NAMES] += 1
        return event

    def _check_flag(self, event: Event, name: str, raw: msgspec.Raw) -> None:
        if name in SAYS_DELETED:
            instead = self._takes_back
            applies = all(getattr(event, field) != value for field, value in instead.items())
        else:
            instead = {"available": False}
            applies = isinstance(event, ItemEvent) and event.available is UNSET and not event.deleted
        text, encode = bytes(raw), msgspec.json.encode
        if applies and any(text == encode(each) for each in _FLAGS[name]):
            advice = " or ".join(f'"{field}": {encode(value).decode()}' for field, value in instead.items())
            raise InvalidMessage(
                f'"{name}": {text.decode()} is not a field of this event, and ignoring it would store the '
                f"opposite{advice and '; send '}{advice}"
            )
