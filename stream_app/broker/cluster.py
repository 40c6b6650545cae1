"""Topics, their leaders and their offsets. Long polls go on other connections, so that these never wait."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import Self

from aiokafka.errors import LeaderNotAvailableError, UnknownTopicOrPartitionError

from stream_app.broker.adapter import EARLIEST, LATEST, NO_EPOCH, NO_LEADER, KafkaClient, Layout
from stream_app.broker.creating import create_topics
from stream_app.broker.failures import TopicMissing, kafka_errors
from stream_app.broker.topics import Topics
from stream_app.recovery.bookmark import Partition
from stream_app.settings import Settings

# Offsets do not say which topic of that name they are from, so its id is looked up again after this long.
_LAYOUT_TRUST = 0.1


class Cluster:
    """Follows the topics in `names`, or else all of the namespace's."""

    def __init__(
        self, settings: Settings, names: Collection[str] = (), client: KafkaClient | None = None
    ) -> None:
        self.settings = settings
        self.client = client or KafkaClient(settings)
        self.topics = Topics(settings.namespace)
        self._names = list(names or self.topics.all)
        self.layouts: dict[str, Layout] = {}
        self._trusted_until = 0.0

    async def __aenter__(self) -> Self:
        await self.client.connect()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.client.close()

    def following(self, names: Collection[str]) -> "Cluster":
        """A view of other topics, on the same connections."""
        return Cluster(self.settings, names, self.client)

    def leader(self, partition: Partition) -> int:
        """As of the last refresh."""
        leaders = self.layouts[partition.topic].leaders
        return leaders[partition.partition] if partition.partition < len(leaders) else NO_LEADER

    def epoch(self, partition: Partition) -> int:
        epochs = self.layouts[partition.topic].epochs
        return epochs[partition.partition] if partition.partition < len(epochs) else NO_EPOCH

    async def refresh(self, *, create: bool = False) -> None:
        """Bring `layouts` up to date for the topics, which must exist unless `create` is set."""
        layouts = await self.client.describe(self._names)
        if create and len(layouts) < len(self._names):
            await create_topics(
                self.client, self.settings, [name for name in self._names if name not in layouts]
            )
            layouts = await self.describe_when_created()
        for name in self._names:
            if name not in layouts:
                if self.layouts:
                    self.layouts = self.layouts | layouts  # The other topics' leaders may have moved.
                raise TopicMissing.named(name)
        self.layouts, self._trusted_until = layouts, time.monotonic() + _LAYOUT_TRUST

    async def describe_when_created(self) -> dict[str, Layout]:
        """Brokers hear of a new topic a moment after it is created."""
        for _ in range(40):
            layouts = await self.client.describe(self._names)
            if len(layouts) == len(self._names):
                break
            await asyncio.sleep(0.05)
        return layouts

    async def end_offsets(self, names: Collection[str], *, only_led: bool = False) -> dict[Partition, int]:
        """Where every partition of these topics ends now, partitions added a moment ago included.

        A partition without a leader is an outage, unless `only_led` leaves it out.
        """
        return await self._offsets(names, LATEST, only_led)

    async def start_offsets(self, names: Collection[str], *, only_led: bool = False) -> dict[Partition, int]:
        return await self._offsets(names, EARLIEST, only_led)

    async def _offsets(self, names: Collection[str], which: int, only_led: bool) -> dict[Partition, int]:
        with kafka_errors(self.settings):
            for pause in (0, 0.02, 0.1, 0.3, 0.6):
                if pause or time.monotonic() > self._trusted_until:
                    await asyncio.sleep(pause)
                    await self.refresh()
                with suppress(_LayoutChanged):
                    return await self._ask_leaders(names, which, only_led)
            raise LeaderNotAvailableError("partitions are changing leaders")

    async def _ask_leaders(self, names: Collection[str], which: int, only_led: bool) -> dict[Partition, int]:
        layouts = self.layouts
        questions = defaultdict(list)
        for name in names:
            leaders = layouts[name].leaders
            if NO_LEADER in leaders and not only_led:
                raise _LayoutChanged
            # Asking for one partition too many shows, in the same round trip, whether any was added.
            for number, leader in enumerate([*leaders, max(leaders)]):
                if leader != NO_LEADER:
                    questions[leader].append(Partition(name, number))
        asked = [self.client.list_offsets(leader, share, which) for leader, share in questions.items()]
        offsets = {}
        for answer in [await asked[0]] if len(asked) == 1 else await asyncio.gather(*asked):
            for partition, code, offset in answer:
                exists = partition.partition < len(layouts[partition.topic].leaders)
                if code != (0 if exists else UnknownTopicOrPartitionError.errno):
                    raise _LayoutChanged
                if exists:
                    offsets[partition] = offset
        return offsets


class _LayoutChanged(Exception):
    pass
