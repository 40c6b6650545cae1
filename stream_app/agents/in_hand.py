"""The requests that have been read from Kafka, until their replies are delivered."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass

from stream_app.agents.freshness import Promise
from stream_app.broker.feed import Batch, Feed

# A new request is seen only once all before it have been read, so reading goes far ahead of ranking.
_MOST_REQUESTS, _MOST_BYTES = 500_000, 64 << 20
# One reply that cannot be delivered keeps every later batch in hand, answered or not.
_MOST_BATCHES = 20_000


@dataclass(slots=True, eq=False)
class Asked:
    batch: Batch
    promise: Promise
    # By `time.monotonic`: when it was read, and when its oldest request was sent.
    read_at: float
    since: float
    # The moment of reading in milliseconds, by the brokers' clock.
    broker_time: float
    size: int
    unanswered: int
    # Seconds that it waited for `promise`.
    held: float = 0
    is_abandoned: bool = False


class InHand:
    """Requests are answered in any order. Their batches are finished, and so committed, in the order read."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._batches: deque[Asked] = deque()
        self.unanswered = self._size = 0
        self._shrunk = asyncio.Event()

    def backlog(self) -> tuple[int, float]:
        """How many requests wait, and the seconds since the first of them was sent."""
        return self.unanswered, time.monotonic() - self._batches[0].since if self._batches else 0

    async def room(self) -> None:
        while (
            self.unanswered >= _MOST_REQUESTS
            or self._size >= _MOST_BYTES
            or len(self._batches) >= _MOST_BATCHES
        ):
            self._shrunk.clear()
            await self._shrunk.wait()

    def add(self, asked: Asked) -> None:
        self._batches.append(asked)
        self.unanswered += asked.unanswered
        self._size += asked.size
        self._finish_answered()

    def note_delivery(self, asked: Asked, replies: int) -> None:
        if asked.is_abandoned:
            return
        asked.unanswered -= replies
        self.unanswered -= replies
        if not asked.unanswered:
            self._size -= asked.size
            self._finish_answered()
        self._shrunk.set()

    def abandon(self) -> None:
        """Leave them all to be read again."""
        for asked in self._batches:
            asked.is_abandoned = True
            self._feed.finish(asked.batch, handled=False)
        self._batches.clear()
        self.unanswered = self._size = 0
        self._shrunk.set()

    def _finish_answered(self) -> None:
        while self._batches and not self._batches[0].unanswered:
            self._feed.finish(self._batches.popleft().batch)
