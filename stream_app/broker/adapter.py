"""All that we take from aiokafka beyond its public interface. tests/broker/test_adapter.py guards it.

Its public producer publishes, and its public consumer holds our place in a group. What they cannot do:

- Connect as we must. aiokafka's client lets its metadata requests create topics, never returns to the
  bootstrap servers, hides why a connection failed, ignores quotas, and lets logins expire. `KafkaClient`
  takes its place, under the producer and the consumer too.
- Fetch only when asked. The consumer fetches ahead, which under steady load brings one record early and
  leaves the rest to wait a round. At 1,000 requests/s with 1,000 ratings/s, the round trip's median was 24%
  longer with it (the median of 25 alternating pairs of runs; bulk rates and an idle round trip were within a
  tenth). It also stops for good at an empty control batch, and misses a leader that has lost records.
- Give topic ids, leader epochs and the text of a commit; change one setting of a topic; or create a topic
  with the broker's default number of replicas.
- Compress cheaply. Its gzip is fixed at level 9, and holds for all of a producer's topics.
"""

import asyncio
import logging
import math
import random
import socket
import struct
import time
import zlib
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from io import BytesIO
from typing import Any, NamedTuple

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.conn import AIOKafkaConnection, collect_hosts
from aiokafka.consumer.fetcher import READ_COMMITTED, READ_UNCOMMITTED, PartitionRecords
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol import admin
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.fetch import FetchRequest_v11
from aiokafka.protocol.metadata import MetadataRequest, MetadataRequest_v5
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.protocol.types import (
    Array,
    Boolean,
    CompactArray,
    CompactString,
    Int8,
    Int16,
    Int32,
    Schema,
    String,
    TaggedFields,
)
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import calc_crc32c
from msgspec import Struct

from stream_app.broker.failures import Closed, NoAnswer, Rejected, denial, kafka_errors, why_not_connected
from stream_app.broker.login import login_options
from stream_app.errors import StreamAppError
from stream_app.recovery.bookmark import Partition
from stream_app.settings import Settings

log = logging.getLogger(__name__)

REQUEST_TIMEOUT = 5.0
LATEST, EARLIEST = -1, -2
NO_LEADER = NO_EPOCH = -1

_LONGEST_IDLE_MS = 540_000
# A login is renewed when this share of its life has passed.
_RENEWAL = 0.8
# While a partition has no leader, aiokafka's tasks would ask for one without a rest.
_METADATA_GAP = 0.05
# A quota that holds a request back for this many seconds is worth a word, at most once a minute.
_NOTABLE_HOLD, _WARNING_GAP = 1.0, 60.0
_RESPONSE_BYTES = 50 << 20
# Kafka's codes.
_ANY_CLIENT, _GROUP, _TOPIC, _SET, _LOG_APPEND_TIME = -1, 0, 2, 0, 1
_UNCOMPRESSED, _GZIP = 0, 1
# Where the fields of a record batch start.
_LENGTH_AT, _EPOCH_AT, _CHECKSUM_AT, _ATTRIBUTES_AT, _RECORDS_AT = 8, 12, 17, 21, 61

Address = tuple[str, int]


class Layout(NamedTuple):
    """A topic's id, and each partition's leader and the number of its election. Kafka 2.8 added both."""

    topic_id: str
    leaders: list[int]
    epochs: list[int]


