"""A Kafka that stops, forgets or is rearranged, and producers that use all of its features."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic

from benchmarks.speed.processes import paused
from stream_app.client import BlockingClient
from stream_app.errors import Unavailable
from tests.faults.events import BAD_RATING
from tests.faults.traffic import PATIENCE, REQUESTS
from tests.harness import eventually
from tests.system.stored import connect, key


def kafka_is_restarted(system):
    _restart_kafka(system, system.kafka.stop)


def kafka_is_killed(system):
    _restart_kafka(system, system.kafka.kill)


def _restart_kafka(system, end):
    """The workers wait, and a client that lives through it fails only meanwhile."""
    with BlockingClient(system.settings, timeout=PATIENCE) as client:
        eventually(lambda: _is_served(client), PATIENCE)
        end()
        for worker in system.workers:
            worker.wait_until_failing("Kafka")
        assert not _is_served(client)
        system.kafka.start()
        eventually(lambda: _is_served(client), PATIENCE)


def _is_served(client):
    try:
        return bool(client.recommend().items)
    except Unavailable:
        return False


def kafka_loses_its_newest_records(system):
    """As when its host crashes. Others take their offsets before the learn workers look again."""
    traffic = system.traffic
    segment = max((system.directory / "kafka" / f"{traffic.name('ratings')}-0").glob("*.log"))
    with traffic.avoiding("ratings"):
        kept, size = (
            [event for event in _in_kafka(system, "ratings") if not event.partition],
            segment.stat().st_size,
        )
        lost = []
        traffic.send_ratings(20, partition=0, ledger=lost)
        system.settle()
        system.kafka.kill()
        os.truncate(segment, size)
        for worker in system.workers:
            worker.wait_until_failing("Kafka")
        with paused(system.of("learn")):
            system.kafka.start()
            producer = traffic.new_producer()
            traffic.send_ratings(40, producer, partition=0)
            assert producer.flush(PATIENCE) == 0
    for event in lost:
        event.in_kafka = False
    traffic.ledger += lost
    system.repeated_dead_letters += sum(event.value["rating"] == BAD_RATING for event in kept)


def partitions_are_added(system):
    with _while_status_waits(system):
        for topic in ("ratings", "feedback", REQUESTS):
            count = system.partition_count(topic) + 1
            with system.traffic.avoiding(topic), system.admin() as admin:
                _done(admin.create_partitions([NewPartitions(system.traffic.name(topic), count)]))
                _wait_for_partitions(system, topic, count)


def topics_are_deleted_and_made_again(system):
    for topic in ("ratings", "feedback", REQUESTS):
        count = system.random.randint(3, 4)
        with system.traffic.avoiding(topic), system.admin() as admin:
            _drain(system)
            with _while_status_waits(system):
                _delete_topic(system, topic)
                _done(admin.create_topics([NewTopic(system.traffic.name(topic), count)]))
                _wait_for_partitions(system, topic, count)
        # The new topic soon reaches past the old one's bookmarks, which must not pass for its own.
        if topic == "ratings":
            system.traffic.send_ratings(500)


def topic_is_deleted_and_left_to_the_workers(system):
    topic = system.random.choice(["ratings", "interactions", "items", "users"])
    with system.traffic.avoiding(topic):
        _drain(system)
        _delete_topic(system, topic)
        for worker in system.workers:
            worker.wait_until_failing("has no topic")
        for worker in system.workers:
            worker.wait_until_healthy()


def kafka_drops_unread_records(system):
    system.settle()
    system.dismiss(*system.of("learn"))
    system.traffic.let_flow(100)
    assert not system.traffic.ask()["fresh"]
    with connect(system.settings) as store:
        bookmarks = store.hgetall(key(system.settings, "bookmarks"))

    name, ratings = system.traffic.name("ratings"), _in_kafka(system, "ratings")
    for partition in {event.partition for event in ratings}:
        read_to = int(bookmarks[f"{name}:{partition}".encode()].split()[0])
        events = [event for event in ratings if event.partition == partition]
        cut = max(event.offset for event in events)
        with system.admin() as admin:
            _done(admin.delete_records([TopicPartition(name, partition, cut)]))
        system.dropped["ratings", partition] = cut
        system.lost_records += max(0, cut - read_to)
        for event in events:
            event.in_kafka = event.offset == cut
            event.counts = event.in_kafka or event.offset < read_to
    assert not all(event.counts for event in ratings), "the fault lost nothing"
    system.staff()


def producers_use_transactions(system):
    traffic = system.traffic
    producer = _transactional_producer(system)
    for commits in (True, False, True, False):
        written = []
        producer.begin_transaction()
        traffic.send_ratings(40, producer, ledger=written)
        producer.flush(PATIENCE)
        # Events that were acknowledged behind an open transaction cannot be read yet.
        traffic.send_ratings(1, partition=written[0].partition)
        traffic.flush()
        assert not traffic.ask()["fresh"]
        assert system.status().lag > 0
        # With nothing after it, the marker's offset has to be passed all the same.
        with traffic.avoiding("ratings"):
            if commits:
                producer.commit_transaction(PATIENCE)
                traffic.ledger += written
            else:
                producer.abort_transaction(PATIENCE)
            system.settle()


def producers_use_each_codec(system):
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        producer = system.traffic.new_producer(**{"compression.type": codec, "linger.ms": 100})
        system.traffic.send_ratings(100, producer)
        assert producer.flush(PATIENCE) == 0


def _transactional_producer(system):
    producer = system.traffic.new_producer(**{"transactional.id": "shop"})
    producer.init_transactions(PATIENCE)
    return producer


@contextmanager
def _while_status_waits(system):
    """An open transaction keeps `status --wait` waiting while the block runs. Afterwards it must return."""
    producer, waiting = _transactional_producer(system), threading.Event()
    producer.begin_transaction()
    system.traffic.send_ratings(5, producer, partition=0, ledger=[])
    producer.flush(PATIENCE)
    with ThreadPoolExecutor() as threads:
        wait = threads.submit(system.settle, lambda _: waiting.set())
        assert waiting.wait(PATIENCE)
        yield
        producer.abort_transaction(PATIENCE)
    wait.result()


def _drain(system):
    system.settle()
    system.traffic.wait_for_replies()


def _delete_topic(system, topic):
    with system.admin() as admin:
        _done(admin.delete_topics([system.traffic.name(topic)]))
    for event in _in_kafka(system, topic):
        event.in_kafka = False
    system.dropped = {place: count for place, count in system.dropped.items() if place[0] != topic}


def _wait_for_partitions(system, topic, count):
    eventually(lambda: system.partition_count(topic) == count, PATIENCE)


def _in_kafka(system, topic):
    return [event for event in list(system.traffic.ledger) if event.topic == topic and event.in_kafka]


def _done(futures):
    for future in futures.values():
        future.result(PATIENCE)
