"""Redis on loopback, set never to drop what it is given."""

from collections.abc import Mapping
from pathlib import Path

from stream_app.local.ports import LOOPBACK, free_port
from stream_app.local.process import Process
from stream_app.local.programs import redis_server

DURABLE = {
    "appendonly": "yes",
    "save": "",
    "maxmemory-policy": "noeviction",
    # Rewrites of the append-only file are frequent, and similarity rows do not compress.
    "rdbcompression": "no",
    "hash-max-listpack-entries": 512,
}


class RedisServer(Process):
    """A server that keeps its data in `directory`. `config` adds directives, and is read at each start."""

    name = "Redis"
    ready_text = "Ready to accept connections"

    def __init__(
        self, directory: Path, port: int | None = None, *, config: Mapping[str, object] | None = None
    ) -> None:
        super().__init__(directory / "redis.log")
        self.data = directory.absolute() / "redis"
        self.port = port or free_port()
        self.config = dict(config or {})

    @property
    def url(self) -> str:
        return f"redis://{LOOPBACK}:{self.port}/0"

    def prepare(self) -> list[str]:
        self.data.mkdir(exist_ok=True)
        config = {"bind": LOOPBACK, "port": self.port, "dir": self.data, **DURABLE, **self.config}
        return [str(redis_server()), *as_arguments(config)]


def as_arguments(config: Mapping[str, object]) -> list[str]:
    return [word for key, value in config.items() for word in (f"--{key}", str(value))]
