"""Following the log of what changed."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Iterator
from dataclasses import dataclass, field
from itertools import compress
from typing import TypeVar

import msgspec

from stream_app.contract.changes import Changes, Opinions
from stream_app.contract.scale import Scale
from stream_app.recovery.bookmark import Bookmark, Partition
from stream_app.store.connection import Connection, pairs
from stream_app.store.layout import ITEM_HASH
from stream_app.store.snapshot import facts_of, interactions_in

_ENTRIES_AT_ONCE = 64
_IDLE_CHECK_MS = 1_000
_SAVING_INTERVAL = 0.1

_changes = msgspec.msgpack.Decoder(Changes)
_outcome = msgspec.msgpack.Decoder()

Result = TypeVar("Result")
# Entries as Redis gives them: the position of each, and its fields.
_Page = list[tuple[int, dict[bytes, bytes]]]


class LogBroken(Exception):
    """The log does not go on from where the follower stands: it was trimmed, flushed or put back."""


@dataclass(slots=True)
class Entry:
    """One of: a batch with its bookmarks, new rows or weights, a call for rows, or the settings in force."""

    position: int
    changes: Changes | None = None
    bookmarks: dict[Partition, Bookmark] = field(default_factory=dict)
    measure: str | None = None
    item_hashes: list[int] = field(default_factory=list)
    has_weights: bool = False
    hurries_rows: bool = False
    scale: Scale | None = None
    row_settings: str = ""


async def read_head(redis: Connection) -> int:
    """The position of the log's last entry."""
    return int(await redis.call("HGET", redis.keys.meta, "head") or 0)


class Follower:
    def __init__(self, redis: Connection, position: int) -> None:
        self._redis = redis
        self.position = position
        self._idle = True
        self._saved: deque[_Page] = deque()

    async def saving_during(self, work: Awaitable[Result]) -> Result:
        """Save new entries for `read` until the work is done, so that it may outlast the log's retention."""
        working = asyncio.ensure_future(work)
        try:
            while not working.done():
                await asyncio.wait([working], timeout=_SAVING_INTERVAL)
                await self._save_new()
            return working.result()
        finally:
            working.cancel()
            await asyncio.gather(working, return_exceptions=True)

    async def read(self) -> Iterator[Entry]:
        """The next entries, or none after a second. `position` moves as they are taken."""
        if self._saved:
            # Catching up takes time too.
            await self._save_new()
            page = self._saved.popleft()
        else:
            page = await self._wait_for_page()
        return (self._next_entry(*entry) for entry in page)

    async def _save_new(self) -> None:
        while page := await self._page_after(self._saved[-1][-1][0] if self._saved else self.position):
            self._saved.append(page)
            if len(page) < _ENTRIES_AT_ONCE:
                return

    async def _wait_for_page(self) -> _Page:
        # Read first, so that a head that is not ours must be followed by an entry that is.
        head = await read_head(self._redis) if self._idle else self.position
        self._idle = True
        wait = ("BLOCK", _IDLE_CHECK_MS) if head == self.position else ()
        page = await self._page_after(self.position, *wait)
        if not page and head != self.position:
            raise LogBroken
        self._idle = not page
        return page

    async def _page_after(self, position: int, *options: str | int) -> _Page:
        found = await self._redis.call(
            "XREAD", "COUNT", _ENTRIES_AT_ONCE, *options, "STREAMS", self._redis.keys.log, position
        )
        return [(int(entry_id[:-2]), pairs(flat)) for entry_id, flat in found[0][1]] if found else []

    def _next_entry(self, position: int, fields: dict[bytes, bytes]) -> Entry:
        if int(fields[b"previous"]) != self.position:
            raise LogBroken
        self.position = position
        if b"changes" in fields:
            return _batch_entry(position, _changes.decode(fields[b"changes"]), fields[b"outcome"])
        if b"measure" in fields:
            hashes = [item_hash for (item_hash,) in ITEM_HASH.iter_unpack(fields[b"item_hashes"])]
            return Entry(position, measure=fields[b"measure"].decode(), item_hashes=hashes)
        if b"weights" in fields:
            return Entry(position, has_weights=True)
        if b"hurry" in fields:
            return Entry(position, hurries_rows=True)
        return Entry(
            position,
            scale=Scale.parse(fields[b"scale"].decode()),
            row_settings=fields[b"row_settings"].decode(),
        )


def _batch_entry(position: int, changes: Changes, outcome: bytes) -> Entry:
    """The batch as Redis applied it: the script logs it whole, with a note of what lost to newer values."""
    steps, refused_opinions, refused_facts, repeated_opinions, repeated_facts, interactions = _outcome.decode(
        outcome
    )
    for user_id, lines in interactions:
        changes.interactions.setdefault(user_id, []).extend(interactions_in(lines))
    if refused_opinions:
        columns = msgspec.structs.astuple(changes.opinions)
        kept = _all_but(refused_opinions, len(columns[0]))
        changes.opinions = Opinions(*(list(compress(column, kept)) for column in columns))
    if refused_facts:
        changes.facts = list(compress(changes.facts, _all_but(refused_facts, len(changes.facts))))
    for user_id, item_id, cell in repeated_opinions:
        for time, sent, kind, value in cell:
            changes.opinions.append(user_id, item_id, time, kind, value, sent)
    for subject_id, name, cell in repeated_facts:
        changes.facts += facts_of(subject_id, name, cell)
    return Entry(
        position, changes, {Partition.parse(name): Bookmark.parse(after) for name, _, after in steps}
    )


def _all_but(refused: list[int], length: int) -> list[bool]:
    kept = [True] * length
    for index in refused:
        kept[index] = False
    return kept
