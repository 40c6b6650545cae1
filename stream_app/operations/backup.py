"""Export and restore: the whole state, as JSON Lines that are valid events."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from stream_app.contract.changes import Changes, Erasure, Opinions, user_hash
from stream_app.contract.dating import now, rfc3339
from stream_app.contract.scale import Scale
from stream_app.errors import StreamAppError
from stream_app.operations.archive import ArchiveReader, ArchiveWriter
from stream_app.operations.missing import list_if_possible
from stream_app.settings import Settings
from stream_app.store.connection import Connection
from stream_app.store.erasing import finish_erasures, users_being_erased
from stream_app.store.experiments import read_experiments, restore_experiment
from stream_app.store.log import Follower, LogBroken
from stream_app.store.opening import ScaleSource, open_namespace
from stream_app.store.overview import note_holdings, read_overview
from stream_app.store.person import read_person
from stream_app.store.snapshot import scan_changes, scan_user_ids
from stream_app.store.upgrade import old_meta, refuse_format_1, scan_format_1
from stream_app.store.weights import offer_weights, read_weights
from stream_app.store.writing import store_changes


async def export(settings: Settings, directory: Path, user_id: str | None = None) -> dict[str, int]:
    """Write the state, or all that is held on one user, and return the number of things of each kind.

    Events may go on flowing: the export holds the state as it stood when the scan ended.
    """
    async with Connection(settings) as redis:
        start = await read_overview(redis)
        if not start.scale:
            return await _export_format_1(redis, directory, user_id)
        with ArchiveWriter(directory, start.scale, start.holdings if user_id is None else {}) as archive:
            if user_id is not None:
                async for changes in read_person(redis, user_id):
                    archive.write(changes)
            else:
                follower = Follower(redis, start.head)
                await follower.saving_during(_add_all_stored(redis, archive))
                await _add_later_changes(redis, follower, archive)
                archive.write_optional(await read_experiments(redis), await read_weights(redis))
        return archive.counts


async def _export_format_1(redis: Connection, directory: Path, user_id: str | None) -> dict[str, int]:
    """A backup from before the upgrade, which leaves Redis as it is."""
    if user_id is not None:
        await refuse_format_1(redis)
    scale, changed_at = await old_meta(redis, "scale", "changed_at") or (None, None)
    if not scale:
        raise StreamAppError(f"Redis holds nothing in the namespace {redis.settings.namespace}")
    with ArchiveWriter(directory, Scale.parse(scale), {}) as archive:
        async for changes in scan_format_1(redis, int(changed_at or 1)):
            archive.write(changes)
        if await old_meta(redis, "changed_at") != [changed_at]:
            raise StreamAppError(
                "Redis holds format 1, and changed during the export. Stop its learn workers."
            )
    return archive.counts


async def _add_all_stored(redis: Connection, archive: ArchiveWriter) -> None:
    archive.leave_out_erased(await users_being_erased(redis))
    async for changes in scan_changes(redis):
        archive.write(changes)


async def _add_later_changes(redis: Connection, follower: Follower, archive: ArchiveWriter) -> None:
    end = (await read_overview(redis)).head
    try:
        if end < follower.position:
            raise LogBroken
        while follower.position < end:
            for entry in await follower.read():
                if entry.changes:
                    archive.write(entry.changes)
    except LogBroken:
        raise StreamAppError("Redis's log was cut during the export. Run it again.") from None


async def restore(settings: Settings, directory: Path) -> dict[str, int]:
    """Merge an export into the namespace by the usual rule, so that newer events and erasures stand."""
    archive = ArchiveReader(directory)
    if settings.names_scale and settings.scale != archive.scale:
        raise StreamAppError(f"the export is on the scale {archive.scale}, not {settings.scale}")
    counts, ignored = archive.check(), Counter[str]()
    async with Connection(settings) as redis:
        await open_namespace(redis, archive.scale, ScaleSource.EXPORT)
        described = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "nothing"
        holding = {archive.id: f"an export that was restored on {rfc3339(now())[:10]}, with {described}"}
        # Listed before it is held, so that a restore which is cut short counts as missing too.
        await list_if_possible(settings, holding)
        erasures = await _with_user_ids(redis, list(archive.erasures()))
        for changes in chain(_erasure_batches(erasures), archive.batches()):
            if not (outcome := await store_changes(redis, changes, archive.scale)):
                raise StreamAppError(
                    "Redis was emptied, or its scale changed, during the restore. Run it again."
                )
            ignored.update(outcome._asdict())
        await finish_erasures(redis)
        for experiment in archive.optional("experiments"):
            await restore_experiment(redis, experiment)
        for weights in archive.optional("weights"):
            await offer_weights(redis, weights)
        await note_holdings(redis, archive.holdings | holding)
    return counts | {name: count for name, count in ignored.items() if count}


async def _with_user_ids(redis: Connection, erasures: list[Erasure]) -> list[Erasure]:
    """An export names erased users by hash alone, and this namespace may still hold some of them."""
    by_hash = defaultdict(list)
    for erasure in erasures:
        by_hash[erasure.user_hash].append(erasure)
    if by_hash:
        async for user_ids in scan_user_ids(redis):
            for user_id in user_ids:
                for erasure in by_hash.get(user_hash(user_id), ()):
                    erasure.user_id = user_id
    return erasures


def _erasure_batches(erasures: list[Erasure]) -> Iterator[Changes]:
    remaining = iter(erasures)
    while some := list(islice(remaining, 500)):
        yield Changes(Opinions(), erasures=some)
