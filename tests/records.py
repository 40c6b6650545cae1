"""Events as Kafka holds them, and a plain reading of the rule for time in docs/messages.md."""

from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from stream_app.contract.dating import microseconds, now, rfc3339

MILLISECOND, SECOND = 1_000, 1_000_000
# So recent that nobody is forgotten for being idle.
_LATELY = (now() // SECOND - 3600) * SECOND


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
    return Record(event, microseconds(event.timestamp) if is_erasure(event) else _LATELY)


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


class Producers:
    """Sends events from hosts whose clocks are off, in every style of timestamp, a few to a millisecond."""

    def __init__(self, random, start):
        self._random, self._now = random, start
        offsets = [0, 0, 0, -30.0, -15.0, -0.4, 0.003, 3.0, 120.0, 8 * 3600.0]
        self._hosts = [(round(random.choice(offsets) * SECOND), random.choice(_STYLES)) for _ in range(4)]
        self._gaps = random.choice([[100, 300, 900], [100, 2_000, 200_000], [300, 50_000, 2 * SECOND]])

    def stamped(self, event, now):
        offset, style = self._random.choice(self._hosts)
        delay = self._random.choice([0, 0, 0, 50, 5_000, 300_000, 900_000, 3 * SECOND])
        return replace(event, timestamp=style(now + offset - delay))

    def send(self, event):
        """As a broker would append it."""
        self._now += self._random.randint(1, self._random.choice(self._gaps))
        sent = self._now // MILLISECOND * MILLISECOND
        return Record(self.stamped(event, self._now), sent, self._random.randrange(3))


_STYLES = [
    lambda time: None,
    lambda time: time // SECOND,
    lambda time: time // SECOND,
    lambda time: rfc3339(time // SECOND * SECOND),
    lambda time: time // MILLISECOND,
    lambda time: time / SECOND,
    lambda time: str(time),
    lambda time: time * 1000,
]


def batches_as_read(records, random):
    """Partitions in any order, each in its own order. Now and then one is read again from its start."""
    partitions = defaultdict(list)
    for record in records:
        partitions[type(record.event), record.partition].append(record)
    unread = [list(each) * random.choice([1, 1, 1, 2]) for each in partitions.values()]
    while unread := [each for each in unread if each]:
        batch = []
        for queue in random.sample(unread, random.randint(1, min(3, len(unread)))):
            size = random.choice([1, 2, 5, 50])
            batch += queue[:size]
            del queue[:size]
        yield batch
