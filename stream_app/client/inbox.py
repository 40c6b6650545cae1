"""Reads a reply topic, and hands each reply to the call that waits for it."""

import asyncio
import itertools
import secrets
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from typing import Self

import msgspec
from aiokafka import AIOKafkaConsumer

from stream_app.bookmark import Partition
from stream_app.broker.cluster import Cluster
from stream_app.broker.connection import kafka_errors
from stream_app.broker.reading import read_from, reader
from stream_app.broker.topics import Topics
from stream_app.errors import RequestFailed, StreamAppError
from stream_app.messages import ErrorReply, Reply
from stream_app.settings import Settings

_reply = msgspec.json.Decoder(Reply)
_LAYOUT_CHECK = 2.0


class Inbox:
    def __init__(self, settings: Settings, topic: str | None) -> None:
        self._settings = settings
        self._topic = topic or Topics(settings.namespace).replies
        self._cluster = Cluster(settings, other_topics=[self._topic])
        self._token = secrets.token_hex(8)
        # Our replies are told from other clients' by their first bytes, without decoding them.
        self._prefix = b'{"request_id":"%s' % self._token.encode()
        self._numbers = itertools.count()
        self._waiting: dict[str | int, asyncio.Future[Reply]] = {}

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            cluster = await stack.enter_async_context(self._cluster)
            if not cluster.topics.may_reply_to(self._topic) or not await cluster.describe([self._topic]):
                raise StreamAppError(f"reply_to must be an existing topic named {cluster.topics.replies}.*")
            ends = await cluster.end_offsets([self._topic])
            consumer = await stack.enter_async_context(reader(self._settings, ends))
            for job in (self._read(consumer), self._follow_layout(consumer)):
                stack.callback(asyncio.create_task(job).cancel)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    @contextmanager
    def expecting(self) -> Iterator[tuple[str, asyncio.Future[Reply]]]:
        """A new request id, and its reply to come."""
        request_id = f"{self._token}-{next(self._numbers)}"
        reply = self._waiting[request_id] = asyncio.get_running_loop().create_future()
        try:
            yield request_id, reply
        finally:
            del self._waiting[request_id]

    async def _read(self, consumer: AIOKafkaConsumer) -> None:
        while True:
            try:
                with kafka_errors(self._settings):
                    fetched = await consumer.getmany(timeout_ms=1000)
            except StreamAppError as error:
                for request_id in self._waiting:
                    self._settle(request_id, error)
                await asyncio.sleep(1)
                continue
            for record in itertools.chain.from_iterable(fetched.values()):
                if record.value and record.value.startswith(self._prefix):
                    with suppress(msgspec.DecodeError):
                        self._deliver(record.value)

    def _deliver(self, value: bytes) -> None:
        try:
            reply = _reply.decode(value)
        except msgspec.ValidationError:
            refusal = msgspec.json.decode(value, type=ErrorReply)
            self._settle(refusal.request_id, RequestFailed(refusal.error.code, refusal.error.message))
        else:
            self._settle(reply.request_id, reply)

    def _settle(self, request_id: str | int, outcome: Reply | Exception) -> None:
        waiting = self._waiting.get(request_id)
        if not waiting or waiting.done():
            return
        if isinstance(outcome, Exception):
            waiting.set_exception(outcome)
        else:
            waiting.set_result(outcome)

    async def _follow_layout(self, consumer: AIOKafkaConsumer) -> None:
        """Read partitions that are added, and a topic that is made again, from their start."""
        known = self._cluster.layouts[self._topic]
        while True:
            await asyncio.sleep(_LAYOUT_CHECK)
            with suppress(StreamAppError):
                layout = (await self._cluster.describe([self._topic])).get(self._topic, known)
                if (layout.topic_id, len(layout.leaders)) != (known.topic_id, len(known.leaders)):
                    starts = {Partition(self._topic, number): 0 for number in range(len(layout.leaders))}
                    if layout.topic_id == known.topic_id:
                        starts |= {
                            Partition(*each): await consumer.position(each) for each in consumer.assignment()
                        }
                    read_from(consumer, starts)
                    known = layout
