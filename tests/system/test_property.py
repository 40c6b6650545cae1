"""Any mix of events, shuffled and repeated, leaves everything equal to a plain recomputation."""

import asyncio
import secrets
from contextlib import asynccontextmanager

import hypothesis
from hypothesis import strategies as st

from stream_app import Client, Recommender
from stream_app.agents.learn import LearnWorker
from stream_app.agents.replica import Replica
from stream_app.agents.serve import ServeWorker
from stream_app.broker.publisher import Publisher
from stream_app.changes import ChangeBuilder
from stream_app.dating import now
from stream_app.messages import ALGORITHMS
from stream_app.model.similarity import MEASURES
from stream_app.operations.status import wait_until_learned
from stream_app.outages import Outages
from stream_app.query import Query
from stream_app.ranking.warm_up import warm_up
from stream_app.store.connection import Connection
from stream_app.store.overview import open_namespace
from stream_app.store.writing import store_changes
from tests.reference import (
    ITEMS,
    USERS,
    Reference,
    assert_same_list,
    assert_same_rows,
    changes_of,
    event_mixes,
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


def shuffled_batches(events, chance):
    stream = [*events, *chance.sample(events, len(events) // 2)]
    chance.shuffle(stream)
    while stream:
        size = chance.randint(1, 12)
        yield stream[:size]
        del stream[:size]


def fresh_namespace(settings, overrides):
    return settings.changed(
        namespace=settings.namespace + secrets.token_hex(4), freshness_wait=10, **overrides
    )


def without_zeros(sums):
    return {item_id: total for item_id, total in sums.items() if total}


def histories(model):
    return {user: {entry.item_id: entry for entry in model.history(user, 100)} for user in USERS}


@hypothesis.given(event_mixes(), small_settings(), st.randoms(use_true_random=True))
@examples(120)
def test_the_script_and_the_model_merge_alike(settings, events, overrides, chance):
    settings = fresh_namespace(settings, overrides)

    async def store_and_load():
        async with Connection(settings) as redis:
            await open_namespace(redis, settings.scale, insist=True)
            following, loaded = (Replica(settings, redis, Outages(), keeps_rows=True) for _ in range(2))
            await following.load()
            follower = asyncio.create_task(following.follow(on_reload=None))
            for batch in shuffled_batches(events, chance):
                built = ChangeBuilder(settings.scale)
                for event in batch:
                    built.add(event, now())
                assert await store_changes(redis, built)
            await loaded.load()
            while following.current.position < loaded.current.settled_at:
                assert not follower.done()
                await asyncio.sleep(0.001)
            follower.cancel()
            return following.current.model, loaded.current.model

    reference, in_process = Reference(events, settings), Recommender(settings)
    in_process.apply(changes_of(events, settings.scale))
    for model in asyncio.run(store_and_load()):
        assert model.popularity() == reference.popularity()
        assert model.counts() == reference.counts()
        assert histories(model) == histories(in_process.model)
    assert stored_popularity(settings) == without_zeros(reference.popularity())


@asynccontextmanager
async def workers_in_this_process(settings):
    """The real workers, without the seconds that a new process takes."""
    workers = [LearnWorker(settings), ServeWorker(settings)]
    for worker in workers:
        warm_up(settings, worker.role)
    running = [asyncio.create_task(worker.run()) for worker in workers]
    try:
        while any(worker.problem() for worker in workers):
            assert not [worker.failure.result() for worker in workers if worker.failure.done()]
            await asyncio.sleep(0.01)
        yield
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


@hypothesis.given(
    event_mixes().filter(lambda events: len(events) >= 20), small_settings(), st.randoms(use_true_random=True)
)
@examples(12)
def test_redis_the_workers_and_recommender_equal_the_formulas(settings, events, overrides, chance):
    settings = fresh_namespace(settings, overrides)
    queries = [
        Query(user, algorithm, seed_items=ITEMS[:1] if algorithm == "similar" else ())
        for user in USERS
        for algorithm in ALGORITHMS
    ]
    in_process = Recommender(settings)

    async def through_kafka():
        async with (
            workers_in_this_process(settings),
            Publisher(settings) as publisher,
            Client(settings) as client,
        ):
            for batch in shuffled_batches(events, chance):
                in_process.apply(changes_of(batch, settings.scale))
                for topic, record in map(publisher.record_of, batch):
                    await publisher.publish(topic, [record])  # To any partition, whatever its key.
            status = await wait_until_learned(settings)
            asked = (
                client.recommend(each.user_id, algorithm=each.algorithm, seed_items=each.seed_items)
                for each in queries
            )
            return status, await asyncio.gather(*asked)

    status, replies = asyncio.run(through_kafka())
    reference = Reference(events, settings)
    assert (status.users, status.items, status.ratings, status.dead_letters) == (*reference.counts(), 0)
    assert stored_popularity(settings) == without_zeros(reference.popularity())
    for measure in MEASURES:
        assert_same_rows(unpack_rows(measure, stored_rows(settings, measure), ITEMS), reference.rows(measure))
    for query, reply in zip(queries, replies, strict=True):
        assert_same_list(reply.items, reference, query)
        assert_same_list(in_process.rank(query), reference, query)
