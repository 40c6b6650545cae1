"""A system on three hosts, whose links are cut and mended under load. `test_hosts.py` runs it on the first.

    host 1: Kafka, and the traffic      host 2: Redis, learn, serve      host 3: learn, serve

Workers reach Kafka and Redis with TLS and a login, and take HTTP from other hosts with a token.
"""

import itertools
import secrets
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from stream_app.local.ports import LOOPBACK
from stream_app.local.redis import RedisServer
from tests.faults.network import Network, address_of
from tests.faults.oracle import check_against_the_reference, run_checked
from tests.faults.system import ROLES, System, WatchedWorker
from tests.faults.traffic import PATIENCE, REQUESTS
from tests.harness import eventually
from tests.web.shop import Http

KAFKA, REDIS, OUTPOST = 1, 2, 3
_CONTROLLER_PORT = 9093


class _Remote:
    """Makes a process run on another host."""

    def place(self, network, host):
        self._network, self.host = network, host
        return self

    def prepare(self):
        return self._network.on(self.host, super().prepare())


class _RemoteRedis(_Remote, RedisServer):
    pass


class _RemoteWorker(_Remote, WatchedWorker):
    pass


class Hosts(System):
    def __init__(self, directory, network):
        super().__init__(directory, seed=1, names=[address_of(KAFKA), address_of(REDIS)])
        self.network, self.token, credentials = network, secrets.token_hex(16), self.credentials
        tls = credentials.tls_settings(kafka_host=address_of(KAFKA), redis_host=address_of(REDIS))
        self._worker_settings = self.settings.changed(**tls, http_token=self.token)
        # The traffic and the oracle stay on Kafka's own host, so that they know what it acknowledged.
        self.settings = self.settings.changed(redis=tls["redis"])
        listeners = f"PLAINTEXT://{self.kafka.address},SASL_SSL://{tls['kafka']}"
        self.kafka.config |= {
            "listeners": f"{listeners},CONTROLLER://{LOOPBACK}:{_CONTROLLER_PORT}",
            "advertised.listeners": listeners,
            "controller.quorum.voters": f"1@{LOOPBACK}:{_CONTROLLER_PORT}",
        }
        only_tls = credentials.redis_config() | {"bind": address_of(REDIS), "port": 0}
        self.redis = _RemoteRedis(directory, config=only_tls).place(network, REDIS)

    def hire(self, role):
        host = OUTPOST if self.of(role) else REDIS
        settings = self._worker_settings.changed(http_host=address_of(host))
        worker = _RemoteWorker(role, settings, self.directory / f"{role}-on-{host}.log")
        self.started.append(worker.place(self.network, host).start(wait=False))
        self.workers.append(worker)

    def staff(self):
        super().staff(learn=2, serve=2)

    def on(self, host):
        return [worker for worker in self.workers if worker.host == host]

    @contextmanager
    def timed(self, what):
        started = time.monotonic()
        yield
        print(f"{time.monotonic() - started:5.1f} s  {what}", flush=True)

    @contextmanager
    def cut(self, *links, one_way=False):
        """The cut finds batches in flight, and the workers must all be back soon after it."""
        self.traffic.burst()
        with self.network.cut(*links, one_way=one_way):
            self.traffic.burst()
            yield
        self.wait_until_whole()

    def wait_until_whole(self):
        with self.timed("from mending until all four workers are back at work"):
            for worker in self.workers:
                worker.wait_until_healthy()
            self.staff()

    def wait_for_takeover(self, roles=ROLES):
        with self.timed(f"from the cut until the other host has taken over {' and '.join(roles)}"):
            for role in roles:
                self.wait_for_members(role, 1)
            partitions = range(self.partition_count(REQUESTS))
            self.traffic.wait_for_replies([self.traffic.request({}, partition=n) for n in partitions])
            self.settle()

    def url_on(self, host):
        return next(worker.url for worker in self.on(host) if worker.role == "serve")

    def lists_come_over_http(self, host):
        return Http(self.url_on(host), self.token).post("/recommend", {}).json

    def rate_from(self, host, rating):
        """The status that a caller on that host gets. The oracle knows nothing of the event."""
        event = {"user_id": "caller", "item_id": "dune", "rating": rating}
        call = f"Http({self.url_on(host)!r}, {self.token!r}).post('/events/ratings', {event})"
        program = f"from tests.web.shop import Http; print({call}.status)"
        return int(subprocess.check_output(self.network.on(host, [sys.executable]), input=program, text=True))


