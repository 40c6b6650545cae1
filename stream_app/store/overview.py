"""The namespace's bookkeeping: its format and scale, how far it has got, and who is working on it."""

from dataclasses import dataclass

import msgspec

from stream_app.bookmark import Bookmark, Partition
from stream_app.dating import SECOND
from stream_app.errors import StreamAppError
from stream_app.scale import Scale
from stream_app.store.connection import Connection, pairs
from stream_app.store.layout import FORMAT

# A worker that has not checked in for this many seconds is taken to be gone.
_WORKER_SILENCE = 6


class Progress(msgspec.Struct):
    """A learn worker's report: its rows reflect the log up to `clean_at`, and its model up to `position`."""

    position: int
    clean_at: int
    stale_rows: int
    stale_since: int | None
    # The number of ratings partitions, and those of them whose shards the worker owns.
    partition_count: int
    partitions: list[int]
    users: int
    items: int
    ratings: int


@dataclass
class Overview:
    now: int
    scale: Scale | None
    head: int
    changed_at: int
    dead_letters: int
    lost_records: int
    bookmarks: dict[Partition, Bookmark]
    progress: dict[int, Progress]
    # For each role, the log positions of its live workers; 0 while one is loading.
    workers: dict[str, list[int]]


async def read_overview(redis: Connection) -> Overview:
    now, flat_meta, bookmarks, progress, workers = await redis.run("overview")
    meta = pairs(flat_meta)
    _check_format(redis, int(meta.get(b"format", FORMAT)))
    return Overview(
        now=int(now),
        scale=Scale.parse(meta[b"scale"].decode()) if b"scale" in meta else None,
        head=int(meta.get(b"head", 0)),
        changed_at=int(meta.get(b"changed_at", 0)),
        dead_letters=int(meta.get(b"dead_letters", 0)),
        lost_records=int(meta.get(b"lost_records", 0)),
        bookmarks={
            Partition.parse(name.decode()): Bookmark.parse(text.decode())
            for name, text in pairs(bookmarks).items()
        },
        progress={
            int(number): msgspec.json.decode(text, type=Progress) for number, text in pairs(progress).items()
        },
        workers=_live_workers(pairs(workers), int(now)),
    )


async def open_namespace(redis: Connection, scale: Scale, *, insist: bool) -> Scale:
    """Make the namespace ready for writing, and return its scale.

    `scale` is stored if there is none. With `insist` it also replaces another, until the first rating.
    """
    memory = (await redis.call("INFO", "memory")).decode()
    policy = memory.partition("maxmemory_policy:")[2].partition("\r")[0]
    if policy not in ("noeviction", ""):
        raise StreamAppError(
            f"Redis at {redis.address} may evict keys, and so lose ratings: its maxmemory-policy "
            f"is {policy}. Set it to noeviction."
        )
    stored_format, stored_text = await redis.run("open", FORMAT, str(scale), int(insist))
    _check_format(redis, int(stored_format))
    stored = Scale.parse(stored_text.decode())
    if insist and stored != scale:
        raise StreamAppError(
            f"the scale {scale} differs from {stored}, on which this namespace holds ratings. "
            "Use that scale, or another STREAM_APP_NAMESPACE."
        )
    return stored


async def check_in(redis: Connection, worker: str, position: int, log_retention: float) -> None:
    """Say that `worker`, named role:anything, is alive, and trim the log."""
    await redis.run("check_in", worker, position, _WORKER_SILENCE, log_retention)


async def check_out(redis: Connection, worker: str) -> None:
    await redis.call("HDEL", redis.keys.workers, worker)


async def count_dead_letters(redis: Connection, count: int) -> None:
    await redis.call("HINCRBY", redis.keys.meta, "dead_letters", count)


def _live_workers(reports: dict[bytes, bytes], now: int) -> dict[str, list[int]]:
    workers: dict[str, list[int]] = {"learn": [], "serve": []}
    for name, report in reports.items():
        seen_at, position = map(int, report.split())
        if now - seen_at < _WORKER_SILENCE * SECOND:
            workers[name.decode().partition(":")[0]].append(position)
    return workers


def _check_format(redis: Connection, stored: int) -> None:
    if stored != FORMAT:
        raise StreamAppError(
            f"Redis at {redis.address} holds format {stored}, and this release reads format {FORMAT}. "
            "Upgrade stream-app."
        )
