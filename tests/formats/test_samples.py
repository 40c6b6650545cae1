"""What each released format stored must keep opening. The samples are never edited or made again."""

import asyncio
import itertools
import json
import os
import re
import shutil
import struct
from contextlib import suppress
from pathlib import Path

import pytest

from stream_app import StreamAppError
from stream_app.agents.replica import Replica
from stream_app.contract.changes import user_hash
from stream_app.contract.messages import UserEvent
from stream_app.contract.query import Query
from stream_app.contract.scale import Scale
from stream_app.operations.backup import export, restore
from stream_app.operations.scale import current_scale
from stream_app.ranking.ranker import Ranker
from stream_app.recovery.bookmark import Partition
from stream_app.recovery.outages import Outages
from stream_app.store.connection import Connection
from stream_app.store.opening import open_namespace
from stream_app.store.writing import store_changes
from tests.records import Record
from tests.reference import changes_of
from tests.system.stored import connect, contents

FORMATS = sorted(Path(__file__).parent.glob("format-*"))
# The worked example, and then: flo rates dune, removes a rating of emma, marks rebecca unwanted with a score,
# likes ubik and states an interest; persuasion is withdrawn; gus rates dune and is erased.
# From format 2, that removal and ubik's title have each won a tie with a finer date.
# make_sample.py has all of it, and what format 2 adds: interactions, merges, attributes and lifetimes.
POPULARITY = {
    "dune": 20.5,
    "foundation": 13,
    "emma": 8,
    "hyperion": 14,
    "persuasion": 8,
    "rebecca": 6,
    "solaris": 9,
    "ubik": 5,
}
SINCE_FORMAT_2 = {"dune": 25.5, "hyperion": 18, "foundation": 16, "almanac": 0}


def fill_redis(settings, sample):
    """redis.json holds each key's contents, with bytes written as Latin-1 and the namespace as `recs`."""
    with connect(settings) as store:
        for key, content in json.loads((sample / "redis.json").read_text()).items():
            key = key.replace("recs", settings.namespace)
            if isinstance(content, str):
                store.set(key, content.encode("latin-1"))
            elif key.endswith(":log"):
                for entry_id, fields in content.items():
                    store.xadd(key, as_bytes(fields), id=entry_id)
            elif key.endswith("}:popularity"):
                store.zadd(key, content)
            elif key.endswith(":unavailable"):
                store.sadd(key, *content)
            else:
                store.hset(key, mapping=as_bytes(content))


def as_bytes(fields):
    return {name.encode("latin-1"): value.encode("latin-1") for name, value in fields.items()}


def events(directory):
    """An export's lines, without the times of sending that format 1's lack."""
    return {
        path.name: sorted(re.sub(r',"sent":\d+', "", path.read_text()).splitlines())
        for path in directory.glob("*.jsonl")
        if path.stat().st_size
    }


async def loaded(settings):
    async with Connection(settings) as redis:
        replica = Replica(settings, redis, Outages(), keeps_rows=True)
        await replica.load()
    return replica.current


async def popularity(settings):
    return {item: total / 1e6 for item, total in (await loaded(settings)).model.popularity().items()}


async def assert_holds_the_sample(settings, sample, directory):
    assert await popularity(settings) == POPULARITY | (SINCE_FORMAT_2 if sample != FORMATS[0] else {})
    await export(settings, directory)
    assert events(directory) == events(sample / "export")
    assert user_hash("gus") in (directory / "erasures.jsonl").read_text()


@pytest.mark.parametrize("sample", FORMATS, ids=lambda path: path.name)
async def test_redis_opens_whole(settings, sample, tmp_path):
    fill_redis(settings, sample)
    snapshot = await loaded(settings)
    assert snapshot.bookmarks[Partition("recs.feedback", 0)].offset == 2
    await assert_holds_the_sample(settings, sample, tmp_path)
    assert {each.item_id: each.title for each in snapshot.model.history("flo", 9)}["ubik"] == "Ubik"
    # No learn worker has run, so these come from the stored rows.
    best = Ranker(snapshot.model, settings).rank(Query("ann", "urpa"))[0]
    assert (best.item_id, best.source, round(best.predicted_rating, 2)) == ("hyperion", "urpa", 4.46)


