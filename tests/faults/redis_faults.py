"""A Redis that stops, forgets or fills up."""

import shutil

from benchmarks.speed.processes import paused
from stream_app.local.redis import RedisServer
from tests.faults.system import ROLES
from tests.faults.traffic import PATIENCE
from tests.system.stored import connect


def redis_is_restarted(system):
    for end in (system.redis.stop, system.redis.kill):
        system.traffic.burst()
        end()
        for worker in system.workers:
            worker.wait_until_failing("Redis")
        system.traffic.let_flow()
        assert not system.traffic.ask()["fresh"], "lists go on, but cannot be fresh"
        system.redis.start()
        system.settle()


def redis_is_put_back(system):
    copy = system.directory / "redis-copy"
    with paused([system.redis]):
        shutil.copytree(system.redis.data, copy)
    system.traffic.let_flow(100)
    system.settle()
    system.redis.kill()
    shutil.rmtree(system.redis.data)
    copy.rename(system.redis.data)
    system.redis.start()


def redis_is_flushed(system):
    """What Kafka still holds comes back. What it has dropped is gone, and is counted if Kafka can tell."""
    system.lost_records = sum(system.dropped.values())
    system.repeated_dead_letters = 0
    with connect(system.settings) as store:
        store.flushall()
    for event in system.traffic.ledger:
        event.counts = event.in_kafka


def redis_is_full(system):
    with connect(system.settings) as store:
        store.config_set("maxmemory", store.info("memory")["used_memory"] // 2)
        for worker in system.of("learn"):
            worker.wait_until_failing("is full")
        system.traffic.let_flow()
        assert system.status().lag > 0
        assert not system.traffic.ask()["fresh"], "lists go on, but cannot be fresh"
        store.config_set("maxmemory", 0)


def redis_may_evict(system):
    with RedisServer(system.directory / "evicting", config={"maxmemory-policy": "allkeys-lru"}) as evicting:
        worker = system.launch(system.random.choice(ROLES), redis=evicting.url)
        assert worker.wait(PATIENCE) == 1
    assert "allkeys-lru" in worker.last_words, worker.log
    assert worker.ready_text not in worker.log
