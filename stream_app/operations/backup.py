"""Export and restore: the whole state, as JSON Lines that are valid events."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from stream_app.changes import ChangeBuilder, Erasure, user_hash
from stream_app.errors import StreamAppError
from stream_app.operations.archive import ArchiveReader, ArchiveWriter
from stream_app.settings import Settings
from stream_app.store.connection import Connection
from stream_app.store.log import Follower, LogBroken
from stream_app.store.overview import open_namespace, read_overview
from stream_app.store.snapshot import read_user, scan_changes, scan_user_ids
from stream_app.store.writing import store_changes


async def export(settings: Settings, directory: Path, user_id: str | None = None) -> dict[str, int]:
    """Write the state, or all that is held on one user, and return the number of lines of each kind.

    Events may go on flowing: the export holds the state as it stood when the scan ended.
    """
    async with Connection(settings) as redis:
        start = await read_overview(redis)
        if not start.scale:
            raise StreamAppError(f"Redis holds nothing in the namespace {settings.namespace}")
        with ArchiveWriter(directory, start.scale) as archive:
            if user_id is not None:
                archive.write(await read_user(redis, user_id))
            else:
                async for changes in scan_changes(redis):
                    archive.write(changes)
                await _add_changes_since(redis, start.head, archive)
        return archive.counts


async def _add_changes_since(redis: Connection, position: int, archive: ArchiveWriter) -> None:
    follower, end = Follower(redis, position), (await read_overview(redis)).head
    try:
        if end < position:
            raise LogBroken
        while follower.position < end:
            for entry in await follower.read():
                if entry.changes:
                    archive.write(entry.changes)
    except LogBroken:
        raise StreamAppError(
            "Redis's log was cut during the export. Run it again; if this repeats, raise log_retention."
        ) from None


async def restore(settings: Settings, directory: Path) -> dict[str, int]:
    """Merge an export into the namespace by the usual rule, so that newer events and erasures stand."""
    archive = ArchiveReader(directory)
    if settings.names_scale and settings.scale != archive.scale:
        raise StreamAppError(f"the export is on the scale {archive.scale}, not {settings.scale}")
    archive.check()
    async with Connection(settings) as redis:
        await open_namespace(redis, archive.scale, insist=True)
        erasures = await _with_user_ids(redis, list(archive.erasures()))
        for built in chain(_erasure_batches(archive, erasures), archive.batches()):
            if not await store_changes(redis, built):
                raise StreamAppError(
                    "Redis was emptied, or its scale changed, during the restore. Run it again."
                )
    return archive.counts


async def _with_user_ids(redis: Connection, erasures: list[Erasure]) -> list[Erasure]:
    """An export names erased users by hash alone, and this namespace may still hold some of them."""
    by_hash = {erasure.user_hash: erasure for erasure in sorted(erasures, key=lambda erasure: erasure.time)}
    if by_hash:
        async for user_ids in scan_user_ids(redis):
            for user_id in user_ids:
                if erasure := by_hash.get(user_hash(user_id)):
                    erasure.user_id = user_id
    return list(by_hash.values())


def _erasure_batches(archive: ArchiveReader, erasures: list[Erasure]) -> Iterator[ChangeBuilder]:
    remaining = iter(erasures)
    while some := list(islice(remaining, 500)):
        built = ChangeBuilder(archive.scale)
        built.changes.erasures = some
        yield built
