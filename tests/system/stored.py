"""What Redis holds, read without the product's own readers."""

import asyncio
import struct

import redis

from stream_app.model.similarity import Rows
from stream_app.operations.status import wait_until_learned


def connect(settings):
    return redis.Redis.from_url(settings.redis.get_secret_value())


def settle(settings):
    return asyncio.run(wait_until_learned(settings))


def stored_popularity(settings):
    with connect(settings) as store:
        return {
            item.decode(): int(total)
            for item, total in store.hgetall(f"{settings.namespace}:popularity").items()
        }


def stored_rows(settings, measure):
    with connect(settings) as store:
        rows = store.hgetall(f"{settings.namespace}:rows:{measure}")
    return Rows([struct.unpack("<q", field)[0] for field in rows], list(rows.values()))


def every_byte(settings):
    """All keys, fields and values of the namespace."""
    with connect(settings) as store:
        parts = []
        for key in store.scan_iter(f"{settings.namespace}:*", count=10_000):
            is_stream = store.type(key) == b"stream"
            tables = [fields for _, fields in store.xrange(key)] if is_stream else [store.hgetall(key)]
            parts += [key, *(part for table in tables for pair in table.items() for part in pair)]
    return b"\n".join(parts)


def bytes_held(settings):
    """Redis's own measure of the namespace, the log aside."""
    with connect(settings) as store:
        keys = set(store.scan_iter(f"{settings.namespace}:*", count=10_000)) - {
            f"{settings.namespace}:log".encode()
        }
        return sum(store.memory_usage(key, samples=0) for key in keys)
