"""One serve worker learns the blend's weights, and all use them."""

import json
import re
from contextlib import closing

import msgspec
import pytest
from msgspec.structs import replace

from stream_app import Recommender, StreamAppError
from stream_app.contract.weights import Weights
from stream_app.operations.backup import export, restore
from stream_app.operations.status import read_status, wait_until_learned
from stream_app.store.connection import Connection
from stream_app.store.opening import open_namespace
from stream_app.store.weights import offer_weights, read_weights, store_weights
from tests.harness import eventually, run_cli
from tests.learning.streams import headline, views
from tests.ranking.weights import random_weights
from tests.system.conftest import PATIENT
from tests.system.outside import Outsider
from tests.web.shop import Http

EAGER = {"learning": {"share": 0.9}, **PATIENT}


async def stored(settings):
    async with Connection(settings) as redis:
        return await read_weights(redis)


def feed(outsider, server, start, end):
    """A few at a time, each once a reply has shown that those before are known."""
    events = [msgspec.json.encode(event) for event in views(headline, start, end)]
    for first in range(0, len(events), 10):
        outsider.publish("interactions", *events[first : first + 10], partition=0)
        assert server.post("/recommend", {}).json["fresh"]


async def test_weights_are_learned_shared_reported_kept_and_exported(settings, workers, tmp_path):
    second = workers.start("serve", settings, wait=False, **EAGER)
    _, first = workers.start_both(settings, **EAGER)
    servers = [Http(each.wait_until_ready().url) for each in (first, second)]
    with closing(Outsider(settings)) as outsider:
        for start in range(0, 6000, 200):
            feed(outsider, servers[0], start, start + 200)
            if "never" in (await read_status(settings)).weights.in_use:
                break
    first.stop()  # Whichever was learning, the other goes on from what is stored.
    third = Http(workers.start("serve", settings, **EAGER).url)
    eventually(lambda: third.get("/health").status == 200)
    status, weights = await wait_until_learned(settings), await stored(settings)
    assert "never" in status.weights.in_use
    assert status.live_hit_rate.choices > 100

    lists = [each.post("/recommend", {"user_id": "user 1"}).json["items"] for each in (servers[1], third)]
    assert lists[0] == lists[1]
    await export(settings, tmp_path / "export")
    exported = json.loads((tmp_path / "export/weights.jsonl").read_text())
    assert exported["examples"] >= weights.examples
    assert re.search(r'stream_app_live_hit_rate\{list="blend"\} 0\.\d', third.get("/metrics").body.decode())
    assert re.search(r"live_hit_rate +blend 0\.\d+, fixed", run_cli("status", settings=settings).stdout)

    # Weights from elsewhere reach both, and change their lists.
    async with Connection(settings) as redis:
        await offer_weights(redis, replace(random_weights(Recommender().ranker.context), examples=10**6))
    await wait_until_learned(settings)
    others = [each.post("/recommend", {"user_id": "user 1"}).json["items"] for each in (servers[1], third)]
    assert others[0] == others[1] != lists[0]


async def test_a_version_follows_only_the_one_before_and_a_restore_keeps_the_better_taught(
    settings, tmp_path
):
    weights, elsewhere = (
        random_weights(Recommender().ranker.context),
        settings.changed(namespace=f"{settings.namespace}2"),
    )
    async with Connection(settings) as redis:
        await open_namespace(redis, settings.scale)
        for day, examples in ((1, 100), (2, 200)):
            assert await store_weights(redis, replace(weights, version=day, examples=examples), day - 1)
            assert not await store_weights(redis, Weights(day), day - 1)
            await export(settings, tmp_path / f"day {day}")
    for day in (2, 1):
        assert (await restore(elsewhere, tmp_path / f"day {day}"))["weights"] == 1
        assert await stored(elsewhere) == await stored(settings)

    path = tmp_path / "day 1/weights.jsonl"
    path.write_text(path.read_text().replace('"biases":[', '"biases":[1,'))
    with pytest.raises(StreamAppError, match=r"weights\.jsonl, line 1: .*biases"):
        await restore(elsewhere, tmp_path / "day 1")
