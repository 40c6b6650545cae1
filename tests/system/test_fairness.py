"""A new, small request goes before a crowd of others, on real workers. Only the order is judged."""

import asyncio
import json
import time
from contextlib import closing

import pytest

from benchmarks.speed.processes import paused
from stream_app.operations.status import read_status
from tests.harness import eventually
from tests.system.outside import Outsider
from tests.web.shop import Http


def stock(outsider):
    outsider.publish("ratings", *({"user_id": n % 50, "item_id": n, "rating": 5} for n in range(1100)))
    assert len(outsider.item_ids(n=1000)) == 1000


def send(outsider, count, **fields):
    requests = ({"request_id": n, "user_id": n % 50, **fields} for n in range(count))
    for start in range(0, count, 50_000):
        some = [next(requests) for _ in range(min(50_000, count - start))]
        outsider.publish("recommend-requests", *some, partition=0)


def status(settings):
    return asyncio.run(read_status(settings))


def next_reply(outsider):
    return json.loads(outsider.next_record("recommendations").value())


@pytest.fixture(scope="module")
def serve(system, outsider, module_workers):
    stock(outsider)
    return module_workers.started[1]


@pytest.mark.parametrize(
    ("count", "fields", "age"),
    [
        (150, {"n": 1000}, 0),
        (12_000, {"algorithm": "popular"}, 1.2),
        pytest.param(2000, {"n": 1000}, 0, marks=pytest.mark.soak),
        pytest.param(300_000, {}, 1.2, marks=pytest.mark.soak),
    ],
)
def test_a_new_small_request_overtakes(serve, outsider, count, fields, age):
    with paused([serve]):
        send(outsider, count, **fields)
        time.sleep(age)
        outsider.publish("recommend-requests", {"request_id": "page"}, partition=0)
    order = [reply["request_id"] for reply in map(next_reply, [outsider] * (count + 1)) if reply["items"]]
    assert order.index("page") < count / 3
    assert set(order) == {"page", *range(count)}


@pytest.mark.soak
def test_a_request_expires_while_it_waits_for_its_turn(serve, outsider):
    send(outsider, 1000, n=1000, timeout_ms=200)
    codes = {next_reply(outsider).get("error", {}).get("code") for _ in range(1000)}
    assert "expired" in codes and codes <= {"expired", None}


def test_waiting_shows_in_the_status_and_the_metrics(serve, outsider, system, module_workers):
    """Without a learn worker, the requests wait for freshness."""
    shop, learn = Http(serve.url), module_workers.started[0]
    eventually(lambda: status(system).waiting_requests == 0)
    before = shop.metrics()["stream_app_request_seconds_sum"]
    with paused([learn]):
        outsider.publish("ratings", {"user_id": "ann", "item_id": "dune", "rating": 5})
        send(outsider, 7)
        eventually(lambda: status(system).request_wait > 0.5)
        metrics = shop.metrics()
    assert metrics["stream_app_waiting_requests"] == 7 and metrics["stream_app_request_wait_seconds"] > 0.5
    assert all(next_reply(outsider)["fresh"] for _ in range(7))
    eventually(lambda: status(system).waiting_requests == 0)
    assert shop.metrics()["stream_app_request_seconds_sum"] - before > 0.5

    serve.stop()  # So this test comes last of those that share it.
    send(outsider, 3)
    assert status(system).waiting_requests == 3


@pytest.mark.soak
def test_a_backlog_that_changes_hands_loses_nothing(settings, workers):
    _, first = workers.start_both(settings, freshness_wait=10)
    with closing(Outsider(settings)) as outsider:
        stock(outsider)
        with paused([first]):
            send(outsider, 100_000)
            time.sleep(1.2)
            outsider.publish("recommend-requests", {"request_id": "page"}, partition=0)
        unanswered, replies = {"page", *range(100_000)}, 0
        while unanswered:
            request_id, replies = next_reply(outsider)["request_id"], replies + 1
            unanswered.discard(request_id)
            if request_id == "page" and first.running:
                first.stop()
                assert first.wait() == 0
                workers.start("serve", settings)
    assert replies < 110_000
    assert "Traceback" not in first.log
