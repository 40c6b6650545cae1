"""How much the system knows, and how far behind it is."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from stream_app.broker.cluster import Cluster
from stream_app.broker.failures import kafka_errors
from stream_app.broker.horizon import Horizon, find_horizon
from stream_app.broker.topic_checks import topic_warnings
from stream_app.contract.dating import SECOND
from stream_app.contract.weights import LiveHitRate, Mode
from stream_app.errors import StreamAppError, Unavailable
from stream_app.operations.missing import compare_holdings
from stream_app.settings import Settings
from stream_app.store.agreement import odd_workers
from stream_app.store.connection import Connection
from stream_app.store.overview import Overview, Progress, read_overview
from stream_app.store.rows import hurry_rows
from stream_app.store.upgrade import refuse_format_1
from stream_app.store.weights import read_weights

_POLL = 0.02
_TOPIC_CHECK = _HURRY_AGAIN = 1.0
# Long enough for a worker or a server that is being restarted to come back.
_PATIENCE = 10.0
# A worker's status is read every second while its console is open, and topics' settings seldom change.
_INSPECTION_TRUST = 30.0


class WeightsStatus(msgspec.Struct):
    """`in_use` says with which `repeats` the learned weights rank, in place of the fixed ones."""

    version: int = 0
    examples: int = 0
    in_use: list[Mode] = []


class Status(msgspec.Struct):
    users: int
    items: int
    ratings: int
    interactions: int
    # Records on the input topics that Redis does not hold yet.
    lag: int
    stale_rows: int
    # Seconds by which the similarity rows are late. A large change is due at once, a small one in minutes.
    row_lag: float
    # Requests on their topic that have no reply yet, and the seconds that the first of them has waited.
    waiting_requests: int
    request_wait: float
    dead_letters: int
    # Records that Kafka dropped before Redis held them.
    lost_records: int
    # Events that had no effect, because a newer one was held, or because an erasure covers their date.
    outdated_events: int
    erased_events: int
    # How many events had each field that is not ours.
    unknown_fields: dict[str, int]
    scale: str
    learn_workers: int
    serve_workers: int
    # Workers whose settings differ from the others', and how.
    odd_workers: list[str]
    # What Redis has lost, and Kafka cannot give again.
    missing: list[str] = []
    warnings: list[str] = []
    live_hit_rate: LiveHitRate | None = None
    weights: WeightsStatus = msgspec.field(default_factory=WeightsStatus)


class _Inspection(NamedTuple):
    """What Kafka said, at a time when Redis had these holdings."""

    holdings: dict[str, str]
    trusted_until: float
    missing: list[str]
    warnings: list[str]


class Monitor:
    def __init__(self, settings: Settings, redis: Connection, cluster: Cluster) -> None:
        self._settings, self._redis, self._cluster = settings, redis, cluster
        self._inspection: _Inspection | None = None

    async def status(self) -> Status:
        overview = await self._overview()
        status = self._status(overview, await find_horizon(self._cluster, overview.bookmarks))
        *_, status.missing, status.warnings = await self._inspect(overview)
        if not status.serve_workers:
            status.waiting_requests = await self._unread_requests()
        weights = await read_weights(self._redis)
        status.live_hit_rate = weights.live_hit_rate
        status.weights = WeightsStatus(weights.version, weights.examples, weights.in_use)
        return status

    async def wait_until_learned(self, on_progress: Callable[[Status], None] | None = None) -> Status:
        """Return once Redis, the rows and the serve workers reflect every event sent before the call."""
        overview = await self._overview()
        horizon = await find_horizon(self._cluster, overview.bookmarks)
        all_well_at = topics_checked_at = time.monotonic()
        # Where the log stood once the events were stored, and once their rows were.
        stored = computed = None
        bookmarks, hurry_at = overview.bookmarks, 0.0
        while True:
            if stored and overview.changed_at > stored and overview.bookmarks == bookmarks:
                stored = computed = None  # With no new event, these are changes that follow from ours.
            if not stored:
                bookmarks, hurry_at = overview.bookmarks, 0
            if horizon.lag(overview.bookmarks) or overview.is_erasing:
                stored = computed = None  # A Redis that was put back has to get there again.
            elif self._rows_clean_at(overview) >= (stored := stored or overview.changed_at):
                computed = computed or overview.head
                if all(each.position >= computed for each in overview.workers_of("serve") if each.position):
                    return await self.status()
            elif time.monotonic() >= hurry_at:
                hurry_at = time.monotonic() + _HURRY_AGAIN
                # A login that may only read, or a full Redis, just has longer to wait.
                with suppress(StreamAppError):
                    await hurry_rows(self._redis)
            if on_progress:
                on_progress(self._status(overview, horizon))
            await asyncio.sleep(_POLL)
            try:
                overview = await read_overview(self._redis)
                if time.monotonic() - topics_checked_at > _TOPIC_CHECK:
                    horizon = horizon.narrowed(await find_horizon(self._cluster, overview.bookmarks))
                    topics_checked_at = time.monotonic()
                _require_learner(overview)
                all_well_at = time.monotonic()
            except Unavailable:
                if time.monotonic() - all_well_at > _PATIENCE:
                    raise

    async def _inspect(self, overview: Overview) -> _Inspection:
        """A loss is looked at each time, so that it goes as soon as it is dismissed."""
        kept = self._inspection
        if kept and kept.holdings == overview.holdings and time.monotonic() < kept.trusted_until:
            return kept
        missing, untold = await compare_holdings(self._cluster, overview.holdings)
        warnings = await topic_warnings(self._cluster) + untold
        found = _Inspection(overview.holdings, time.monotonic() + _INSPECTION_TRUST, missing, warnings)
        self._inspection = None if missing or untold else found
        return found

    async def _unread_requests(self) -> int:
        """By the group's offsets, which not every login may see."""
        cluster, topic = self._cluster, [self._cluster.topics.requests]
        try:
            starts, ends = await cluster.start_offsets(topic), await cluster.end_offsets(topic)
            with kafka_errors(self._settings):
                committed = await cluster.client.committed(f"{self._settings.namespace}.serve", starts)
        except StreamAppError:
            return 0
        places = starts | {each: max(starts[each], offset) for each, (offset, _) in committed.items()}
        return sum(max(0, end - places.get(each, 0)) for each, end in ends.items())

    async def _overview(self) -> Overview:
        overview = await read_overview(self._redis)
        if not overview.scale:
            await refuse_format_1(self._redis)
        return overview

    def _reports(self, overview: Overview) -> list[Progress | None]:
        """Each ratings partition's report, unless it is from before partitions were added."""
        count = len(self._cluster.layouts[self._cluster.topics.ratings].leaders)
        reports = map(overview.progress.get, range(count))
        return [report if report and report.partition_count == count else None for report in reports]

    def _rows_clean_at(self, overview: Overview) -> int:
        return min(report.clean_at if report else 0 for report in self._reports(overview))

    def _status(self, overview: Overview, horizon: Horizon) -> Status:
        # A worker files the same report under each of its partitions.
        reports = {tuple(report.partitions): report for report in self._reports(overview) if report}.values()
        newest = max(overview.progress.values(), key=lambda report: report.position, default=None)
        stale_rows = sum(report.stale_rows for report in reports)
        stale_since = [report.stale_since for report in reports if report.stale_since]
        if self._rows_clean_at(overview) < overview.changed_at:
            # Their owner has not yet counted the rows that the last changes touch.
            stale_rows = max(stale_rows, 1)
            stale_since.append(overview.changed_at)
        return Status(
            users=newest.users if newest else 0,
            items=newest.items if newest else 0,
            ratings=newest.ratings if newest else 0,
            interactions=newest.interactions if newest else 0,
            lag=horizon.lag(overview.bookmarks),
            stale_rows=stale_rows,
            row_lag=round((overview.now - min([overview.now, *stale_since])) / SECOND, 3),
            waiting_requests=sum(report.waiting_requests for report in overview.workers),
            request_wait=round(max((report.request_wait for report in overview.workers), default=0.0), 3),
            dead_letters=overview.dead_letters,
            lost_records=overview.lost_records,
            outdated_events=overview.outdated_events,
            erased_events=overview.erased_events,
            unknown_fields=overview.unknown_fields,
            scale=str(overview.scale or self._settings.scale),
            learn_workers=len(overview.workers_of("learn")),
            serve_workers=len(overview.workers_of("serve")),
            odd_workers=odd_workers(overview),
        )


def _require_learner(overview: Overview) -> None:
    if not overview.workers_of("learn"):
        raise Unavailable(
            "no learn worker is running, so events wait in Kafka. "
            "Start one with `stream-app up` or `stream-app worker learn`."
        )


async def read_status(settings: Settings) -> Status:
    async with Connection(settings) as redis, Cluster(settings) as cluster:
        return await Monitor(settings, redis, cluster).status()


async def wait_until_learned(
    settings: Settings, on_progress: Callable[[Status], None] | None = None
) -> Status:
    async with Connection(settings) as redis, Cluster(settings) as cluster:
        return await Monitor(settings, redis, cluster).wait_until_learned(on_progress)
