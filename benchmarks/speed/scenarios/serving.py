"""Lists over HTTP, how long a page waits behind other requests, and what replies take on Kafka's disk."""

import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import msgspec

from benchmarks.speed.baselines import running_http_echo
from benchmarks.speed.bench import Bench
from benchmarks.speed.figures import Cost, Figure, Findings, Spread, verify
from benchmarks.speed.http_load import post_all
from benchmarks.speed.learned import learned_weights_in
from benchmarks.speed.load import PATIENCE
from benchmarks.speed.processes import metered, paused
from benchmarks.speed.system import System

_AT_ONCE = 50
_TRIAL_REQUESTS = 2_000
_CROWDS: Mapping[str, tuple[int, dict[str, Any]]] = {
    "2,000 lists of 1,000": (2_000, {"n": 1_000}),
    "300,000 old requests": (300_000, {}),
}


class _List(msgspec.Struct):
    fresh: bool
    items: list[msgspec.Raw]


def http(bench: Bench) -> Findings:
    system = bench.loaded()
    with running_http_echo(bench.kafka) as (echo, url):
        bare, cost = _http_rate(bench, url, partial(metered, "bare aiohttp", processes={"echo": echo}))
    yield cost

    def compared(name: str, at_least: float | None = 0.5, **fields: Any) -> Findings:
        url = system.workers["serve"].url
        rate, cost = _http_rate(bench, url, partial(system.metered, f"POST /recommend, {name}"), **fields)
        yield cost
        yield Figure(cost.name, "lists/s", rate, "bare aiohttp", bare, at_least=at_least)

    yield from compared("blend")
    with learned_weights_in(system):
        yield from compared("blend with learned weights")
    # Next to no ranking, so this shows the cost of all else.
    yield from compared("popular", None, algorithm="popular")


def crowds(bench: Bench) -> Findings:
    """From when the paused worker goes on, with the crowd and then the page waiting in Kafka."""
    system = bench.loaded()
    for name, (count, fields) in _CROWDS.items():
        with paused(system.responders):
            system.asker.publish(bench.data.requests(count, **fields))
            time.sleep(1.5)
            page = system.asker.send({})
            started = time.perf_counter()
        waits = {}
        for _ in range(count + 1):
            verify((reply := system.asker.receive(PATIENCE)) and reply.items, "a request got no list")
            waits[reply.request_id == page] = Spread.once(time.perf_counter() - started)
        yield Figure(f"a page behind {name}", "s", waits[True], "the last of them", waits[False], at_most=0.2)


def reply_bytes(bench: Bench) -> Findings:
    system = bench.loaded()
    _, bodies = post_all(f"{system.workers['serve'].url}/recommend", bench.data.requests(200), 1)
    plain = Spread.once(sum(map(len, bodies)) / len(bodies))
    for rate in (100, 2_000):
        before, count = _stored_bytes(system), int(rate * bench.duration(3, 10))
        system.asker.on_schedule(bench.data.requests(count), rate)
        each = Spread.once((_stored_bytes(system) - before) / count)
        yield Figure(f"a reply in Kafka, at {rate:,}/s", "bytes", each, "its JSON", plain)


def _stored_bytes(system: System) -> int:
    segments = system.kafka.directory.glob(f"kafka/{system.topics.replies}-*/*.log")
    return sum(segment.stat().st_size for segment in segments)


def _http_rate(
    bench: Bench, url: str, meter: Callable[[int], AbstractContextManager[Cost]], **fields: Any
) -> tuple[Spread, Cost]:
    def rate_for(count: int) -> float:
        seconds, bodies = post_all(f"{url}/recommend", bench.data.requests(count, **fields), _AT_ONCE)
        lists = list(map(msgspec.json.Decoder(_List).decode, bodies))
        verify(sum(each.fresh and bool(each.items) for each in lists) == count, "a list was stale or empty")
        return count / seconds

    count = max(int(rate_for(_TRIAL_REQUESTS) * bench.duration(1, 4)), _TRIAL_REQUESTS)
    with meter(count * bench.repeats) as cost:
        rate = Spread.of(rate_for(count) for _ in range(bench.repeats))
    return rate, cost
