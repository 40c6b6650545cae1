"""Sends the records of concurrent calls together."""

import asyncio
import time
from collections import defaultdict
from functools import partial

from stream_app.broker.clock import TICK, next_tick
from stream_app.broker.publisher import Publisher, Record
from stream_app.errors import Unavailable

_Queue = list[tuple[Record, asyncio.Future[None]]]
_CLOSED = "The client was closed before Kafka acknowledged the message, which may have been stored or not."


class Outbox:
    """A record never waits for company: it goes at once, or with all that queued behind the last send."""

    def __init__(self, publisher: Publisher) -> None:
        self.publisher = publisher
        self._queued: dict[str, _Queue] = defaultdict(list)
        self._sent: dict[str, _Queue] = {}
        self._senders: dict[str, asyncio.Task[None]] = {}
        self._closed = False
        # The users whose ratings or interactions were acknowledged last, and when.
        self._users: set[bytes | None] = set()
        self._acknowledged_at = 0.0

    def send(self, topic: str, record: Record) -> asyncio.Future[None]:
        """Done when `Publisher.publish` would return."""
        if self._closed:
            raise Unavailable(_CLOSED, "Kafka")
        delivered = asyncio.get_running_loop().create_future()
        self._queued[topic].append((record, delivered))
        if topic not in self._senders:
            self._senders[topic] = asyncio.create_task(self._send_queued(topic))
        return delivered

    def close(self) -> None:
        self._closed = True
        for sender in self._senders.values():
            sender.cancel()
        for queue in (*self._sent.values(), *self._queued.values()):
            _settle(queue, Unavailable(_CLOSED, "Kafka"))

    async def _send_queued(self, topic: str) -> None:
        while queue := self._queued.pop(topic, None):
            self._sent[topic] = queue
            try:
                await self._deliver(topic, [record for record, _ in queue])
            except Exception as error:
                _settle(queue, error)
            else:
                if topic in self.publisher.topics.winning_ties:
                    # These callers wait, and the next send does not.
                    next_tick().add_done_callback(partial(_settle_after, queue))
                else:
                    _settle(queue)
        del self._senders[topic], self._sent[topic]

    async def _deliver(self, topic: str, records: list[Record]) -> None:
        """A user's events get a millisecond each, if they are sent one after another, and so an order."""
        if topic not in (self.publisher.topics.ratings, self.publisher.topics.interactions):
            await self.publisher.deliver_by_key(topic, records)
            return
        users = {key for key, _ in records}
        if time.monotonic() - self._acknowledged_at > TICK:
            self._users.clear()
        elif not users.isdisjoint(self._users):
            await next_tick()
            self._users.clear()
        await self.publisher.deliver_by_key(topic, records)
        self._users |= users
        self._acknowledged_at = time.monotonic()


def _settle_after(queue: _Queue, _: asyncio.Future[None]) -> None:
    _settle(queue)


def _settle(queue: _Queue, failure: Exception | None = None) -> None:
    for _, delivered in queue:
        if delivered.done():
            continue
        if failure:
            delivered.set_exception(failure)
        else:
            delivered.set_result(None)
