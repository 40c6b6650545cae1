"""Importing a file: check all of it, publish it, and wait until it is learned.

Every event carries a time from the file, so the same file always makes the same events. An import that was
interrupted is finished by running it again.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from stream_app.broker.publisher import Publisher, Record
from stream_app.contract.dating import SECOND, check_range, microseconds, now
from stream_app.contract.kinds import strengths_of
from stream_app.contract.messages import InteractionEvent, ItemEvent, RatingEvent
from stream_app.contract.scale import Scale
from stream_app.errors import InvalidMessage, StreamAppError, Unavailable
from stream_app.files.interactions import InteractionsFile, is_unrated
from stream_app.files.items import ItemsFile
from stream_app.files.options import DEFAULTS, ReadOptions
from stream_app.files.ratings import RatingsFile
from stream_app.files.spool import Spool
from stream_app.files.table import BadFile
from stream_app.files.times import UNDATED
from stream_app.operations.kinds import current_kinds
from stream_app.operations.scale import current_scale
from stream_app.operations.status import Status, read_status, wait_until_learned
from stream_app.settings import Settings

# Ratings and interactions wait for Kafka's acknowledgement together, this many at a time.
_ROWS_AT_ONCE = 16_000


class Progress(NamedTuple):
    stage: Literal["checking", "publishing", "learning"]
    done: int
    total: int | None


OnProgress = Callable[[Progress], None]


class Imported(msgspec.Struct):
    rows: int
    """Good rows: published, unless it was a dry run."""
    bad_rows: int
    unrated_rows: int
    undated_rows: int
    removals: int
    first_problem: str | None
    columns: dict[str, str]
    """The column that was read for each role."""
    scale: str | None = None
    """The scale that ratings were checked against."""
    kinds: dict[str, int] = {}
    """A log's rows, by kind."""
    attributes: dict[str, str] = {}
    """What each of a catalogue's other columns was read as."""
    left_out: dict[str, str] = {}
    """The columns of a catalogue that had values which could not be taken, and why."""
    hidden: dict[str, int] = {}
    """A catalogue's rows that keep their item out of lists, by cause."""
    dead_letters: int = 0
    """Events that the workers refused while the file was learned, other producers' included."""
    outdated_events: int = 0
    """Events that lost to a newer one while the file was learned, other producers' included."""
    erased_events: int = 0
    """The same, for events that are dated before their user's erasure."""
    status: Status | None = None
    """The system once all was learned."""


async def import_ratings(
    settings: Settings,
    path: Path,
    options: ReadOptions = DEFAULTS,
    *,
    dry_run: bool = False,
    on_progress: OnProgress | None = None,
) -> Imported:
    scale = await (_scale_for_dry_run(settings) if dry_run else current_scale(settings))
    try:
        imported = await _import(settings, RatingsFile(path, options, scale), dry_run, on_progress or _ignore)
    except BadFile as error:
        if is_unrated(path, options):
            advice = "If it holds views or purchases, and no ratings, use `stream-app import interactions`"
            raise BadFile(f"{error}. {advice}") from None
        raise
    imported.scale = str(scale)
    return imported


async def import_interactions(
    settings: Settings,
    path: Path,
    options: ReadOptions = DEFAULTS,
    *,
    kind: str | None = None,
    dry_run: bool = False,
    on_progress: OnProgress | None = None,
) -> Imported:
    """`kind` is for the rows that name none. A row without a time is dated 1970, so it counts only once."""
    known = await (_kinds_for_dry_run(settings) if dry_run else current_kinds(settings))
    file = InteractionsFile(path, options, kind, known)
    imported = await _import(settings, file, dry_run, on_progress or _ignore)
    imported.kinds = dict(file.kind_counts.most_common())
    return imported


async def import_items(
    settings: Settings,
    path: Path,
    options: ReadOptions = DEFAULTS,
    *,
    as_of: str | None = None,
    dry_run: bool = False,
    on_progress: OnProgress | None = None,
) -> Imported:
    """A row without a time is dated `as_of`, or else when the file was last modified."""
    file = ItemsFile(path, options)
    # A file from a host whose clock is wrong is still a catalogue.
    date = min(max(path.stat().st_mtime_ns // 1000, 0), now()) if as_of is None else _read_as_of(as_of)
    imported = await _import(settings, file, dry_run, on_progress or _ignore, date / SECOND)
    imported.attributes, imported.left_out = file.other_columns.sorts(), file.omissions.described()
    imported.hidden = dict(file.hidden)
    return imported


def _read_as_of(text: str) -> int:
    try:
        check_range(date := microseconds(text), now(), text)
    except InvalidMessage as error:
        raise StreamAppError(f"--as-of: {error}") from None
    return date


async def _import(
    settings: Settings,
    file: RatingsFile | InteractionsFile | ItemsFile,
    dry_run: bool,
    report: OnProgress,
    as_of: float = UNDATED,
) -> Imported:
    with Spool() as checked:
        for batch in file:
            if not dry_run:
                checked.add(batch)
            report(Progress("checking", file.tally.rows, None))
            await asyncio.sleep(0)  # Lets Ctrl-C in.
        imported = Imported(**asdict(file.tally), columns=file.columns)
        total = imported.rows
        report(Progress("checking", total, total))
        if dry_run:
            return imported

        before = await read_status(settings)
        async with Publisher(settings) as publisher:
            if isinstance(file, RatingsFile):
                topic, batches = publisher.topics.ratings, _user_records(checked, RatingEvent)
            elif isinstance(file, InteractionsFile):
                topic, batches = publisher.topics.interactions, _user_records(checked, InteractionEvent)
            else:
                topic, batches = publisher.topics.items, _item_records(checked, as_of)
            done = 0
            for records in batches:
                # One call at a time keeps each user's rows in order, and so the later row wins a tie.
                await publisher.publish_by_key(topic, records)
                done += len(records)
                report(Progress("publishing", done, total))

    imported.status = after = await wait_until_learned(
        settings, lambda status: report(Progress("learning", max(0, total - status.lag), total))
    )
    imported.dead_letters = max(0, after.dead_letters - before.dead_letters)
    imported.outdated_events = max(0, after.outdated_events - before.outdated_events)
    imported.erased_events = max(0, after.erased_events - before.erased_events)
    return imported


def _user_records(
    checked: Spool, event_type: Callable[..., RatingEvent | InteractionEvent]
) -> Iterator[list[Record]]:
    encoder = msgspec.json.Encoder()
    records: list[Record] = []
    for columns in checked.read(list[list[Any]]):
        values = encoder.encode_lines(list(map(event_type, *columns))).splitlines()
        records += zip(map(str.encode, columns[0]), values, strict=True)
        if len(records) >= _ROWS_AT_ONCE:
            yield records
            records = []
    if records:
        yield records


def _item_records(checked: Spool, as_of: float) -> Iterator[list[Record]]:
    for events in checked.read(list[ItemEvent]):
        for event in events:
            event.timestamp = event.timestamp or as_of
        yield [(str(event.item_id).encode(), msgspec.json.encode(event)) for event in events]


async def _scale_for_dry_run(settings: Settings) -> Scale:
    """A file can be checked before anything runs."""
    if not settings.names_scale:
        with suppress(Unavailable):
            return await current_scale(settings)
    return settings.scale


async def _kinds_for_dry_run(settings: Settings) -> list[str]:
    with suppress(Unavailable):
        return await current_kinds(settings)
    return list(strengths_of(settings.kinds))


def _ignore(_: Progress) -> None:
    pass
