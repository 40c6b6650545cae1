"""Interactions in: how fast they are learned, and the memory that each takes."""

from collections.abc import Callable

import numpy as np
from msgspec.json import encode

from benchmarks.speed.baselines import counting_rate, filled_topic
from benchmarks.speed.bench import Bench
from benchmarks.speed.data import Data
from benchmarks.speed.figures import Cost, Figure, Findings, Skipped, Spread, verify
from benchmarks.speed.load import Records
from benchmarks.speed.processes import wait_for
from benchmarks.speed.scenarios.learning import FAUST_LAP, rate_of
from benchmarks.speed.scenarios.size import FEWEST_EVENTS, bytes_without_rows_and_log
from benchmarks.speed.system import System
from stream_app.contract.messages import InteractionEvent

_BYTES_IN_A_WORKER = 50
# What a person does with an item, a minute apart, and how often.
_VISITS = {
    ("impression",): 0.3,
    ("view",): 0.3,
    ("impression", "click", "view"): 0.15,
    ("view", "view"): 0.13,
    ("view", "view", "cart"): 0.07,
    ("view", "cart", "purchase"): 0.05,
}


def shop_log(data: Data) -> list[InteractionEvent]:
    """As many as there are ratings. Each of the first ratings becomes one of the visits above."""
    visits, events = list(_VISITS), list[InteractionEvent]()
    chosen = np.random.default_rng(0).choice(len(visits), len(data), p=list(_VISITS.values())).tolist()
    for rating, number in zip(data.rating_events(), chosen, strict=True):
        if len(events) >= len(data):
            break
        for minute, kind in enumerate(visits[number]):
            time = int(rating.timestamp or 0) + 60 * minute
            events.append(InteractionEvent(rating.user_id, rating.item_id, kind, time))
    return events[: len(data)]


def distinct_pairs(data: Data) -> list[InteractionEvent]:
    """A view for each rating, so that no two share a user and an item."""
    return [
        InteractionEvent(each.user_id, each.item_id, "view", each.timestamp) for each in data.rating_events()
    ]


_LOGS: dict[str, Callable[[Data], list[InteractionEvent]]] = {
    "mixed kinds": shop_log,
    "distinct pairs": distinct_pairs,
}


def ingest(bench: Bench) -> Findings:
    for name, log in _LOGS.items():
        records, costs = _records(log(bench.data)), list[Cost]()
        lap = min(FAUST_LAP, len(records) // (bench.repeats + 1))
        counted = counting_rate(bench.kafka, "Faust", filled_topic(bench.kafka, records), lap, bench.repeats)
        for _ in range(bench.long_repeats):
            with System(bench.kafka, bench.data) as system:
                costs.append(
                    system.ingest(f"ingest interactions, {name}", system.topics.interactions, records)
                )
                _held(system, len(records))
        yield costs[-1]
        yield Figure(costs[-1].name, "interactions/s", rate_of(costs), "Faust counting", counted, at_least=5)


def memory(bench: Bench) -> Findings:
    """The growth from the first quarter of a log to all of it, for each interaction that is kept."""
    if len(bench.data) < FEWEST_EVENTS:
        yield Skipped("memory", f"below {FEWEST_EVENTS:,} interactions, a worker's growth is lost in noise")
        return
    for name, log in _LOGS.items():
        records, counts, sizes = _records(log(bench.data)), [], []
        start = len(records) // 4
        with System(bench.kafka, bench.data) as system:
            for part, sent in ((records[:start], start), (records[start:], len(records))):
                system.ingest("", system.topics.interactions, part)
                counts.append(_held(system, sent))
                sizes.append(bytes_without_rows_and_log(system))
        for holder in sizes[0]:
            growth = (sizes[1][holder] - sizes[0][holder]) / (counts[1] - counts[0])
            verify(growth > 0, f"{holder} shrank: was a worker compiling its loops at the first reading?")
            bound = None if holder == "Redis" else _BYTES_IN_A_WORKER
            yield Figure(
                f"each further interaction in {holder}, {name}", "bytes", Spread.once(growth), at_most=bound
            )


def _records(events: list[InteractionEvent]) -> Records:
    return [(str(event.user_id).encode(), encode(event)) for event in events]


def _held(system: System, sent: int) -> int:
    """A little under what was sent, since the heavy users outgrow `max_history`."""
    wait_for(
        lambda: system.status().interactions > 0.9 * sent, f"the status to show {sent:,} interactions", 30
    )
    return system.status().interactions
