"""What is dropped, lost or amiss shows in `status`, the metrics and the log."""

import asyncio
import json
import time

import msgspec
import pytest
from confluent_kafka.admin import AdminClient, NewTopic

from stream_app import BlockingClient, Recommender
from stream_app.contract.messages import InteractionEvent
from stream_app.model.similarity import MEASURES
from stream_app.operations.backup import export, restore
from stream_app.operations.status import read_status
from tests.formats.test_samples import FORMATS
from tests.harness import eventually, no_servers, run_cli
from tests.reference import WORKED_EXAMPLE, changes_of
from tests.system.outside import Outsider
from tests.system.stored import connect, settle, stored_rows
from tests.web.shop import Http

SAMPLE = FORMATS[0] / "export"


def status(settings):
    return asyncio.run(read_status(settings))


def empty_redis(settings):
    with connect(settings) as store:
        store.unlink(*store.scan_iter(f"{settings.namespace}:*", count=10_000))


def test_what_redis_loses_is_reported_until_it_is_restored_or_dismissed(settings, workers, tmp_path):
    # With Kafka out of reach, it falls to the worker to note the restore there.
    asyncio.run(restore(settings.changed(kafka=no_servers().kafka), SAMPLE))
    learn = workers.start("learn", settings)
    admin, holdings = AdminClient({"bootstrap.servers": settings.kafka}), Outsider(settings)
    eventually(lambda: f"{settings.namespace}.holdings" in admin.list_topics().topics)
    holdings.next_record("holdings")
    holdings.close()
    assert (settle(settings).missing, status(settings).warnings) == ([], [])
    asyncio.run(export(settings, tmp_path / "later"))

    empty_redis(settings)
    (missing,) = status(settings).missing
    assert "with 22 ratings, 2 feedback, 8 items" in missing
    assert missing in run_cli("status", settings=settings).stdout
    eventually(lambda: f"Missing from Redis: {missing}" in learn.log)
    assert Http(learn.url).metrics()["stream_app_missing"] == 1
    asyncio.run(restore(settings, tmp_path / "later"))
    assert (settle(settings).missing, status(settings).ratings) == ([], 21)

    # Nothing that runs remembers it now.
    learn.stop()
    empty_redis(settings)
    assert len(status(settings).missing) == 2
    assert len(json.loads(run_cli("dismiss", "--json", settings=settings).stdout)["missing"]) == 2
    assert status(settings).missing == []


def test_the_events_of_a_replaced_topic_are_missed_once_redis_loses_them_too(settings, workers):
    workers.start("learn", settings)
    Outsider(settings).publish("items", {"item_id": "dune", "title": "Dune"})
    settle(settings)
    admin, topic = AdminClient({"bootstrap.servers": settings.kafka}), f"{settings.namespace}.items"
    admin.delete_topics([topic])[topic].result()
    admin.create_topics([NewTopic(topic, 1)])[topic].result()
    eventually(lambda: f"{settings.namespace}.holdings" in admin.list_topics().topics)
    outsider = Outsider(settings)
    outsider.next_record("holdings")
    outsider.close()
    assert status(settings).missing == []
    empty_redis(settings)
    assert [topic in each for each in status(settings).missing] == [True]


def test_ignored_events_and_unknown_fields_are_counted_from_kafka_and_http(system, outsider, module_workers):
    shop, rating = Http(module_workers.started[1].url), {"user_id": "ann", "item_id": "dune", "rating": 5}
    outsider.publish("ratings", rating | {"source": "app"}, rating | {"timestamp": 9}, key="ann")
    shop.publish("items", [{"item_id": "dune", "title": "Dune", "source": "feed", 'a"\n': 1}])
    outsider.publish("ratings", rating | {"rating": 1, "__deleted": "true"})
    assert '"__deleted": "true" is not a field' in outsider.next_dead_letter()["error"]
    refusal = shop.post("/events/items", {"item_id": "dune", "title": "Dune", "in_stock": False})
    assert (refusal.status, 'send "available": false' in refusal.message) == (400, True)

    now = settle(system)
    assert (now.outdated_events, now.unknown_fields) == (1, {"source": 2, 'a"\n': 1})
    metrics = shop.metrics()
    assert metrics["stream_app_outdated_events"] == metrics['stream_app_unknown_fields_total a"\n'] == 1
    assert 'a"\\n (1), source (2)' in run_cli("status", settings=system).stdout


