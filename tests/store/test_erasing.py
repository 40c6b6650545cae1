"""An erasure that is too large for its batch."""

import json

import pytest

from stream_app.contract.building import ChangeBuilder
from stream_app.contract.changes import Changes, Opinions, Trim
from stream_app.contract.dating import SECOND
from stream_app.contract.messages import InteractionEvent, ItemEvent, RatingEvent, UserEvent
from stream_app.contract.scale import Scale
from stream_app.operations.backup import export, restore
from stream_app.store.connection import Connection
from stream_app.store.erasing import finish_erasures
from stream_app.store.opening import open_namespace
from stream_app.store.overview import read_overview
from stream_app.store.writing import store_changes
from tests.records import Record
from tests.store.test_merging import START, loaded, store
from tests.system.stored import connect, every_byte, key

COUNT = 3_000
ERASURE = Record(UserEvent("bot", erase=True), START + 10 * SECOND)


def did(item, second):
    events = RatingEvent("bot", item, 4), InteractionEvent("bot", item, "purchase")
    return [Record(event, START + second * SECOND) for event in events]


@pytest.fixture
async def redis(settings):
    """What the bot did after its erasure was read first, and lies amid the rest."""
    spam = [record for item in range(COUNT) for record in did(f"spam {item}", 0)]
    async with Connection(settings) as connection:
        await open_namespace(connection, Scale())
        await store(connection, *spam[:100], *did("early", 20), *spam[100:], *did("late", 20))
        yield connection


def held(settings):
    with connect(settings) as raw:
        lines = (raw.get(key(settings, "interactions:bot")) or b"").splitlines()
        items = raw.hkeys(key(settings, "opinions:bot"))
    return sorted(map(bytes.decode, items)), sorted(json.loads(line)[-1] for line in lines)


def after_each_script(monkeypatch, redis, action):
    run, count = redis.run, [0]

    async def run_and_act(script, *arguments):
        result = await run(script, *arguments)
        if script == "finish_erasure":
            count[0] += 1
            await action(count[0], result)
        return result

    monkeypatch.setattr(redis, "run", run_and_act)


async def test_it_holds_for_every_reader_before_any_slice_is_removed(redis, settings, tmp_path):
    await store(redis, ERASURE, *did("read late", 5))
    assert len(held(settings)[0]) == COUNT + 2
    assert (await read_overview(redis)).is_erasing
    model = (await loaded(settings, redis)).current.model
    assert (model.counts(), model.interaction_count()) == ((1, 2, 2), 2)
    for name, user in (("all", None), ("one", "bot")):
        counts = await export(settings, tmp_path / name, user)
        assert (counts["ratings"], counts["interactions"], counts["erasures"]) == (2, 2, 1)


async def test_each_slice_is_small_and_others_are_stored_between_them(redis, settings, monkeypatch):
    sizes = []

    async def look(count, _):
        await store(redis, *did(f"new {count}", 30))
        offset = await redis.call("HGET", redis.keys.erasing, "bot")
        sizes.append((await redis.call("HLEN", redis.keys.opinions("bot")), int(offset or sizes[-1][1])))

    await store(redis, ERASURE)
    after_each_script(monkeypatch, redis, look)
    await finish_erasures(redis)
    for before, after in zip([(COUNT, 0), *sizes], sizes, strict=False):
        assert before[0] - after[0] < 600 and after[1] - before[1] <= 50_000
    kept = sorted(["early", "late", *(f"new {count + 1}" for count in range(len(sizes)))])
    assert held(settings) == (kept, kept)
    assert not (await read_overview(redis)).is_erasing


@pytest.mark.parametrize("last_slice", [2, 8])
async def test_another_worker_ends_it_after_a_crash(redis, settings, monkeypatch, last_slice):
    async def crash(count, _):
        if count == last_slice:
            raise SystemError

    await store(redis, ERASURE)
    after_each_script(monkeypatch, redis, crash)
    with pytest.raises(SystemError):
        await finish_erasures(redis)
    async with Connection(settings) as other:
        await finish_erasures(other)
    assert held(settings) == (["early", "late"],) * 2
    assert not any(
        trace in every_byte(settings, with_log=False) for trace in (b"spam", b"spared", b"erasing")
    )


@pytest.mark.parametrize("is_erased_again", [False, True])
async def test_a_trim_or_a_later_erasure_may_come_half_way(redis, settings, monkeypatch, is_erased_again):
    interrupted = []

    async def interrupt(*_):
        if not interrupted and await redis.call("EXISTS", redis.keys.spared("bot")):
            interrupted.append(True)
            if is_erased_again:
                await store(redis, ERASURE._replace(sent=START + 30 * SECOND))
            else:
                await store_changes(redis, Changes(Opinions(), trims=[Trim("bot", [], -1, -1)]), Scale())

    await store(redis, ERASURE)
    after_each_script(monkeypatch, redis, interrupt)
    await finish_erasures(redis)
    assert interrupted
    assert held(settings) == ([] if is_erased_again else ["early", "late"],) * 2


async def test_a_restore_carries_out_its_erasures_and_keeps_an_item_past_the_limit(redis, settings, tmp_path):
    other = settings.changed(namespace=f"{settings.namespace}other")
    built = ChangeBuilder(Scale(), most_categories=3_200)
    built.add(ItemEvent("old", categories=[[f"{path}"] * 16 for path in range(200)]), START)
    built.add(ERASURE.event, ERASURE.sent)
    async with Connection(other) as source:
        await open_namespace(source, Scale())
        await store_changes(source, built.changes, Scale())
    await export(other, tmp_path)
    await restore(settings, tmp_path)
    assert held(settings) == (["early", "late"],) * 2
    assert len((await loaded(settings, redis)).current.model.state.catalogue.concepts.slots) == 3_200
