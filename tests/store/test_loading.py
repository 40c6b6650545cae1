"""A worker's load, while Redis goes on changing."""

import asyncio
from random import Random

import numpy as np
import pytest
from msgspec.json import Encoder, decode

from benchmarks.speed.traffic import Traffic
from stream_app.agents import replica as replica_module
from stream_app.agents.replica import Replica
from stream_app.contract.changes import Changes, Interaction, Opinions
from stream_app.contract.dating import now
from stream_app.contract.messages import InteractionEvent, RatingEvent, UserEvent
from stream_app.contract.scale import Scale
from stream_app.model.model import Model
from stream_app.model.trends import BY_THREE
from stream_app.recovery.outages import Outages
from stream_app.store.connection import Connection
from stream_app.store.lines import LineReader
from stream_app.store.opening import open_namespace
from stream_app.store.overview import Report, check_in
from stream_app.store.snapshot import scan_interactions
from stream_app.store.writing import store_changes
from tests.reference import changes_of
from tests.store.test_merging import loaded, store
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

    async def slow_scan(connection):
        async for lines in scan_interactions(connection):
            yield lines
        has_scanned.set()
        await may_go_on.wait()

    monkeypatch.setattr(replica_module, "scan_interactions", slow_scan)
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


def test_lines_are_read_as_the_json_decoder_reads_them():
    random, reader, kinds, item_ids = Random(0), LineReader(), [], []
    odd = ['say "hi"', "back\\", "two\nlines", '"]\n[1,', "雪", "\x00", "a,b", "a", "aa"]
    for _ in range(8):
        sent = {
            f"user {user}": [
                Interaction(
                    random.choice([0, 7, 2**52]),
                    random.choice([0, -999_999, 86_400_000_000]),
                    random.choice([0, -1, 12345]),
                    random.choice(["view", "add to:cart"]),
                    random.choice([random.choice(odd), str(random.randrange(2000))]),
                )
                for _ in range(random.choice([0, 1, 30]))
            ]
            for user in range(12)
        }
        page = reader.page_of({user: Encoder().encode_lines(its) for user, its in sent.items()})
        kinds += page.kinds.new
        item_ids += page.items.new
        texts = [kinds[code] for code in page.kinds.codes], [item_ids[code] for code in page.items.codes]
        assert list(map(Interaction, *page.times, *texts)) == [each for its in sent.values() for each in its]
        assert (page.user_ids, page.counts.tolist()) == (list(sent), list(map(len, sent.values())))
    assert len(item_ids) == len(set(item_ids))
    assert not len(reader.page_of({"gone": b""}).items.codes)


@pytest.mark.parametrize("line", [b"\n", b"[1,2]\n", b'[1,2,3,"view\n', b'[1,2,3,"view"]\n'])
def test_a_damaged_line_is_an_error(line):
    with pytest.raises(ValueError, match="not an interaction"):
        LineReader().page_of({"ann": line})


async def test_a_loaded_model_gives_the_rows_and_trends_of_one_that_followed_and_goes_on_alike(
    settings, redis
):
    settings, traffic = settings.changed(max_history=20), Traffic(15_000)
    events = [decode(value, type=InteractionEvent) for some in traffic.interactions() for _, value in some]
    events[::7] = [RatingEvent(each.user_id, each.item_id, 4, each.timestamp) for each in events[::7]]
    earlier, later = (changes_of(some, Scale()) for some in (events[:12_000], events[12_000:]))
    await store_changes(redis, earlier, Scale())
    followed = Model(settings)
    followed.apply(earlier)
    models = followed, (await loaded(settings, redis)).current.model

    for changes in (Changes(Opinions()), later):
        found = []
        for model in models:
            model.apply(changes)
            items = np.array([slot for _, slot in sorted(model.state.items.slots.items())])
            rows = [measure.pack(*measure.compute(items)) for measure in model.measures.values()]
            trends = model.state.trends.log2_at_1970(items, BY_THREE)
            found.append((model.counts(), model.interaction_count(), model.popularity(), rows, trends))
        assert found[0][:-1] == found[1][:-1]
        assert found[0][-1] == pytest.approx(found[1][-1], abs=1e-6)