def a_host_is_cut_off(system):
    with system.cut((OUTPOST, KAFKA), (OUTPOST, REDIS)):
        system.wait_for_takeover()


def a_host_loses_kafka(system):
    with system.cut((OUTPOST, KAFKA)):
        system.wait_for_takeover()


def a_host_loses_redis(system):
    """Kafka still hears its workers, so the learn worker has to give up its partitions itself."""
    with system.cut((OUTPOST, REDIS)):
        system.wait_for_takeover(["learn"])
        for worker in system.on(OUTPOST):
            worker.wait_until_failing("Redis")
        reply = system.lists_come_over_http(OUTPOST)
        assert reply["items"] and not reply["fresh"]


def answers_are_lost(system):
    """Kafka and Redis do what the host asks, and it never hears so."""
    with system.cut((KAFKA, OUTPOST), (REDIS, OUTPOST), one_way=True):
        system.wait_for_takeover()


def kafka_is_cut_off(system):
    with system.cut((KAFKA, REDIS), (KAFKA, OUTPOST)):
        for role in ROLES:
            system.wait_for_members(role, 0)


def redis_is_cut_off(system):
    """One host has only Kafka, and the other only Redis."""
    with system.cut((REDIS, KAFKA), (REDIS, OUTPOST)):
        system.wait_for_members("serve", 1)
        system.traffic.wait_for_replies()


def a_refused_event_does_not_arrive_later(system):
    """Left in a closed socket, it would be dated after whatever its user has done since, even an erasure."""
    with system.traffic.flowing(False):
        assert system.rate_from(OUTPOST, None) == 202
        system.traffic.wait_for_replies()
        with system.network.cut((OUTPOST, KAFKA)):
            assert system.rate_from(OUTPOST, 5) == 503
    # Longer than the gap at which the closed socket would try again by now.
    time.sleep(20)
    system.wait_until_whole()


def links_flap(system):
    """From too short to be noticed to just past a request's timeout and a group's."""
    links = itertools.cycle(itertools.combinations((KAFKA, REDIS, OUTPOST), 2))
    for seconds in (0.5, 1, 2, 5.5, 5.5, 5.5, 8.5):
        with system.network.cut(next(links)):
            system.traffic.burst()
            time.sleep(seconds)
        time.sleep(system.random.random())
    system.wait_until_whole()


FAULTS = {
    fault.__name__: fault
    for fault in (
        a_host_is_cut_off,
        a_host_loses_kafka,
        a_host_loses_redis,
        answers_are_lost,
        kafka_is_cut_off,
        redis_is_cut_off,
        a_refused_event_does_not_arrive_later,
        links_flap,
    )
}


@contextmanager
def _http_traffic(system):
    """Whatever gets through has to be a list."""
    ended = threading.Event()

    def ask(host):
        lists = 0
        while not ended.wait(0.05):
            with suppress(OSError):
                assert "items" in (reply := system.lists_come_over_http(host)), reply
                lists += 1
        return lists

    with ThreadPoolExecutor() as threads:
        callers = [threads.submit(ask, host) for host in (REDIS, OUTPOST)]
        try:
            yield
        finally:
            ended.set()
    assert all(caller.result() for caller in callers)


def main(network_name, directory, *faults):
    with Hosts(Path(directory), Network(network_name)) as system:
        for worker in system.workers:
            assert Http(worker.url).get("/metrics").status == 401
        for name in faults:
            print(name, flush=True)
            with _http_traffic(system):
                run_checked(system, FAULTS[name])
            for host in (REDIS, OUTPOST):
                eventually(lambda host=host: system.lists_come_over_http(host)["fresh"], PATIENCE)
        check_against_the_reference(system)
        assert not any(system.token in worker.log for worker in system.started)
    print(f"Passed, with {len(system.traffic.ledger):,} events and {len(system.traffic.replies):,} requests.")


if __name__ == "__main__":
    main(*sys.argv[1:])
