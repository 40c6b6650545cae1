"""Upgrading a format 1 namespace in place.

Format 1 had the same keys without the hash tag. An opinion was as in _OPINION, with the time sent in
milliseconds; a fact was the same two times and then its JSON; and `seen` was a mark like the others.

One script shuts the old workers out. Then each page is stored by the usual rule, and only then deleted. So
any number of workers may do this at once, and any of them may be killed.
"""

import logging
from collections.abc import AsyncIterator
from math import nan

import msgspec
import numpy as np

from stream_app.contract.changes import UNDO, UNSEEN, Changes, Fact, Opinions
from stream_app.contract.dating import MILLISECOND
from stream_app.contract.scale import Scale
from stream_app.errors import StreamAppError, Unavailable
from stream_app.store.connection import Connection
from stream_app.store.layout import FORMAT, Keys
from stream_app.store.overview import check_format
from stream_app.store.snapshot import scan_erasures, scan_hash, scan_opinions
from stream_app.store.writing import store_changes

log = logging.getLogger(__name__)

_OPINION = np.dtype(
    [("time", "<f8"), ("sent", "<u4"), ("sent_high", "<u2"), ("kind", "u1"), ("value", "<f8")]
)
_STAMP = np.dtype(_OPINION.descr[:3])
_FIELDS = ("title", "categories", "available", "interests")
_MEASURES = ("together", "urpa")


def old_keys(redis: Connection) -> Keys:
    return Keys(f"{redis.settings.namespace}:")


async def old_meta(redis: Connection, *fields: str) -> list[str | None]:
    """These fields of format 1's `meta`, if the namespace is still in format 1. Otherwise none."""
    # In a cluster that key is on another node, so it gets a connection of its own.
    async with Connection(redis.settings) as other:
        stored_format, *values = await other.call("HMGET", old_keys(redis).meta, "format", *fields)
    check_format(redis, int(stored_format or FORMAT))
    return [value and value.decode() for value in values] if stored_format == b"1" else []


async def refuse_format_1(redis: Connection) -> None:
    if await old_meta(redis, "scale"):
        raise StreamAppError(
            f"Redis at {redis.address} holds format 1. Start a worker of this release, which upgrades it."
        )


async def upgrade(redis: Connection) -> None:
    """Return once the namespace is in this release's format, and closed to workers of format 1."""
    old, new = old_keys(redis), redis.keys
    check_format(redis, int(await redis.call("HGET", new.meta, "format") or FORMAT))
    if await old_meta(redis, "scale"):
        renamed = [name for pair in zip(_unchanged(old), _unchanged(new), strict=True) for name in pair]
        await redis.run("begin_upgrade", [old.meta, *renamed], FORMAT)

    last_change, scale = await redis.call("HMGET", new.meta, "upgrading", "scale")
    if last_change:
        log.info("Upgrading Redis from format 1 to format %d.", FORMAT)
        await redis.call("UNLINK", old.log, old.popularity)
        async for changes in scan_format_1(redis, int(last_change)):
            if not await store_changes(redis, changes, Scale.parse(scale.decode())):
                raise Unavailable(f"Redis at {redis.address} changed during its upgrade.", "Redis")
            if user_ids := set(changes.opinions.user_ids):
                await redis.call("UNLINK", *map(old.opinions, user_ids))
        await redis.call("UNLINK", old.erased, *map(old.facts, _FIELDS))
        await redis.call("HDEL", new.meta, "upgrading")
        log.info("Redis is at format %d.", FORMAT)

    async with Connection(redis.settings) as other:
        # A worker of format 1 would otherwise take the namespace for empty, and join its consumer group.
        if not await other.call("HSETNX", old.meta, "format", FORMAT):
            # Rows and reports that old workers wrote in their last second.
            for key in (old.log, old.workers, old.progress, *_unchanged(old)):
                await other.call("UNLINK", key)


def _unchanged(keys: Keys) -> list[str]:
    return [keys.bookmarks, *map(keys.rows, _MEASURES), *map(keys.row_positions, _MEASURES)]


async def scan_format_1(redis: Connection, last_change: int) -> AsyncIterator[Changes]:
    """All that format 1 holds, erasures first.

    It let events be dated ahead of the clock. They go back to its last change, so that an erasure which is
    still waiting in Kafka takes them.
    """
    keys = old_keys(redis)
    async for erasures in scan_erasures(redis, keys):
        for erasure in erasures:
            erasure.time = min(erasure.time, last_change - 1)
        yield Changes(Opinions(), erasures=erasures)
    for field in _FIELDS:
        async for stored in scan_hash(redis, keys.facts(field)):
            stamps = np.frombuffer(b"".join(cell[: _STAMP.itemsize] for cell in stored.values()), _STAMP)
            facts = [
                Fact(subject_id.decode(), field, time, msgspec.json.decode(cell[_STAMP.itemsize :]), sent)
                for (subject_id, cell), time, sent in zip(
                    stored.items(), *_times(stamps, last_change), strict=True
                )
            ]
            yield Changes(Opinions(), facts)
    async for user_ids, item_ids, entries in scan_opinions(redis, keys, _OPINION):
        times, sent = _times(entries, last_change)
        opinions = Opinions(
            user_ids, item_ids, times, entries["kind"].tolist(), entries["value"].tolist(), sent
        )
        for row in np.flatnonzero(entries["kind"] == UNDO).tolist():
            opinions.append(user_ids[row], item_ids[row], times[row], UNSEEN, nan, sent[row])
        yield Changes(opinions)


def _times(stamps: np.ndarray, last_change: int) -> tuple[list[int], list[int]]:
    sent = (stamps["sent"] + (stamps["sent_high"].astype(np.int64) << 32)) * MILLISECOND
    return np.minimum(stamps["time"].astype(np.int64), last_change).tolist(), np.minimum(
        sent, last_change
    ).tolist()
