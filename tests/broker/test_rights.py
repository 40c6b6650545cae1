"""The rights that the manual lists are enough, and a denial is named."""

import asyncio
import json
import re
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from stream_app import BlockingClient, Client, StreamAppError, Unavailable
from stream_app.broker.cluster import Cluster
from stream_app.broker.topic_checks import TopicKeeper, topic_warnings
from stream_app.broker.topics import Topics
from tests.broker.helpers import Admin, create_topics, reading
from tests.harness import run_cli

_USERS = {
    "a client that sends events": "rater",
    "a client that asks for lists": "asker",
    "a learn worker": "learn",
    "a serve worker": "serve",
    "`status`, `import` and the other commands": "operator",
}


def documented_rights(role, namespace):
    manual = (Path(__file__).parents[2] / "docs/kafka.md").read_text()
    (cell,) = re.findall(rf"^\| {re.escape(role)} \| (.*) \|$", manual, re.M)
    for part in cell.split("; "):
        operations, _, resources = part.partition(" on ")
        for operation in re.findall(r"[A-Z]\w+", operations):
            for name in re.findall(r"`recs(\S+)`", resources):
                yield operation, "GROUP" if "group" in resources else "TOPIC", namespace + name


def test_each_role_works_with_exactly_its_rights(guarded, unguarded, workers, tmp_path):
    for role, user in _USERS.items():
        guarded.allow(user, documented_rights(role, unguarded.namespace))
    settings = {user: unguarded.changed(**guarded.login(user), freshness_wait=10) for user in _USERS.values()}
    both = [workers.start(role, settings[role], wait=False) for role in ("learn", "serve")]
    _, serve = [worker.wait_until_ready() for worker in both]

    with BlockingClient(settings["rater"]) as rater, BlockingClient(settings["asker"]) as asker:
        rater.rate("ann", "dune", 5)
        rater.rate("ann", "ubik", 500)
        rater.describe_item("dune", "Dune")
        rater.feedback("bob", "emma")
        rater.interact("bob", "emma", "impression")
        rater.erase("cy")
        body = json.dumps({"user_id": "ann", "item_id": "emma", "rating": 3}).encode()
        urlopen(Request(f"{serve.url}/events/ratings", body, {"Content-Type": "application/json"}))
        reply = asker.recommend(algorithm="popular")
    assert (reply.fresh, [item.item_id for item in reply.items]) == (True, ["dune", "emma"])
    assert b"outside the scale" in urlopen(f"{serve.url}/console/dead-letters").read()

    (tmp_path / "ratings.csv").write_text("user,item,rating\ndi,dune,4\n")
    imported = run_cli("import", "ratings", tmp_path / "ratings.csv", "--json", settings=settings["operator"])
    assert json.loads(imported.stdout)["status"]["ratings"] == 3
    assert asyncio.run(_warnings(settings["operator"])) == []
    for worker in both:
        assert worker.running
        assert "WARNING" not in worker.log


async def _warnings(settings):
    async with Cluster(settings) as cluster:
        return await topic_warnings(cluster)


def _denied(right, resource):
    return pytest.raises(StreamAppError, match=f"denies this login the right {right} on the {resource}")


async def test_write_on_ratings_is_enough_to_rate_and_for_nothing_else(guarded, unguarded):
    topics = await create_topics(unguarded)
    guarded.allow("rater", [("Write", "TOPIC", topics.ratings), ("Describe", "TOPIC", topics.items)])
    async with Client(unguarded, **guarded.login("rater")) as client:
        await client.rate("ann", "dune", 5)
        with _denied("Write", f"topic {topics.feedback}"):
            await client.feedback("ann", "dune")
        with _denied("Write", f"topic {topics.items}"):
            await client.describe_item("dune", "Dune")
        with _denied("Read", f"topic {topics.replies}"):
            await client.recommend("ann")
        await client.rate("ann", "emma", 5)


async def test_what_a_worker_lacks_is_named(guarded, unguarded):
    settings, topics = unguarded.changed(**guarded.login("learn")), Topics(unguarded.namespace)

    async def read():
        async with reading(settings, topics.items) as read_until:
            await read_until(b"never")

    with _denied("Describe", "topic") as failure:
        await create_topics(settings)
    assert not isinstance(failure.value, Unavailable)
    guarded.allow("learn", [("Describe", "TOPIC", f"{settings.namespace}.*")])
    with _denied("Create", "topic"):
        await create_topics(settings)
    await create_topics(unguarded)
    with _denied("Read", f"group {settings.namespace}.learn"):
        await read()
    guarded.allow("learn", [("Read", "GROUP", f"{settings.namespace}.learn")])
    with _denied("Read", f"topic {topics.items}"):
        await read()


async def test_a_worker_that_may_not_see_or_change_settings_goes_on_and_warns_once(
    guarded, unguarded, caplog
):
    topics, admin = Topics(unguarded.namespace), Admin(guarded.address)
    admin.create(topics.ratings, config={"segment.ms": "60000"})
    await create_topics(unguarded)
    async with Cluster(unguarded.changed(**guarded.login("learn"))) as cluster:
        keeper = TopicKeeper(cluster, topics.inputs)
        for right, advice in (("Describe", "DescribeConfigs"), ("DescribeConfigs", "AlterConfigs")):
            guarded.allow("learn", [(right, "TOPIC", f"{unguarded.namespace}.*")])
            caplog.clear()
            await cluster.refresh()
            await keeper.check()
            await keeper.check()
            for (warning,) in (caplog.messages, await topic_warnings(cluster)):
                assert topics.ratings in warning
                assert "message.timestamp.type=LogAppendTime" in warning
                assert advice in warning
    assert admin.config(topics.ratings)["message.timestamp.type"] == "CreateTime"
