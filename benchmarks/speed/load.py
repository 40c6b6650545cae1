"""The outside client. It shares the cores with what it measures, so it encodes first and never spins."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import msgspec
import numpy as np
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

from benchmarks.speed.figures import WorkNotDone, verify

Records = list[tuple[bytes, bytes]]
Requests = Sequence[dict[str, Any]]

PATIENCE = 60.0
# Messages that are due within one tick go together, so that a high rate costs few wake-ups.
_TICK = 0.001
_CHUNK = 10_000


class Reply(msgspec.Struct, gc=False):
    request_id: int
    fresh: bool
    items: list[msgspec.Raw]


class Answers(NamedTuple):
    """For each request: the milliseconds from when it was due until its reply, and whether that was fresh."""

    ms: np.ndarray
    fresh: np.ndarray


class Sender:
    def __init__(self, kafka: str, topic: str, *, bulk: bool = False) -> None:
        self._topic = topic
        # The callback must not hold `self`, or the producer's threads would outlive their use.
        self._errors = errors = list[KafkaError]()
        self._producer = Producer(
            {
                "bootstrap.servers": kafka,
                "acks": "all",
                "linger.ms": 20 if bulk else 0,
                # As in Java's client. With no limit, a busy broker gets ever more requests, not fuller ones.
                "max.in.flight": 5,
                "queue.buffering.max.messages": 0,
                "socket.nagle.disable": True,
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: errors.append(error),
                "log_level": 3,
            }
        )
        self._producer.list_topics(topic, PATIENCE)

    def send(self, records: Records) -> None:
        produce, topic = self._producer.produce, self._topic
        for key, value in records:
            produce(topic, value, key)
        self._producer.poll(0)

    def publish(self, records: Records) -> None:
        """Send as fast as Kafka takes them, and return once it has acknowledged all."""
        for start in range(0, len(records), _CHUNK):
            self.send(records[start : start + _CHUNK])
            while len(self._producer) > 20 * _CHUNK:
                self._producer.poll(0.01)
        self.flush()

    def flush(self) -> None:
        verify(not self._producer.flush(PATIENCE), f"Kafka did not acknowledge records for {self._topic}")
        verify(not self._errors, f"Kafka refused records: {self._errors[:1]}")

    @contextmanager
    def pacing(self, records: Records, rate: float) -> Iterator["Schedule"]:
        """Send at `rate` from another thread, until the records or the block end."""
        schedule = Schedule(len(records), rate)
        thread = threading.Thread(target=self._follow, args=(schedule, records))
        thread.start()
        try:
            yield schedule
        finally:
            schedule.cancelled = True
            thread.join()
        self.flush()

    def _follow(self, schedule: "Schedule", records: Records) -> None:
        for due, end in schedule.steps():
            if (wait := due - time.perf_counter()) > 0:
                time.sleep(wait)
            if schedule.cancelled:
                break
            self.send(records[schedule.sent : end])
            schedule.sent = end
        schedule.finished = True


class Schedule:
    """Evenly spaced times. A late message does not put off the next, so a stall counts in full."""

    def __init__(self, count: int, rate: float) -> None:
        self._offsets = np.floor(np.arange(count) / (rate * _TICK) + 1e-6) * _TICK
        self._ends = np.flatnonzero(np.diff(self._offsets, append=np.inf)) + 1
        self.due = self._offsets + time.perf_counter() + 0.02
        self.sent = 0
        self.cancelled = self.finished = False

    def steps(self) -> Iterator[tuple[float, int]]:
        """Each time at which something is due, and how many are due by then."""
        return zip(self.due[self._ends - 1].tolist(), self._ends.tolist(), strict=True)


class Asker:
    """Sends requests and reads their replies, in the same way for the product and for an echo."""

    def __init__(self, kafka: str, requests_topic: str, replies_topic: str) -> None:
        self._sender = Sender(kafka, requests_topic)
        self._bulk_sender = Sender(kafka, requests_topic, bulk=True)
        self._next_id = 0
        self._decoder = msgspec.json.Decoder(Reply)
        self._consumer = Consumer(
            {
                "bootstrap.servers": kafka,
                "group.id": "unused",
                "enable.auto.commit": False,
                "socket.nagle.disable": True,
                "fetch.queue.backoff.ms": 10,
                "log_level": 3,
            }
        )
        partitions = self._consumer.list_topics(replies_topic, PATIENCE).topics[replies_topic].partitions
        self._partitions = [TopicPartition(replies_topic, number) for number in partitions]
        self.skip_replies()

    def skip_replies(self) -> None:
        """Pass over all so far, such as those to other clients."""
        for partition in self._partitions:
            _, partition.offset = self._consumer.get_watermark_offsets(partition, PATIENCE)
        self._consumer.assign(self._partitions)

    def close(self) -> None:
        self._consumer.close()
        del self._sender, self._bulk_sender

    def send(self, request: dict[str, Any]) -> int:
        """Returns the request's id."""
        self._sender.send(self._encoded([request]))
        return self._next_id - 1

    def publish(self, requests: Requests) -> None:
        self._bulk_sender.publish(self._encoded(requests))

    def receive(self, timeout: float) -> Reply | None:
        message = self._consumer.poll(timeout)
        return None if message is None else self._decoded(message.value())

    def ask(self, request: dict[str, Any]) -> Reply:
        request_id = self.send(request)
        while reply := self.receive(PATIENCE):
            if reply.request_id == request_id:
                return reply
        raise WorkNotDone(f"a request got no reply in {PATIENCE:g} s")

    def backlog_seconds(self, requests: Requests, paused: AbstractContextManager[Any]) -> float:
        """Queue the requests while the responder is paused, and time it from then until the last reply."""
        first_id = self._next_id
        records = self._encoded(requests)
        with paused:
            self._bulk_sender.publish(records)
            started = heard_at = time.perf_counter()
        values: list[bytes | None] = []
        while missing := len(records) - len(values):
            if messages := self._consumer.consume(min(missing, _CHUNK), 0.1):
                values += [message.value() for message in messages]
                heard_at = time.perf_counter()
            verify(time.perf_counter() - heard_at < PATIENCE, f"{missing:,} requests got no reply")
        replies = [self._decoded(value) for value in values]
        answered = sorted(reply.request_id for reply in replies if reply.items)
        verify(answered == list(range(first_id, self._next_id)), "not every request got one list")
        return heard_at - started

    def on_schedule(self, requests: Requests, rate: float, stop: threading.Event | None = None) -> Answers:
        """Ask at `rate` until the requests end or `stop` is set, and wait for every reply."""
        first_id = self._next_id
        arrived, fresh = np.full(len(requests), np.nan), np.zeros(len(requests), bool)
        received = 0
        with self._sender.pacing(self._encoded(requests), rate) as schedule:
            heard_at = time.perf_counter()
            while not (schedule.finished and received >= schedule.sent):
                schedule.cancelled = bool(stop and stop.is_set())
                if reply := self.receive(0.1):
                    heard_at = arrived[reply.request_id - first_id] = time.perf_counter()
                    fresh[reply.request_id - first_id] = reply.fresh
                    received += 1
                    verify(reply.items, "a list was empty")
                verify(time.perf_counter() - heard_at < PATIENCE, "requests got no reply")
        ms = 1000 * (arrived - schedule.due)[: schedule.sent]
        verify(not np.isnan(ms).any(), "not every request got one reply")
        return Answers(ms, fresh[: schedule.sent])

    def _encoded(self, requests: Requests) -> Records:
        first_id, self._next_id = self._next_id, self._next_id + len(requests)
        return [
            (
                str(request.get("user_id", number)).encode(),
                msgspec.json.encode({"request_id": number, **request}),
            )
            for number, request in enumerate(requests, first_id)
        ]

    def _decoded(self, value: bytes | None) -> Reply:
        try:
            return self._decoder.decode(value or b"")
        except msgspec.DecodeError:
            raise WorkNotDone(f"a reply was not a list: {value!r:.300}") from None
