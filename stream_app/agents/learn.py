"""The learn worker: events in from Kafka; facts, sums and rows out to Redis."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from stream_app.agents.row_keeper import RowKeeper
from stream_app.agents.sweeper import Sweeper
from stream_app.agents.worker import Job, Worker
from stream_app.broker.dead_letters import dead_letter
from stream_app.broker.feed import Batch, Feed
from stream_app.broker.fetcher import Fetched
from stream_app.broker.publisher import Record
from stream_app.contract.building import ChangeBuilder
from stream_app.contract.dating import MILLISECOND, MOST_AHEAD, now, rfc3339
from stream_app.contract.messages import Event, read_tombstone
from stream_app.contract.unknown_fields import EventDecoder
from stream_app.errors import InvalidMessage
from stream_app.recovery.bookmark import Bookmark, Partition, Step
from stream_app.settings import Settings
from stream_app.store.overview import note_holdings, read_overview
from stream_app.store.writing import store_changes

# Redis does nothing else while it applies a batch, so one must stay short.
_MOST_RECORDS = 4_000


class Checked(NamedTuple):
    batch: Batch
    built: ChangeBuilder
    # Each dead letter, with the topic that its record came from.
    letters: list[tuple[str, Record]]
    unknown_fields: Counter[str]


class LearnWorker(Worker):
    role = "learn"
    default_port = 6067

    def __init__(self, settings: Settings, feeders: Sequence[Job]) -> None:
        super().__init__(settings, feeders)
        self.feed = Feed(settings, self.cluster, "learn", self.topics.inputs, self._stored_bookmarks)
        self.rows = RowKeeper(self.replica, self.redis, self.outages, self.cluster, self.feed)
        self._in_backlog = False
        self._decoders = {topic: EventDecoder(kind) for topic, kind in self.topics.event_types.items()}

    def jobs(self) -> list[Job]:
        duty = Partition(self.topics.users, 0)
        return [
            Sweeper(
                self.replica, self.redis, self.outages, self.cluster, lambda: duty in self.feed.partitions
            ).run
        ]

    def on_load(self) -> None:
        # Redis may have been put back, and its bookmarks with it.
        self.feed.seek_again()

    async def next_events(self) -> Checked:
        # In a backlog, a batch is checked while Redis applies the one before. Otherwise reading ahead would
        # only make batches smaller.
        if self._in_backlog:
            await self.feed.unfinished_at_most(_MOST_RECORDS + 1)
            await asyncio.sleep(0.001)  # Lets the agent send that one off first.
        else:
            await self.feed.unfinished_at_most(0)
        batch = await self.outages.retry(partial(self.feed.next_batch, _MOST_RECORDS))
        self._in_backlog = len(batch.records) >= _MOST_RECORDS // 4
        if not batch.records:
            self.replica.wake_waiters()  # Our partitions, and so our rows, may be others now.
        self.rows.pace.note_batch(len(batch.records))
        return self._check(batch)

    async def deliver_dead_letters(self, checked: Checked) -> None:
        if records := [letter for _, letter in checked.letters]:
            await self.outages.retry(partial(self.publisher.publish, self.topics.dead_letters, records))

    async def store(self, checked: Checked) -> bool:
        """False if Redis refuses the batch, since its bookmarks or its scale are not the batch's."""
        batch, built, letters, unknown_fields = checked
        if holdings := _only_in_redis(batch.steps):
            await self.outages.retry(partial(note_holdings, self.redis, holdings))
        arguments = built.changes, built.scale, batch.steps, len(letters), unknown_fields, built.credits
        return not batch.steps or bool(
            await self.outages.retry(partial(store_changes, self.redis, *arguments))
        )

    async def finish(self, checked: Checked, is_stored: bool) -> None:
        self.feed.finish(checked.batch, handled=is_stored)
        if is_stored:
            for topic, count in checked.batch.counts.items():
                self.metrics.count_events(topic, count)
            for topic, count in Counter(topic for topic, _ in checked.letters).items():
                self.metrics.count_dead_letters(topic, count)
        elif self.feed.is_current(checked.batch):
            self.feed.seek_again()
            await asyncio.sleep(0.05)

    def _check(self, batch: Batch) -> Checked:
        built, letters = self.replica.current.model.builder(self.settings.kinds), []
        unknown_fields: Counter[str] = Counter()
        read_at = now()
        for record in batch.records:
            try:
                if record.key and record.topic == self.topics.items:
                    event: Event = read_tombstone(record.key)
                else:
                    event = self._decoders[record.topic].decode(record.value, unknown_fields)
                sent = _time_sent(record, read_at)
                # Records of one millisecond must fall in one order, whichever partition is read first.
                built.add(event, sent, sent + record.partition % MILLISECOND)
            except InvalidMessage as error:
                letters.append((record.topic, dead_letter(record, error)))
        return Checked(batch, built, letters, unknown_fields)

    async def _stored_bookmarks(self) -> dict[Partition, Bookmark]:
        # Waiting here, with no poll of the group, lets a worker that still has Redis take over.
        return (await self.outages.retry(partial(read_overview, self.redis))).bookmarks


def _only_in_redis(steps: list[Step]) -> dict[str, str]:
    """A holding for each topic that no longer has what was read from it."""
    return {
        f"{topic}:{before.topic_id}": f"events that {topic} had lost by {rfc3339(now())[:10]}"
        for (topic, _), before, after, _ in steps
        if before and before.last_offset >= 0 > after.last_offset
    }


def _time_sent(record: Fetched, read_at: int) -> int:
    """On a topic that keeps its producers' own record times, one may be missing or far ahead."""
    sent = record.timestamp * MILLISECOND
    return sent if 0 < sent <= read_at + MOST_AHEAD else read_at
