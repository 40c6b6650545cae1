"""What the adapter takes for granted about aiokafka, and the faults that it is there for.

After an upgrade, a failure here means that a name has moved, or that a workaround is no longer needed.
"""

import ast
import asyncio
import inspect
import socket
import struct
from pathlib import Path

import pytest
import uvloop
from aiokafka import AIOKafkaClient, AIOKafkaProducer
from aiokafka.conn import AIOKafkaConnection
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol.metadata import MetadataRequest

import stream_app
from stream_app.broker import adapter
from stream_app.broker.cluster import Cluster
from stream_app.broker.failures import kafka_errors
from stream_app.broker.membership import Membership
from stream_app.errors import Unavailable
from stream_app.local.ports import LOOPBACK
from tests.broker.helpers import create_topics
from tests.harness import eventually

PUBLIC = {"aiokafka", "aiokafka.abc", "aiokafka.errors"}


def test_no_other_module_goes_beyond_the_public_interface():
    offenders = {
        path.name
        for path in Path(stream_app.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if (
            isinstance(node, ast.ImportFrom)
            and node.module.startswith("aiokafka")
            and node.module not in PUBLIC
        )
        or (
            path.parent.name == "broker"
            and isinstance(node, ast.Attribute)
            and node.attr.startswith("_")
            and not node.attr.startswith(("__", "_replace"))
            and ast.unparse(node.value) != "self"
        )
    }
    assert offenders == {"adapter.py"}


@pytest.mark.parametrize(
    ("ours", "theirs", "names"),
    [
        (adapter.KafkaClient, AIOKafkaClient, ["bootstrap", "close", "ready", "send", "_metadata_update"]),
        (adapter._Connection, AIOKafkaConnection, ["send", "_do_version_lookup"]),
        (adapter.Unread, PartitionRecords, ["_consumer_record", "_contains_abort_marker"]),
        (adapter.GzipBatch, BatchBuilder, ["_build"]),
    ],
)
def test_each_method_that_we_replace_is_still_there_and_no_other_is_replaced(ours, theirs, names):
    assert {name for name in vars(ours) if name in vars(theirs) and not name.startswith("__")} == set(names)
    for name in names:
        assert len({len(inspect.signature(vars(kind)[name]).parameters) for kind in (ours, theirs)}) == 1


def _holders_of(kind, root, depth=3):
    """Every object of this kind that aiokafka's objects lead to."""
    if isinstance(root, kind):
        return {root}
    if not depth or not type(root).__module__.startswith("aiokafka"):
        return set()
    return {
        each
        for value in getattr(root, "__dict__", {}).values()
        for each in _holders_of(kind, value, depth - 1)
    }


async def test_the_producer_and_the_consumer_use_only_our_client(settings):
    client = adapter.KafkaClient(settings)
    producer = adapter.producer_on(client)
    async with adapter.consumer_on(client, group_id=settings.namespace) as consumer:
        for user in (producer, consumer):
            assert _holders_of(AIOKafkaClient, user) == {client}
            assert _holders_of(type(client.cluster), user) == {client.cluster}
    await producer.stop()


async def test_aiokafkas_own_client_still_creates_topics(settings, admin):
    async with AIOKafkaProducer(bootstrap_servers=settings.kafka) as producer:
        await producer.partitions_for(topic := f"{settings.namespace}.accident")
    eventually(lambda: topic in admin.topics())


async def test_a_consumer_whose_task_has_died_is_noticed(settings):
    async with adapter.consumer_on(adapter.KafkaClient(settings), group_id=settings.namespace) as consumer:
        adapter.check_alive(consumer)
        consumer._coordinator._coordination_task.cancel()
        await asyncio.sleep(0.01)
        with pytest.raises(RuntimeError, match="has died"):
            adapter.check_alive(consumer)


async def test_closing_a_consumer_at_any_moment_does_not_cancel_its_caller(settings):
    async def open_and_close(turns):
        client = adapter.KafkaClient(settings)
        async with adapter.consumer_on(client) as consumer:
            consumer.subscribe([topics.items])
            await consumer.getmany(timeout_ms=100)
            # With its connections gone, a fetch fails and backs off.
            client.disconnect()
            for _ in range(turns):
                await asyncio.sleep(0)

    topics = await create_topics(settings)
    assert await asyncio.gather(*map(open_and_close, range(8)), return_exceptions=True) == [None] * 8


@pytest.mark.parametrize("turns", range(5))
def test_a_request_on_a_socket_that_has_just_been_reset_is_an_outage(settings, turns):
    def relay_the_greeting(relay):
        near, _ = relay.accept()
        host, port = settings.kafka.rsplit(":", 1)
        with socket.create_connection((host, int(port))) as far:
            far.sendall(near.recv(4096))
            size = far.recv(4, socket.MSG_WAITALL)
            near.sendall(size + far.recv(int.from_bytes(size), socket.MSG_WAITALL))
        return near

    async def send_after_a_reset(relay):
        connection = adapter._Connection(*relay.getsockname())
        near, _ = await asyncio.gather(asyncio.to_thread(relay_the_greeting, relay), connection.connect())
        near.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        near.close()
        for _ in range(turns):
            await asyncio.sleep(0)
        with kafka_errors(settings):
            await connection.send(MetadataRequest([]))

    with socket.create_server((LOOPBACK, 0)) as relay, pytest.raises(Unavailable):
        uvloop.run(send_after_a_reset(relay))


async def test_a_member_that_stops_polling_gives_up_its_partitions_and_gets_them_back(settings):
    topics, revoked = await create_topics(settings), asyncio.Event()

    async def on_revoke():
        revoked.set()

    async def join():
        while member.rebalancing_since:
            member.poll()
            await asyncio.sleep(0.01)
        assert len(member.partitions) == 1

    group = f"{settings.namespace}.learn"
    member = Membership(Cluster(settings), group, [topics.items], on_revoke, lambda: None, patience=0.5)
    async with member, asyncio.timeout(60):
        await join()
        revoked.clear()
        await revoked.wait()
        await join()
