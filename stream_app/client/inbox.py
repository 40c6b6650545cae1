"""Reads a reply topic, and hands each reply to the call that waits for it."""

import asyncio
import itertools
import secrets
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from typing import Self

import msgspec

from stream_app.broker.adapter import Layout
from stream_app.broker.cluster import Cluster
from stream_app.broker.fetcher import Fetcher
from stream_app.broker.reading import read_on
from stream_app.broker.topics import Topics
from stream_app.contract.messages import ErrorReply, Reply
from stream_app.errors import InvalidMessage, RequestFailed, StreamAppError, Unavailable
from stream_app.recovery.bookmark import Partition
from stream_app.settings import Settings

_reply = msgspec.json.Decoder(Reply)
_LAYOUT_CHECK = 2.0


class Inbox:
    def __init__(self, settings: Settings, topic: str | None) -> None:
        self._topic = topic or Topics(settings.namespace).replies
        self._cluster = Cluster(settings, [self._topic])
        self._fetcher = Fetcher(self._cluster, "replies")
        self._token = secrets.token_hex(8)
        # Our replies are told from other clients' by their first bytes, without decoding them.
        self._prefix = b'{"request_id":"%s' % self._token.encode()
        self._numbers = itertools.count()
        self._waiting: dict[str | int, asyncio.Future[Reply]] = {}

    async def __aenter__(self) -> Self:
        if not self._cluster.topics.may_reply_to(self._topic):
            raise self._bad_topic()
        async with AsyncExitStack() as stack:
            # Registered first, since a call that is cancelled while connecting may leave a socket open.
            cluster = stack.push_async_exit(self._cluster)
            await cluster.client.connect()
            exists = await cluster.client.describe([self._topic], "Read")
            if not exists and self._topic != cluster.topics.replies:
                raise self._bad_topic()
            self._fetcher.seek(await cluster.end_offsets([self._topic]))
            stack.callback(self._fetcher.close)
            for job in (self._read(), self._follow_layout(cluster.layouts[self._topic])):
                stack.callback(asyncio.create_task(job).cancel)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def abandon(self, cause: StreamAppError) -> None:
        """Fail every call that waits."""
        for request_id in self._waiting:
            self._settle(request_id, cause)

    def problem(self, within: float) -> str | None:
        """What may have kept a reply from being read in the last seconds."""
        return self._cluster.client.quota_problem(within) or self._fetcher.problem(self._fetcher.positions)

    def _bad_topic(self) -> StreamAppError:
        return StreamAppError(f"reply_to must be an existing topic named {self._cluster.topics.replies}.*")

    @contextmanager
    def expecting(self) -> Iterator[tuple[str, asyncio.Future[Reply]]]:
        """A new request id, and its reply to come."""
        request_id = f"{self._token}-{next(self._numbers)}"
        reply = self._waiting[request_id] = asyncio.get_running_loop().create_future()
        try:
            yield request_id, reply
        finally:
            del self._waiting[request_id]
            if not reply.cancel() and not reply.cancelled():
                reply.exception()  # If the request itself failed, asyncio would log this as overlooked.

    async def _read(self) -> None:
        while True:
            try:
                fetched = await read_on(self._cluster, self._fetcher)
            except Unavailable:
                await asyncio.sleep(0.1)
                continue
            except StreamAppError as error:
                self.abandon(error)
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
            code, message = refusal.error.code, refusal.error.message
            is_invalid = code == "invalid_request"  # Only a worker knows its plug-ins' algorithms.
            self._settle(
                refusal.request_id, InvalidMessage(message) if is_invalid else RequestFailed(code, message)
            )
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

    async def _follow_layout(self, known: Layout) -> None:
        """Read partitions that are added, and a topic that is made again, from their start."""
        while True:
            await asyncio.sleep(_LAYOUT_CHECK)
            with suppress(StreamAppError):
                await self._cluster.refresh()
            layout = self._cluster.layouts[self._topic]
            if (layout.topic_id, len(layout.leaders)) != (known.topic_id, len(known.leaders)):
                starts = {Partition(self._topic, number): 0 for number in range(len(layout.leaders))}
                is_same_topic = layout.topic_id == known.topic_id
                self._fetcher.seek(starts | self._fetcher.positions if is_same_topic else starts)
                known = layout
