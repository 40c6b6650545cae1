"""A program that is not ours: it knows only the topics, and uses confluent-kafka with its defaults."""

import itertools
import json
import time

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition


class Outsider:
    def __init__(self, settings):
        self.settings = settings
        self._producer = Producer({"bootstrap.servers": settings.kafka, "message.max.bytes": 2_000_000})
        self._consumers = {}
        self._replies = {}
        self._numbers = itertools.count()

    def close(self):
        for consumer in self._consumers.values():
            consumer.close()

    def publish(self, topic, *values, key=None, **options):
        """Return once Kafka has acknowledged them. A value that is not a dict is sent as it is."""
        failures = []
        for value in values:
            self._producer.produce(
                f"{self.settings.namespace}.{topic}",
                json.dumps(value) if isinstance(value, dict) else value,
                key=key,
                on_delivery=lambda error, _: error and failures.append(error),
                **options,
            )
        assert self._producer.flush(30) == 0
        assert not failures

    def next_record(self, topic, timeout=30):
        if topic not in self._consumers:
            consumer = Consumer(
                {"bootstrap.servers": self.settings.kafka, "group.id": "unused", "enable.auto.commit": False}
            )
            consumer.assign([TopicPartition(f"{self.settings.namespace}.{topic}", 0, OFFSET_BEGINNING)])
            self._consumers[topic] = consumer
        record = self._consumers[topic].poll(timeout)
        assert record is not None, f"nothing came on {topic}"
        return record

    def next_dead_letter(self):
        return json.loads(self.next_record("dead-letters").value())

    def reply_to(self, request_id, topic="recommendations"):
        """The reply, with its record's key added."""
        while request_id not in self._replies:
            record = self.next_record(topic)
            reply = json.loads(record.value())
            self._replies[reply["request_id"]] = reply | {"key": record.key().decode()}
        return self._replies.pop(request_id)

    def ask(self, **fields):
        request_id = f"outside-{time.time_ns()}-{next(self._numbers)}"
        self.publish("recommend-requests", {"request_id": request_id, **fields})
        return self.reply_to(request_id)

    def item_ids(self, **fields):
        return [item["item_id"] for item in self.ask(**fields)["items"]]
