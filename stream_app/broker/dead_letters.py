"""Records that could not be used."""

from contextlib import suppress

import msgspec

from stream_app.broker.cluster import Cluster
from stream_app.broker.fetcher import Fetched
from stream_app.broker.publisher import Record
from stream_app.broker.reading import read_spans
from stream_app.contract.messages import DeadLetter

# A record near the size limit can be read, but a letter that quoted all of it could not be sent.
_QUOTED_BYTES = 2_000


def dead_letter(record: Fetched, error: Exception) -> Record:
    value = None if record.value is None else record.value[:_QUOTED_BYTES].decode(errors="replace")
    letter = DeadLetter(record.topic, record.partition, record.offset, str(error), value)
    # A compacted topic refuses a record without a key, and with this one it drops only repeats.
    return f"{record.topic}:{record.partition}:{record.offset}".encode(), msgspec.json.encode(letter)


async def latest_dead_letters(cluster: Cluster, limit: int) -> list[DeadLetter]:
    """Newest first."""
    topic = [cluster.topics.dead_letters]
    starts, ends = await cluster.start_offsets(topic), await cluster.end_offsets(topic)
    spans = {
        partition: range(max(start, ends[partition] - limit), ends[partition])
        for partition, start in starts.items()
    }
    letters = []
    for record in sorted(
        await read_spans(cluster, spans), key=lambda record: (record.timestamp, record.offset)
    ):
        with suppress(msgspec.DecodeError, UnicodeDecodeError):  # Anyone may write to the topic.
            letters.append(msgspec.json.decode(record.value or b"", type=DeadLetter))
    return letters[::-1][:limit]
