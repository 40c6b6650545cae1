"""Leaders that die, move and are missing, which one broker cannot show."""

import asyncio
import json
import time
from contextlib import suppress
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from confluent_kafka import ElectionType, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from stream_app import BlockingClient, Unavailable
from stream_app.broker.topics import Topics
from stream_app.local.kafka import KafkaServer
from stream_app.local.ports import LOOPBACK, free_port
from stream_app.operations.status import wait_until_learned
from tests.harness import eventually
from tests.system.outside import Outsider


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    """The first is also the controller, and holds the groups' offsets."""
    port, controller = free_port(), f"{LOOPBACK}:{free_port()}"
    voters = {"controller.quorum.voters": f"1@{controller}"}
    listeners = f"PLAINTEXT://{LOOPBACK}:{port},CONTROLLER://{controller}"
    first = KafkaServer(tmp_path_factory.mktemp("first"), port, config=voters | {"listeners": listeners})
    second = KafkaServer(tmp_path_factory.mktemp("second"))
    only_a_broker = {"node.id": 2, "process.roles": "broker", "listeners": f"PLAINTEXT://{second.address}"}
    second.config, second.cluster_id = voters | only_a_broker, first.cluster_id
    with first:
        admin = AdminClient({"bootstrap.servers": first.address})
        create_topics(admin, ["__consumer_offsets"], [[1]])
        with second:
            yield admin, first, second


def create_topics(admin, names, replicas):
    topics = [NewTopic(name, len(replicas), replica_assignment=replicas) for name in names]
    for creation in admin.create_topics(topics).values():
        creation.result()


def leaders(admin, topic):
    return [each.leader for _, each in sorted(admin.list_topics(topic).topics[topic].partitions.items())]


def partitions_of(admin, names):
    topics = admin.list_topics().topics
    return [partition for name in names for partition in topics[name].partitions.values()]


def rate_and_ask(client, user):
    """A fresh list after a rating, or None if either has to be tried again."""
    with suppress(Unavailable):
        client.rate(user, "dune", 5)
        reply = client.recommend(f"not {user}", algorithm="popular")
        return reply if reply.fresh else None


@pytest.mark.soak
def test_events_count_once_and_lists_stay_fresh_as_leaders_die_and_come_back(brokers, settings, workers):
    admin, first, second = brokers
    settings = settings.changed(kafka=f"{first.address},{second.address}", freshness_wait=10)
    topics, rated = Topics(settings.namespace), []
    create_topics(admin, topics.all, [[1, 2], [2, 1]])
    both = workers.start_both(settings)

    def check_more_ratings(client):
        for _ in range(12):
            rated.append(f"user {len(rated)}")
            reply = eventually(lambda: rate_and_ask(client, rated[-1]), 60)
            assert [(item.item_id, item.score) for item in reply.items] == [("dune", 5 * len(rated))]

    with BlockingClient(settings, timeout=3) as client:
        check_more_ratings(client)
        second.kill()
        check_more_ratings(client)
        second.start()
        eventually(lambda: all(len(each.isrs) == 2 for each in partitions_of(admin, topics.all)), 60)
        admin.elect_leaders(ElectionType.PREFERRED, [TopicPartition(name, 1) for name in topics.all]).result()
        eventually(lambda: leaders(admin, topics.ratings) == [1, 2])
        check_more_ratings(client)
    status = asyncio.run(wait_until_learned(settings))
    assert (status.ratings, status.lost_records, status.dead_letters) == (len(rated), 0, 0)
    assert all(worker.running for worker in both)


def health_of(worker):
    try:
        return urlopen(f"{worker.url}/health").read().decode()
    except HTTPError as refusal:
        return refusal.read().decode()


def test_a_partition_without_a_leader_holds_up_no_other(brokers, settings, workers):
    admin, first, second = brokers
    settings = settings.changed(kafka=first.address)
    topics = Topics(settings.namespace)
    create_topics(admin, [topics.requests], [[1], [2]])
    create_topics(admin, set(topics.all) - {topics.requests}, [[1]])
    sick, sound = f"{topics.replies}.sick", f"{topics.replies}.sound"
    create_topics(admin, [sick], [[2]])
    create_topics(admin, [sound], [[1]])
    serve = workers.start("serve", settings)
    outsider = Outsider(settings)

    def is_answered(request_id, partition):
        outsider.publish("recommend-requests", {"request_id": request_id}, partition=partition)
        return outsider.reply_to(request_id)["items"] == []

    assert is_answered("before", 1)
    second.kill()
    eventually(lambda: leaders(admin, topics.requests) == [1, -1])
    assert is_answered("meanwhile", 0)

    # Replies that are asked for later come before the one whose topic times out is refused.
    for request_id, reply_to in (("sick", sick), ("sound", sound)):
        outsider.publish("recommend-requests", {"request_id": request_id, "reply_to": reply_to}, partition=0)
        time.sleep(0.1)
    assert "items" in outsider.reply_to("sound", "recommendations.sound")
    outsider.publish("recommend-requests", {"request_id": "shared"}, partition=0)
    assert json.loads(outsider.next_record("recommendations").value())["request_id"] == "shared"
    eventually(lambda: f"No Kafka broker leads {topics.requests}:1" in health_of(serve))
    second.start()
    assert is_answered("after", 1)
    outsider.close()