@pytest.mark.parametrize("timestamp", ["none", "whole", "slow", "fast"])
def test_rate_erase_rate_takes_effect_in_turn_whatever_the_clock(system, module_workers, tmp_path, timestamp):
    def clock():
        return {"none": None, "whole": int(time.time()), "slow": time.time() - 30, "fast": time.time() + 120}[
            timestamp
        ]

    shop, users = Http(module_workers.started[1].url), [f"{timestamp}-{number}" for number in range(100)]
    with BlockingClient(system) as client:
        for user in users[:50]:
            client.rate(user, "old", 5, timestamp=time.time() + 120)
            client.erase(user, timestamp=clock())
            client.rate(user, "new", 5, timestamp=None if timestamp == "slow" else clock())
    for user in users[50:]:
        shop.publish("ratings", {"user_id": user, "item_id": "old", "rating": 5, "timestamp": clock()})
        shop.publish("users", {"user_id": user, "erase": True, "timestamp": clock()})
        shop.publish("ratings", {"user_id": user, "item_id": "new", "rating": 5})
    settle(system)
    asyncio.run(export(system, tmp_path))
    held = map(json.loads, (tmp_path / "ratings.jsonl").read_text().splitlines())
    assert sorted((each["user_id"], each["item_id"]) for each in held if each["user_id"] in users) == sorted(
        (user, "new") for user in users
    )


def test_rows_never_mix_and_the_odd_worker_is_named(settings, workers):
    def assert_rows_are_those_of(**overrides):
        settle(settings)
        alone = Recommender(**overrides)
        alone.apply(changes_of([*WORKED_EXAMPLE, view], settings.scale))
        for measure in MEASURES:
            expected = dict(zip(*alone.model.compute_rows(measure, 100), strict=True))
            got = dict(zip(*stored_rows(settings, measure), strict=True))
            assert got == {item: row for item, row in expected.items() if row}

    view = InteractionEvent("ann", "ubik", "view", 1_700_000_009)
    other = {"together": {"neighbours": 2}, "urpa": {"shrinkage": 1}, "kinds": {"view": 0.2, "share": 0.9}}
    first, usual = workers.start_both(settings)
    odd_learner = workers.start("learn", settings, **other, wait=False)
    odd_server = workers.start("serve", settings, blend={"recent": 5})
    odd_learner.wait_until_ready()
    ratings = [msgspec.to_builtins(event) for event in WORKED_EXAMPLE if hasattr(event, "rating")]
    Outsider(settings).publish("ratings", *ratings)
    Outsider(settings).publish("interactions", msgspec.to_builtins(view))
    assert_rows_are_those_of()
    assert sorted(each.partition(" with pid ")[2] for each in status(settings).odd_workers) == sorted(
        [
            f"{odd_learner.pid}: kinds.view is 0.2, not 0.6; kinds.share is 0.9, not unset; "
            "urpa.shrinkage is 1.0, not 100.0; together.neighbours is 2, not 100",
            f"{odd_server.pid}: blend.recent is 5, not 30",
        ]
    )

    first.stop()
    odd_server.stop()
    eventually(lambda: [f"pid {usual.pid}:" in each for each in status(settings).odd_workers] == [True])
    assert_rows_are_those_of(**other)
    assert Http(usual.url).metrics()["stream_app_odd_workers"] == 1


def test_a_users_undated_ratings_keep_the_order_in_which_they_were_sent(system, module_workers):
    shop, items = Http(module_workers.started[1].url), [f"item {number}" for number in range(1100)]
    shop.publish(
        "ratings", [{"user_id": "array", "item_id": item, "rating": 4, "timestamp": None} for item in items]
    )
    with BlockingClient(system) as client:
        for item in items[-300:]:
            client.rate("one by one", item, 4)
    settle(system)
    for user, count in (("array", 1000), ("one%20by%20one", 300)):
        entries = shop.get(f"/console/history?user_id={user}").json["entries"]
        assert [entry["item_id"] for entry in entries] == items[::-1][:count]
