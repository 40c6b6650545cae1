"""Events and requests from a client that is not ours, and a ledger of what became of them."""

import itertools
import json
import logging
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from tests.faults.events import Events
from tests.harness import eventually

REQUESTS = "recommend-requests"
PATIENCE = 90
_TICK = 0.01
_TICKS_PER_PROBE = 5

# librdkafka would otherwise print every failed attempt to reconnect.
_quiet = logging.Logger("librdkafka", logging.CRITICAL)


def client_config(address):
    return {
        "bootstrap.servers": address,
        "reconnect.backoff.max.ms": 300,
        "allow.auto.create.topics": False,
        "logger": _quiet,
        "error_cb": lambda _: None,
    }


@dataclass
class Acknowledged:
    topic: str
    partition: int
    offset: int
    value: dict
    # Microseconds, by the broker's clock.
    sent: int
    in_kafka: bool = True
    # False once neither Kafka nor Redis has it.
    counts: bool = True


class Traffic:
    """Flows from a thread of its own. Every few events, one is a probe: its acknowledgement sends a request
    that shows whether it has been learned.
    """

    def __init__(self, settings, seed):
        self._settings = settings
        self.events = Events(seed)
        self.ledger = []
        self.probes = {}
        self.replies = defaultdict(list)
        self._unanswered = set()
        self._request_numbers = itertools.count()
        self._failures = []
        self._lock = threading.RLock()
        self._avoided = set()
        self._flowing = self._ended = False
        self._producer = self.new_producer()
        config = {"group.id": "traffic", "enable.auto.commit": False, "fetch.error.backoff.ms": 100}
        self._consumer = Consumer(client_config(settings.kafka) | config)
        self._consumer.assign([TopicPartition(self.name("recommendations"), 0, OFFSET_BEGINNING)])
        self._thread = ThreadPoolExecutor(1)
        self._running = self._thread.submit(self._run)

    def close(self):
        self._ended = True
        self._thread.shutdown()
        self._consumer.close()
        self._producer.purge()

    def name(self, topic):
        return f"{self._settings.namespace}.{topic}"

    def new_producer(self, **config):
        return Producer(client_config(self._settings.kafka) | {"enable.idempotence": True} | config)

    @contextmanager
    def flowing(self, flows=True):
        with self._lock:
            before, self._flowing = self._flowing, flows
        try:
            yield
        finally:
            self._flowing = before

    @contextmanager
    def avoiding(self, topic):
        """Keep off a topic while it is changed, and come back with a producer that sees its new layout."""
        with self._lock:
            self._avoided.add(topic)
            self.flush()
        yield
        with self._lock:
            self.flush()
            self._producer = self.new_producer()
            self._avoided.remove(topic)

    def let_flow(self, events=50):
        """Wait until Kafka has acknowledged this many more events."""
        enough = len(self.ledger) + events
        self._wait_until(lambda: len(self.ledger) >= enough)

    def flush(self):
        with self._lock:
            assert self._producer.flush(PATIENCE) == 0, "Kafka did not acknowledge every record"

    def send_ratings(self, count, producer=None, *, ledger=None, **options):
        with self._lock:
            for _ in range(count):
                self._send(*self.events.rating(), producer=producer, ledger=ledger, **options)

    def burst(self):
        """So that the next moment finds the workers in the middle of batches."""
        self.send_ratings(1000)
        for user_id in self.events.recent_users() * 20:
            self.request({"user_id": user_id})
        self.flush()

    def request(self, fields, **options):
        with self._lock:
            request_id = f"request-{next(self._request_numbers)}"
            self._unanswered.add(request_id)
            value = json.dumps({"request_id": request_id, **fields})
            self._producer.produce(self.name(REQUESTS), value, on_delivery=self._note_failure, **options)
        return request_id

    def wait_for_replies(self, request_ids=None):
        """The first reply to each of these requests, or else to each that is still unanswered."""
        self.flush()
        awaited = list(self._unanswered) if request_ids is None else request_ids
        try:
            self._wait_until(lambda: self._unanswered.isdisjoint(awaited))
        except AssertionError as error:
            raise AssertionError(f"no reply to {sorted(self._unanswered.intersection(awaited))}") from error
        return [self.replies[request_id][0] for request_id in awaited]

    def ask(self, **fields):
        return self.wait_for_replies([self.request(fields)])[0]

    def _wait_until(self, condition):
        eventually(lambda: self._running.done() or self._failures or condition(), PATIENCE)
        if self._running.done():
            self._running.result()
        assert not self._failures, f"Kafka refused records: {self._failures}"

    def _run(self):
        for tick in itertools.count():
            if self._ended:
                return
            with self._lock:
                if self._flowing:
                    self._send_next(is_probe=tick % _TICKS_PER_PROBE == 0)
                self._producer.poll(0)
            for record in self._consumer.consume(1000, 0):
                if not record.error():
                    reply = json.loads(record.value())
                    self.replies[reply["request_id"]].append(reply)
                    self._unanswered.discard(reply["request_id"])
            time.sleep(_TICK)

    def _send_next(self, is_probe):
        topic, value = self.events.probe() if is_probe else self.events.any()
        if topic not in self._avoided:
            self._send(topic, value, is_probe=is_probe)

    def _send(self, topic, value, *, producer=None, ledger=None, is_probe=False, **options):
        def on_delivery(error, record):
            if error:
                return self._note_failure(error, record)
            event = Acknowledged(
                topic, record.partition(), record.offset(), value, 1000 * record.timestamp()[1]
            )
            (self.ledger if ledger is None else ledger).append(event)
            if is_probe and REQUESTS not in self._avoided:
                fields = {
                    "user_id": value["user_id"],
                    "candidates": [value["item_id"]],
                    "algorithm": "popular",
                }
                self.probes[self.request(fields)] = event

        # Half have no key, so one user's events race each other on different partitions.
        key = value.get("user_id") if value["timestamp"] % 2 else None
        producer = self._producer if producer is None else producer
        producer.produce(self.name(topic), json.dumps(value), key, on_delivery=on_delivery, **options)

    def _note_failure(self, error, _):
        if error:
            self._failures.append(error)
