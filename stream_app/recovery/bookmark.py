"""How far a partition has been read."""

from typing import NamedTuple


class Partition(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}:{self.partition}"

    @classmethod
    def parse(cls, text: str) -> "Partition":
        topic, number = text.split(":")
        return cls(topic, int(number))


class Bookmark(NamedTuple):
    """The next offset to read, with enough to tell whether Kafka still holds the same records.

    The topic's id reveals one that was deleted and made again. The checksum of the last record reveals a
    broker that lost its newest records and has written others in their place.
    """

    offset: int
    topic_id: str = "?"
    last_offset: int = -1
    last_checksum: int = 0

    def __str__(self) -> str:
        return f"{self.offset} {self.topic_id} {self.last_offset} {self.last_checksum}"

    @classmethod
    def parse(cls, text: str) -> "Bookmark":
        offset, topic_id, last_offset, last_checksum = text.split()
        return cls(int(offset), topic_id, int(last_offset), int(last_checksum))


class Step(NamedTuple):
    """A move of one partition's bookmark. `lost` counts the records on the way that Kafka had dropped."""

    partition: Partition
    before: Bookmark | None
    after: Bookmark
    lost: int = 0
