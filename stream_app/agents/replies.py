"""Writing replies, and delivering them before their requests count as done."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import msgspec

from stream_app.broker.cluster import Cluster
from stream_app.broker.publisher import Publisher, Record
from stream_app.contract.messages import MAX_MESSAGE_BYTES, ErrorReply, Problem, Reason, Recommendation, Reply
from stream_app.errors import StreamAppError
from stream_app.recovery.outages import Outages

_encode = msgspec.json.Encoder().encode
_SHORT_TITLE = 100
# Seconds for which a reply topic that was seen to exist is trusted to.
_TOPIC_TRUST = 1.0


class Envelope(msgspec.Struct):
    """What can still be read of a bad request, or of any reply."""

    request_id: str | int
    user_id: Any = None
    reply_to: Any = None


def encode_reply(reply: Reply | ErrorReply) -> bytes:
    value = _encode(reply)
    if len(value) <= MAX_MESSAGE_BYTES or isinstance(reply, ErrorReply):
        return value
    # One enormous title must not cost every user their list.
    for item in reply.items:
        titled: list[Recommendation | Reason] = [item, *(item.because or ())]
        for each in titled:
            if each.title and len(each.title) > _SHORT_TITLE:
                each.title = each.title[:_SHORT_TITLE] + "…"
    if len(value := _encode(reply)) <= MAX_MESSAGE_BYTES:
        return value
    problem = Problem("reply_too_large", "the reply would pass the limit of 1 MB; ask for fewer items")
    return _encode(ErrorReply(reply.request_id, problem))


class Courier:
    """Delivers all that has queued at once, while the agent goes on to the next requests."""

    def __init__(self, publisher: Publisher, cluster: Cluster, outages: Outages) -> None:
        self._publisher, self._cluster, self._outages = publisher, cluster, outages
        self._topics = cluster.topics
        self.queued: dict[str, list[Record]] = defaultdict(list)
        self._callbacks: list[Callable[[], None]] = []
        self._wanted = asyncio.Event()
        self._trusted: set[str] = set()
        self._trusted_since = 0.0

    def dispatch(self, on_delivery: Callable[[], None] | None = None) -> None:
        if on_delivery:
            self._callbacks.append(on_delivery)
        self._wanted.set()

    async def run(self) -> NoReturn:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            queued, callbacks = self.queued, self._callbacks
            self.queued, self._callbacks = defaultdict(list), []
            for topic, records in queued.items():
                await self._outages.retry(partial(self._deliver, topic, records))
            for callback in callbacks:
                callback()

    async def _deliver(self, topic: str, records: list[Record]) -> None:
        if topic in (self._topics.replies, self._topics.dead_letters):
            return await self._publisher.publish_by_key(topic, records)
        try:
            if await self._exists(topic):
                return await self._publisher.publish_by_key(topic, records)
            cause = "does not exist"
        except StreamAppError as error:
            # One caller's sick topic must not hold up everyone's replies. If all of Kafka is down, the
            # refusals fail too, and the whole delivery is tried again.
            cause = f"did not take the reply: {error}"
        problem = Problem("bad_reply_to", f"the reply_to topic {topic} {cause}")
        refusals = [
            (key, _encode(ErrorReply(msgspec.json.decode(value, type=Envelope).request_id, problem)))
            for key, value in records
        ]
        await self._publisher.publish_by_key(self._topics.replies, refusals)

    async def _exists(self, topic: str) -> bool:
        if time.monotonic() - self._trusted_since > _TOPIC_TRUST:
            self._trusted, self._trusted_since = set(), time.monotonic()
        if topic not in self._trusted:
            self._trusted.update(await self._cluster.client.describe([topic], "Write"))
        return topic in self._trusted
