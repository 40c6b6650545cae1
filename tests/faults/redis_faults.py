"""A Redis that stops, forgets, fills up or fails over."""

import asyncio
import shutil
from contextlib import contextmanager, suppress

from redis import ResponseError

from benchmarks.speed.processes import paused
from stream_app.local.ports import LOOPBACK, free_port
from stream_app.local.redis import RedisServer
from stream_app.operations.status import wait_until_learned
from tests.faults.oracle import check
from tests.faults.system import ROLES
from tests.faults.traffic import PATIENCE
from tests.harness import eventually
from tests.redis_setups import Sentinel, StableAddress, client_of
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


def sentinel_fails_over(system):
    """Once because the master dies, and back because the operator asks."""
    with _replica(system) as replica:
        password = system.credentials.redis_password
        with Sentinel(
            system.directory / "sentinel", system.redis, f"sentinel auth-pass shop {password}"
        ) as sentinel:
            url = f"redis+sentinel://:{password}@{LOOPBACK}:{sentinel.port}/shop"
            with _workers_on(system, url), client_of(sentinel) as admin:
                # What the master takes from here on never reaches the replica.
                with paused([replica]), connect(system.settings) as master:
                    master.client_kill_filter(_type="replica")
                    system.traffic.burst()
                    system.settle()
                    system.traffic.burst()
                    system.redis.kill()
                eventually(lambda: sentinel.master_port() == replica.port, PATIENCE)
                _settle_at(system, url)

                system.redis.start()
                eventually(lambda: _succeeds(admin, "SENTINEL", "FAILOVER", "shop"), PATIENCE)
                system.traffic.burst()
                eventually(lambda: sentinel.master_port() == system.redis.port, PATIENCE)
                with connect(system.settings) as master:
                    eventually(lambda: master.info("replication").get("connected_slaves"), PATIENCE)


def replica_is_promoted_behind_a_stable_address(system):
    """The old master lives on as a replica, and keeps the workers' connections open."""
    with _replica(system) as replica, StableAddress(system.redis) as address:
        url = address.url.replace("//", f"//:{system.credentials.redis_password}@")
        with _workers_on(system, url):
            for old, new in ((system.redis, replica), (replica, system.redis)):
                with _admin(system, old) as demoted, _admin(system, new) as promoted:
                    eventually(lambda: _is_in_step(promoted), PATIENCE)
                    system.traffic.burst()
                    promoted.replicaof("NO", "ONE")
                    address.target = new
                    demoted.replicaof(LOOPBACK, new.port)
                system.traffic.let_flow()
                _settle_at(system, url)


@contextmanager
def _replica(system):
    password = system.credentials.redis_password
    config = {"masterauth": password, "repl-diskless-sync-delay": 0}
    system.redis.config |= config
    config |= {"requirepass": password, "replicaof": f"{LOOPBACK} {system.redis.port}"}
    with connect(system.settings) as master:
        master.config_set("masterauth", password, "repl-diskless-sync-delay", 0)
    with RedisServer(system.directory / f"replica-{free_port()}", config=config) as replica:
        with _admin(system, replica) as client:
            eventually(lambda: _is_in_step(client), PATIENCE)
        yield replica


@contextmanager
def _workers_on(system, url):
    """The block must leave the usual master in charge. These very workers must then pass the oracle."""
    system.dismiss(*system.workers)
    system.workers += [system.launch(role, redis=url) for role in ROLES]
    system.staff()
    yield
    with system.traffic.flowing(False):
        check(system)
    system.dismiss(*system.workers)
    system.staff()


def _admin(system, server):
    return client_of(server, password=system.credentials.redis_password)


def _is_in_step(replica):
    return replica.info("replication")["master_link_status"] == "up"


def _succeeds(client, *command):
    with suppress(ResponseError):
        return client.execute_command(*command)


def _settle_at(system, url):
    system.traffic.flush()
    asyncio.run(asyncio.wait_for(wait_until_learned(system.settings.changed(redis=url)), PATIENCE))
