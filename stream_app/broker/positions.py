"""Reading partitions on from their bookmarks, for as long as Kafka's log is the one that they fit."""

from collections.abc import Mapping

from stream_app.broker.adapter import NO_LEADER
from stream_app.broker.cluster import Cluster
from stream_app.broker.fetcher import Fetched, Fetcher, OffsetGone
from stream_app.broker.resuming import checksum, resume_steps
from stream_app.recovery.bookmark import Bookmark, Partition, Step


class LogChanged(Exception):
    """The bookmarks have to be checked again."""


class Positions:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.fetcher = Fetcher(cluster, "feed", only_committed=True)
        self._bookmarks: dict[Partition, Bookmark] = {}
        self._checked_logs: dict[Partition, tuple[str, int, int] | None] = {}

    async def seek(self, bookmarks: Mapping[Partition, Bookmark | None]) -> list[Step]:
        """Read these partitions. Returns the steps from their bookmarks to where reading can go on."""
        logs = {partition: self._log_of(partition) for partition in bookmarks}
        steps = await resume_steps(self._cluster, bookmarks)
        self._bookmarks = {step.partition: step.after for step in steps}
        self._checked_logs = {each: log if each in self._bookmarks else None for each, log in logs.items()}
        self.fetcher.seek({step.partition: step.after.offset for step in steps})
        return [step for step in steps if step.after != step.before]

    async def read(self, most_records: int) -> list[tuple[Step, list[Fetched]]]:
        """The step and the records of each partition that has moved on."""
        try:
            fetched = await self.fetcher.read(most_records)
        except OffsetGone:
            raise LogChanged from None
        if any(self._log_of(each) not in (log, None) for each, log in self._checked_logs.items()):
            raise LogChanged
        moves = []
        for partition, records in fetched.items():
            before, offset = self._bookmarks[partition], self.fetcher.positions[partition]
            if records:
                after = Bookmark(offset, before.topic_id, records[-1].offset, checksum(records[-1]))
            else:
                after = before._replace(offset=offset)
            if after != before:
                self._bookmarks[partition] = after
                moves.append((Step(partition, before, after), records))
        return moves

    def _log_of(self, partition: Partition) -> tuple[str, int, int] | None:
        """Changes when the topic is made again, and at each election, whose winner may lack records."""
        cluster = self._cluster
        if (leader := cluster.leader(partition)) == NO_LEADER:
            return None
        return cluster.layouts[partition.topic].topic_id, leader, cluster.epoch(partition)
