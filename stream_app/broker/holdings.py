"""Kafka's list of what only Redis holds, such as a restored export. It outlives a Redis that is emptied."""

from collections.abc import Mapping
from contextlib import suppress

import msgspec
from aiokafka.errors import TopicAlreadyExistsError, for_code

from stream_app.broker.cluster import Cluster
from stream_app.broker.failures import TopicMissing, kafka_errors
from stream_app.broker.publisher import Publisher
from stream_app.broker.reading import read_spans


class _Line(msgspec.Struct):
    id: str
    # None once the operator has dismissed it.
    description: str | None


async def listed_holdings(cluster: Cluster) -> dict[str, str]:
    """Each one's description, by its id. The topic is made when there first is one."""
    topic = [cluster.topics.holdings]
    own = cluster.following(topic)
    try:
        starts, ends = await own.start_offsets(topic), await own.end_offsets(topic)
    except TopicMissing:
        return {}
    listed = {}
    for record in await read_spans(own, {each: range(start, ends[each]) for each, start in starts.items()}):
        with suppress(msgspec.DecodeError, UnicodeDecodeError):  # Anyone may write to the topic.
            line = msgspec.json.decode(record.value or b"", type=_Line)
            listed[line.id] = line.description
    return {name: description for name, description in listed.items() if description}


async def list_holdings(cluster: Cluster, holdings: Mapping[str, str | None]) -> None:
    """Add to the list or, with a description of None, take off it."""
    await _create_topic(cluster)
    records = [(name.encode(), msgspec.json.encode(_Line(name, text))) for name, text in holdings.items()]
    async with Publisher(cluster.settings) as publisher:
        await publisher.publish(cluster.topics.holdings, records, partition=0)


async def _create_topic(cluster: Cluster) -> None:
    name, client = cluster.topics.holdings, cluster.client
    if await client.describe([name]):
        return
    with kafka_errors(cluster.settings, "Create"):
        forever = {"cleanup.policy": "compact"}
        ((_, code, _),) = await client.create_topics({name: 1}, cluster.settings.replication, forever)
        if code not in (0, TopicAlreadyExistsError.errno):
            raise for_code(code)(name)
    await cluster.following([name]).describe_when_created()
