"""Any mix of events, from any clocks and on any partitions, equals a plain recomputation."""

import asyncio
import secrets
from contextlib import asynccontextmanager

import hypothesis
import msgspec
from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, Consumer, TopicPartition
from hypothesis import strategies as st

from stream_app import Client, Recommender
from stream_app.algorithms import ALGORITHMS
from stream_app.broker.publisher import Publisher
from stream_app.contract.dating import now
from stream_app.contract.messages import EVENT_TYPES
from stream_app.contract.query import Query
from stream_app.model.similarity import MEASURES
from stream_app.operations.status import wait_until_learned
from stream_app.ranking.warm_up import warm_up
from tests.harness import new_app
from tests.records import Producers, Record
from tests.reference import (
    ITEMS,
    USERS,
    Reference,
    assert_same_list,
    assert_same_rows,
    changes_of,
    random_event,
    small_settings,
    unpack_rows,
)
from tests.system.stored import stored_popularity, stored_rows


def examples(count):
    return hypothesis.settings(
        max_examples=count,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
        phases=[hypothesis.Phase.generate],
    )


def fresh_namespace(settings, overrides):
    return settings.changed(
        namespace=settings.namespace + secrets.token_hex(4), freshness_wait=10, **overrides
    )


def without_zeros(sums):
    return {item_id: total for item_id, total in sums.items() if total}


@asynccontextmanager
async def workers_in_this_process(settings):
    """The real workers, without the seconds that a new process takes."""
    app = new_app(settings)
    for role in app.roles:
        warm_up(settings, role)
    await app.start()
    try:
        while any(worker.problem() for worker in app.workers.values()):
            assert not app.crash_reason
            await asyncio.sleep(0.01)
        yield
    finally:
        await app.stop()


def records_in_kafka(settings, count):
    """Each event with the time that the broker gave it, as any consumer sees them."""
    consumer = Consumer(
        {"bootstrap.servers": settings.kafka, "group.id": "unused", "enable.auto.commit": False}
    )
    types = {f"{settings.namespace}.{name}": event_type for name, event_type in EVENT_TYPES.items()}
    layouts = consumer.list_topics().topics
    consumer.assign(
        [TopicPartition(name, number, 0) for name in types for number in layouts[name].partitions]
    )
    read = consumer.consume(count, 30)
    consumer.close()
    assert [each.timestamp()[0] for each in read] == [TIMESTAMP_LOG_APPEND_TIME] * count
    return [
        Record(
            msgspec.json.decode(each.value(), type=types[each.topic()]),
            each.timestamp()[1] * 1000,
            each.partition(),
        )
        for each in read
    ]


@hypothesis.given(st.integers(20, 150), small_settings(), st.randoms(use_true_random=True))
@examples(12)
def test_redis_the_workers_and_recommender_equal_the_formulas(settings, size, overrides, chance):
    settings = fresh_namespace(settings, overrides)
    producers, events = Producers(chance, now()), [random_event(chance) for _ in range(size)]
    events += chance.sample(events, size // 2)
    queries = [
        Query(user, algorithm, seed_items=ITEMS[:1] if algorithm in ("similar", "bought-together") else ())
        for user in USERS
        for algorithm in ALGORITHMS
    ]

    async def through_kafka():
        async with (
            workers_in_this_process(settings),
            Publisher(settings) as publisher,
            Client(settings) as client,
        ):
            for event in events:
                # Some keep their dates, which are years old.
                topic, record = publisher.record_of(chance.choice([event, producers.stamped(event, now())]))
                await publisher.publish(topic, [record])  # To any partition, whatever its key.
            status = await wait_until_learned(settings)
            asked = (
                client.recommend(each.user_id, algorithm=each.algorithm, seed_items=each.seed_items)
                for each in queries
            )
            return status, await asyncio.gather(*asked)

    status, replies = asyncio.run(through_kafka())
    records = records_in_kafka(settings, len(events))
    reference, in_process = Reference(records, settings), Recommender(settings)
    in_process.apply(changes_of(sorted(records, key=lambda record: record[1:]), settings.scale))
    assert (status.users, status.items, status.ratings, status.dead_letters) == (*reference.counts(), 0)
    assert stored_popularity(settings) == without_zeros(reference.popularity())
    for measure in MEASURES:
        assert_same_rows(unpack_rows(measure, stored_rows(settings, measure), ITEMS), reference.rows(measure))
    for query, reply in zip(queries, replies, strict=True):
        assert_same_list(reply.items, reference, query)
        assert_same_list(in_process.rank(query), reference, query)
