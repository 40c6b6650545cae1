"""Lists out: how fast a backlog of requests is answered."""

from functools import cache
from typing import Any

from benchmarks.speed.baselines import Echo, running_echo
from benchmarks.speed.bench import Bench
from benchmarks.speed.data import Data
from benchmarks.speed.figures import Cost, Figure, Findings, Spread
from benchmarks.speed.learned import learned_weights_in
from benchmarks.speed.processes import paused
from benchmarks.speed.system import System

# Times the rate of the echoing Faust agent.
_TARGETS = {"blend": 4, "popcs": 1, "urpa": 1}
_LEARNED_TARGET = 3
_TRIAL_REQUESTS = 2_000


def backlog(bench: Bench) -> Findings:
    echoed = {}
    for library in ("Faust", "aiokafka"):
        with running_echo(bench.kafka, library) as echo:
            echoed[library], cost = backlog_rate(bench, echo, bench.data, f"{library} echo")
        yield cost
    for algorithm, target in _TARGETS.items():
        rate, cost = list_rate(bench, algorithm)
        yield cost
        yield Figure(cost.name, "lists/s", rate, "Faust echo", echoed["Faust"], at_least=target)
        if algorithm == "blend":
            yield Figure(cost.name, "lists/s", rate, "aiokafka echo", echoed["aiokafka"])
    with learned_weights_in(system := bench.loaded()):
        rate, cost = backlog_rate(bench, system, bench.data, "blend through Kafka, with learned weights")
    yield cost
    yield Figure(cost.name, "lists/s", rate, "Faust echo", echoed["Faust"], at_least=_LEARNED_TARGET)


@cache
def list_rate(bench: Bench, algorithm: str) -> tuple[Spread, Cost]:
    return backlog_rate(bench, bench.loaded(), bench.data, f"{algorithm} through Kafka", algorithm=algorithm)


def backlog_rate(
    bench: Bench, service: System | Echo, data: Data, name: str, **fields: Any
) -> tuple[Spread, Cost]:
    """A trial warms the responder and sizes the backlog. Only the cost includes publishing it."""

    def rate_for(count: int) -> float:
        return count / service.asker.backlog_seconds(
            data.requests(count, **fields), paused(service.responders)
        )

    count = max(int(rate_for(_TRIAL_REQUESTS) * bench.duration(1, 4)), _TRIAL_REQUESTS)
    with service.metered(name, count * bench.repeats) as cost:
        rate = Spread.of(rate_for(count) for _ in range(bench.repeats))
    return rate, cost
