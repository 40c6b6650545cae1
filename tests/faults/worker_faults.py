"""Workers that come, go, die and freeze."""

import time
from contextlib import contextmanager

from benchmarks.speed.processes import paused
from stream_app.local.ports import LOOPBACK
from tests.faults.system import LOG_RETENTION, ROLES
from tests.faults.traffic import PATIENCE, REQUESTS
from tests.harness import eventually
from tests.system.stored import connect, key

TAKEOVER_SECONDS = 15
STOP_SECONDS = 10


@contextmanager
def within(system, limit, what):
    started = time.monotonic()
    yield
    seconds = time.monotonic() - started
    system.timings[what].append(seconds)
    assert seconds < limit, f"{what} took {seconds:.1f} s"


def workers_join_and_leave(system):
    for count in (2, 3):
        system.staff(learn=count, serve=count)
        system.traffic.let_flow()
    with within(system, STOP_SECONDS, "stop"):
        system.dismiss(*(worker for role in ROLES for worker in system.random.sample(system.of(role), 1)))


def workers_freeze_past_their_session(system):
    system.staff(learn=2, serve=2)
    system.traffic.burst()
    with paused([system.any(role) for role in ROLES]):
        for role in ROLES:
            system.wait_for_members(role, len(system.of(role)) - 1)
        system.settle()
        system.traffic.wait_for_replies()
    system.staff()


def learn_worker_is_killed(system):
    system.staff(learn=2)
    partitions = system.partition_count("ratings")
    system.traffic.burst()
    with within(system, TAKEOVER_SECONDS, "takeover by a learn worker"):
        _kill(system, system.any("learn"))
        for partition in range(partitions):
            system.traffic.send_ratings(1, partition=partition)
        system.settle()


def serve_worker_is_killed(system):
    system.staff(serve=2)
    partitions = system.partition_count(REQUESTS)
    system.traffic.burst()
    with within(system, TAKEOVER_SECONDS, "takeover by a serve worker"):
        _kill(system, system.any("serve"))
        system.traffic.wait_for_replies([system.traffic.request({}, partition=n) for n in range(partitions)])


def every_worker_is_killed(system):
    system.traffic.burst()
    _kill(system, *system.workers)
    system.staff()


def servers_freeze(system):
    for server in (system.kafka, system.redis):
        system.traffic.burst()
        with paused([server]):
            for worker in system.workers:
                worker.wait_until_failing(server.name)
        for worker in system.workers:
            worker.wait_until_healthy()


def workers_fall_behind_the_trimmed_log(system):
    worker = system.any("serve")
    worker.wait_until_healthy()
    reloads = worker.log.count("Loading it all again")
    log = key(system.settings, "log")
    with paused([worker]), connect(system.settings) as store:
        # One more read may have been answered as it froze.
        system.traffic.let_flow()
        ((unread, _),) = store.xrevrange(log, count=1)
        eventually(lambda: not store.xrange(log, unread, unread), LOG_RETENTION + PATIENCE)
    eventually(lambda: worker.log.count("Loading it all again") > reloads, PATIENCE)


def workers_stop_during_an_outage_and_start_before_the_servers(system):
    # A frozen server is the harder case: it neither answers nor refuses.
    with paused([system.kafka, system.redis]):
        for worker in system.workers:
            worker.wait_until_failing(f" at {LOOPBACK}:")  # It names whichever it missed first.
        with within(system, STOP_SECONDS, "stop while the servers hang"):
            system.dismiss(*system.workers)
        system.kafka.kill()
        system.redis.kill()

    for role in (*ROLES, "learn"):
        system.hire(role)
    for worker in system.workers:
        worker.wait_until_failing("Kafka")
    with within(system, STOP_SECONDS, "stop while waiting for the servers"):
        system.dismiss(system.workers[-1])
    system.kafka.start()
    for worker in system.workers:
        worker.wait_until_failing("Redis")
        assert worker.ready_text not in worker.log
    system.redis.start()
    system.staff()


def _kill(system, *workers):
    for worker in workers:
        system.workers.remove(worker)
        worker.kill()
