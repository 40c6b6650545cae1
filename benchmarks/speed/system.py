"""The product with default settings: a namespace, a Redis of its own, and one worker of each kind."""

import asyncio
import json
import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path
from typing import Any, Self

import redis
from confluent_kafka.admin import AdminClient

from benchmarks.speed.data import Data
from benchmarks.speed.figures import Cost, verify
from benchmarks.speed.load import Asker, Records, Sender
from benchmarks.speed.processes import metered, wait_for
from stream_app.broker.topics import Topics
from stream_app.local.kafka import KafkaServer
from stream_app.local.process import Process
from stream_app.local.redis import RedisServer
from stream_app.local.worker import Worker, environment_of
from stream_app.operations.status import Status, read_status, wait_until_learned
from stream_app.settings import Settings

_LONGEST_JOB = 1800


def run_command(settings: Settings, *arguments: object, **variables: str) -> str:
    """Run `stream-app`, and return what it prints."""
    command = [sys.executable, "-P", "-m", "stream_app", *map(str, arguments)]
    environment = environment_of(settings) | variables
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=_LONGEST_JOB)
    verify(done.returncode == 0, f"stream-app {arguments[0]} failed: {done.stderr[-500:]}")
    return done.stdout


class System:
    def __init__(self, kafka: KafkaServer, data: Data, *, is_empty: bool = False, **changed: Any) -> None:
        self._is_empty = is_empty
        namespace = f"bench{secrets.token_hex(4)}"
        self.kafka, self.data, self.directory = kafka, data, kafka.directory / namespace
        self.redis = RedisServer(self.directory)
        self.store = redis.Redis.from_url(self.redis.url, socket_timeout=60)
        self.topics = Topics(namespace)
        self.settings = Settings(
            kafka=kafka.address, redis=self.redis.url, namespace=namespace, scale=data.scale, http_port=0
        ).changed(**changed)
        self.workers: dict[str, Worker] = {}
        # More of the environment, for workers and commands.
        self.variables: dict[str, str] = {}

    def __enter__(self) -> Self:
        """Start it, with no ratings, and with the catalogue unless it `is_empty`."""
        with ExitStack() as started:
            started.callback(self._remove)
            self.redis.start()
            for worker in [self.add_worker("learn"), self.add_worker("serve")]:
                worker.wait_until_ready()
            asker = Asker(self.kafka.address, self.topics.requests, self.topics.replies)
            self.asker = started.enter_context(closing(asker))
            if not self._is_empty:
                self.command("import", "items", self.data.items_file)
            self.asker.ask({})
            self._started = started.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._started.close()

    def add_worker(self, role: str, label: str | None = None) -> Worker:
        label = label or role
        self.workers[label] = worker = Worker(role, self.settings, self.directory / f"{label}.log")
        worker.environment = environment_of(self.settings) | self.variables
        return worker.start(wait=False)

    @property
    def responders(self) -> list[Process]:
        return [worker for worker in self.workers.values() if worker.role == "serve"]

    def command(self, *arguments: object) -> Any:
        return json.loads(run_command(self.settings, *arguments, "--json", **self.variables))

    def status(self) -> Status:
        return asyncio.run(read_status(self.settings))

    def settle(self) -> Status:
        """Wait until every row is current."""
        status = asyncio.run(asyncio.wait_for(wait_until_learned(self.settings), _LONGEST_JOB))
        verify(not status.dead_letters, f"{status.dead_letters} events became dead letters")
        return status

    def import_ratings(self) -> Cost:
        with self.metered(f"import {self.data.name}", len(self.data)) as cost:
            status = self.command("import", "ratings", self.data.ratings_file)["status"]
        expected = {"ratings": len(self.data), "lag": 0, "stale_rows": 0, "dead_letters": 0}
        verify(expected.items() <= status.items(), f"the import ended with {status}")
        return cost

    def ingest(self, name: str, topic: str, records: Records) -> Cost:
        """From the first publish until a reply is fresh, which says that it reflects them all."""
        sender = Sender(self.kafka.address, topic, bulk=True)
        with self.metered(name, len(records)) as cost:
            sender.publish(records)
            deadline = time.monotonic() + _LONGEST_JOB
            while not self.asker.ask({}).fresh:
                verify(time.monotonic() < deadline, "no reply was fresh")
                self.workers["learn"].check_running()
        status = self.status()
        verify(status.lag == status.dead_letters == 0, f"after a fresh reply, the status was {status}")
        return cost

    def verify_holds(self, ratings: int) -> None:
        wait_for(lambda: self.status().ratings == ratings, f"the status to show {ratings:,} ratings", 30)

    def redis_bytes(self) -> int:
        """Without the buffer of its file."""
        memory = self.store.info("memory")
        return memory["used_memory"] - memory["mem_not_counted_for_evict"]

    def metered(self, name: str, count: int) -> AbstractContextManager[Cost]:
        processes = {"Kafka": self.kafka, "Redis": self.redis, **self.workers}
        return metered(name, count, processes, self._aof_bytes)

    def _aof_bytes(self) -> int:
        """All that Redis's main thread has written, less its replies. Rewrites reset the file's size."""
        replied = self.store.info("stats")["total_net_output_bytes"]
        counters = Path(f"/proc/{self.redis.pid}/task/{self.redis.pid}/io").read_text()
        return int(re.findall(r"wchar: (\d+)", counters)[0]) - replied

    def _remove(self) -> None:
        self.store.close()
        for process in (*self.workers.values(), self.redis):
            process.kill()
        shutil.rmtree(self.redis.data, ignore_errors=True)
        admin = AdminClient({"bootstrap.servers": self.kafka.address, "log_level": 3})
        for deletion in admin.delete_topics(self.topics.all).values():
            deletion.exception()
