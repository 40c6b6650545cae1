"""Publishing many events at once, so that they count as sent one after another.

Records that travel together get one date from the broker. An erasure would then take what its user sends
next, and a user's history would have no order.
"""

from collections.abc import Iterator, Sequence

from stream_app.broker.clock import next_tick
from stream_app.broker.publisher import Publisher, key_of
from stream_app.contract.dating import MILLISECOND
from stream_app.contract.messages import (
    MAX_MESSAGE_BYTES,
    Event,
    FeedbackEvent,
    InteractionEvent,
    RatingEvent,
    UserEvent,
)

# An event, and its JSON.
Written = tuple[Event, bytes]

# One for each microsecond that is not a whole millisecond.
_MOST_AT_ONCE = MILLISECOND - 1
_TIMESTAMP = b',"timestamp":%d}'
_LONGEST_DATED = MAX_MESSAGE_BYTES - len(_TIMESTAMP % 10**16)


async def publish_in_order(publisher: Publisher, topic: str, events: Sequence[Written]) -> None:
    """The first goes alone, and its acknowledgement tells the broker's time. That clock dates the others."""
    start = 0
    for group in _groups(events):
        records = [
            (key_of(event), _dated(value, start + place) if start and _needs_date(event, value) else value)
            for place, (event, value) in enumerate(group, 1)
        ]
        appended_at = await publisher.deliver_by_key(topic, records)
        await next_tick()
        if appended_at > 0:
            start = max(start, appended_at * MILLISECOND) + MILLISECOND


def _groups(events: Sequence[Written]) -> Iterator[Sequence[Written]]:
    start, erased = 0, set[bytes]()
    for index, (event, _) in enumerate(events):
        if index == 1 or index - start == _MOST_AT_ONCE or (erased and key_of(event) in erased):
            yield events[start:index]
            start, erased = index, set()
        if isinstance(event, UserEvent) and event.erase:
            erased.add(key_of(event))
    if events:
        yield events[start:]


def _needs_date(event: Event, value: bytes) -> bool:
    is_in_history = isinstance(event, RatingEvent | FeedbackEvent | InteractionEvent)
    return is_in_history and event.timestamp is None and len(value) <= _LONGEST_DATED


def _dated(value: bytes, date: int) -> bytes:
    return value.removesuffix(b"}") + _TIMESTAMP % date
