from contextlib import closing

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from stream_app.broker.cluster import Cluster
from stream_app.broker.fetcher import Fetcher, OffsetGone
from stream_app.broker.publisher import Publisher
from stream_app.broker.reading import read_spans
from stream_app.recovery.bookmark import Partition


@pytest.fixture
async def cluster(settings):
    """Two partitions of ratings hold ten records each, whose values are their offsets."""
    async with Cluster(settings) as connected:
        await connected.refresh(create=True)
        async with Publisher(settings) as publisher:
            for number in range(2):
                await publisher.publish(
                    connected.topics.ratings, [(None, b"%d" % n) for n in range(10)], number
                )
        yield connected


@pytest.mark.parametrize("most_records", [1, 3, 7, 17, 100])
async def test_reads_keep_to_their_cap_and_go_on_where_the_last_ended(cluster, most_records):
    first, second = (Partition(cluster.topics.ratings, number) for number in range(2))
    values = {first: [], second: []}
    with closing(Fetcher(cluster, "test")) as fetcher:
        fetcher.seek({first: 3, second: 0})
        while fetcher.positions != {first: 10, second: 10}:
            fetched = await fetcher.read(most_records)
            assert sum(map(len, fetched.values())) <= most_records
            for partition, records in fetched.items():
                values[partition] += [int(record.value) for record in records]
                assert fetcher.positions[partition] == values[partition][-1] + 1
        assert not any((await fetcher.read(most_records)).values())
    assert values == {first: list(range(3, 10)), second: list(range(10))}


async def test_a_seek_drops_what_was_fetched_before_it(cluster):
    partition = Partition(cluster.topics.ratings, 0)
    with closing(Fetcher(cluster, "test")) as fetcher:
        fetcher.seek({partition: 0})
        await fetcher.read(1)
        fetcher.seek({partition: 8})
        assert [record.offset for record in (await fetcher.read(100))[partition]] == [8, 9]


async def test_records_that_were_dropped_stop_a_fetcher_and_are_left_out_of_a_span(cluster, settings):
    partition, admin = (
        Partition(cluster.topics.ratings, 0),
        AdminClient({"bootstrap.servers": settings.kafka}),
    )
    for deletion in admin.delete_records([TopicPartition(*partition, 5)]).values():
        deletion.result()
    with closing(Fetcher(cluster, "test")) as fetcher, pytest.raises(OffsetGone):
        fetcher.seek({partition: 2})
        await fetcher.read(100)
    assert [record.offset for record in await read_spans(cluster, {partition: range(2, 7)})] == [5, 6]


async def test_a_partition_that_fails_is_named_and_holds_up_no_other(cluster):
    sound, missing = Partition(cluster.topics.ratings, 0), Partition(cluster.topics.ratings, 99)
    with closing(Fetcher(cluster, "test")) as fetcher:
        fetcher.seek({missing: 0, sound: 0})
        while fetcher.positions[sound] < 10 or not fetcher.failures:
            await fetcher.read(100)
        assert list(fetcher.failures) == [missing]
