"""The namespace's bookkeeping: its settings, how far it has got, and who is working on it."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgspec

from stream_app.contract.dating import SECOND
from stream_app.contract.scale import Scale
from stream_app.errors import StreamAppError, Unavailable
from stream_app.recovery.bookmark import Bookmark, Partition
from stream_app.store.connection import Connection, pairs
from stream_app.store.layout import FORMAT

# A worker that has not checked in for this many seconds is taken to be gone.
WORKER_SILENCE = 6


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
    interactions: int = 0


class Report(msgspec.Struct):
    """What a worker says of itself when it checks in."""

    role: str
    place: str
    started: int
    # The settings that it was given: those that shape rows, as JSON, and the others that are not defaults.
    row_settings: str
    list_settings: dict[str, Any]
    # How far it has followed the log, or 0 if nobody need wait for it.
    position: int = 0
    # The requests that it has read from Kafka and not yet answered, and the seconds since the first was sent.
    waiting_requests: int = 0
    request_wait: float = 0


@dataclass
class Overview:
    now: int
    scale: Scale | None
    row_settings: str
    head: int
    changed_at: int
    dead_letters: int
    lost_records: int
    outdated_events: int
    erased_events: int
    unknown_fields: dict[str, int]
    # What Redis was given and Kafka cannot give again, such as a restored export: an id, and a description.
    holdings: dict[str, str]
    bookmarks: dict[Partition, Bookmark]
    progress: dict[int, Progress]
    # Those that are alive, oldest first.
    workers: list[Report]
    # Whether a large erasure is still being carried out.
    is_erasing: bool

    def workers_of(self, role: str) -> list[Report]:
        return [report for report in self.workers if report.role == role]


async def read_overview(redis: Connection) -> Overview:
    keys = redis.keys
    now, *hashes = await redis.run(
        "overview", [keys.bookmarks, keys.progress, keys.workers, keys.unknown_fields, keys.holdings]
    )
    meta, bookmarks, progress, workers, unknown_fields, holdings = map(_texts, hashes)
    check_format(redis, int(meta.get("format", FORMAT)))
    if "upgrading" in meta:
        raise Unavailable(
            f"Redis at {redis.address} is being upgraded to format {FORMAT}. Any worker finishes that.",
            "Redis",
        )
    counts = ("head", "changed_at", "dead_letters", "lost_records", "outdated_events", "erased_events")
    return Overview(
        now=int(now),
        scale=Scale.parse(meta["scale"]) if "scale" in meta else None,
        row_settings=meta.get("row_settings", ""),
        **{name: int(meta.get(name, 0)) for name in counts},
        unknown_fields={name: int(count) for name, count in sorted(unknown_fields.items())},
        holdings=holdings,
        bookmarks={Partition.parse(name): Bookmark.parse(text) for name, text in bookmarks.items()},
        progress={int(number): msgspec.json.decode(text, type=Progress) for number, text in progress.items()},
        workers=_live_workers(workers, int(now)),
        is_erasing="erasing" in meta,
    )


async def check_in(redis: Connection, worker: str, report: Report, log_retention: float) -> None:
    """Say that a worker is alive, and trim the log."""
    text = msgspec.json.encode(report)
    await redis.run("check_in", [redis.keys.workers], worker, text, WORKER_SILENCE, log_retention)


async def check_out(redis: Connection, worker: str) -> None:
    await redis.call("HDEL", redis.keys.workers, worker)


async def count_dead_letters(redis: Connection, count: int) -> None:
    await redis.call("HINCRBY", redis.keys.meta, "dead_letters", count)


async def read_holdings(redis: Connection) -> dict[str, str]:
    return _texts(await redis.call("HGETALL", redis.keys.holdings))


async def note_holdings(redis: Connection, holdings: Mapping[str, str]) -> None:
    await redis.call("HSET", redis.keys.holdings, *chain.from_iterable(holdings.items()))


async def reset_lost_records(redis: Connection) -> None:
    await redis.call("HDEL", redis.keys.meta, "lost_records")


def _texts(flat: list[bytes]) -> dict[str, str]:
    return pairs([each.decode() for each in flat])


def _live_workers(reports: dict[str, str], now: int) -> list[Report]:
    live = [
        msgspec.json.decode(report, type=Report)
        for seen_at, _, report in (text.partition(" ") for text in reports.values())
        if now - int(seen_at) < WORKER_SILENCE * SECOND
    ]
    return sorted(live, key=lambda report: report.started)


def check_format(redis: Connection, stored: int) -> None:
    if stored > FORMAT:
        raise StreamAppError(
            f"Redis at {redis.address} holds format {stored}, and this release reads format {FORMAT}. "
            "Upgrade stream-app."
        )
