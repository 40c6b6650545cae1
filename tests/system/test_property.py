"""Any mix of events, from any clocks and on any partitions, equals a plain recomputation."""

import asyncio
import secrets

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
from tests.records import Producers, Record
from tests.reference import (
    ITEMS,
    USERS,
    Reference,
    assert_same_list,
    assert_same_rows,
    changes_of,
    order_free,
    random_events,
    small_settings,
    unpack_rows,
)
from tests.system.inside import workers_in_this_process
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
@examples(10)
def test_redis_the_workers_and_recommender_equal_the_formulas(settings, size, overrides, chance):
    settings = fresh_namespace(settings, overrides)
    producers, events = Producers(chance, now()), random_events(chance, size)
    events += chance.sample(events, size // 2)
    # The broker dates most events, so which ones could depend on their order is not known beforehand.
    # Merges are therefore learned first, and some of those are dated by the broker too.
    events = order_free(events, settings, merges_first=True)
    merges = [event for event in events if getattr(event, "merge_from", None)]
    others = [event for event in events if event not in merges]
    queries = [
        Query(
            user,
            algorithm,
            seed_items=ITEMS[:1] if algorithm in ("similar", "bought-together") else (),
            repeats=chance.choice(["never", "allow"]),
        )
        for user in USERS
        for algorithm in ALGORITHMS
    ]

    async def through_kafka():
        async with (
            workers_in_this_process(settings),
            Publisher(settings) as publisher,
            Client(settings) as client,
        ):
            for part in filter(None, (merges, others)):
                for event in part:
                    # Some keep their dates, which are years old.
                    topic, record = publisher.record_of(
                        chance.choice([event, producers.stamped(event, now())])
                    )
                    await publisher.publish(topic, [record])  # To any partition, whatever its key.
                status = await wait_until_learned(settings)
            asked = (
                client.recommend(
                    each.user_id, algorithm=each.algorithm, seed_items=each.seed_items, repeats=each.repeats
                )
                for each in queries
            )
            return status, await asyncio.gather(*asked)

    status, replies = asyncio.run(through_kafka())
    records = records_in_kafka(settings, len(events))
    reference, in_process = Reference(records, settings), Recommender(settings)
    in_process.apply(changes_of(sorted(records, key=lambda record: record[1:]), settings.scale))
    assert (status.users, status.items, status.ratings, status.dead_letters) == (*reference.counts(), 0)
    assert status.interactions == len(reference.interactions)
    assert stored_popularity(settings) == without_zeros(reference.popularity())
    for measure in MEASURES:
        assert_same_rows(unpack_rows(measure, stored_rows(settings, measure), ITEMS), reference.rows(measure))
    for query, reply in zip(queries, replies, strict=True):
        assert_same_list(reply.items, reference, query)
        assert_same_list(in_process.rank(query), reference, query)
