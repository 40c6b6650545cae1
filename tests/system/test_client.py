import asyncio
import gc
import multiprocessing
import random
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import msgspec
import pytest
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from stream_app import BlockingClient, Client, InvalidMessage, StreamAppError, Unavailable
from stream_app.broker.cluster import Cluster
from stream_app.contract.messages import Reply
from stream_app.local.worker import environment_of
from tests.broker.helpers import create_topics
from tests.harness import no_servers
from tests.system.outside import Outsider


def ids(reply):
    return [item.item_id for item in reply.items]


async def test_every_verb_takes_effect_in_the_next_reply(system):
    async with Client(system) as client:
        await client.describe_item("dune", "Dune", ["Fiction > SF"])
        await client.describe_item("emma", "Emma", [["Fiction", "Romance"]])
        shelf = {"candidates": ["dune", "emma"]}
        await client.describe_user("ann", ["Fiction > Romance"])
        assert ids(await client.recommend("ann", **shelf)) == ["emma", "dune"]
        await client.rate("ann", "emma", 2)
        assert ids(await client.recommend("ann", **shelf)) == ["dune"]
        await client.feedback("ann", "dune", "unwanted")
        assert ids(await client.recommend("ann", **shelf)) == []
        await client.erase("ann")
        assert sorted(ids(await client.recommend("ann", **shelf))) == ["dune", "emma"]


async def test_concurrent_calls_of_two_clients_get_their_own_replies(system):
    async with Client(system) as first, Client(system) as second:
        users = [f"user{number}" for number in range(500)]
        replies = await asyncio.gather(
            *((first, second)[n % 2].recommend(user) for n, user in enumerate(users))
        )
    assert [reply.user_id for reply in replies] == users


async def test_bad_arguments_raise_at_once(system):
    async with Client(system, scale="0..5") as client:
        for rating in (7, float("nan"), "5"):
            with pytest.raises(InvalidMessage, match="rating"):
                await client.rate("ann", "dune", rating)
        with pytest.raises(InvalidMessage, match="1 MB"):
            await client.describe_item("dune", "x" * 1_000_001)
        with pytest.raises(InvalidMessage, match="exlude"):
            await client.recommend("ann", exlude=["dune"])


async def test_a_reply_topic_of_its_own(system):
    topic = f"{system.namespace}.recommendations.mine"
    async with Client(system, reply_to=topic) as client:
        with pytest.raises(StreamAppError, match="existing topic"):
            await client.recommend("ann")
        admin = AdminClient({"bootstrap.servers": system.kafka})
        admin.create_topics([NewTopic(topic, 3)])[topic].result()
        assert [(await client.recommend(user)).user_id for user in "abcdef"] == list("abcdef")


async def test_a_client_follows_its_reply_topic_when_that_is_grown_or_made_again(system):
    async def ask_for_many():
        replies = await asyncio.gather(*map(client.recommend, "abcdefghijkl"))
        assert "".join(reply.user_id for reply in replies) == "abcdefghijkl"

    topic, admin = (
        f"{system.namespace}.recommendations.changing",
        AdminClient({"bootstrap.servers": system.kafka}),
    )
    admin.create_topics([NewTopic(topic, 1)])[topic].result()
    async with Client(system, reply_to=topic, timeout=30) as client:
        await ask_for_many()
        admin.delete_topics([topic])[topic].result()
        admin.create_topics([NewTopic(topic, 1)])[topic].result()
        await asyncio.sleep(0.5)
        await ask_for_many()
        admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
        await asyncio.sleep(0.5)
        with closing(Outsider(system)) as worker, client._inbox.expecting() as (request_id, reply):
            answer = msgspec.json.encode(Reply(request_id, "late", "blend", True, []))
            worker.publish("recommendations.changing", answer, partition=2)
            assert (await asyncio.wait_for(reply, 30)).user_id == "late"


async def test_it_says_what_is_missing(settings):
    with pytest.raises(Unavailable, match="cannot be reached"):
        await Client(no_servers()).rate("ann", "dune", 5)
    with pytest.raises(Unavailable, match="has no topic"):
        await Client(settings).rate("ann", "dune", 5)
    async with Cluster(settings) as cluster:
        await cluster.refresh(create=True)
    async with Client(settings, timeout=0.2) as client:
        with pytest.raises(Unavailable, match="no serve worker answered"):
            await client.recommend("ann")


