"""Events as Kafka holds them, and a plain reading of the rule for time in docs/messages.md."""

from collections import defaultdict
from typing import NamedTuple

from msgspec import UNSET

from stream_app.dating import microseconds
from stream_app.messages import FeedbackEvent, ItemEvent, RatingEvent

MILLISECOND, SECOND = 1_000, 1_000_000


class Record(NamedTuple):
    """`sent` is in microseconds, by the broker's clock."""

    event: object
    sent: int
    partition: int = 0


def is_erasure(event):
    return getattr(event, "erase", False)


def as_record(event):
    """A bare erasure is sent at its timestamp, and any other bare event long after its own."""
    if isinstance(event, Record):
        return event
    return Record(event, microseconds(event.timestamp) if is_erasure(event) else 1_790_000_000 * SECOND)


def date(record):
    event, sent, _ = record
    stated = None if event.timestamp is None else microseconds(event.timestamp)
    tick = range(sent, sent + (1 if sent % MILLISECOND else MILLISECOND))
    if is_erasure(event):
        is_fine_and_right = stated and stated % MILLISECOND and sent - 50_000 <= stated < tick.stop
        return max(stated, sent) if is_fine_and_right else tick[-1]
    if stated is None or stated >= tick.stop:
        return sent
    if stated % SECOND == 0 and sent <= stated + 1.25 * SECOND:
        return min(sent, stated + SECOND - 1)
    return stated


def values_of(event):
    if isinstance(event, ItemEvent):
        fields = ("title", "categories", "available")
        return {(name, str(event.item_id)): getattr(event, name) for name in fields}
    if isinstance(event, RatingEvent):
        return {("rating", str(event.user_id), str(event.item_id)): event.rating}
    if isinstance(event, FeedbackEvent):
        pair = str(event.user_id), str(event.item_id)
        return {
            ("mark", *pair): UNSET if event.kind == "seen" else (event.kind, event.score),
            ("seen", *pair): {"seen": True, "undo": False}.get(event.kind, UNSET),
        }
    return {("interests", str(event.user_id)): event.interests}


def standing_values(events):
    """For each rating, mark and field, its newest date and the value that stands."""
    records = sorted(map(as_record, events), key=lambda record: (record.sent, record.partition))
    erased_up_to = defaultdict(lambda: -1)
    for record in records:
        if is_erasure(record.event):
            user = str(record.event.user_id)
            erased_up_to[user] = max(erased_up_to[user], date(record))

    rivals = defaultdict(list)
    for record in records:
        is_of_user = not isinstance(record.event, ItemEvent)
        if not is_of_user or date(record) > erased_up_to[str(record.event.user_id)]:
            for key, value in values_of(record.event).items():
                if value is not UNSET:
                    rivals[key].append((date(record), value))

    standing = {}
    for key, dated_values in rivals.items():
        newest = max(time for time, _ in dated_values)
        ties = (newest, newest - newest % MILLISECOND, newest - newest % SECOND)
        standing[key] = newest, [value for time, value in dated_values if time in ties][-1]
    return standing
