"""What growth costs: memory for each further rating, and speed at ten times the ratings."""

from typing import Any

from benchmarks.speed.bench import Bench
from benchmarks.speed.data import Data
from benchmarks.speed.figures import Figure, Findings, Skipped, Spread, verify
from benchmarks.speed.processes import resident_bytes, seconds_for, wait_for
from benchmarks.speed.scenarios.in_process import in_process_rate, taught
from benchmarks.speed.scenarios.learning import ingest_all, ingest_rate, rate_of
from benchmarks.speed.scenarios.replies import backlog_rate, list_rate
from benchmarks.speed.system import System
from stream_app.algorithms import ALGORITHMS
from stream_app.store.layout import Keys

_BYTES_A_RATING = 40
FEWEST_EVENTS = 400_000
_READY_SECONDS = 20
_REQUESTS = 20_000


def memory(bench: Bench) -> Findings:
    """The growth from the first quarter of the ratings, in time order, to all of them."""
    records, held = bench.data.records, []
    start = len(records) // 4
    if len(records) < FEWEST_EVENTS:
        yield Skipped("memory", f"below {FEWEST_EVENTS:,} ratings, a worker's growth is lost in noise")
        return
    with System(bench.kafka, bench.data) as system:
        for part, total in ((records[:start], start), (records[start:], len(records))):
            system.ingest("", system.topics.ratings, part)
            system.verify_holds(total)
            held.append(bytes_without_rows_and_log(system))
    for name in held[0]:
        growth = (held[1][name] - held[0][name]) / (len(records) - start)
        verify(growth > 0, f"{name} shrank: was a worker compiling its loops at the first reading?")
        yield Figure(f"each further rating in {name}", "bytes", Spread.once(growth), at_most=_BYTES_A_RATING)


def large(bench: Bench) -> Findings:
    data, small = bench.sized(10), bench.data.name
    usual_ingest, usual_lists = ingest_rate(bench), list_rate(bench, "blend")[0]
    bench.unload()
    with System(bench.kafka, data) as system:
        yield (cost := ingest_all(system, data))
        yield Figure(cost.name, "ratings/s", rate_of([cost]), small, usual_ingest, at_least=0.7)
        yield Figure(f"rows current after ingest, {data.name}", "s", Spread.once(seconds_for(system.settle)))
        # Rewriting its file at this size, Redis would take one of the cores for most of the next timing.
        wait_for(lambda: not system.store.info("persistence")["aof_rewrite_in_progress"], "Redis's rewrite")
        rate, cost = backlog_rate(bench, system, data, f"blend through Kafka, {data.name}")
        yield cost
        yield Figure(cost.name, "lists/s", rate, small, usual_lists, at_least=0.5)
        in_use = {f"the {role} worker": resident_bytes(worker) for role, worker in system.workers.items()}
        for name, size in (in_use | {"Redis": system.store.info("memory")["used_memory"]}).items():
            yield Figure(f"all memory of {name}, {data.name}", "MB", Spread.once(size / 1e6))
        # The serve worker first, since a learn worker that has started recomputes every row.
        for role in ("serve", "learn"):
            worker, starts = system.workers[role], []
            for _ in range(bench.long_repeats):
                worker.stop()
                starts.append(seconds_for(worker.start))
            name = f"restarted {role} worker ready, {data.name}"
            yield Figure(name, "s", Spread.of(starts), at_most=_READY_SECONDS)
        system.verify_holds(len(data))
        verify(system.asker.ask(data.requests(1)[0]).items, "the restarted serve worker gave an empty list")

    for algorithm in ALGORITHMS:
        usual, rate = (
            in_process_rate(bench, taught(each), _requests(each, algorithm)) for each in (bench.data, data)
        )
        least = 1 / 2 if algorithm == "blend" else 1 / 3
        yield Figure(f"{algorithm} in process, {data.name}", "lists/s", rate, small, usual, at_least=least)


def _requests(data: Data, algorithm: str) -> list[dict[str, Any]]:
    if not ALGORITHMS[algorithm].from_seeds:
        return data.requests(_REQUESTS, algorithm=algorithm)
    seeds = data.draw(data.ratings.item_ids, _REQUESTS)
    return [{"algorithm": algorithm, "seed_items": [seed]} for seed in seeds]


def bytes_without_rows_and_log(system: System) -> dict[str, int]:
    """Rows and the log are deleted, and each worker is then started anew and measured as it says `ready`."""
    for worker in system.workers.values():
        worker.stop()
    keys = Keys.of(system.settings.namespace)
    if rows := list(system.store.scan_iter(f"{keys.prefix}row*", count=10_000)):
        system.store.delete(*rows)
    system.store.xtrim(keys.log, maxlen=0, approximate=False)
    sizes = {"Redis": system.redis_bytes()}
    for role in ("serve", "learn"):
        sizes[f"a {role} worker"] = resident_bytes(system.workers[role].start())
    return sizes
