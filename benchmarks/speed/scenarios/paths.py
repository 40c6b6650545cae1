"""Every other path, on the usual data and on a tenth of it, so that one that is out of line stands out."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from msgspec.json import encode

from benchmarks.speed.bench import Bench
from benchmarks.speed.data import Data
from benchmarks.speed.figures import Figure, Findings, Spread, verify
from benchmarks.speed.generator import HEAVY_USERS
from benchmarks.speed.processes import seconds_for
from benchmarks.speed.scenarios.in_process import in_process_rate, taught
from benchmarks.speed.system import System, run_command
from stream_app import Client
from stream_app.algorithms import ALGORITHMS
from stream_app.contract.messages import MAX_DEPTH, MAX_ITEM_IDS
from stream_app.settings import Settings

# A name, a unit, and what was measured.
Timings = Iterator[tuple[str, str, Spread]]

_COMMAND_SECONDS = 0.5
_EVENTS = 20_000
_TASKS = 200
_MICROSECONDS = Spread.once(1e6)


def lists(bench: Bench) -> Findings:
    def timings(data: Data) -> Timings:
        for name, requests in _kinds_of_request(data):
            yield name, "µs", _MICROSECONDS / in_process_rate(bench, taught(data), requests)

    yield from side_by_side(timings, bench.data, bench.sized(0.1))


def commands(bench: Bench) -> Findings:
    system, (user_id,) = bench.loaded(), bench.data.draw(bench.data.user_ids, 1)
    for arguments, expected, bound in (
        (["--help"], "usage", _COMMAND_SECONDS),
        (["recommend", user_id], "blend", _COMMAND_SECONDS),
        (["status"], "ratings", None),
    ):
        run = partial(run_command, system.settings, *arguments)
        verify(expected in run().lower(), f"{arguments[0]} did not print {expected}")
        seconds = Spread.of(seconds_for(run) for _ in range(2 * bench.repeats))
        yield Figure(f"stream-app {arguments[0]}", "s", seconds, at_most=bound)


def client(bench: Bench) -> Findings:
    async def timings(system: System) -> list[tuple[str, str, Spread]]:
        data, found = system.data, []
        async with Client(system.settings) as connected:

            async def recommend(user_id: str, _: str) -> None:
                verify((await connected.recommend(user_id)).items, "a list was empty")

            async def rate(user_id: str, item_id: str) -> None:
                await connected.rate(user_id, item_id, 4)

            async def rate_and_recommend(user_id: str, item_id: str) -> None:
                await rate(user_id, item_id)
                await recommend(user_id, item_id)

            for call, tasks in ((recommend, 1), (recommend, _TASKS), (rate_and_recommend, 1), (rate, _TASKS)):
                rates = [await _awaited_rate(data, call, tasks) for _ in range(1 + bench.repeats)]
                name = f"Client: {call.__name__.replace('_', ' ')}, {tasks} at once"
                found.append((name, "calls/s", Spread.of(rates[1:])))
        return found

    yield from _on_both_systems(bench, lambda system: iter(asyncio.run(timings(system))))


def events(bench: Bench) -> Findings:
    costs = []

    def timings(system: System) -> Timings:
        data, topics = system.data, system.topics
        for name, topic, make in (
            ("live ratings", topics.ratings, data.live_events),
            (
                "marks",
                topics.feedback,
                partial(data.live_events, field="kind", values=("unwanted", "liked", "seen")),
            ),
            ("item updates", topics.items, partial(_item_updates, data)),
        ):
            rates = []
            for _ in range(bench.long_repeats):
                cost = system.ingest(f"{name}, {data.name}", topic, make(_EVENTS))
                rates.append(cost.count / cost.seconds)
                system.settle()
            costs.append(cost)
            yield f"{name}, until fresh", "events/s", Spread.of(rates)

        until_fresh, until_current = [], []
        for user_id in sorted(data.user_ids, key=lambda user_id: int(user_id[1:]))[:HEAVY_USERS]:
            before = system.settle().users
            cost = system.ingest("", topics.users, [(b"", encode({"user_id": user_id, "erase": True}))])
            until_fresh.append(cost.seconds)
            until_current.append(cost.seconds + seconds_for(system.settle))
            verify(system.status().users == before - 1, "an erased user is still counted")
        yield "erasing a heavy user, until fresh", "s", Spread.of(until_fresh)
        yield "erasing a heavy user, until rows are current", "s", Spread.of(until_current)

    yield from _on_both_systems(bench, timings)
    yield from costs
    bench.unload()  # It has lost its heavy users.


def backup(bench: Bench) -> Findings:
    def timings(system: System) -> Timings:
        folder, held = system.directory / "export", system.settle().ratings
        yield (
            "export",
            "ratings/s",
            Spread.once(held / seconds_for(partial(system.command, "export", folder))),
        )
        with System(bench.kafka, system.data) as empty:
            seconds = seconds_for(partial(empty.command, "restore", folder))
            empty.verify_holds(held)
        yield "restore", "ratings/s", Spread.once(held / seconds)

    yield from _on_both_systems(bench, timings)


def evaluation(bench: Bench) -> Findings:
    """On a tenth and a fiftieth of the usual data, since a replay asks for a list at every rating."""

    def timings(data: Data) -> Timings:
        def run(command: str, *options: str) -> None:
            files = (data.ratings_file, "--items", data.items_file, "--scale", data.scale)
            printed = run_command(Settings(), command, *files, *options)
            verify(
                printed and (command == "tune" or json.loads(printed)["algorithms"]),
                f"{command} gave nothing",
            )

        for protocol in ("replay", "holdout", "feedback"):
            seconds = seconds_for(partial(run, "evaluate", "--protocol", protocol, "--json"))
            yield f"evaluate --protocol {protocol}", "s", Spread.once(seconds)
        yield "tune", "s", Spread.once(seconds_for(partial(run, "tune")))

    list(timings(bench.sized(0)))  # Compiles the loops, on the fewest ratings that are generated.
    yield from side_by_side(timings, bench.sized(0.1), bench.sized(0.02))


def side_by_side(timings: Callable[[Data], Timings], large: Data, small: Data) -> Findings:
    on_small = list(timings(small))
    for (name, unit, measured), (_, _, baseline) in zip(timings(large), on_small, strict=True):
        yield Figure(f"{name}, {large.name}", unit, measured, small.name, baseline)


def _on_both_systems(bench: Bench, timings: Callable[[System], Timings]) -> Findings:
    @contextmanager
    def holding(data: Data) -> Iterator[System]:
        if data is bench.data:
            yield bench.loaded()
        else:
            with System(bench.kafka, data) as system:
                system.import_ratings()
                yield system

    def timings_on(data: Data) -> Timings:
        with holding(data) as system:
            yield from timings(system)

    yield from side_by_side(timings_on, bench.data, bench.sized(0.1))


def _kinds_of_request(data: Data) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    count, item_ids = 500, [item.item_id for item in data.items]
    seeds = [{"seed_items": data.draw(data.ratings.item_ids, 3)} for _ in range(count)]
    for algorithm in ALGORITHMS:
        requests = seeds if ALGORITHMS[algorithm].from_seeds else data.requests(count)
        yield algorithm, [request | {"algorithm": algorithm} for request in requests]
    yield "blend for a visitor", [{}]
    yield "blend for seed items", seeds
    many = (item_ids * (1 + MAX_ITEM_IDS // len(item_ids)))[:MAX_ITEM_IDS]
    heavy_user = min(data.user_ids, key=lambda user_id: int(user_id[1:]))
    for algorithm in ("blend", "popcs", "urpa"):
        for name, fields in {
            "a narrow filter": {"categories": ["Brand > Brand 1"]},
            "10,000 candidates": {"candidates": many},
            "half of the items excluded": {"exclude": item_ids[::2][:MAX_ITEM_IDS]},
            "explain": {"explain": True},
            "n = 1,000": {"n": MAX_DEPTH},
            "a heavy user": {"user_id": heavy_user},
        }.items():
            yield f"{algorithm} with {name}", data.requests(count, algorithm=algorithm, **fields)


def _item_updates(data: Data, count: int) -> list[tuple[bytes, bytes]]:
    """Each gives an item the title and the categories of another."""
    return [
        (
            str(item.item_id).encode(),
            encode({"item_id": item.item_id, "title": like.title, "categories": like.categories}),
        )
        for item, like in zip(data.draw(data.items, count), data.draw(data.items, count), strict=True)
    ]


async def _awaited_rate(data: Data, call: Callable[[str, str], Awaitable[None]], tasks: int) -> float:
    count = 200 if tasks == 1 else 25 * tasks
    pairs = zip(data.draw(data.user_ids, count), data.draw(data.ratings.item_ids, count), strict=True)

    async def work() -> None:
        for pair in pairs:
            await call(*pair)

    started = time.perf_counter()
    await asyncio.gather(*(work() for _ in range(tasks)))
    return count / (time.perf_counter() - started)
