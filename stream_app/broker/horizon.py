"""Where the input topics end at one moment, and whether learning has got there."""

from collections.abc import Mapping
from dataclasses import dataclass

from stream_app.broker.cluster import Cluster
from stream_app.recovery.bookmark import Bookmark, Partition

Bookmarks = Mapping[Partition, Bookmark]


@dataclass(slots=True)
class Horizon:
    ends: dict[Partition, int]
    topic_ids: dict[str, str]
    # Bookmarks that lay past the end: they are of records that Kafka no longer has, and prove nothing.
    void: set[tuple[Partition, Bookmark]]

    def lag(self, bookmarks: Bookmarks) -> int:
        """How many of the records before the horizon are still to be read."""
        lag = 0
        for partition, end in self.ends.items():
            bookmark = bookmarks.get(partition)
            if (
                not bookmark
                or bookmark.topic_id != self.topic_ids[partition.topic]
                or (partition, bookmark) in self.void
            ):
                lag += end
            elif bookmark.offset < end:
                lag += end - bookmark.offset
        return lag

    def narrowed(self, later: "Horizon") -> "Horizon":
        """This horizon, less what Kafka has lost since. A topic that was made again counts as it is later."""
        ends = {
            partition: min(end, self.ends.get(partition, 0))
            if later.topic_ids[partition.topic] == self.topic_ids[partition.topic]
            else end
            for partition, end in later.ends.items()
        }
        return Horizon(ends, later.topic_ids, self.void | later.void)


async def find_horizon(cluster: Cluster, bookmarks: Bookmarks) -> Horizon:
    """`bookmarks` are those of just before the call."""
    before = list(bookmarks.items())
    ends = await cluster.end_offsets(cluster.topics.inputs)
    return Horizon(
        ends,
        {name: layout.topic_id for name, layout in cluster.layouts.items()},
        {(partition, bookmark) for partition, bookmark in before if bookmark.offset > ends.get(partition, 0)},
    )