def test_threads_share_a_blocking_client(system):
    with BlockingClient(system) as client:
        client.describe_item("ubik", "Ubik")

        def rate_and_ask(user):
            before = ids(client.recommend(user, candidates=["ubik"]))
            client.rate(user, "ubik", 4)
            return before, ids(client.recommend(user, candidates=["ubik"]))

        with ThreadPoolExecutor(8) as threads:
            assert list(threads.map(rate_and_ask, range(40))) == [(["ubik"], [])] * 40


@pytest.fixture
def silent_kafka():
    """The address of a server that accepts connections, and says nothing."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"


async def test_closing_fails_the_tasks_that_wait_to_connect_to_send_or_for_a_reply(settings, silent_kafka):
    await create_topics(settings)
    connecting, connected = Client(settings, kafka=silent_kafka), Client(settings, timeout=100)
    calls = [connecting.rate("ann", "dune", 5), connecting.recommend("ann"), connected.recommend("ann")]
    tasks = [asyncio.ensure_future(call) for call in calls]
    await connected.rate("ann", "dune", 5)
    await asyncio.sleep(0.3)
    tasks.append(asyncio.ensure_future(connected.rate("ann", "emma", 5)))
    await asyncio.sleep(0)
    async with asyncio.timeout(3):
        await asyncio.gather(connected.close(), connecting.close())
        for task in tasks:
            with pytest.raises(Unavailable, match="closed"):
                await task
    async with connected:
        await connected.rate("ann", "dune", 4)


def test_closing_fails_the_threads_that_wait(settings):
    asyncio.run(create_topics(settings))
    client = BlockingClient(settings, timeout=100)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(client.recommend, "ann")
        time.sleep(0.5)
        client.close()
        with pytest.raises(Unavailable, match="closed"):
            waiting.result(3)


def test_calls_that_race_with_closing_end_one_way_or_the_other(system, caplog):
    def keep_calling(user):
        served = 0
        while not (enough.is_set() and served):
            with suppress(Unavailable):
                client.erase(user)
                served += client.recommend(user).user_id == user
        return served

    enough = threading.Event()
    with BlockingClient(system) as client, ThreadPoolExecutor() as threads:
        callers = [threads.submit(keep_calling, f"racer {number}") for number in range(4)]
        for _ in range(25):
            time.sleep(random.random() / 25)
            client.close()
        enough.set()
        assert all(caller.result(10) for caller in callers)
    assert not [thread for thread in threading.enumerate() if thread.name == "stream-app client"]
    gc.collect()
    assert not [record for record in caplog.records if record.name == "asyncio"]


def test_a_client_changes_nothing_of_aiokafka_or_of_logging(system):
    program = """
import logging, sys, aiokafka

def state():
    modules = [module for name, module in sys.modules.items() if name.startswith("aiokafka")]
    kinds = [each for module in modules for each in vars(module).values() if isinstance(each, type)]
    owners = modules + [kind for kind in kinds if kind.__module__.startswith("aiokafka")]
    loggers = [logging.getLogger(name) for name in ("", "aiokafka", "aiokafka.conn")]
    found = [(id(owner), name, value) for owner in owners for name, value in vars(owner).items()]
    return {(owner, name, id(value)) for owner, name, value in found if callable(value)} | {
        (each.name, each.level, each.propagate, each.disabled, *each.handlers, *each.filters)
        for each in loggers
    }

before = state()
from stream_app import BlockingClient
with BlockingClient() as client:
    client.recommend("ann")
print(before - state())
"""
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment_of(system), text=True)
    assert printed == "set()\n"


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_blocking_client_works_after_a_fork(system):
    with BlockingClient(system) as client:
        client.recommend("parent")
        child = multiprocessing.get_context("fork").Process(
            target=client.describe_item, args=("forked", "Forked")
        )
        child.start()
        child.join(30)
        assert child.exitcode == 0
        assert ids(client.recommend(candidates=["forked"])) == ["forked"]
