"""Round trips under scheduled load, counted from the time that each request was due."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.speed.baselines import Echo, running_echo
from benchmarks.speed.bench import Bench
from benchmarks.speed.figures import Cost, Curve, Figure, Findings, Spread, percentile, verify
from benchmarks.speed.load import Answers, Sender
from benchmarks.speed.processes import wait_for
from benchmarks.speed.scenarios.replies import list_rate
from benchmarks.speed.system import System

_IDLE_RATE = 100
_MIXED_RATE = 1_000
# Seconds in which the JVM compiles the paths of this load, which takes it most of a core.
_MIXED_LEAD_IN = 15
_CURVE_RATES = (250, 1_000, 2_000, 4_000, 8_000, 16_000, 32_000, 64_000)
_SATURATED_MS = 100
_STEADY_SHARES = (0.1, 0.4, 0.8)
# Two stretches of a level run differ by less than this; a queue that grows passes it within seconds.
_NO_GROWTH = 1.5


def idle(bench: Bench) -> Findings:
    seconds = bench.duration(3, 10)
    # A serve worker asks Kafka for end offsets, a path in the JVM that no echo has warmed.
    _ask(bench, bench.loaded(), "lead-in", _MIXED_RATE, 4)
    answers, cost = _ask(bench, bench.loaded(), "idle round trips", _IDLE_RATE, seconds)
    with running_echo(bench.kafka, "aiokafka") as echo:
        echoed, echo_cost = _ask(bench, echo, "idle aiokafka echo", _IDLE_RATE, seconds)
    yield from (cost, echo_cost)
    yield _beside_echo(bench, "idle round trip, median", 50, answers, echoed, at_most=3)


def mixed(bench: Bench) -> Findings:
    name, seconds, system = "1,000 requests/s with 1,000 ratings/s", bench.duration(9, 60), bench.loaded()
    with running_echo(bench.kafka, "aiokafka") as echo:
        echoed, echo_cost = _ask(bench, echo, "aiokafka echo at 1,000/s", _MIXED_RATE, bench.duration(6, 30))
    yield echo_cost
    ratings = bench.data.live_events(int(_MIXED_RATE * (seconds + 120)))
    with Sender(bench.kafka.address, system.topics.ratings).pacing(ratings, _MIXED_RATE) as schedule:
        _ask(bench, system, "lead-in", _MIXED_RATE, _MIXED_LEAD_IN)
        runs = {name: _ask(bench, system, name, _MIXED_RATE, seconds)}
        runs[f"{name}, in an AOF rewrite"] = _ask_during_rewrite(bench, system)
        verify(not schedule.finished, "the ratings ended before the replies did")
    system.settle()
    for title, (answers, cost) in runs.items():
        yield cost
        yield _beside_echo(bench, f"{title}, median", 50, answers, echoed, at_most=6)
        yield _beside_echo(bench, f"{title}, p99", 99, answers, echoed, at_most=8)
        shares = [100 * part.mean() for part in np.array_split(answers.fresh, bench.repeats)]
        fresh = Spread(float(100 * answers.fresh.mean()), float(min(shares)), float(max(shares)))
        yield Figure(f"{title}, fresh", "%", fresh, at_least=99.9)


def _ask_during_rewrite(bench: Bench, system: System) -> tuple[Answers, Cost]:
    """Only for as long as one rewrite of Redis's file lasts."""

    def is_rewriting() -> bool:
        persistence = system.store.info("persistence")
        return bool(persistence["aof_rewrite_in_progress"] or persistence["aof_rewrite_scheduled"])

    requests, ended = bench.data.requests(30 * _MIXED_RATE), threading.Event()
    with system.metered("an AOF rewrite", 0) as cost, ThreadPoolExecutor() as pool:
        if not is_rewriting():
            system.store.bgrewriteaof()
        waiting = pool.submit(wait_for, lambda: not is_rewriting(), "the rewrite to end")
        waiting.add_done_callback(lambda _: ended.set())
        answers = system.asker.on_schedule(requests, _MIXED_RATE, stop=ended)
    cost.count = len(answers.ms)
    return answers, cost


def curve(bench: Bench) -> Findings:
    yield _curve(bench, bench.loaded(), "stream-app, blend")
    for library in ("Faust", "aiokafka"):
        with running_echo(bench.kafka, library) as echo:
            yield _curve(bench, echo, f"{library} echo")


def steady(bench: Bench) -> Findings:
    most, seconds = list_rate(bench, "blend")[0].value, bench.duration(60, 60)
    for share in _STEADY_SHARES:
        name = f"{share * most:,.0f} requests/s ({share:.0%} of a backlog's rate)"
        answers, cost = _ask(bench, bench.loaded(), name, share * most, seconds)
        first, _, last = (Spread.of_percentile(ms, 50, bench.repeats) for ms in np.array_split(answers.ms, 3))
        yield cost
        yield Figure(f"{name}, last third's median", "ms", last, "first third", first, at_most=_NO_GROWTH)
        yield Figure(f"{name}, p99", "ms", Spread.of_percentile(answers.ms, 99, bench.repeats))


def during_import(bench: Bench) -> Findings:
    slowest = []
    for _ in range(bench.long_repeats):
        with System(bench.kafka, bench.data) as system, ThreadPoolExecutor() as pool:
            requests, imported = bench.data.requests(600 * _IDLE_RATE), threading.Event()
            importing = pool.submit(system.import_ratings)
            importing.add_done_callback(lambda _, imported=imported: imported.set())  # type: ignore[misc]
            slowest.append(system.asker.on_schedule(requests, _IDLE_RATE, stop=imported).ms.max())
            importing.result()
    bound = 1000 * system.settings.freshness_wait + 50
    yield Figure("slowest reply during an import", "ms", Spread.of(slowest), at_most=bound)


def idle_cpu(bench: Bench) -> Findings:
    system, costs = bench.loaded(), []
    for _ in range(bench.repeats):
        with system.metered("idle", 0) as cost:
            time.sleep(bench.duration(2, 10))
        costs.append(cost)
    yield costs[-1]
    for role in system.workers:
        shares = Spread.of(100 * cost.cpu_seconds[role] / cost.seconds for cost in costs)
        yield Figure(f"idle {role} worker", "% of a core", shares, at_most=2)


def _ask(
    bench: Bench, service: System | Echo, name: str, rate: float, seconds: float
) -> tuple[Answers, Cost]:
    """A lead-in of up to a second comes first, and its answers are left out."""
    lead_in = int(rate * min(1, seconds / 3))
    requests = bench.data.requests(lead_in + int(rate * seconds))
    with service.metered(name, len(requests)) as cost:
        answers = service.asker.on_schedule(requests, rate)
    return Answers(answers.ms[lead_in:], answers.fresh[lead_in:]), cost


def _beside_echo(
    bench: Bench, name: str, percent: float, answers: Answers, echoed: Answers, at_most: float
) -> Figure:
    ours, theirs = (Spread.of_percentile(each.ms, percent, bench.repeats) for each in (answers, echoed))
    return Figure(name, "ms", ours, "aiokafka echo", theirs, at_most=at_most)


def _curve(bench: Bench, service: System | Echo, name: str) -> Curve:
    points = Curve(name)
    for rate in _CURVE_RATES:
        answers, _ = _ask(bench, service, name, rate, bench.duration(0.75, 4))
        points.rates.append(rate)
        points.median_ms.append(percentile(answers.ms, 50))
        points.p99_ms.append(percentile(answers.ms, 99))
        if points.median_ms[-1] > _SATURATED_MS:
            break
    return points
