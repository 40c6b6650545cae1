"""Kafka, Redis and workers of our own to disturb, with traffic running through them."""

import asyncio
import itertools
import random
import signal
import urllib.error
import urllib.request
from collections import defaultdict
from contextlib import ExitStack, contextmanager

from confluent_kafka import ConsumerGroupState, KafkaException
from confluent_kafka.admin import AdminClient

from stream_app.local.kafka import KafkaServer
from stream_app.local.ports import LOOPBACK, free_port
from stream_app.local.redis import RedisServer
from stream_app.local.worker import Worker
from stream_app.operations.status import read_status, wait_until_learned
from stream_app.settings import Settings
from tests.faults.credentials import Credentials
from tests.faults.traffic import PATIENCE, Traffic, client_config
from tests.harness import eventually

ROLES = ("learn", "serve")
LOG_RETENTION = 4
# Otherwise a Kafka that is killed within a minute of dropping records brings them back.
_DROPS_FOR_GOOD = {"log.flush.start.offset.checkpoint.interval.ms": 100, "log.initial.task.delay.ms": 0}


class WatchedWorker(Worker):
    """A worker whose port is known before it is ready."""

    def __init__(self, role, settings, log_file):
        self.port, token = free_port(), settings.http_token
        self._origin = f"http://{settings.http_host}:{self.port}"
        self._headers = [("Authorization", f"Bearer {token.get_secret_value()}")] if token else []
        super().__init__(role, settings.changed(http_port=self.port), log_file)

    def get(self, path):
        """The status and the body; the status is 0 while nothing listens."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.addheaders = self._headers
        try:
            with opener.open(self._origin + path, timeout=PATIENCE) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            self.check_running()
            return 0, ""

    def wait_until_healthy(self):
        self._wait_for_health(200, "ok")

    def wait_until_failing(self, cause):
        self._wait_for_health(503, cause)

    def _wait_for_health(self, status, text):
        try:
            eventually(lambda: (health := self.get("/health"))[0] == status and text in health[1], PATIENCE)
        except AssertionError:
            raise AssertionError(
                f"{self.log_file.name}: {self.get('/health')}, not {status} {text}"
            ) from None


class System:
    def __init__(self, directory, seed, names=()):
        """`names` are further addresses for the servers' certificate."""
        self.directory, self._seed = directory, seed
        self.random = random.Random(seed)
        self.credentials = credentials = Credentials(directory, names)
        self.kafka = KafkaServer(
            directory,
            listeners={"SASL_SSL": credentials.kafka_port},
            config=credentials.kafka_config() | _DROPS_FOR_GOOD,
        )
        self.redis = RedisServer(directory, config=credentials.redis_config())
        self.settings = Settings(
            kafka=self.kafka.address,
            redis=f"redis://:{credentials.redis_password}@{LOOPBACK}:{self.redis.port}/0",
            log_retention=LOG_RETENTION,
            log_level="debug",
            # The oracle knows the fixed weights alone. Lists are still tried, for the live hit rate.
            learning={"enabled": False},
        )
        # Those that should be running, and all that ever were.
        self.workers, self.started = [], []
        # What `status` should report, and how many records Kafka has dropped of each (topic, partition).
        self.lost_records, self.dropped = 0, {}
        self.repeated_dead_letters = 0
        self.timings = defaultdict(list)
        self._worker_numbers = itertools.count()

    def __enter__(self):
        with ExitStack() as stack:
            for server in (self.redis, self.kafka):
                stack.callback(server.kill)
                server.start()
            stack.callback(lambda: [worker.kill() for worker in self.started])
            self.staff()
            self.traffic = Traffic(self.settings, self._seed)
            stack.callback(self.traffic.close)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def launch(self, role, **overrides):
        """Start a worker that is not expected to stay."""
        log_file = self.directory / f"{role}-{next(self._worker_numbers)}.log"
        self.started.append(WatchedWorker(role, self.settings.changed(**overrides), log_file))
        return self.started[-1].start(wait=False)

    def hire(self, role, *, tls=None):
        """Start a worker, with TLS or not as chance has it, and do not wait for it."""
        tls = self.random.random() < 0.3 if tls is None else tls
        self.workers.append(self.launch(role, **self.credentials.tls_settings() if tls else {}))

    def staff(self, learn=1, serve=1):
        """Have at least this many workers, each of them with its share of the partitions."""
        for role, count in zip(ROLES, (learn, serve), strict=True):
            for _ in range(count - len(self.of(role))):
                self.hire(role)
        for worker in self.workers:
            worker.wait_until_ready()
        for role in ROLES:
            self.wait_for_members(role, len(self.of(role)))

    def dismiss(self, *workers):
        """Send SIGTERM, and expect a clean exit."""
        for worker in workers:
            self.workers.remove(worker)
            worker.check_running()
            worker.send_signal(signal.SIGTERM)
        for worker in workers:
            assert worker.wait(PATIENCE) == 0, f"{worker.log_file.name} did not end cleanly"

    def of(self, role):
        return [worker for worker in self.workers if worker.role == role]

    def any(self, role):
        return self.random.choice(self.of(role))

    @contextmanager
    def admin(self):
        """A new client each time, since an old one remembers topics and brokers as they were."""
        yield AdminClient(client_config(self.kafka.address))

    def wait_for_members(self, role, count):
        group = f"{self.settings.namespace}.{role}"

        def is_settled():
            try:
                found = admin.describe_consumer_groups([group])[group].result()
            except KafkaException:
                return False
            return len(found.members) == count and (not count or found.state == ConsumerGroupState.STABLE)

        with self.admin() as admin:
            eventually(is_settled, PATIENCE)

    def partition_count(self, topic):
        name = self.traffic.name(topic)
        with self.admin() as admin:
            return len(admin.list_topics(name, PATIENCE).topics[name].partitions)

    def status(self):
        return asyncio.run(read_status(self.settings))

    def settle(self, on_progress=None):
        self.traffic.flush()
        return asyncio.run(asyncio.wait_for(wait_until_learned(self.settings, on_progress), PATIENCE))

    def logs(self):
        return "\n".join(f"--- {worker.log_file.name}\n{worker.log[-3000:]}" for worker in self.started[-8:])
