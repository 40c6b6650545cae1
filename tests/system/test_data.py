"""Erasure, export and restore."""

import asyncio
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from threading import Event

import psutil
import pytest
from confluent_kafka.admin import AdminClient, ConfigResource

from stream_app import BlockingClient, StreamAppError
from stream_app.model.similarity import MEASURES
from stream_app.operations.backup import export, restore
from tests.harness import eventually
from tests.system.conftest import PATIENT
from tests.system.outside import Outsider
from tests.system.stored import bytes_held, every_byte, settle, stored_popularity, stored_rows

USERS = [f"user{number}" for number in range(30)]


@pytest.fixture(scope="module")
def running(module_settings, module_workers):
    return module_workers.start_both(module_settings, log_retention=2, **PATIENT)


@pytest.fixture(scope="module")
def system(module_settings, running):
    return module_settings


@pytest.fixture(scope="module", autouse=True)
def crowd(outsider, system):
    chance = random.Random(2)
    outsider.publish(
        "items",
        *({"item_id": n, "title": f"Book {n}", "categories": [f"shelf > {n % 5}"]} for n in range(60)),
    )
    outsider.publish("ratings", *(some_rating(chance) for _ in range(800)))
    kinds = ["unwanted", "liked", "seen", "undo"]
    outsider.publish(
        "feedback", *({"user_id": user, "item_id": n, "kind": kinds[n % 4]} for n, user in enumerate(USERS))
    )
    outsider.publish("users", {"user_id": "newcomer", "interests": ["shelf > 3"]})
    settle(system)


def some_rating(chance):
    return {
        "user_id": chance.choice(USERS),
        "item_id": chance.randrange(60),
        "rating": chance.choice([None, 1, 2, 3.5, 5]),
    }


def learned(settings):
    settle(settings)
    return stored_popularity(settings), [
        dict(zip(*astuple(stored_rows(settings, each)), strict=True)) for each in MEASURES
    ]


def astuple(rows):
    return rows.item_hashes, rows.packed


def lists(settings):
    with BlockingClient(settings) as client:
        return {
            (user, algorithm): [
                (item.item_id, round(item.score, 4))
                for item in client.recommend(user, algorithm=algorithm).items
            ]
            for user in [*USERS, "newcomer"]
            for algorithm in ("blend", "popcs", "urpa", "trending")
        }


def exported(directory, name):
    return [json.loads(line) for line in (directory / f"{name}.jsonl").read_text().splitlines()]


def test_an_erased_user_leaves_no_trace_and_stays_away(outsider, system, tmp_path):
    before, ghost, an_hour_ago = learned(system), "ghost-7f3a", time.time() - 3_600
    ratings = [
        {"user_id": ghost, "item_id": item, "rating": n % 6, "timestamp": an_hour_ago}
        for n, item in enumerate(["only-theirs", *range(20)])
    ]
    outsider.publish("ratings", *ratings)
    outsider.publish("feedback", {"user_id": ghost, "item_id": 30, "kind": "unwanted"})
    outsider.publish("users", {"user_id": ghost, "interests": ["shelf"]})
    assert learned(system) != before
    asyncio.run(export(system, tmp_path / "older"))

    outsider.publish("users", {"user_id": ghost, "erase": True})
    assert learned(system) == before
    outsider.publish("ratings", *ratings)
    asyncio.run(restore(system, tmp_path / "older"))
    assert learned(system) == before
    eventually(lambda: ghost.encode() not in every_byte(system))
    assert b"only-theirs" not in every_byte(system)


def test_topics_let_go_of_records_soon_after_seven_days(system):
    admin = AdminClient({"bootstrap.servers": system.kafka})
    resource = ConfigResource("topic", f"{system.namespace}.ratings")
    config = admin.describe_configs([resource])[resource].result()
    assert 7 < (int(config["retention.ms"].value) + int(config["segment.ms"].value)) / 86_400_000 < 7.2


def test_restoring_a_newer_export_carries_out_its_erasures(outsider, system, settings, tmp_path):
    outsider.publish("ratings", {"user_id": "leaver", "item_id": "memoir", "rating": 5})
    settle(system)
    asyncio.run(export(system, tmp_path / "older"))
    outsider.publish("users", {"user_id": "leaver", "erase": True})
    settle(system)
    asyncio.run(export(system, tmp_path / "newer"))

    asyncio.run(restore(settings, tmp_path / "older"))
    assert "memoir" in stored_popularity(settings)
    asyncio.run(restore(settings, tmp_path / "newer"))
    assert stored_popularity(settings) == stored_popularity(system)
    assert not any(b"leaver" in path.read_bytes() for path in (tmp_path / "newer").iterdir())