class Fetched(Struct, gc=False):
    """What we read of a record. `timestamp` is in milliseconds."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    value: bytes | None
    # Otherwise the sender's clock gave the timestamp.
    dated_by_broker: bool = False
    # Read only where there is no value.
    key: bytes | None = None


class Unread(PartitionRecords):
    """The records of one partition in a response. `next_fetch_offset` follows the iteration."""

    def __iter__(self) -> Iterator[Fetched]:
        return self._records_iterator

    def _consumer_record(self, partition: Partition, record: Any) -> Fetched:
        # aiokafka's own record type takes longer to make than the rest of the walk.
        by_broker, value = record.timestamp_type == _LOG_APPEND_TIME, record.value
        key = record.key if value is None else None
        return Fetched(partition[0], partition[1], record.offset, record.timestamp, value, by_broker, key)

    def _contains_abort_marker(self, batch: Any) -> bool:
        # Compaction removes an old marker, and may leave its batch.
        return any(ControlRecord.parse(record.key) == ABORT_MARKER for record in batch)


class GzipBatch(BatchBuilder):
    """A batch for `send_batch`, compressed at the fastest level."""

    def __init__(self, most_bytes: int) -> None:
        super().__init__(most_bytes, _UNCOMPRESSED)

    def _build(self) -> bytearray:
        plain = super()._build()
        records = zlib.compress(plain[_RECORDS_AT:], zlib.Z_BEST_SPEED, wbits=16 + zlib.MAX_WBITS)
        batch = bytearray(plain[:_RECORDS_AT]) + records
        struct.pack_into(">i", batch, _LENGTH_AT, len(batch) - _EPOCH_AT)
        struct.pack_into(">h", batch, _ATTRIBUTES_AT, _GZIP)
        struct.pack_into(">I", batch, _CHECKSUM_AT, calc_crc32c(bytes(batch[_ATTRIBUTES_AT:])))
        return batch


# Connections


class _Connection(AIOKafkaConnection):
    _renew_at = math.inf
    fell_silent = False

    def is_usable(self) -> bool:
        return self.connected() and time.monotonic() < self._renew_at

    async def retire(self) -> None:
        if answers := [answer for *_, answer in self._requests]:
            await asyncio.wait(answers)
        self.close()

    def give_up(self) -> None:
        """Close it, and drop what is unsent.

        The system would go on sending that, and once a cut link is mended, a record that we reported as
        failed would be dated after all that its user has done since.
        """
        self.fell_silent = True
        if self._writer and (own := self._writer.get_extra_info("socket")):
            with suppress(OSError):
                own.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self._writer.transport.abort()
        self.close()

    def send(self, request: Request, expect_response: bool = True) -> Any:
        # In uvloop, a write to a socket just reset is a RuntimeError, which kills aiokafka's tasks.
        if self._writer and self._writer.is_closing():
            self.close()
        if isinstance(request, admin.SaslAuthenticateRequest):
            return self._log_in(request._payload)
        return super().send(request, expect_response)

    async def _do_version_lookup(self) -> None:
        await super()._do_version_lookup()
        if self._versions.get(FetchRequest_v11.API_KEY, (0, 0))[1] < FetchRequest_v11.API_VERSION:
            raise errors.IncompatibleBrokerVersion

    async def _log_in(self, secret: bytes) -> Any:
        started = time.monotonic()
        response = await self.send(_Ready(_Login(secret)))
        # A bad token gets an explanation rather than an error code.
        if self._sasl_mechanism == "OAUTHBEARER" and response.sasl_auth_bytes:
            raise errors.SaslAuthenticationFailed
        if response.session_lifetime_ms:
            self._renew_at = started + _RENEWAL * response.session_lifetime_ms / 1000
        return response


class KafkaClient(AIOKafkaClient):
    """Requests in one `group` share a connection to each broker, which answers them one at a time."""

    def __init__(
        self, settings: Settings, timeout: float = REQUEST_TIMEOUT, metadata_age: float = 10
    ) -> None:
        super().__init__(request_timeout_ms=1000 * timeout, metadata_max_age_ms=1000 * metadata_age)
        # Stops it from logging each missing topic at each refresh.
        self.cluster.need_all_topic_metadata = True
        self._settings, self._timeout, self._login = settings, timeout, login_options(settings)
        self._seeds = [(host, port) for host, port, _ in collect_hosts(settings.kafka)]
        self._brokers: dict[int, Address] = {}
        self._controller = NO_LEADER
        self._connections: dict[tuple[Address, object], _Connection] = {}
        self._connecting: dict[tuple[Address, object], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._held_until: dict[tuple[Address, object], float] = {}
        self._closed = asyncio.Event()
        self._updated_at = self._warned_at = self._long_hold_ends = -math.inf

    async def connect(self) -> None:
        with kafka_errors(self._settings):
            try:
                self.cluster.update_metadata(await self._ask_metadata(MetadataRequest([], False)))
            except Rejected as rejection:
                raise StreamAppError(str(rejection)) from None

    def disconnect(self) -> None:
        """Fail every request, now and later."""
        self._closed.set()
        for connection in self._connections.values():
            connection.close()

    def knows(self, topic: str) -> bool:
        """Whether the producer has the topic's partitions at hand."""
        return self.cluster.partitions_for_topic(topic) is not None

    def quota_problem(self, within: float = 0) -> str | None:
        """A sentence, if a quota is holding requests back for long, or did `within` the last seconds."""
        if time.monotonic() - within < self._long_hold_ends:
            return f"A quota of Kafka at {self._settings.kafka} is holding this client back."
        return None

    # What aiokafka's producer and consumer call

    async def bootstrap(self) -> None:
        await self.connect()
        self._sync_task = asyncio.create_task(self._md_synchronizer())

    async def close(self) -> None:
        self.disconnect()
        await super().close()
        await asyncio.sleep(0)  # Sockets close at the loop's next turn.

    async def ready(self, node_id: int, *, group: object = None) -> bool:
        with suppress(errors.KafkaError):
            return bool(await self._connection(self._address(node_id), group))
        return False

    async def send(self, node_id: int, request: Request, *, group: object = None) -> Any:
        return await self._ask(self._address(node_id), group, request)

    async def _metadata_update(self, cluster: Any, topics: Collection[str]) -> bool:
        if (rest := self._updated_at + _METADATA_GAP - time.monotonic()) > 0:
            await asyncio.sleep(rest)
        self._updated_at = time.monotonic()
        with suppress(errors.KafkaError):
            cluster.update_metadata(await self._ask_metadata(MetadataRequest(list(topics), False)))
            return True
        return False

    # Our own requests

    async def describe(self, names: Collection[str], right: str = "Describe") -> dict[str, Layout]:
        """The layouts of those topics that exist. A denial asks for `right`, since any implies Describe."""
        with kafka_errors(self._settings):
            response = await self._ask_metadata(_DescribeTopics(list(names)))
        layouts = {}
        for topic in response.to_object()["topics"]:
            if topic["error_code"] == errors.TopicAuthorizationFailedError.errno:
                raise denial(right, f"topic {topic['topic']}")
            if not topic["error_code"]:
                partitions = sorted(topic["partitions"], key=lambda each: each["partition"])
                layouts[topic["topic"]] = Layout(
                    topic.get("topic_id", "?"),
                    [each["leader"] for each in partitions],
                    [each.get("leader_epoch", NO_EPOCH) for each in partitions],
                )
        return layouts

    async def list_offsets(
        self, leader: int, partitions: Iterable[Partition], which: int
    ) -> list[tuple[Partition, int, int]]:
        """Each partition's error code, and its `LATEST` or `EARLIEST` offset."""
        # Committed end offsets stop at an open transaction, and would hide acknowledged records behind it.
        topics = _by_topic((topic, (number, which)) for topic, number in partitions)
        response = await self.send(leader, OffsetRequest(_ANY_CLIENT, READ_UNCOMMITTED, topics))
        return [
            (Partition(topic, number), code, offset)
            for topic, answers in response.topics
            for number, code, _, offset in answers
        ]

    async def fetch(
        self,
        leader: int,
        group: str,
        places: Mapping[Partition, tuple[int, int]],
        *,
        wait: float,
        most_bytes: int,
        only_committed: bool,
    ) -> list[tuple[Partition, int, Unread | None]]:
        """Each partition's error code and records. Its place is a leader's epoch and an offset."""
        isolation = READ_COMMITTED if only_committed else READ_UNCOMMITTED
        topics = _by_topic((topic, (number, *at, -1, most_bytes)) for (topic, number), at in places.items())
        no_session = 0, -1
        request = FetchRequest_v11(
            _ANY_CLIENT, round(1000 * wait), 1, _RESPONSE_BYTES, isolation, *no_session, topics, [], ""
        )
        fetched = []
        for topic, answers in (await self.send(leader, _Ready(request), group=group)).topics:
            for number, code, *_, aborted, _, data in answers:
                partition, unread = Partition(topic, number), None
                if data and not code:
                    offset = places[partition][1]
                    unread = Unread(
                        partition, MemoryRecords(data), aborted, offset, None, None, True, isolation
                    )
                fetched.append((partition, code, unread))
        return fetched

    async def committed(
        self, group: str, partitions: Iterable[Partition]
    ) -> dict[Partition, tuple[int, str]]:
        """The offsets that the group has committed, each with its text."""
        found = await self._ask_any(FindCoordinatorRequest(group, _GROUP))
        _check(found.error_code, group)
        response = await self._ask(
            (found.host, found.port), None, OffsetFetchRequest(group, _by_topic(partitions))
        )
        _check(response.error_code, group)
        committed = {}
        for topic, answers in response.topics:
            for number, offset, text, code in answers:
                _check(code, topic)
                if offset >= 0:
                    committed[Partition(topic, number)] = offset, text or ""
        return committed

    async def create_topics(
        self, partitions: Mapping[str, int], replicas: int, config: Mapping[str, str]
    ) -> list[tuple[str, int, str]]:
        """Each topic's error code and message."""
        topics: list = [
            (name, count, replicas, [], list(config.items())) for name, count in partitions.items()
        ]
        request = admin.CreateTopicsRequest(topics, round(1000 * REQUEST_TIMEOUT), False)
        return (await self.send(self._controller, request)).topic_errors

    async def read_config(self, names: Iterable[str], keys: list[str]) -> dict[str, dict[str, str] | None]:
        """These settings of those topics that exist; None where Kafka will not show them."""
        try:
            response = await self._ask_any(
                admin.DescribeConfigsRequest([(_TOPIC, name, keys) for name in names])
            )
        except errors.IncompatibleBrokerVersion:
            return dict.fromkeys(names)
        return {
            name: None if code else {key: value for key, value, *_ in entries if value is not None}
            for code, _, _, name, entries in response.resources
            if code != errors.UnknownTopicOrPartitionError.errno
        }

    async def set_config(self, topic: str, key: str, value: str) -> bool:
        """Change one setting, and leave the others. False if Kafka will not."""
        request = _SetConfig([(_TOPIC, topic, [(key, _SET, value)])], False)
        try:
            ((code, *_),) = (await self._ask_any(_Ready(request))).resources
        except errors.IncompatibleBrokerVersion:
            return False
        if errors.for_code(code).retriable:
            _check(code, topic)
        return not code

    # Reaching a broker

    def _address(self, node_id: int) -> Address:
        if node_id not in self._brokers:
            raise errors.StaleMetadata(f"no broker has the id {node_id}")
        return self._brokers[node_id]

    def _name(self, address: Address) -> str:
        return (
            f"Kafka at {'' if address in self._seeds else 'its advertised address '}{address[0]}:{address[1]}"
        )

    async def _ask_metadata(self, request: Request) -> Any:
        response = await self._ask_any(request)
        if not response.brokers:
            raise errors.MetadataEmptyBrokerList("no broker has started")
        self._brokers = {node_id: (host, port) for node_id, host, port, *_ in response.brokers}
        self._controller = response.controller_id
        return response

    async def _ask_any(self, request: Request) -> Any:
        """The bootstrap servers come last, for when every broker has moved."""
        failures = []
        for address in dict.fromkeys(
            random.sample([*self._brokers.values()], len(self._brokers)) + self._seeds
        ):
            try:
                return await self._ask(address, "metadata", request)
            except NoAnswer as failure:
                failures.append(failure)
        raise next((each for each in failures if isinstance(each, Rejected)), failures[-1])

    async def _ask(self, address: Address, group: object, request: Request) -> Any:
        # A broker reads nothing from a client that is over its quota, so asking sooner would only time out.
        if (hold := self._held_until.get((address, group), 0) - time.monotonic()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(hold):
                    await self._closed.wait()
        connection = await self._connection(address, group)
        try:
            response = await connection.send(request)
        except TimeoutError:
            connection.give_up()
            raise self._silence(address) from None
        except errors.KafkaConnectionError as error:
            self._check_open()
            if connection.fell_silent:  # To an earlier request.
                raise self._silence(address) from None
            raise why_not_connected(error, self._name(address), self._settings) from error
        if hold := getattr(response, "throttle_time_ms", 0) / 1000:
            self._hold(address, group, hold)
        return response

    def _silence(self, address: Address) -> NoAnswer:
        silence = f"{self._name(address)} cannot be reached: it was silent for {self._timeout:g} s."
        return NoAnswer(self.quota_problem(self._timeout) or silence)

    def _hold(self, address: Address, group: object, seconds: float) -> None:
        now = time.monotonic()
        self._held_until[address, group] = now + seconds
        if seconds >= _NOTABLE_HOLD:
            self._long_hold_ends = max(self._long_hold_ends, now + seconds)
            if now - self._warned_at > _WARNING_GAP:
                self._warned_at = now
                log.warning("%s Waiting %.0f s.", self.quota_problem(), seconds)

    async def _connection(self, address: Address, group: object) -> _Connection:
        key = address, group
        if (connection := self._connections.get(key)) and connection.is_usable():
            return connection
        async with self._connecting[key]:
            if connection := self._connections.get(key):
                if connection.is_usable():
                    return connection
                await connection.retire()
            self._check_open()
            connection = _Connection(
                *address,
                client_id="stream-app",
                request_timeout_ms=1000 * self._timeout,
                max_idle_ms=_LONGEST_IDLE_MS,
                **self._login,
            )
            try:
                await connection.connect()
            except Exception as error:
                raise why_not_connected(error, self._name(address), self._settings) from error
            if self._closed.is_set():
                connection.close()
                self._check_open()
            self._connections[key] = connection
            return connection

    def _check_open(self) -> None:
        if self._closed.is_set():
            raise Closed("The connection to Kafka was closed before it answered.")


def producer_on(client: KafkaClient, **options: Any) -> AIOKafkaProducer:
    producer = AIOKafkaProducer(request_timeout_ms=round(1000 * REQUEST_TIMEOUT), **options)
    producer.client = producer._sender.client = client
    producer._metadata = producer._message_accumulator._cluster = client.cluster
    return producer


@asynccontextmanager
async def consumer_on(client: KafkaClient, **options: Any) -> AsyncIterator[AIOKafkaConsumer]:
    consumer = AIOKafkaConsumer(**options)
    consumer._client = client
    try:
        await consumer.start()
        yield consumer
    finally:
        # `stop` can raise the CancelledError of a fetch that it cancels. That would pass for our own
        # cancellation and end the caller silently, with the client left open.
        await asyncio.gather(consumer.stop(), return_exceptions=True)
        await client.close()


def check_alive(consumer: AIOKafkaConsumer) -> None:
    """Raise if one of the consumer's own tasks has died, after which it would only fall silent."""
    for task in (consumer._client._sync_task, consumer._coordinator._coordination_task):
        if task.done():
            raise RuntimeError("the Kafka consumer has died") from (
                None if task.cancelled() else task.exception()
            )


def poll_group(consumer: AIOKafkaConsumer) -> None:
    """Raise the group's errors, and show that we are reading, as `getmany` does.

    That would wait out a rebalance. And once it has been cancelled, the consumer never again counts as idle,
    so a worker that is stuck would keep its partitions for ever.
    """
    consumer._coordinator.check_errors()
    with consumer._subscription.fetch_context():
        pass


def _check(code: int, subject: str) -> None:
    if code:
        raise errors.for_code(code)(subject)


def _by_topic(entries: Iterable[tuple[str, Any]]) -> list[tuple[str, list[Any]]]:
    topics = defaultdict(list)
    for topic, entry in entries:
        topics[topic].append(entry)
    return list(topics.items())


# Messages that aiokafka lacks


class _Ready(NamedTuple):
    """A request that is sent in one version only."""

    struct: RequestStruct

    def prepare(self, versions: Mapping[int, tuple[int, int]]) -> RequestStruct:
        oldest, newest = versions.get(self.struct.API_KEY, (0, -1))
        if not oldest <= self.struct.API_VERSION <= newest:
            raise errors.IncompatibleBrokerVersion(f"it lacks {type(self.struct).__name__}")
        return self.struct


class _Login(admin.SaslAuthenticateRequest_v1):
    def __repr__(self) -> str:
        # aiokafka's debug lines quote every request.
        return "a login"


_TEXT, _COMPACT_TEXT, _TAGS = String("utf-8"), CompactString("utf-8"), ("tags", TaggedFields)


class _ConfigSet(Response):
    API_KEY, API_VERSION = 44, 0
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("resources", Array(("error_code", Int16), ("message", _TEXT), ("type", Int8), ("name", _TEXT))),
    )


