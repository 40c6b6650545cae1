"""Real servers, workers and commands for tests. The fixtures in conftest.py hand these out."""

import atexit
import os
import runpy
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache

import docker
import psutil
import redis
from confluent_kafka.admin import AdminClient

from stream_app.local.kafka import KafkaServer
from stream_app.local.ports import LOOPBACK
from stream_app.local.redis import DURABLE, RedisServer, as_arguments
from stream_app.local.worker import Worker, environment_of
from stream_app.settings import Settings

COMMAND = [sys.executable, "-P", "-m", "stream_app"]


@dataclass(frozen=True)
class Servers:
    kafka: str
    redis: str


@contextmanager
def running_servers(directory):
    """The servers named in the environment, else containers, else local processes."""
    kafka, redis_url = os.environ.get("STREAM_APP_TEST_KAFKA"), os.environ.get("STREAM_APP_TEST_REDIS")
    with ExitStack() as stack:
        if not (kafka and redis_url):
            kafka, redis_url = _in_containers(stack) if _docker_answers() else _as_processes(stack, directory)
        yield Servers(kafka, redis_url)


def _docker_answers():
    try:
        return docker.from_env(timeout=5).ping()
    except (docker.errors.DockerException, OSError):
        return False


def _in_containers(stack):
    from testcontainers.kafka import KafkaContainer
    from testcontainers.redis import RedisContainer

    kafka = KafkaContainer().with_kraft()
    kafka.with_env("KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR", "1")
    store = RedisContainer("redis:8").with_command(["redis-server", *as_arguments(DURABLE)])
    stack.enter_context(kafka)
    stack.enter_context(store)
    return (
        kafka.get_bootstrap_server(),
        f"redis://{store.get_container_host_ip()}:{store.get_exposed_port(store.port)}/0",
    )


def _as_processes(stack, directory):
    return stack.enter_context(KafkaServer(directory)).address, stack.enter_context(
        RedisServer(directory)
    ).url


def drop_namespace(servers, namespace):
    """Delete the topics and keys of every namespace that starts with this one."""
    admin = AdminClient({"bootstrap.servers": servers.kafka})
    if topics := [topic for topic in admin.list_topics(timeout=30).topics if topic.startswith(namespace)]:
        for deletion in admin.delete_topics(topics).values():
            deletion.exception()
    with redis.Redis.from_url(servers.redis) as store:
        if keys := list(store.scan_iter(f"*{namespace}*", count=10_000)):
            store.unlink(*keys)


class Workers:
    """Starts real worker processes, and kills those that are left."""

    def __init__(self, directory):
        self.directory = directory
        self.started = []

    def start(self, role, settings, *, wait=True, **overrides):
        log_file = self.directory / f"{role}-{len(self.started)}.log"
        worker = Worker(role, settings.changed(**{"http_port": 0} | overrides), log_file)
        self.started.append(worker)
        return worker.start(wait)

    def start_both(self, settings, **overrides):
        """A learn and a serve worker, started side by side."""
        both = [self.start(role, settings, wait=False, **overrides) for role in ("learn", "serve")]
        return [worker.wait_until_ready() for worker in both]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.started:
            worker.kill()
        for worker in self.started:
            # pytest shows this only beside a failure.
            print(f"--- {worker.log_file.name}\n{worker.log[-4000:]}")


@cache
def _refusing_socket():
    held = socket.socket()
    held.bind((LOOPBACK, 0))
    atexit.register(held.close)
    return held


def no_servers():
    """Settings that name a port which is ours and refuses connections, so no real installation is reached."""
    address = f"{LOOPBACK}:{_refusing_socket().getsockname()[1]}"
    return Settings(kafka=address, redis=f"redis://{address}/0")


def run_cli(*arguments, settings=None, env=None, check=True, timeout=120, **options):
    """Run `stream-app ARGUMENTS`, and return the completed process, with its output as text."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env=environment_of(settings or no_servers()) | {"COLUMNS": "200"} | (env or {}),
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    assert not check or done.returncode == 0, f"exit code {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def eventually(condition, timeout=30.0):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        time.sleep(0.05)
    return value


def all_ended(processes):
    """Whether none of these psutil processes still runs. A zombie only waits for its parent."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True


def listening_hosts(pid):
    return {each.laddr.ip for each in psutil.Process(pid).net_connections() if each.status == "LISTEN"}


def new_app(settings):
    """A copy of the Faust app, for a test to run in its own process."""
    app = runpy.run_module("stream_app.app")["app"]
    app.settings = settings
    return app
