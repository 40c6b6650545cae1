"""Erasure, export and restore."""

import asyncio
import json
import random
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from threading import Event

import psutil
import pytest
from confluent_kafka.admin import AdminClient, ConfigResource

from stream_app import BlockingClient, StreamAppError
from stream_app.model.similarity import MEASURES, item_hash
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
    outsider.publish("interactions", *(some_interaction(chance, user) for user in [*USERS, "cookie"] * 5))
    outsider.publish("users", {"user_id": USERS[0], "merge_from": "cookie"})
    outsider.publish("items", {"item_id": 58, "deleted": True}, {"item_id": 59, "expires_at": time.time()})
    settle(system)


def some_rating(chance):
    return {
        "user_id": chance.choice(USERS),
        "item_id": chance.randrange(60),
        "rating": chance.choice([None, 1, 2, 3.5, 5]),
    }


def some_interaction(chance, user):
    return {"user_id": user, "item_id": chance.randrange(60), "kind": chance.choice(["view", "purchase"])}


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


@pytest.mark.parametrize("erased", [["owner"], ["phone", "tablet"]], ids=" and ".join)
def test_an_erasure_takes_what_merges_gave_before_status_returns(outsider, system, erased):
    before, ids = learned(system), {name: f"{name}-of-{len(erased)}" for name in ("owner", "phone", "tablet")}
    for name, into in (("tablet", "phone"), ("phone", "owner")):
        outsider.publish(
            "interactions", {"user_id": ids[name], "item_id": "bought-there", "kind": "purchase"}
        )
        outsider.publish("ratings", {"user_id": ids[name], "item_id": 3, "rating": 5})
        outsider.publish("users", {"user_id": ids[name], "interests": ["shelf"]})
        outsider.publish("users", {"user_id": ids[into], "merge_from": ids[name]})
    assert learned(system)[0]["bought-there"] == 5_000_000

    outsider.publish("users", *({"user_id": ids[name], "erase": True} for name in erased))
    assert learned(system) == before
    held = every_byte(system, with_log=False)
    assert [each for each in (*ids.values(), "bought-there") if each.encode() in held] == []


def test_export_of_one_user_follows_merges(outsider, system, tmp_path):
    for time_of_day, (item, user) in enumerate([("hers", "alma"), ("his", "bert"), ("nobody's", None)]):
        at = 1_700_000_000 + 100 * time_of_day
        outsider.publish(
            "interactions", {"user_id": "kiosk", "item_id": item, "kind": "view", "timestamp": at}
        )
        outsider.publish("ratings", {"user_id": "kiosk", "item_id": item, "rating": 4, "timestamp": at})
        if user:
            outsider.publish("users", {"user_id": user, "merge_from": "kiosk", "timestamp": at + 1})
    settle(system)
    for user, item in (("alma", "hers"), ("bert", "his"), ("kiosk", "nobody's")):
        asyncio.run(export(system, tmp_path / user, user))
        for name in ("interactions", "ratings"):
            assert [line["item_id"] for line in exported(tmp_path / user, name)] == [item]
        merges = [(line["user_id"], line["merge_from"]) for line in exported(tmp_path / user, "users")]
        assert merges == [(user, "kiosk")] * (user != "kiosk")


def test_a_tombstone_gives_back_an_items_description_and_rows_until_it_is_described_again(outsider, system):
    def in_rows():
        return {
            measure: (
                hashed in rows.item_hashes,
                any(struct.pack("<q", hashed) in row for row in rows.packed),
            )
            for measure in MEASURES
            for rows in [stored_rows(system, measure)]
        }

    before, hashed = learned(system), item_hash("7")
    assert set(in_rows().values()) == {(True, True)}
    outsider.publish("items", None, key="7")
    assert outsider.item_ids(candidates=[7]) == []
    assert "7" not in learned(system)[0]
    assert set(in_rows().values()) == {(False, False)}
    held = every_byte(system, with_log=False)
    assert b'"Book 7"' not in held and struct.pack("<q", hashed) not in held

    outsider.publish("items", {"item_id": 7, "title": "Book 7", "categories": ["shelf > 2"]})
    assert outsider.item_ids(candidates=[7]) == ["7"]
    assert learned(system) == before


def test_topics_let_go_of_records_soon_after_seven_days(system):
    admin = AdminClient({"bootstrap.servers": system.kafka})
    resource = ConfigResource("topic", f"{system.namespace}.ratings")
    config = admin.describe_configs([resource])[resource].result()
    assert 7 < (int(config["retention.ms"].value) + int(config["segment.ms"].value)) / 86_400_000 < 7.2


def test_restoring_a_newer_export_carries_out_its_erasures(outsider, system, settings, tmp_path):
    outsider.publish("ratings", {"user_id": "leaver", "item_id": "memoir", "rating": 5})
    outsider.publish("interactions", {"user_id": "leaver's phone", "item_id": "memoir", "kind": "view"})
    outsider.publish("users", {"user_id": "leaver", "merge_from": "leaver's phone"})
    settle(system)
    asyncio.run(export(system, tmp_path / "older"))
    outsider.publish("users", {"user_id": "leaver", "erase": True})
    settle(system)
    asyncio.run(export(system, tmp_path / "newer"))

    asyncio.run(restore(settings, tmp_path / "older"))
    assert b"leaver" in every_byte(settings, with_log=False)
    asyncio.run(restore(settings, tmp_path / "newer"))
    assert b"leaver" not in every_byte(settings, with_log=False)
    assert not any(b"leaver" in path.read_bytes() for path in (tmp_path / "newer").iterdir())


def test_export_then_restore_gives_identical_lists(system, settings, workers, tmp_path):
    written = asyncio.run(export(system, tmp_path / "all"))
    assert asyncio.run(restore(settings, tmp_path / "all")) == written
    workers.start_both(settings)
    assert learned(settings) == learned(system)
    assert lists(settings) == lists(system)


@pytest.mark.soak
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
    lines["ratings"].sort(key=lambda line: line["item_id"])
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


@pytest.mark.soak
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
