"""What steady traffic costs, with no requests: bytes on Redis's disk, and each process's time."""

import time

from benchmarks.speed.bench import Bench
from benchmarks.speed.figures import Cost, Figure, Findings, Spread
from benchmarks.speed.load import Sender
from benchmarks.speed.released import RELEASE, ReleasedSystem
from benchmarks.speed.scenarios.learning import ingest_all, ingest_rate, rate_of
from benchmarks.speed.system import System

# At each rate of ratings, the most that Redis may append for one.
_MOST_BYTES = {5: None, 100: 6_000, 1_000: 2_500}
_COMPARED_RATE = 100


def steady_cost(bench: Bench) -> Findings:
    for rate, most in _MOST_BYTES.items():
        yield (cost := _cost_at(bench, bench.loaded(), rate))
        each = Spread.once(cost.aof_bytes / cost.count)
        yield Figure(f"appended to Redis's file at {cost.name}", "bytes each", each, at_most=most)


def beside_release(bench: Bench) -> Findings:
    ingested = []
    for _ in range(bench.long_repeats - 1):
        with ReleasedSystem(bench.kafka, bench.data) as released:
            ingested.append(ingest_all(released, bench.data))
    with ReleasedSystem(bench.kafka, bench.data) as released:
        ingested.append(ingest_all(released, bench.data))
        released.settle()
        theirs = _cost_at(bench, released, _COMPARED_RATE)
    yield Figure("ingest", "ratings/s", ingest_rate(bench), RELEASE, rate_of(ingested), at_least=1)
    ours = _cost_at(bench, bench.loaded(), _COMPARED_RATE)
    yield from (theirs, ours)
    own, other = (Spread.once(100 * cost.cpu_seconds["learn"] / cost.seconds) for cost in (ours, theirs))
    yield Figure(f"the learn worker at {ours.name}", "% of a core", own, RELEASE, other, at_most=0.25)


def _cost_at(bench: Bench, system: System, rate: int) -> Cost:
    """A lead-in as long as the measurement lets stale rows pile up."""
    seconds = bench.duration(10, 90)
    events = bench.data.live_events(int(rate * (2 * seconds + 10)))
    with Sender(bench.kafka.address, system.topics.ratings).pacing(events, rate) as schedule:
        time.sleep(seconds)
        with system.metered(f"{rate:,} ratings/s", schedule.sent) as cost:
            time.sleep(seconds)
        cost.count = schedule.sent - cost.count
    return cost
