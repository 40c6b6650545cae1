"""A system that release 0.1's own code has filled, upgraded while its workers still run."""

import json
import random
import subprocess
from pathlib import Path

import pytest

from stream_app import BlockingClient
from stream_app.local.worker import Worker
from tests.faults.events import Events
from tests.harness import eventually, run_cli
from tests.system.outside import Outsider
from tests.system.stored import connect, contents, every_byte, key, settle

FORMAT_1_RELEASE = "f67522e"


@pytest.fixture
def released(tmp_path):
    """The environment in which commands and workers are that commit's."""
    root = Path(__file__).parents[2]
    code = subprocess.check_output(["git", "archive", FORMAT_1_RELEASE, "stream_app"], cwd=root)
    subprocess.run(["tar", "-x", "-C", tmp_path], input=code, check=True)
    return {"PYTHONPATH": str(tmp_path)}


def outcome(settings, users, **options):
    status = json.loads(run_cli("status", "--wait", "--json", settings=settings, **options).stdout)
    with BlockingClient(settings) as client:
        lists = {
            (user, algorithm): [
                (item.item_id, item.score) for item in client.recommend(user, algorithm=algorithm).items
            ]
            for user in users
            for algorithm in ("popcs", "urpa", "popular")
        }
    return [status[name] for name in ("users", "items", "ratings")], lists


def assert_same(got, expected):
    assert got[0] == expected[0]
    for asked, items in expected[1].items():
        # Scores are rounded to six places, on either side of which two releases may fall.
        assert got[1][asked] == [(item, pytest.approx(score, abs=2e-6)) for item, score in items], asked


@pytest.mark.soak
@pytest.mark.timeout(1200)
def test_an_upgrade_that_is_killed_halfway_loses_nothing(settings, workers, released, tmp_path):
    settings = settings.changed(freshness_wait=10)
    old = [Worker(role, settings, tmp_path / f"old-{role}.log") for role in ("learn", "serve")]
    for worker in old:
        worker.environment |= released
        workers.started.append(worker.start())

    outsider, events, chance = Outsider(settings), Events(seed=1), random.Random(1)
    mixed = [events.any() for _ in range(5_000)]
    for topic in ("items", "ratings", "feedback", "users"):
        outsider.publish(topic, *(value for name, value in mixed if name == topic))
    crowd = [
        {"user_id": f"crowd-{n % 20_000}", "item_id": f"item-{chance.randrange(500)}", "rating": n % 6}
        for n in range(200_000)
    ]
    for start in range(0, len(crowd), 50_000):
        outsider.publish("ratings", *crowd[start : start + 50_000])
    ghost = {"user_id": "ghost", "item_id": "memoir", "rating": 5, "timestamp": 1_700_000_000}
    outsider.publish("ratings", ghost)
    outsider.publish("users", {"user_id": "ghost", "erase": True})
    users = [*(f"user-{n}" for n in range(250)), *(f"crowd-{n}" for n in range(50)), "ghost"]
    before = outcome(settings, users, env=released)
    run_cli("export", tmp_path / "export", settings=settings, env=released)

    with connect(settings) as store:
        doomed = workers.start("learn", settings, wait=False)
        eventually(lambda: store.exists(key(settings, "popularity")), 300)
        doomed.kill()
        assert store.hexists(key(settings, "meta"), "upgrading")
        assert next(store.scan_iter(f"{settings.namespace}:opinions:*"))
    for worker in old:
        assert worker.wait(30) == 1
        assert "holds format 2, and this release reads format 1. Upgrade" in worker.last_words

    workers.start_both(settings)
    assert_same(outcome(settings, users), before)
    assert old[0].start(wait=False).wait(300) == 1
    assert {name for name in contents(settings) if "{" not in name} <= {
        f"{settings.namespace}:{name}" for name in ("meta", "workers")
    }

    copy = settings.changed(namespace=f"{settings.namespace}copy")
    run_cli("restore", tmp_path / "export", settings=copy)
    workers.start_both(copy)
    assert_same(outcome(copy, users), before)

    for system in (settings, copy):
        Outsider(system).publish("ratings", ghost)
        assert settle(system).erased_events == 1
        assert b"opinions:ghost" not in every_byte(system)
