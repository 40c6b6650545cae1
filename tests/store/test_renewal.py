"""A worker's copy on a site whose items come and go."""

import asyncio

import pytest

from stream_app.contract.dating import DAY, SECOND
from stream_app.contract.messages import InteractionEvent, ItemEvent
from stream_app.model.upkeep import is_mostly_dead, upkeep
from stream_app.store.connection import Connection
from stream_app.store.writing import store_changes
from tests.records import Record
from tests.store.test_merging import START, followed, interactions_in, store

A_DAY = 50


@pytest.mark.parametrize("deletes", [False, True], ids=["expiring", "deleted"])
async def test_a_news_site_stays_flat_and_its_dead_articles_stay_dead(settings, monkeypatch, deletes):
    monkeypatch.setattr("stream_app.model.upkeep._LEAST_DEAD", A_DAY)
    settings, slots = settings.changed(visitor_days=1, expired_days=1), []
    async with Connection(settings) as redis, followed(settings, redis) as (replica, catch_up):
        for day in range(15):
            time, events = START + day * DAY, []
            for number in range(day * A_DAY, (day + 1) * A_DAY):
                end = None if deletes else (time + DAY) // SECOND
                events += ItemEvent(number, "News", expires_at=end), InteractionEvent(day, number, "view")
                events += [ItemEvent(number - A_DAY, deleted=True)] * (deletes and day > 0)
            await store(redis, *(Record(event, time) for event in events))
            await catch_up()
            for changes in upkeep(replica.current.model.state, time):
                await store_changes(redis, changes, settings.scale)
                await catch_up()
            slots.append(len((old := replica.current.model).state.items.ids))
            if is_mostly_dead(old.state):
                # An event that comes during the load reaches both copies.
                during = store(redis, Record(InteractionEvent(day, day * A_DAY, "cart"), time))
                await asyncio.gather(replica.renew(lambda: None), during)
                await catch_up()
                assert replica.current.model is not old
                cart = str(day), str(day * A_DAY), "cart", time
                assert cart in interactions_in(replica.current.model.state)
        assert max(slots) <= 5 * A_DAY

        assert "0" not in replica.current.model.state.items.slots
        await store(redis, Record(InteractionEvent("ann", 0, "view"), time))
        await catch_up()
        state = replica.current.model.state
        assert state.lifetimes.is_retired[state.items.slots["0"]]
