"""A worker's place in a consumer group: which partitions are its own, and committing their offsets."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import AsyncExitStack, suppress
from typing import Self

from aiokafka import ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import KafkaError

from stream_app.broker.adapter import REQUEST_TIMEOUT, KafkaClient, check_alive, consumer_on, poll_group
from stream_app.broker.cluster import Cluster
from stream_app.broker.failures import kafka_errors
from stream_app.recovery.bookmark import Bookmark, Partition

# A dead worker's partitions are taken over after this long.
_SESSION_TIMEOUT = 8
_LONGEST_REBALANCE = 15.0
_POLL_INTERVAL = 0.25
# Partitions may be added while we run.
_METADATA_AGE = 2


class Membership(ConsumerRebalanceListener):
    """`on_revoke` runs before partitions are given up, and `on_assign` once the new ones are known.

    After `patience` seconds without a poll it leaves the group, so that another takes over. The next poll
    brings it back.
    """

    def __init__(
        self,
        cluster: Cluster,
        group: str,
        topics: Collection[str],
        on_revoke: Callable[[], Awaitable[None]],
        on_assign: Callable[[], None],
        patience: float,
    ) -> None:
        self._cluster, self._group, self._topics = cluster, group, list(topics)
        self._on_revoke, self._on_assign, self._patience = on_revoke, on_assign, patience
        self.partitions: frozenset[Partition] = frozenset()
        self.rebalancing_since: float | None = time.monotonic()
        self._next_poll = 0.0
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        consumer = consumer_on(
            # A broker answers a request to join only when the other members have, or are given up.
            KafkaClient(self._cluster.settings, 3 * _SESSION_TIMEOUT, _METADATA_AGE),
            group_id=self._group,
            enable_auto_commit=False,
            session_timeout_ms=1000 * _SESSION_TIMEOUT,
            heartbeat_interval_ms=1000,
            max_poll_interval_ms=round(1000 * self._patience),
        )
        self._consumer = await self._stack.enter_async_context(consumer)
        self._consumer.subscribe(self._topics, listener=self)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self.rebalancing_since = self.rebalancing_since or time.monotonic()
        await self._on_revoke()

    async def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        # The consumer is to read nothing. Without a position, it would look one up even while paused.
        for partition in assigned:
            self._consumer.seek(partition, 0)
        self._consumer.pause(*assigned)
        self.partitions = frozenset(Partition(*partition) for partition in assigned)
        self.rebalancing_since = None
        self._on_assign()

    def problem(self) -> str | None:
        if self.rebalancing_since and time.monotonic() - self.rebalancing_since > _LONGEST_REBALANCE:
            return f"The worker cannot join the consumer group {self._group}."
        return None

    def poll(self) -> None:
        """Raise the group's errors."""
        if time.monotonic() < self._next_poll:
            return
        self._next_poll = time.monotonic() + _POLL_INTERVAL
        check_alive(self._consumer)
        with kafka_errors(self._cluster.settings):
            try:
                poll_group(self._consumer)
            except KafkaError:
                # Heartbeats that have failed start again only with a new membership.
                self._consumer.subscribe(self._topics, listener=self)
                raise

    async def commit(self, bookmarks: Mapping[Partition, Bookmark]) -> bool:
        """A commit that fails costs only repeated work."""
        offsets = {TopicPartition(*each): (at.offset, str(at)) for each, at in bookmarks.items()}
        # One for a deleted partition would be retried forever.
        with suppress(KafkaError, TimeoutError):
            async with asyncio.timeout(REQUEST_TIMEOUT):
                await self._consumer.commit(offsets)
            return True
        return False

    async def committed(self) -> dict[Partition, Bookmark]:
        with kafka_errors(self._cluster.settings):
            committed = await self._cluster.client.committed(self._group, self.partitions)
        # An offset that an operator has reset comes without our text.
        return {
            partition: Bookmark.parse(text) if text.startswith(f"{offset} ") else Bookmark(offset)
            for partition, (offset, text) in committed.items()
        }
