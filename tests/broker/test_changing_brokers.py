"""Brokers that come back at another address, or with fewer records."""

import asyncio
from contextlib import ExitStack, suppress

import pytest
from confluent_kafka import ElectionType, TopicPartition
from confluent_kafka.admin import NewTopic

from stream_app import BlockingClient, Unavailable
from stream_app.broker.publisher import Publisher
from stream_app.broker.topics import Topics
from stream_app.local.kafka import KafkaServer
from stream_app.local.ports import LOOPBACK, free_port
from tests.broker.helpers import Admin, create_topics, done, reading
from tests.harness import eventually


def move(broker):
    """Its own port stays, as a bootstrap address does, and sends every client to a new one."""
    advertised, controller = f"{LOOPBACK}:{free_port()}", f"{LOOPBACK}:{free_port()}"
    broker.config = {
        "listeners": f"PLAINTEXT://{advertised},BOOTSTRAP://{broker.address},CONTROLLER://{controller}",
        "advertised.listeners": f"PLAINTEXT://{advertised},BOOTSTRAP://{advertised}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,BOOTSTRAP:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "controller.quorum.voters": f"1@{controller}",
    }
    return broker.start()


@pytest.mark.soak
def test_workers_and_clients_follow_a_broker_to_its_new_address(settings, workers, tmp_path):
    def rate_and_ask(user):
        with suppress(Unavailable):
            client.rate(user, "dune", 5)
            reply = client.recommend(algorithm="popular")
            return reply.fresh and [item.score for item in reply.items]

    with move(KafkaServer(tmp_path, tuned=False)) as broker:
        settings = settings.changed(kafka=broker.address)
        both = workers.start_both(settings, freshness_wait=2)
        with BlockingClient(settings, timeout=3) as client:
            assert eventually(lambda: rate_and_ask("ann")) == [5]
            move(broker)
            assert eventually(lambda: rate_and_ask("bob"), 60) == [10]
        assert all(worker.running for worker in both)
        broker.kill()


@pytest.fixture
def three_brokers(tmp_path):
    """The first is also the controller, and holds the groups' offsets."""
    controller = f"{LOOPBACK}:{free_port()}"
    brokers = [KafkaServer(tmp_path / str(number)) for number in (1, 2, 3)]
    with ExitStack() as started:
        for number, broker in enumerate(brokers, 1):
            broker.cluster_id = brokers[0].cluster_id
            broker.config = {
                "node.id": number,
                "controller.quorum.voters": f"1@{controller}",
                "process.roles": "broker" + ",controller" * (number == 1),
                "listeners": f"PLAINTEXT://{broker.address}" + f",CONTROLLER://{controller}" * (number == 1),
            }
            started.callback(broker.start().kill)
            if number == 1:
                Admin(broker.address).create("__consumer_offsets")
        yield brokers


@pytest.mark.soak
async def test_after_an_unclean_election_the_log_is_checked_again(three_brokers, settings):
    async def publish(*values):
        async with Publisher(settings) as publisher:
            await publisher.publish(topic, [(None, value) for value in values])

    async def until_replicas(leader, *in_sync):
        def have_changed():
            partition = admin.list_topics(topic).topics[topic].partitions[0]
            return partition.leader == leader and (not in_sync or partition.isrs == list(in_sync))

        await asyncio.to_thread(eventually, have_changed, 60)

    first, second, third = three_brokers
    settings, topic = settings.changed(kafka=first.address), Topics(settings.namespace).items
    admin = Admin(first.address).client
    replicas = dict.fromkeys(Topics(settings.namespace).all, (1,)) | {topic: (2, 3)}
    done(
        admin.create_topics(
            [NewTopic(name, 1, replica_assignment=[[*ids]]) for name, ids in replicas.items()]
        )
    )
    await create_topics(settings)
    await publish(b"on both")
    third.kill()
    await until_replicas(2, 2)
    await publish(b"lost 1", b"lost 2")
    # The reader is busy meanwhile, and so sees no outage. The group's heartbeats go on.
    async with reading(settings, topic) as read_until:
        assert await read_until(b"lost 2") == [b"on both", b"lost 1", b"lost 2"]
        second.kill()
        await until_replicas(-1)
        await asyncio.to_thread(third.start)
        admin.elect_leaders(ElectionType.UNCLEAN, [TopicPartition(topic, 0)]).result()
        await until_replicas(3)
        await publish(b"new 1", b"new 2", b"new 3")
        assert await read_until(b"new 3") == [b"on both", b"new 1", b"new 2", b"new 3"]
