"""Sends the records of concurrent calls together."""

import asyncio
from collections import defaultdict

from stream_app.broker.publisher import Publisher, Record


class Outbox:
    """A record never waits for company: it goes at once, or with all that queued behind the last send."""

    def __init__(self, publisher: Publisher) -> None:
        self.publisher = publisher
        self._queued: dict[str, list[tuple[Record, asyncio.Future[None]]]] = defaultdict(list)
        self._senders: dict[str, asyncio.Task[None]] = {}

    def send(self, topic: str, record: Record) -> asyncio.Future[None]:
        """Done when Kafka has acknowledged the record."""
        delivered = asyncio.get_running_loop().create_future()
        self._queued[topic].append((record, delivered))
        if topic not in self._senders:
            self._senders[topic] = asyncio.create_task(self._send_queued(topic))
        return delivered

    async def _send_queued(self, topic: str) -> None:
        while queued := self._queued.pop(topic, None):
            failure = None
            try:
                await self.publisher.publish_by_key(topic, [record for record, _ in queued])
            except Exception as error:
                failure = error
            for _, delivered in queued:
                if delivered.cancelled():
                    continue
                if failure:
                    delivered.set_exception(failure)
                else:
                    delivered.set_result(None)
        del self._senders[topic]
