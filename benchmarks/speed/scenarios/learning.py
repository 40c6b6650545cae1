"""Ratings in: through Kafka, and with `import`."""

from collections.abc import Iterable
from functools import cache

from benchmarks.speed import peers
from benchmarks.speed.baselines import counting_rate, filled_topic
from benchmarks.speed.bench import Bench
from benchmarks.speed.data import Data, public
from benchmarks.speed.figures import Cost, Figure, Findings, Skipped, Spread
from benchmarks.speed.system import System

FAUST_LAP = 40_000


def ingest(bench: Bench) -> Findings:
    counted, costs = _faust_counts(bench), _ingest_costs(bench)
    yield costs[-1]
    yield Figure("ingest", "ratings/s", rate_of(costs), "Faust counting", counted, at_least=6)
    lap = len(bench.data) // (bench.repeats + 1)
    limit = counting_rate(bench.kafka, "aiokafka", _filled_topic(bench), lap, bench.repeats)
    yield Figure("ingest", "ratings/s", rate_of(costs), "aiokafka counting", limit)


def import_generated(bench: Bench) -> Findings:
    counted = _faust_counts(bench)
    costs = [bench.load() for _ in range(bench.repeats if bench.full else 1)]
    yield costs[-1]
    yield Figure(costs[-1].name, "ratings/s", rate_of(costs), "Faust counting", counted, at_least=3)


def import_public(bench: Bench) -> Findings:
    name = "import movielens-small"
    if not (data := public(bench.public_folder, "movielens-small")):
        yield Skipped(name, f"it is not in {bench.public_folder}")
        return
    counted, costs = _faust_counts(bench), []
    for _ in range(bench.long_repeats):
        with System(bench.kafka, data) as system:
            costs.append(system.import_ratings())
    yield costs[-1]
    yield Figure(name, "ratings/s", rate_of(costs), "Faust counting", counted, at_least=1)
    if reason := peers.missing("rtrec"):
        yield Skipped(f"{name} beside rtrec", reason)
    else:
        fitted = peers.rtrec_rate(data, batches=10 if bench.full else 3)
        yield Figure(name, "ratings/s", rate_of(costs), "rtrec", fitted, at_least=50)


def rate_of(costs: Iterable[Cost]) -> Spread:
    return Spread.of(cost.count / cost.seconds for cost in costs)


def ingest_rate(bench: Bench) -> Spread:
    return rate_of(_ingest_costs(bench))


def ingest_all(system: System, data: Data) -> Cost:
    cost = system.ingest(f"ingest {data.name}", system.topics.ratings, data.records)
    system.verify_holds(len(data))
    return cost


@cache
def _ingest_costs(bench: Bench) -> list[Cost]:
    costs = []
    for _ in range(bench.long_repeats):
        with System(bench.kafka, bench.data) as system:
            costs.append(ingest_all(system, bench.data))
    return costs


@cache
def _filled_topic(bench: Bench) -> str:
    return filled_topic(bench.kafka, bench.data.records)


@cache
def _faust_counts(bench: Bench) -> Spread:
    lap = min(FAUST_LAP, len(bench.data) // (bench.repeats + 1))
    return counting_rate(bench.kafka, "Faust", _filled_topic(bench), lap, bench.repeats)
