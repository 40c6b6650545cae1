"""A worker's copy of what Redis holds, kept current from the log."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import NoReturn

from msgspec.structs import replace

from stream_app.contract.changes import USER_FIELDS, Changes, Fact, Opinions
from stream_app.model.loading import InteractionPage, Loader
from stream_app.model.model import Model
from stream_app.model.similarity import MEASURES, Rows
from stream_app.recovery.bookmark import Bookmark, Partition
from stream_app.recovery.outages import Outages
from stream_app.settings import Settings
from stream_app.store.agreement import claim_rows, row_settings, with_row_settings
from stream_app.store.connection import Connection
from stream_app.store.lines import LineReader
from stream_app.store.log import Follower, LogBroken, read_head
from stream_app.store.opening import ScaleSource, open_namespace
from stream_app.store.overview import read_overview
from stream_app.store.rows import read_rows, scan_popular, scan_row_owners, scan_rows
from stream_app.store.snapshot import read_ahead, scan_all_but_interactions, scan_interactions
from stream_app.store.weights import read_weights

log = logging.getLogger(__name__)

# Before applying this many changes, stand back, so that replies or the next batch for Redis go out first.
_MANY_OPINIONS = 1_000
_MANY_FACTS = 500
_STAND_BACK = 0.002
# What no reply waits for, rows and a learn worker's copy, gathers for this long and is read together.
_GATHERING = 0.01


class Snapshot:
    """A model, and the log position and bookmarks that it reflects."""

    def __init__(
        self, settings: Settings, follower: Follower, bookmarks: dict[Partition, Bookmark], keeps_rows: bool
    ) -> None:
        self.settings = settings
        self.model = Model(settings, keeps_rows=keeps_rows)
        self.follower = follower
        self.bookmarks = bookmarks
        # The last entry that has been applied whole.
        self.position = follower.position
        # The position up to which the rows that were announced have been read too.
        self.settled_at = follower.position
        self.announced: dict[str, set[int]] = defaultdict(set)
        self.has_new_weights = True
        # No row that has been read reflects an entry after this one.
        self.rows_read_at = 0
        # Held while the log is applied, and while another thread reads the model.
        self.in_use = asyncio.Lock()


class Replica:
    def __init__(self, settings: Settings, redis: Connection, outages: Outages, *, keeps_rows: bool) -> None:
        self._settings, self._redis, self._outages, self._keeps_rows = settings, redis, outages, keeps_rows
        self._scale = settings.scale
        self._has_opened = False
        self._changed = asyncio.Event()
        self._advanced = asyncio.Event()
        self.loading = True
        self.loads = 0
        self.current: Snapshot
        # Cuts an entry's changes, at its position, into parts that are each applied before the next is taken.
        self.parts_of: Callable[[Snapshot, Changes, int], Iterable[Changes]] = lambda _, changes, __: [
            changes
        ]

    async def changed(self) -> None:
        """Wait for the next batch of changes, or a reload."""
        await self._changed.wait()

    def wake_waiters(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def load(self) -> None:
        """Read everything afresh. The copy in use stays until the new one is whole."""
        self.loading = True
        while True:
            try:
                self.current = await self._outages.retry(self._load_once)
                break
            except LogBroken:
                log.warning("Redis's log was cut while loading. Starting again.")
        self.loading, self.loads = False, self.loads + 1
        self.wake_waiters()

    async def renew(self, on_reload: Callable[[], None]) -> None:
        """The same, while the copy in use goes on following the log, so that replies stay fresh."""
        old = self.current
        with suppress(LogBroken):
            new = await self._outages.retry(self._load_once)
            while new.position < old.position:
                await self._advance(new)
            if self.current is old and not self.loading:
                self.current = new
                on_reload()
                self._advanced.set()
                self.wake_waiters()

    async def follow(self, on_reload: Callable[[], None]) -> NoReturn:
        while True:
            try:
                await self._advance(self.current)
                if not self._keeps_rows:
                    await asyncio.sleep(_GATHERING)
            except LogBroken:
                log.warning("Redis's log does not go on from where this worker stands. Loading it all again.")
                await self.load()
                on_reload()

    async def _load_once(self) -> Snapshot:
        # An emptied Redis gets back the scale that we were running with.
        is_named = self._settings.names_scale and self._scale == self._settings.scale
        source = ScaleSource.SETTINGS if is_named else ScaleSource.DEFAULT
        self._scale = await open_namespace(self._redis, self._scale, source, again=self._has_opened)
        self._has_opened = True
        if not self._keeps_rows:
            await claim_rows(self._redis, self._settings)
        start = await read_overview(self._redis)
        if start.scale != self._scale:
            raise LogBroken
        settings = with_row_settings(self._settings.changed(scale=self._scale), start.row_settings)
        if row_settings(settings) != row_settings(self._settings):
            log.warning(
                "Other workers compute rows with other settings. Using theirs: %s", start.row_settings
            )
        snapshot = Snapshot(settings, Follower(self._redis, start.head), start.bookmarks, self._keeps_rows)

        await snapshot.follower.saving_during(_fill(snapshot.model, self._redis, start.head))

        # What the scan saw of later changes is consistent only once the log has been replayed past its end.
        end = await read_overview(self._redis)
        if end.head < start.head:
            raise LogBroken
        while snapshot.position < end.head:
            await self._advance(snapshot)
        await self._read_announced(snapshot)
        return snapshot

    async def _advance(self, snapshot: Snapshot) -> None:
        entries = await self._outages.retry(snapshot.follower.read)
        async with snapshot.in_use:
            for entry in entries:
                if entry.changes:
                    for number, part in enumerate(self.parts_of(snapshot, entry.changes, entry.position)):
                        if number > 1:
                            await asyncio.sleep(0)
                        await _apply_in_parts(snapshot.model, part, entry.position)
                    snapshot.bookmarks.update(entry.bookmarks)
                    self.wake_waiters()
                elif entry.measure and self._keeps_rows:
                    snapshot.announced[entry.measure].update(entry.item_hashes)
                elif entry.hurries_rows:
                    snapshot.model.stale.hurry()
                    self.wake_waiters()
                elif entry.has_weights:
                    snapshot.has_new_weights = True
                elif entry.scale and entry.scale != self._scale:
                    log.warning("The scale has been changed to %s.", entry.scale)
                    raise LogBroken
                elif entry.row_settings and entry.row_settings != row_settings(snapshot.settings):
                    log.warning("The settings of rows have been changed to %s.", entry.row_settings)
                    raise LogBroken
                snapshot.position = entry.position
        self._advanced.set()

    async def follow_rows(self) -> NoReturn:
        """Read the rows and weights that are announced, apart from `follow` so that no fresh reply waits."""
        while True:
            await self._advanced.wait()
            self._advanced.clear()
            await self._read_announced(self.current)
            await asyncio.sleep(_GATHERING)

    async def _read_announced(self, snapshot: Snapshot) -> None:
        position, announced = snapshot.position, snapshot.announced
        snapshot.announced = defaultdict(set)
        for measure, item_hashes in announced.items():
            rows = await self._outages.retry(partial(read_rows, self._redis, measure, list(item_hashes)))
            snapshot.rows_read_at = await self._outages.retry(partial(read_head, self._redis))
            snapshot.model.put_rows(measure, Rows(*rows))
        if snapshot.has_new_weights and self._keeps_rows:
            snapshot.has_new_weights = False
            snapshot.model.weights = await self._outages.retry(partial(read_weights, self._redis))
        snapshot.settled_at = position


async def _fill(model: Model, redis: Connection, position: int) -> None:
    """A thread learns each page while the next is read. Nothing else uses the model yet."""
    loader = Loader(model, position)
    async for page in read_ahead(_scan_pages(redis)):
        await asyncio.to_thread(loader.add, page)
    for measure in MEASURES:
        if model.keeps_rows:
            async for rows in read_ahead(scan_rows(redis, measure)):
                await asyncio.to_thread(model.put_rows, measure, Rows(*rows))
        else:
            async for item_hashes in scan_row_owners(redis, measure):
                model.make_room_for(item_hashes)
    if not model.keeps_rows:
        async for item_ids in scan_popular(redis):
            model.add_items(item_ids)
    await asyncio.to_thread(loader.finish)


async def _scan_pages(redis: Connection) -> AsyncIterator[Changes | InteractionPage]:
    async for changes in scan_all_but_interactions(redis):
        yield changes
    reader = LineReader()
    async for lines in read_ahead(scan_interactions(redis)):
        yield await asyncio.to_thread(reader.page_of, lines)


async def _apply_in_parts(model: Model, changes: Changes, position: int) -> None:
    facts = [fact for fact in changes.facts if fact.field not in USER_FIELDS]
    if changes.event_count() >= _MANY_OPINIONS or len(facts) >= _MANY_FACTS:
        await asyncio.sleep(_STAND_BACK)
    # Redis takes merges before the rest, and so must the model.
    of_users = [fact for fact in changes.facts if fact.field in USER_FIELDS]
    end = _end_of_part(facts, 0)
    model.apply(replace(changes, facts=of_users + facts[:end]), position)
    while end < len(facts):
        await asyncio.sleep(_STAND_BACK)
        start, end = end, _end_of_part(facts, end)
        model.apply(Changes(Opinions(), facts[start:end]), position)


def _end_of_part(facts: list[Fact], start: int) -> int:
    """An event's facts stay together, or an item could be listed between its title and its withdrawal."""
    end = start + _MANY_FACTS
    while end < len(facts) and facts[end].subject_id == facts[end - 1].subject_id:
        end += 1
    return end
