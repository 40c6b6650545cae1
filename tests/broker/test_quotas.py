"""A login that may write 100 KB a second."""

import asyncio
import json
import time

import pytest

from stream_app import Client, Unavailable
from stream_app.broker.cluster import Cluster
from stream_app.broker.publisher import Publisher
from tests.broker.helpers import create_topics
from tests.harness import run_cli


@pytest.fixture
def limited(guarded, unguarded):
    guarded.run_java("LimitWriting", guarded.address, "importer", "100000")
    guarded.allow("importer", [("All", "TOPIC", f"{unguarded.namespace}.*")])
    return unguarded.changed(**guarded.login("importer"))


async def test_sending_goes_on_after_a_hold_that_is_longer_than_any_timeout(limited, caplog):
    topics = await create_topics(limited)
    async with Publisher(limited) as publisher, Client(limited, timeout=0.1) as client:
        for size in (850_000, 850_000):
            await publisher.publish(topics.items, [(None, b" " * size)])
        assert "quota" in publisher.quota_problem()
        with pytest.raises(Unavailable, match=r"no serve worker answered.*quota"):
            await client.recommend("ann")
        held, started = asyncio.ensure_future(client.rate("ann", "dune", 5)), time.monotonic()
        await asyncio.sleep(0.1)
        await client.close()
        with pytest.raises(Unavailable, match="closed"):
            await held
        assert time.monotonic() - started < 2
        await publisher.publish(topics.items, [(None, b"{}")])
        assert time.monotonic() - started > 5
    assert "quota" in caplog.messages[0]
    async with Cluster(limited) as cluster:
        assert sum((await cluster.end_offsets([topics.items])).values()) == 3


@pytest.mark.soak
def test_an_import_goes_on_slowly(limited, unguarded, workers, tmp_path):
    workers.start("learn", unguarded)
    rows = [
        f"user {number // 50},item {number % 997},4,{1_700_000_000 + number}\n" for number in range(50_000)
    ]
    (tmp_path / "ratings.csv").write_text("".join(["user,item,rating,timestamp\n", *rows]))
    run = run_cli("import", "ratings", tmp_path / "ratings.csv", "--json", settings=limited, timeout=280)
    assert json.loads(run.stdout)["status"]["ratings"] == len(rows)
    assert "quota" in run.stderr
