"""A worker's load, while Redis goes on changing."""

import asyncio

import pytest

from stream_app.agents import replica as replica_module
from stream_app.agents.replica import Replica
from stream_app.contract.dating import now
from stream_app.contract.messages import InteractionEvent, UserEvent
from stream_app.contract.scale import Scale
from stream_app.recovery.outages import Outages
from stream_app.store.connection import Connection
from stream_app.store.opening import open_namespace
from stream_app.store.overview import Report, check_in
from stream_app.store.rows import scan_rows
from tests.store.test_merging import store
from tests.system.stored import every_byte


@pytest.fixture
async def redis(settings):
    async with Connection(settings) as connection:
        await open_namespace(connection, Scale())
        yield connection


async def view(redis, user_id, item_id):
    await store(redis, (InteractionEvent(user_id, item_id, "view"), now(), 0))


async def test_a_load_outlasts_the_log_and_does_not_hold_back_an_erasure(settings, redis, monkeypatch):
    has_scanned, may_go_on = asyncio.Event(), asyncio.Event()

    async def slow_scan_of_rows(*arguments):
        has_scanned.set()
        await may_go_on.wait()
        async for rows in scan_rows(*arguments):
            yield rows

    monkeypatch.setattr(replica_module, "scan_rows", slow_scan_of_rows)
    await view(redis, "annabel", "dune")
    replica = Replica(settings, redis, Outages(), keeps_rows=True)
    loading = asyncio.create_task(replica.load())
    await has_scanned.wait()
    has_scanned.clear()

    for number in range(100):
        await view(redis, "bob", f"item {number}")
    await store(redis, (UserEvent("annabel", erase=True), now(), 0))
    while await redis.call("XLEN", redis.keys.log):
        await check_in(redis, "serve:other", Report("serve", "here", 0, "", {}), log_retention=1)
        await asyncio.sleep(0.05)
    assert b"annabel" not in every_byte(settings)

    may_go_on.set()
    await loading
    assert not has_scanned.is_set(), "the load began again"
    assert replica.current.model.interaction_count() == 100
    assert "annabel" not in replica.current.model.state.users.slots
