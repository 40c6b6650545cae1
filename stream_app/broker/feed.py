"""A consumer group's share of some topics, as batches that say exactly which offsets they cover."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from typing import Self

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import KafkaError

from stream_app.bookmark import Bookmark, Partition, Step
from stream_app.broker.cluster import NO_LEADER, Cluster
from stream_app.broker.connection import REQUEST_TIMEOUT_MS, connection_options, kafka_errors, running
from stream_app.broker.fetcher import Fetched, Fetcher, OffsetGone
from stream_app.broker.resuming import checksum, resume_steps
from stream_app.errors import Unavailable
from stream_app.settings import Settings

ReadBookmarks = Callable[[], Awaitable[Mapping[Partition, Bookmark]]]

# A dead worker's partitions are taken over after this long.
_SESSION_TIMEOUT_MS = 8_000
_JOIN_CHECK = 0.02
# A round costs about the same for one record as for ten. While records arrive together, rounds are kept this
# far apart, or they would take a whole core at any rate.
_SHORTEST_ROUND = 0.002
_LONGEST_REBALANCE = 15.0
_LONGEST_FAILURE = 5.0
_LONGEST_HANDOVER = 3.0


@dataclass(slots=True)
class Batch:
    records: list[Fetched]
    steps: list[Step]
    # Batches that were read without a seek between them share a stretch.
    stretch: int
    # The number of records from each topic.
    counts: Counter[str] = field(default_factory=Counter)


class Feed(ConsumerRebalanceListener):
    """Resumes from `read_bookmarks` or, without it, from the offsets that the group has committed."""

    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        group: str,
        topics: Collection[str],
        read_bookmarks: ReadBookmarks | None = None,
    ) -> None:
        self._settings, self._cluster, self._topics = settings, cluster, topics
        self._read_bookmarks = read_bookmarks or self._committed
        self._group = f"{settings.namespace}.{group}"
        self._bookmarks: dict[Partition, Bookmark] = {}
        self._fetcher = Fetcher(cluster, "feed", only_committed=True)
        self._stretch = 0
        self._next_round = 0.0
        self._must_seek = True
        self._uncommitted: dict[Partition, Bookmark] = {}
        self._unfinished = 0
        self._progress = asyncio.Event()
        self._rebalancing_since: float | None = time.monotonic()
        self.partitions: frozenset[Partition] = frozenset()
        self.reading = asyncio.Event()
        self._open = asyncio.Event()
        self._open.set()

    async def __aenter__(self) -> Self:
        self._consumer = AIOKafkaConsumer(
            **connection_options(self._settings) | {"request_timeout_ms": 3 * _SESSION_TIMEOUT_MS},
            group_id=self._group,
            enable_auto_commit=False,
            session_timeout_ms=_SESSION_TIMEOUT_MS,
            heartbeat_interval_ms=1_000,
            # Partitions may be added while we run.
            metadata_max_age_ms=2_000,
        )
        self._stack = AsyncExitStack()
        await self._stack.enter_async_context(running(self._settings, self._consumer))
        # It only holds our place in the group. Even paused, it would look for missing leaders without a rest.
        self._consumer._fetcher._get_actions_per_node = lambda _: ([], {}, None, False, [])
        self._consumer.subscribe(list(self._topics), listener=self)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._fetcher.close()
        await self._stack.aclose()

    async def wind_down(self) -> None:
        """Give out no more batches, and let those in hand end."""
        self._open.clear()
        await self._hand_over()

    async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self._rebalancing_since = self._rebalancing_since or time.monotonic()
        self.seek_again()
        await self._hand_over()

    async def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self.partitions = frozenset(Partition(*partition) for partition in assigned)
        self._rebalancing_since = None
        self._uncommitted.clear()
        self.seek_again()

    def problem(self) -> str | None:
        if self._rebalancing_since and time.monotonic() - self._rebalancing_since > _LONGEST_REBALANCE:
            return f"The worker cannot join the consumer group {self._group}."
        for partition in self.partitions:
            if self._cluster.leader(partition) == NO_LEADER:
                return f"No Kafka broker leads {partition}."
        for partition, since in self._fetcher.failing_since.items():
            if time.monotonic() - since > _LONGEST_FAILURE:
                return f"Kafka does not let {partition} be read."
        return None

    def check_alive(self) -> None:
        """Raise if one of aiokafka's own tasks has died, after which it would only fall silent."""
        consumer = self._consumer
        for task in (
            consumer._client._sync_task,
            consumer._fetcher.error_future,
            consumer._coordinator._coordination_task,
        ):
            if task.done():
                raise RuntimeError("the Kafka consumer has died") from (
                    None if task.cancelled() else task.exception()
                )

    def seek_again(self) -> None:
        """Drop the place in every partition, and go on from the bookmarks."""
        self._must_seek = True
        self._stretch += 1

    def is_current(self, batch: Batch) -> bool:
        return batch.stretch == self._stretch

    async def next_batch(self, most_records: int) -> Batch:
        """All that has arrived, up to a cap.

        Each seek gives a batch without records. Each batch must be passed to `finish`.
        """
        if (rest := self._next_round - time.monotonic()) > 0:
            await asyncio.sleep(rest)
        while True:
            try:
                with kafka_errors(self._settings):
                    self._check_membership()
                    batch = await (self._seek() if self._must_seek else self._fetch(most_records))
            except Unavailable:
                # Records may have been dropped on the way. And a seek's batch shows that the outage is over.
                self.seek_again()
                raise
            await self._open.wait()
            if batch and self.is_current(batch):
                self._unfinished += len(batch.records) + 1
                if 1 < len(batch.records) < most_records:
                    self._next_round = time.monotonic() + _SHORTEST_ROUND
                return batch

    def finish(self, batch: Batch, *, handled: bool = True) -> None:
        self._unfinished -= len(batch.records) + 1
        self._progress.set()
        if handled:
            self._uncommitted.update((step.partition, step.after) for step in batch.steps)

    async def commit(self) -> None:
        sent = {each: bookmark for each, bookmark in self._uncommitted.items() if each in self.partitions}
        if not sent:
            return
        # A commit that fails costs only repeated work. One for a deleted partition would be retried forever.
        with suppress(KafkaError, TimeoutError):
            async with asyncio.timeout(REQUEST_TIMEOUT_MS / 1000):
                await self._consumer.commit(
                    {
                        TopicPartition(*each): (bookmark.offset, str(bookmark))
                        for each, bookmark in sent.items()
                    }
                )
            self._uncommitted = dict(self._uncommitted.items() - sent.items())

    async def unfinished_at_most(self, records: int) -> None:
        """Wait for batches to be finished. Each counts as one record more than it holds."""
        while self._unfinished > records:
            self._progress.clear()
            await self._progress.wait()

    async def _hand_over(self) -> None:
        """Let the work in hand end, so that the next owner repeats none of it."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_HANDOVER):
                await self.unfinished_at_most(0)
                await self.commit()

    async def _committed(self) -> dict[Partition, Bookmark]:
        await self._hand_over()
        # The public `committed` leaves out the text that is stored beside the offset.
        committed = await self._consumer._coordinator.fetch_committed_offsets(
            [TopicPartition(*partition) for partition in self.partitions]
        )
        bookmarks = {}
        for partition, (offset, text) in committed.items():
            # An offset that an operator has reset comes without our text.
            ours = text.startswith(f"{offset} ")
            bookmarks[Partition(*partition)] = Bookmark.parse(text) if ours else Bookmark(offset)
        return bookmarks

    async def _seek(self) -> Batch | None:
        if self._rebalancing_since:
            await asyncio.sleep(_JOIN_CHECK)
            return None
        # Bookmarks are read only once Kafka answers, so that the work in hand can end first.
        await self._cluster.refresh()
        stretch, partitions = self._stretch, self.partitions
        stored = await self._read_bookmarks()
        steps = await resume_steps(self._cluster, {each: stored.get(each) for each in partitions})
        if stretch != self._stretch or self._rebalancing_since:
            return None
        self._bookmarks = {step.partition: step.after for step in steps}
        self._fetcher.seek({step.partition: step.after.offset for step in steps})
        self._must_seek = False
        self.reading.set()
        return Batch([], [step for step in steps if step.after != step.before], stretch)

    def _check_membership(self) -> None:
        # This counts as a poll. After five minutes without one, as when only this worker has lost Redis, the
        # consumer leaves the group and another takes over.
        with self._consumer._subscription.fetch_context():
            pass
        try:
            self._consumer._coordinator.check_errors()
        except KafkaError:
            # Heartbeats that have failed start again only with a new membership.
            self._consumer._coordinator.request_rejoin()
            raise

    def _has_outdated_places(self) -> bool:
        """Whether a topic has been made again, or a partition that had no leader to seek at has one now."""
        cluster = self._cluster
        return any(
            bookmark.topic_id != cluster.layouts[partition.topic].topic_id
            if (bookmark := self._bookmarks.get(partition))
            else cluster.leader(partition) != NO_LEADER
            for partition in self.partitions
        )

    async def _fetch(self, most_records: int) -> Batch | None:
        stretch = self._stretch
        try:
            fetched = await self._fetcher.read(most_records)
        except OffsetGone:
            self.seek_again()
            return None
        if self._has_outdated_places():
            self.seek_again()
        if stretch != self._stretch:
            return None
        batch = Batch([], [], stretch)
        for partition, records in fetched.items():
            before, offset = self._bookmarks[partition], self._fetcher.positions[partition]
            if records:
                batch.records += records
                batch.counts[partition.topic] += len(records)
                after = Bookmark(offset, before.topic_id, records[-1].offset, checksum(records[-1]))
            else:
                after = before._replace(offset=offset)
            if after != before:
                self._bookmarks[partition] = after
                batch.steps.append(Step(partition, before, after))
        return batch if batch.steps else None