class _SetConfig(RequestStruct):
    """IncrementalAlterConfigs. The older AlterConfigs resets every setting that it does not name."""

    API_KEY, API_VERSION, RESPONSE_TYPE = 44, 0, _ConfigSet
    _CHANGES = Array(("key", _TEXT), ("operation", Int8), ("value", _TEXT))
    SCHEMA = Schema(
        ("resources", Array(("type", Int8), ("name", _TEXT), ("changes", _CHANGES))),
        ("validate_only", Boolean),
    )


class _Uuid:
    @staticmethod
    def encode(value: str) -> bytes:
        return bytes.fromhex(value)

    @staticmethod
    def decode(data: BytesIO) -> str:
        return data.read(16).hex()

    repr = staticmethod(repr)


class _Described(Response):
    API_KEY, API_VERSION = 3, 10
    _BROKER = ("node_id", Int32), ("host", _COMPACT_TEXT), ("port", Int32), ("rack", _COMPACT_TEXT), _TAGS
    _PARTITION = (
        ("error_code", Int16),
        *((name, Int32) for name in ("partition", "leader", "leader_epoch")),
        *((name, CompactArray(Int32)) for name in ("replicas", "isr", "offline_replicas")),
        _TAGS,
    )
    _TOPIC = (
        ("error_code", Int16),
        ("topic", _COMPACT_TEXT),
        ("topic_id", _Uuid),
        ("is_internal", Boolean),
        ("partitions", CompactArray(*_PARTITION)),
        ("authorized_operations", Int32),
        _TAGS,
    )
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", CompactArray(*_BROKER)),
        ("cluster_id", _COMPACT_TEXT),
        ("controller_id", Int32),
        ("topics", CompactArray(*_TOPIC)),
        ("authorized_operations", Int32),
        _TAGS,
    )


class _Describe(RequestStruct):
    """Version 10 of Metadata, the first that gives topic ids."""

    API_KEY, API_VERSION, RESPONSE_TYPE, FLEXIBLE_VERSION = 3, 10, _Described, True
    SCHEMA = Schema(
        ("topics", CompactArray(("topic_id", _Uuid), ("topic", _COMPACT_TEXT), _TAGS)),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_authorized_operations", Boolean),
        ("include_topic_authorized_operations", Boolean),
        _TAGS,
    )


class _DescribeTopics(Request[MetadataRequest_v5 | _Describe]):
    """Never creates a topic."""

    API_KEY = 3

    def __init__(self, names: list[str]) -> None:
        self._names = names

    def build(self, request_struct_class: Any) -> RequestStruct:
        if request_struct_class is MetadataRequest_v5:
            return MetadataRequest_v5(self._names, False)
        return _Describe([("00" * 16, name, {}) for name in self._names], False, False, False, {})
