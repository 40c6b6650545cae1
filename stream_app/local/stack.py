"""Kafka, Redis and both workers, started and stopped together."""

import fcntl
import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NoReturn, Self, TextIO

from stream_app.errors import StreamAppError
from stream_app.local.kafka import KafkaServer
from stream_app.local.ports import is_free
from stream_app.local.process import Process
from stream_app.local.redis import RedisServer
from stream_app.local.worker import Worker
from stream_app.settings import Settings

SERVE_PORT, LEARN_PORT = 6066, 6067

log = logging.getLogger(__name__)


class Stack:
    """Runs while in a `with`, and keeps data and logs in `directory`. A port of 0 is any free one."""

    def __init__(
        self,
        directory: Path,
        settings: Settings,
        kafka_port: int = 0,
        redis_port: int = 0,
        workers: bool = True,
    ) -> None:
        self.directory = directory
        # A producer with a misspelt topic should get an error.
        self.kafka = KafkaServer(directory, kafka_port, config={"auto.create.topics.enable": "false"})
        self.redis = RedisServer(directory, redis_port)
        # Logins and replicas that are meant for another cluster do not apply to this node.
        kept = {
            name: getattr(settings, name)
            for name in settings.model_fields_set
            if not name.startswith("kafka") and name != "replication"
        }
        self.settings = Settings.model_validate(kept | {"kafka": self.kafka.address, "redis": self.redis.url})
        self._ports = {"--kafka-port": self.kafka.port, "--redis-port": self.redis.port}
        self.workers: list[Worker] = []
        if workers:
            # The learn worker's port serves only monitors, so it gives way rather than stop the start.
            learn_port = LEARN_PORT if settings.http_port is None and is_free(LEARN_PORT) else 0
            serve_port = SERVE_PORT if settings.http_port is None else settings.http_port
            self.workers = [self._worker("learn", learn_port), self._worker("serve", serve_port)]
            self._ports["--http-port"] = serve_port

    def __enter__(self) -> Self:
        with ExitStack() as started:
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock(started.enter_context((self.directory / "up.lock").open("w")))
            self._check_ports()
            log.info("Starting Kafka and Redis")
            _start_together([self.redis, self.kafka], started)
            if self.workers:
                log.info("Starting the workers (the first start compiles their loops)")
                _start_together(self.workers, started)
            self._started = started.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._started.close()

    def check_running(self) -> None:
        for process in (self.kafka, self.redis, *self.workers):
            process.check_running()

    def watch(self) -> NoReturn:
        """Wait, and raise as soon as any part has ended."""
        while True:
            self.check_running()
            time.sleep(0.25)

    def _worker(self, role: str, port: int) -> Worker:
        return Worker(role, self.settings.changed(http_port=port), self.directory / f"{role}.log")

    def _lock(self, file: TextIO) -> None:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StreamAppError(
                f"another `stream-app up` is using {self.directory}; stop it, or pass another --data-dir"
            ) from None

    def _check_ports(self) -> None:
        ports = list(self._ports.values())
        for option, port in self._ports.items():
            if ports.count(port) > 1:
                raise StreamAppError(f"port {port} is asked for twice; pass another {option}")
            if not is_free(port):
                raise StreamAppError(f"port {port} is busy; stop what is using it, or pass another {option}")


def _start_together(processes: Sequence[Process], started: ExitStack) -> None:
    for process in processes:
        started.callback(process.stop)
        process.start(wait=False)
    for process in processes:
        process.wait_until_ready()
