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


def key(settings, name):
    return f"{settings.namespace}:{{{settings.namespace}}}:{name}"


def stored_popularity(settings):
    with connect(settings) as store:
        sums = store.zrange(key(settings, "popularity"), 0, -1, withscores=True)
    return {item.decode(): int(total) for item, total in sums}


def stored_rows(settings, measure):
    with connect(settings) as store:
        rows = store.hgetall(key(settings, f"rows:{measure}"))
    return Rows([struct.unpack("<q", field)[0] for field in rows], list(rows.values()))


def contents(settings):
    """Each key of the namespace, with its text, a hash's fields, a set's scores, or a stream's entries."""
    with connect(settings) as store:
        readers = {
            b"string": store.get,
            b"hash": store.hgetall,
            b"set": lambda name: dict.fromkeys(store.smembers(name), 0),
            b"zset": lambda name: dict(store.zrange(name, 0, -1, withscores=True)),
            b"stream": lambda name: dict(store.xrange(name)),
            b"none": lambda _: {},
        }
        names = store.scan_iter(f"{settings.namespace}:*", count=10_000)
        return {name.decode(): readers[store.type(name)](name) for name in names}


def every_byte(settings, with_log=True):
    """All keys, fields and values of the namespace."""

    def parts(value):
        if isinstance(value, dict):
            return [part for pair in value.items() for each in pair for part in parts(each)]
        return [value if isinstance(value, bytes) else str(value).encode()]

    held = contents(settings)
    if not with_log:
        del held[key(settings, "log")]
    return b"\n".join(parts(held))


def bytes_held(settings):
    """Redis's own measure of the namespace, the log aside."""
    with connect(settings) as store:
        names = set(store.scan_iter(f"{settings.namespace}:*", count=10_000)) - {
            key(settings, "log").encode()
        }
        return sum(store.memory_usage(name, samples=0) for name in names)
