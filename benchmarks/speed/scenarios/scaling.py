"""Whether a second worker takes half of the work. On two cores that shows in shares more than in rates."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

from benchmarks.speed.bench import Bench
from benchmarks.speed.figures import Cost, Figure, Findings, Spread
from benchmarks.speed.load import Sender
from benchmarks.speed.processes import wait_for
from benchmarks.speed.scenarios.replies import backlog_rate
from benchmarks.speed.system import System
from stream_app.local.worker import Worker

# The busier of two workers may do this percentage of the work.
_EVEN = 60
_BURST = 5_000


def serve_workers(bench: Bench) -> Findings:
    """With `urpa`, whose lists take the longest to rank."""
    system, fields = bench.loaded(), {"algorithm": "urpa"}
    alone, cost = backlog_rate(bench, system, bench.data, "urpa, one serve worker", **fields)
    yield cost
    with _second_worker(system, "serve") as workers:
        system.asker.on_schedule(bench.data.requests(200), 200)
        before = [_replies(worker) for worker in workers]
        shared, cost = backlog_rate(bench, system, bench.data, "urpa, two serve workers", **fields)
        replies = [_replies(worker) - count for worker, count in zip(workers, before, strict=True)]
    yield cost
    yield Figure(cost.name, "lists/s", shared, "one worker", alone)
    busier = Spread.once(100 * max(replies) / sum(replies))
    yield Figure("the busier serve worker's share of requests", "%", busier, at_most=_EVEN)


def learn_workers(bench: Bench) -> Findings:
    """A burst of ratings is stored in a moment and makes most rows stale, so the time goes into rows."""
    system = bench.loaded()
    alone = [_burst(system, "rows, one learn worker") for _ in range(bench.repeats)]
    with _second_worker(system, "learn"):
        system.settle()
        _burst(system, "")  # Outlasts the recomputation of the rows that changed hands.
        shared = [_burst(system, "rows, two learn workers") for _ in range(bench.repeats)]
    yield from (alone[-1], shared[-1])
    one, two = (Spread.of(cost.seconds for cost in costs) for costs in (alone, shared))
    yield Figure("rows current after a burst, two learn workers", "s", two, "one worker", one)
    used = [(cost.cpu_seconds["learn"], cost.cpu_seconds["learn-2"]) for cost in shared]
    busier = Spread.of(100 * max(pair) / sum(pair) for pair in used)
    yield Figure("the busier learn worker's share of their CPU", "%", busier, at_most=_EVEN)
    lone = Spread.of(cost.cpu_seconds["learn"] for cost in alone)
    yield Figure("CPU of both learn workers", "s", Spread.of(map(sum, used)), "one worker", lone)


@contextmanager
def _second_worker(system: System, role: str) -> Iterator[list[Worker]]:
    label = f"{role}-2"
    try:
        second = system.add_worker(role, label).wait_until_ready()
        wait_for(lambda: getattr(system.status(), f"{role}_workers") == 2, f"two {role} workers")
        yield [system.workers[role], second]
    finally:
        system.workers.pop(label).stop()
    system.asker.on_schedule(system.data.requests(200), 200)


def _burst(system: System, name: str) -> Cost:
    sender, ratings = (
        Sender(system.kafka.address, system.topics.ratings, bulk=True),
        system.data.live_events(_BURST),
    )
    with system.metered(name, _BURST) as cost:
        sender.publish(ratings)
        system.settle()
    return cost


def _replies(worker: Worker) -> float:
    with build_opener(ProxyHandler({})).open(f"{worker.url}/metrics") as page:
        return sum(
            map(float, re.findall(r"^stream_app_replies_total\S* (\S+)", page.read().decode(), re.MULTILINE))
        )
