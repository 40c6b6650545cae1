"""The app as Faust's own command runs it, and what a failure does to it."""

import asyncio
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from stream_app import BlockingClient
from stream_app.agents.learn import LearnWorker
from stream_app.local.ports import LOOPBACK, free_port
from stream_app.local.worker import Worker, environment_of
from tests.harness import listening_hosts, new_app, no_servers
from tests.system.outside import Outsider
from tests.system.stored import settle
from tests.web.shop import Http

FAUST = [sys.executable, "-m", "faust", "-A", "stream_app.app"]


def test_faust_lists_the_agents():
    environment = environment_of(no_servers().changed(namespace="shop"))
    listed = subprocess.check_output([*FAUST, "agents"], env=environment, text=True)
    lines = {
        name: line
        for line in listed.splitlines()
        for name in ("learn", "rows", "serve")
        if f"@{name} " in line
    }
    assert "shop.ratings, shop.feedback" in lines["learn"]
    assert "similarity rows" in lines["rows"]
    assert "shop.recommend-requests" in lines["serve"]


def test_a_bad_setting_is_one_line():
    environment = environment_of(no_servers()) | {"STREAM_APP_PARTITIONS": "0"}
    done = subprocess.run([*FAUST, "worker"], env=environment, text=True, capture_output=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "bad setting partitions" in done.stderr


def test_faust_runs_both_roles_with_safe_defaults(settings, workers, tmp_path):
    class ThroughFaust(Worker):
        def prepare(self):
            return [*FAUST, "worker", "--web-port", str(port)]

    port, worker = (
        free_port(),
        ThroughFaust("serve", settings.changed(freshness_wait=10), tmp_path / "faust.log"),
    )
    worker.working_directory = tmp_path / "empty"
    worker.working_directory.mkdir()
    worker.environment["BROKER_URL"] = f"kafka://{no_servers().kafka}"
    workers.started.append(worker.start())
    with BlockingClient(settings) as client:
        for user, item in (("ann", "dune"), ("ann", "ubik"), ("bo", "dune")):
            client.rate(user, item, 5)
        status, reply = settle(settings), client.recommend("bo", explain=True)
    assert (status.learn_workers, status.serve_workers, status.stale_rows) == (1, 1, 0)
    assert (reply.fresh, reply.items[0].item_id, reply.items[0].because[0].item_id) == (True, "ubik", "dune")

    assert (worker.url, listening_hosts(worker.pid)) == (f"http://{LOOPBACK}:{port}", {LOOPBACK})
    assert [Http(worker.url).get(path).status for path in ("/health", "/router/", "/table/")] == [
        200,
        404,
        404,
    ]
    assert list(worker.working_directory.iterdir()) == []
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(10) == 0
    assert "Traceback" not in worker.log


@pytest.mark.parametrize("error", [ValueError, asyncio.CancelledError])
@pytest.mark.parametrize("place", ["job", "agent"])
async def test_any_failure_ends_the_app_though_a_job_ignores_being_cancelled(
    settings, monkeypatch, error, place
):
    async def stubborn():
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        await asyncio.Future()

    async def failing(*_):
        raise error

    monkeypatch.setattr(LearnWorker, "jobs", lambda _: [stubborn, failing] if place == "job" else [stubborn])
    if place == "agent":
        monkeypatch.setattr(LearnWorker, "store", failing)
    app = new_app(settings)
    app.roles = ["learn"]
    await app.start()
    await asyncio.wait_for(app.wait_until_stopped(), 200)
    assert app.learner.problem() == "The worker has failed."
    assert isinstance(app.crash_reason, error if error is ValueError else error | RuntimeError)
    await app.stop()


async def test_a_batch_whose_agent_failed_is_learned_by_the_next_worker(settings, workers, monkeypatch):
    async def fail_at_records(_, checked):
        if checked.batch.records:
            raise ValueError

    monkeypatch.setattr(LearnWorker, "deliver_dead_letters", fail_at_records)
    app = new_app(settings)
    app.roles = ["learn"]
    await app.start()
    await app.learner.feed.reading.wait()
    Outsider(settings).publish("ratings", {"user_id": "ann", "item_id": "dune", "rating": 5})
    await app.wait_until_stopped()
    await app.stop()
    workers.start("learn", settings)
    assert (await asyncio.to_thread(settle, settings)).ratings == 1
