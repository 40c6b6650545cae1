"""What each released format stored must keep opening. The samples are never edited or made again."""

import json
from pathlib import Path

import pytest

from stream_app import StreamAppError
from stream_app.agents.replica import Replica
from stream_app.bookmark import Partition
from stream_app.changes import user_hash
from stream_app.operations.backup import export, restore
from stream_app.outages import Outages
from stream_app.query import Query
from stream_app.ranking.ranker import Ranker
from stream_app.store.connection import Connection
from stream_app.store.log import Follower
from stream_app.store.overview import read_overview
from tests.system.stored import connect, stored_popularity

FORMATS = sorted(Path(__file__).parent.glob("format-*"))
# The worked example, and then: flo rates dune, removes a rating of emma, marks rebecca unwanted with a score,
# likes ubik and states an interest; persuasion is withdrawn; gus rates dune and is erased.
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


def fill_redis(settings, sample):
    """redis.json holds each key's fields, with bytes written as Latin-1 and the namespace as `recs`."""
    with connect(settings) as store:
        for key, content in json.loads((sample / "redis.json").read_text()).items():
            key = key.replace("recs", settings.namespace, 1)
            if key.endswith(":log"):
                for entry_id, fields in content.items():
                    store.xadd(key, as_bytes(fields), id=entry_id)
            else:
                store.hset(key, mapping=as_bytes(content))


def as_bytes(fields):
    return {name.encode("latin-1"): value.encode("latin-1") for name, value in fields.items()}


def lines(directory):
    return {path.name: sorted(path.read_text().splitlines()) for path in directory.glob("*.jsonl")}


async def assert_holds_the_sample(settings, sample, tmp_path):
    assert stored_popularity(settings) == {item: total * 1_000_000 for item, total in POPULARITY.items()}
    await export(settings, tmp_path)
    assert lines(tmp_path) == lines(sample / "export")
    assert user_hash("gus") in (tmp_path / "erasures.jsonl").read_text()


@pytest.mark.parametrize("sample", FORMATS, ids=lambda path: path.name)
async def test_redis_opens_whole(settings, sample, tmp_path):
    fill_redis(settings, sample)
    await assert_holds_the_sample(settings, sample, tmp_path)
    async with Connection(settings) as redis:
        overview = await read_overview(redis)
        assert overview.bookmarks[Partition("recs.feedback", 0)].offset == 2

        follower, logged = Follower(redis, 0), []
        while follower.position < overview.head:
            logged += [
                item
                for entry in await follower.read()
                if entry.changes
                for item in entry.changes.opinions.item_ids
            ]
        assert set(logged) == set(POPULARITY)

        replica = Replica(settings, redis, Outages(), keeps_rows=True)
        await replica.load()
    # No learn worker has run, so these come from the stored rows.
    best = Ranker(replica.current.model, settings).rank(Query("ann", "urpa"))[0]
    assert (best.item_id, best.source, round(best.predicted_rating, 2)) == ("hyperion", "urpa", 4.46)


@pytest.mark.parametrize("sample", FORMATS, ids=lambda path: path.name)
async def test_an_export_opens_whole(settings, sample, tmp_path):
    await restore(settings, sample / "export")
    await assert_holds_the_sample(settings, sample, tmp_path)


async def test_a_newer_redis_is_refused_untouched(settings, tmp_path):
    with connect(settings) as store:
        store.hset(f"{settings.namespace}:meta", "format", 99)
        async with Connection(settings) as redis:
            for attempt in (
                Replica(settings, redis, Outages(), keeps_rows=True).load(),
                export(settings, tmp_path),
            ):
                with pytest.raises(StreamAppError, match=r"holds format 99.*Upgrade"):
                    await attempt
        assert store.keys(f"{settings.namespace}:*") == [f"{settings.namespace}:meta".encode()]