@pytest.mark.parametrize("sample", FORMATS, ids=lambda path: path.name)
async def test_an_export_opens_whole(settings, sample, tmp_path):
    await restore(settings, sample / "export")
    await assert_holds_the_sample(settings, sample, tmp_path)


async def test_format_1_is_exported_as_it_stands_and_other_commands_say_what_to_do(settings, tmp_path):
    fill_redis(settings, FORMATS[0])
    before = contents(settings)
    await export(settings, tmp_path)
    assert events(tmp_path) == events(FORMATS[0] / "export")
    with pytest.raises(StreamAppError, match=r"holds format 1\. Start a worker"):
        await current_scale(settings)
    assert contents(settings) == before


async def test_an_erasure_that_waited_through_the_upgrade_takes_what_was_dated_ahead(settings):
    fill_redis(settings, FORMATS[0])
    with connect(settings) as store:
        stored_at = int(store.hget(f"{settings.namespace}:meta", "changed_at"))
        ahead = struct.pack("<d6xBd", stored_at + 120_000_000, 0, 5)
        store.hset(f"{settings.namespace}:opinions:hal", "memoir", ahead)
    async with Connection(settings) as redis:
        await open_namespace(redis, Scale())
        assert "memoir" in await popularity(settings)
        erasure = Record(UserEvent("hal", erase=True), stored_at + 30_000_000)
        await store_changes(redis, changes_of([erasure], Scale()), Scale())
    assert "memoir" not in await popularity(settings)


class Killed(Exception):
    pass


class Mortal(Connection):
    """Dies after so many commands and scripts."""

    left = 0

    async def call(self, *command):
        return self._survived(await super().call(*command))

    async def run(self, *script):
        return self._survived(await super().run(*script))

    def _survived(self, reply):
        self.left -= 1
        if self.left < 0:
            raise Killed
        return reply


async def test_an_upgrade_can_be_killed_after_any_step_and_finished_by_two_at_once(settings, tmp_path):
    for steps in itertools.count():
        own = settings.changed(namespace=f"{settings.namespace}-{steps}")
        fill_redis(own, FORMATS[0])
        async with Mortal(own) as mortal, Connection(own) as one, Connection(own) as other:
            mortal.left = steps
            with suppress(Killed):
                await open_namespace(mortal, Scale())
            await asyncio.gather(open_namespace(one, Scale()), open_namespace(other, Scale()))
        await assert_holds_the_sample(own, FORMATS[0], tmp_path / str(steps))
        left_over = {name: content for name, content in contents(own).items() if "{" not in name}
        assert left_over == {f"{own.namespace}:meta": {b"format": b"2"}}
        if mortal.left >= 0:
            break
    assert steps > 15


async def test_of_two_format_1_exports_the_newer_stands(settings, tmp_path):
    for day, rating in ((1, 2), (2, 4)):
        folder = tmp_path / str(day)
        shutil.copytree(FORMATS[0] / "export", folder)
        _, *others = (folder / "ratings.jsonl").read_text().splitlines()
        undated = {
            "user_id": "ann",
            "item_id": "zorba",
            "rating": rating,
            "timestamp": "1970-01-01T00:00:00Z",
        }
        (folder / "ratings.jsonl").write_text("\n".join([json.dumps(undated), *others]))
        os.utime(folder / "manifest.json", (0, 1_750_000_000 + 86_400 * day))
    for day in "21":
        await restore(settings, tmp_path / day)
    assert (await popularity(settings))["zorba"] == 4


@pytest.mark.parametrize("prefix", ["{0}:", "{0}:{{{0}}}:"])
async def test_a_newer_redis_is_refused_untouched(settings, tmp_path, prefix):
    meta = f"{prefix.format(settings.namespace)}meta"
    with connect(settings) as store:
        store.hset(meta, "format", 99)
    async with Connection(settings) as redis:
        for attempt in (
            Replica(settings, redis, Outages(), keeps_rows=True).load(),
            export(settings, tmp_path),
        ):
            with pytest.raises(StreamAppError, match=r"holds format 99.*Upgrade"):
                await attempt
    assert contents(settings) == {meta: {b"format": b"99"}}
