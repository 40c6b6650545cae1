"""Topics, their leaders and their offsets. Long polls go on other connections, so that these never wait."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple, Self

from aiokafka import AIOKafkaClient
from aiokafka.errors import (
    LeaderNotAvailableError,
    NotControllerError,
    TopicAlreadyExistsError,
    UnknownTopicOrPartitionError,
    for_code,
)
from aiokafka.protocol.admin import CreateTopicsRequest
from aiokafka.protocol.api import Request
from aiokafka.protocol.offset import OffsetRequest

from stream_app.bookmark import Partition
from stream_app.broker.connection import REQUEST_TIMEOUT_MS, connection_options, kafka_errors
from stream_app.broker.metadata import DescribeTopics
from stream_app.broker.topics import Topics
from stream_app.errors import StreamAppError, Unavailable
from stream_app.settings import Settings

_LATEST, _EARLIEST = -1, -2
_ANY_CLIENT = -1
NO_LEADER = -1
# Committed end offsets stop at an open transaction, and would hide acknowledged records behind it.
_READ_UNCOMMITTED = 0
# Offsets do not say which topic of that name they are from, so its id is looked up again after this long.
_LAYOUT_TRUST = 0.1


class TopicMissing(Unavailable):
    """Kafka itself answers."""


class Layout(NamedTuple):
    """A topic's id, and the broker that leads each of its partitions."""

    topic_id: str
    leaders: list[int]


class Cluster:
    def __init__(self, settings: Settings, other_topics: Collection[str] = ()) -> None:
        self.settings = settings
        self._client = AIOKafkaClient(**connection_options(settings))
        self.topics = Topics(settings.namespace)
        self._names = list(dict.fromkeys([*self.topics.all, *other_topics]))
        self.layouts: dict[str, Layout] = {}
        self._trusted_until = 0.0

    async def __aenter__(self) -> Self:
        with kafka_errors(self.settings):
            await self._client.bootstrap()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def send(self, broker: int, request: Request, lane: str) -> Any:
        """Each lane has a connection of its own, since a broker answers one request at a time on each."""
        return await self._client.send(broker, request, group=lane)

    def leader(self, partition: Partition) -> int:
        """As of the last refresh."""
        leaders = self.layouts[partition.topic].leaders
        return leaders[partition.partition] if partition.partition < len(leaders) else NO_LEADER

    async def describe(self, names: Collection[str]) -> dict[str, Layout]:
        """The layouts of those topics that exist and that we may use."""
        with kafka_errors(self.settings):
            response = await self._client.send(self._client.get_random_node(), DescribeTopics(list(names)))
        return {
            topic["topic"]: Layout(
                topic.get("topic_id", "?"),
                [each["leader"] for each in sorted(topic["partitions"], key=lambda each: each["partition"])],
            )
            for topic in response.to_object()["topics"]
            if not topic["error_code"]
        }

    async def refresh(self, *, create: bool = False) -> None:
        """Bring `layouts` up to date for the namespace's topics, which must exist unless `create` is set."""
        layouts = await self.describe(self._names)
        if create and len(layouts) < len(self._names):
            await self._create([name for name in self._names if name not in layouts])
            layouts = await self._describe_when_created()
        for name in self._names:
            if name not in layouts:
                if self.layouts:
                    self.layouts = self.layouts | layouts  # The other topics' leaders may have moved.
                raise TopicMissing(
                    f"Kafka has no topic {name}. A worker creates it: run `stream-app up` or "
                    "`stream-app worker learn`, or check STREAM_APP_NAMESPACE.",
                    "Kafka",
                )
        self.layouts, self._trusted_until = layouts, time.monotonic() + _LAYOUT_TRUST

    async def _create(self, names: list[str]) -> None:
        settings = self.settings
        shared_out = (self.topics.ratings, self.topics.requests)
        retention_ms = round(settings.retention_days * 86_400_000)
        # Kafka deletes only whole segments, and its own could keep an erased user's records a week longer.
        config = [("retention.ms", str(retention_ms)), ("segment.ms", str(max(60_000, retention_ms // 50)))]
        topics: list[tuple] = [
            (name, settings.partitions if name in shared_out else 1, settings.replication, [], config)
            for name in names
        ]
        with kafka_errors(settings):
            if not (controller := self._client.cluster.controller):
                await self._client.force_metadata_update()
                raise NotControllerError
            request = CreateTopicsRequest(topics, REQUEST_TIMEOUT_MS, False)
            response = await self._client.send(controller.nodeId, request)
            for name, code, reason in response.topic_errors:
                if code and code != TopicAlreadyExistsError.errno:
                    if for_code(code).retriable:
                        raise for_code(code)(reason)
                    raise StreamAppError(f"Kafka would not create the topic {name}: {reason}")

    async def _describe_when_created(self) -> dict[str, Layout]:
        """Brokers hear of a new topic a moment after it is created."""
        for _ in range(40):
            layouts = await self.describe(self._names)
            if len(layouts) == len(self._names):
                break
            await asyncio.sleep(0.05)
        return layouts

    async def end_offsets(self, names: Collection[str], *, only_led: bool = False) -> dict[Partition, int]:
        """Where every partition of these topics ends now, partitions added a moment ago included.

        A partition without a leader is an outage, unless `only_led` leaves it out.
        """
        return await self._offsets(names, _LATEST, only_led)

    async def start_offsets(self, names: Collection[str], *, only_led: bool = False) -> dict[Partition, int]:
        return await self._offsets(names, _EARLIEST, only_led)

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
        questions: dict[int, dict[str, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
        for name in names:
            leaders = layouts[name].leaders
            if NO_LEADER in leaders and not only_led:
                raise _LayoutChanged
            # Asking for one partition too many shows, in the same round trip, whether any was added.
            for number, leader in enumerate([*leaders, max(leaders)]):
                if leader != NO_LEADER:
                    questions[leader][name].append((number, which))
        asked = [self._ask(leader, list(topics.items())) for leader, topics in questions.items()]
        answers = [await asked[0]] if len(asked) == 1 else await asyncio.gather(*asked)
        offsets = {}
        for answer in answers:
            for name, partitions in answer:
                for number, code, _, offset in partitions:
                    exists = number < len(layouts[name].leaders)
                    if code != (0 if exists else UnknownTopicOrPartitionError.errno):
                        raise _LayoutChanged
                    if exists:
                        offsets[Partition(name, number)] = offset
        return offsets

    async def _ask(self, leader: int, topics: list[tuple[str, list[tuple[int, int]]]]) -> list:
        return (await self._client.send(leader, OffsetRequest(_ANY_CLIENT, _READ_UNCOMMITTED, topics))).topics


class _LayoutChanged(Exception):
    pass