def test_export_then_restore_gives_identical_lists(system, settings, workers, tmp_path):
    written = asyncio.run(export(system, tmp_path / "all"))
    assert asyncio.run(restore(settings, tmp_path / "all")) == written
    workers.start_both(settings)
    assert learned(settings) == learned(system)
    assert lists(settings) == lists(system)


def test_an_export_under_load_is_the_state_at_one_moment(system, settings, workers, tmp_path):
    outsider, chance, stop, sent = Outsider(system), random.Random(3), Event(), []
    outsider.publish(
        "ratings", *({"user_id": f"bulk{n}", "item_id": n % 60, "rating": 3} for n in range(20_000))
    )
    settle(system)
    asyncio.run(export(system, tmp_path / "before"))

    def keep_rating():
        while not stop.is_set() and len(sent) < 20_000:
            sent.append(some_rating(chance) | {"rating": 4, "timestamp": round(time.time(), 6)})
            outsider.publish("ratings", sent[-1], partition=0)

    with ThreadPoolExecutor() as threads:
        load = threads.submit(keep_rating)
        eventually(lambda: len(sent) > 20)
        asyncio.run(export(system, tmp_path / "during"))
        stop.set()
        load.result()

    # The moment is that of the newest rating in the export; a second namespace is brought to just that point.
    from_load = [line for line in exported(tmp_path / "during", "ratings") if line["rating"] == 4]
    newest = max(datetime.fromisoformat(line["timestamp"]) for line in from_load).timestamp()
    expected = settings.changed(namespace=settings.namespace + "expected")
    asyncio.run(restore(expected, tmp_path / "before"))
    asyncio.run(restore(settings, tmp_path / "during"))
    workers.start_both(settings)
    workers.start_both(expected)
    Outsider(expected).publish("ratings", *(event for event in sent if event["timestamp"] <= newest))
    assert learned(settings) == learned(expected)
    assert lists(settings) == lists(expected)


def test_export_of_one_user_holds_all_that_is_known_of_them(outsider, system, tmp_path):
    about = {"user_id": "a*", "timestamp": "2026-03-01T10:00:00Z"}
    events = {
        "ratings": [about | {"item_id": "dune", "rating": 4.5}, about | {"item_id": "emma", "rating": None}],
        "feedback": [about | {"item_id": "dune", "kind": "unwanted", "score": 1.0}],
        "users": [about | {"interests": [["Fiction", "SF"]]}],
        "items": [],
    }
    for topic, values in events.items():
        outsider.publish(topic, *values)
    outsider.publish("ratings", {"user_id": "ab", "item_id": "dune", "rating": 1})
    settle(system)
    asyncio.run(export(system, tmp_path / "one", "a*"))
    lines = {topic: exported(tmp_path / "one", topic) for topic in events}
    assert all(
        time.time() - 60 < line.pop("sent") / 1e6 <= time.time() for each in lines.values() for line in each
    )
    assert lines == events


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("ratings.jsonl", lambda text: text[: text.rindex("\n", 0, -1) + 1], "but manifest.json says"),
        ("users.jsonl", lambda text: text[:-5], "users.jsonl, line"),
        ("manifest.json", lambda text: "", "not a whole export"),
        ("manifest.json", lambda text: '{"format": 99}', "has format 99"),
    ],
)
def test_a_damaged_export_is_refused_whole(system, settings, tmp_path, name, damage, cause):
    asyncio.run(export(system, tmp_path))
    (tmp_path / name).write_text(damage((tmp_path / name).read_text()))
    with pytest.raises(StreamAppError, match=cause):
        asyncio.run(restore(settings, tmp_path))
    assert every_byte(settings) == b""


def test_an_export_never_overwrites(system, tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(StreamAppError, match="not an empty folder"):
        asyncio.run(export(system, tmp_path))


def test_repeats_grow_neither_redis_nor_a_worker(outsider, system, running):
    def sizes_after_a_round(number):
        again = [
            {"user_id": user, "item_id": item, "rating": (item + len(user)) % 6}
            for user in USERS
            for item in range(60)
        ]
        outsider.publish("ratings", *again * 30)
        requests = [
            {"request_id": f"{number}-{n}", "user_id": f"stranger{number}-{n}", "exclude": [f"x{number}-{n}"]}
            for n in range(10_000)
        ]
        outsider.publish("recommend-requests", *requests)
        for request in requests:
            outsider.reply_to(request["request_id"])
        settle(system)
        return bytes_held(system), *(psutil.Process(worker.pid).memory_info().rss for worker in running)

    rounds = [sizes_after_a_round(number) for number in range(6)]
    (redis_before, *workers_before), (redis_after, *workers_after) = rounds[1], rounds[-1]
    assert redis_after < 1.02 * redis_before
    # Keeping even 50 bytes of each of the 256,000 messages would be more than this.
    assert all(
        after - before < 12_000_000 for before, after in zip(workers_before, workers_after, strict=True)
    )
