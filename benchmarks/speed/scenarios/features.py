"""Each feature through each interface, on the usual data and on a tenth of it."""

import asyncio
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Any
from urllib.request import ProxyHandler, build_opener

from msgspec.json import encode

from benchmarks.speed.bench import Bench
from benchmarks.speed.data import Data
from benchmarks.speed.figures import Findings, Spread, verify
from benchmarks.speed.http_load import post_all
from benchmarks.speed.processes import paused, seconds_for
from benchmarks.speed.scenarios.paths import Timings, side_by_side
from benchmarks.speed.system import System
from stream_app import BlockingClient, Client

Message = dict[str, Any]

_MANY, _FEW, _AT_ONCE, _IN_AN_ARRAY = 2_000, 100, 50, 1_000
_FILTERED = {"filter": {"price": {"lte": 60}, "countries": "DE"}, "max_per": {"brand": 2}}
_EXPERIMENT = {
    "variants": {"novel": {"share": 0.3, "novelty": 0.5}, "brief": {"share": 0.3, "blend": {"recent": 10}}}
}


def features(bench: Bench) -> Findings:
    def timings(data: Data) -> Timings:
        with System(bench.kafka, data, scenarios={"shelf": _FILTERED}) as system:
            system.import_ratings()
            system.ingest("", system.topics.items, _attributes(data))
            system.settle()
            yield from _lists(system, "plain lists", {})
            yield from _lists(system, "filtered lists", _FILTERED)
            yield from _lists(system, "a scenario's lists", {"scenario": "shelf"})
            yield from _all_users(system)
            yield from _interactions(system, "interactions", {})
            yield from _merges(system)
            yield from _experiment(system)

    yield from side_by_side(timings, bench.data, bench.sized(0.1))


def _lists(system: System, name: str, fields: Message) -> Timings:
    def requests(many: int) -> list[Message]:
        return system.data.requests(many, **fields)

    def through_kafka() -> float:
        system.asker.skip_replies()
        return system.asker.backlog_seconds(requests(_MANY), paused(system.responders))

    through_kafka()  # Compiles what these fields need.
    yield _each(name, "Kafka", through_kafka(), _MANY)
    yield _each(name, "HTTP", _post(system, "/recommend", requests(_MANY), _AT_ONCE), _MANY)
    yield from _through_clients(system, name, requests, lambda client, each: client.recommend(**each))
    options = [
        word
        for field, value in fields.items()
        for word in (
            f"--{field.replace('_', '-')}",
            value if isinstance(value, str) else encode(value).decode(),
        )
    ]
    yield _command(system, name, "recommend", system.data.user_ids[0], *options)


def _all_users(system: System) -> Timings:
    for file, *options in (["all.jsonl"], ["all.csv", "--scenario", "shelf"], ["all.parquet", "-n", "50"]):
        started = time.perf_counter()
        written = system.command("recommend", "--all-users", "--out", system.directory / file, *options)
        seconds = time.perf_counter() - started
        verify(written["users"] == len(system.data.user_ids), f"--all-users wrote {written}")
        yield _each("every user's list", " ".join([file, *options]), seconds, written["users"])


def _interactions(system: System, name: str, fields: Message) -> Timings:
    def events(many: int) -> list[Message]:
        data = system.data
        pairs = zip(data.draw(data.user_ids, many), data.draw(data.ratings.item_ids, many), strict=True)
        return [{"user_id": user, "item_id": item, "kind": "click", **fields} for user, item in pairs]

    def interact(client: Any, each: Message) -> Any:
        return client.interact(each["user_id"], each["item_id"], each["kind"], **fields)

    yield from _events(system, name, "interactions", events, interact)
    options = [word for list_id in fields.values() for word in ("--list-id", list_id)]
    yield _command(system, name, "interact", "ann", "dune", *options)


def _merges(system: System) -> Timings:
    data, numbers = system.data, count()

    def events(many: int) -> list[Message]:
        """Each visitor has seen three items."""
        visitors = [f"cookie{next(numbers)}" for _ in range(many)]
        seen = zip(visitors * 3, data.draw(data.ratings.item_ids, 3 * many), strict=True)
        views = [{"user_id": visitor, "item_id": item, "kind": "view"} for visitor, item in seen]
        system.ingest("", system.topics.interactions, _records(views))
        pairs = zip(data.draw(data.user_ids, many), visitors, strict=True)
        return [{"user_id": user, "merge_from": visitor} for user, visitor in pairs]

    yield from _events(system, "merges", "users", events, lambda client, each: client.merge(*each.values()))
    yield _command(system, "merges", "merge", *events(1)[0].values())


def _experiment(system: System) -> Timings:
    system.workers["serve"].stop()
    system.settings = system.settings.changed(experiment=_EXPERIMENT)
    system.add_worker("serve").wait_until_ready()
    system.settle()
    yield from _lists(system, "an experiment's lists", {})
    with BlockingClient(system.settings) as client:
        list_id = client.recommend(system.data.user_ids[0]).list_id
        yield from _interactions(system, "conversions", {"list_id": list_id})
        yield _each("an experiment's results", "BlockingClient", seconds_for(client.experiment), 1)
    get = partial(build_opener(ProxyHandler({})).open, f"{system.workers['serve'].url}/experiment")
    yield _each("an experiment's results", "HTTP", seconds_for(lambda: get().read()), 1)
    yield _command(system, "an experiment's results", "experiment")


def _events(
    system: System, name: str, topic: str, events: Callable[[int], list[Message]], call: Callable[..., Any]
) -> Timings:
    """Through Kafka until they are in a fresh reply, and otherwise until they are acknowledged."""
    system.asker.skip_replies()
    cost = system.ingest("", getattr(system.topics, topic), _records(events(5 * _MANY)))
    yield _each(name, "Kafka", cost.seconds, cost.count)
    path = f"/events/{topic}"
    yield _each(name, "HTTP", _post(system, path, events(_MANY), _AT_ONCE), _MANY)
    arrays = [events(_IN_AN_ARRAY) for _ in range(5)]
    yield _each(name, "HTTP, in arrays", _post(system, path, arrays, 1), 5 * _IN_AN_ARRAY)
    yield from _through_clients(system, name, events, call)
    system.settle()


def _through_clients(
    system: System, name: str, messages: Callable[[int], list[Message]], call: Callable[..., Any]
) -> Timings:
    """The first call connects, and is not timed."""

    async def side_by_side_seconds(unsent: Iterator[Message]) -> float:
        async def work() -> None:
            for each in unsent:
                await call(client, each)

        async with Client(system.settings) as client:
            await call(client, next(unsent))
            started = time.perf_counter()
            await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
            return time.perf_counter() - started

    yield _each(name, "Client", asyncio.run(side_by_side_seconds(iter(messages(1 + _MANY)))), _MANY)
    first, *rest = messages(1 + _FEW)
    with BlockingClient(system.settings) as blocking:
        call(blocking, first)
        seconds = seconds_for(lambda: [call(blocking, each) for each in rest])
    yield _each(name, "BlockingClient, one at a time", seconds, _FEW)


def _post(system: System, path: str, messages: list[Any], at_once: int) -> float:
    return post_all(system.workers["serve"].url + path, messages, at_once)[0]


def _command(system: System, name: str, *arguments: object) -> tuple[str, str, Spread]:
    return f"{name}: the command", "s", Spread.once(seconds_for(partial(system.command, *arguments)))


def _each(name: str, way: str, seconds: float, many: int) -> tuple[str, str, Spread]:
    return f"{name}: {way}", "µs each", Spread.once(1e6 * seconds / many)


def _records(events: list[Message]) -> list[tuple[bytes, bytes]]:
    return [(str(event.get("user_id") or event["item_id"]).encode(), encode(event)) for event in events]


def _attributes(data: Data) -> list[tuple[bytes, bytes]]:
    countries = (["DE", "AT"], ["FR"], ["DE", "PL"])
    values = ({"price": n * 37 % 100, "brand": f"b{n % 199}", "countries": countries[n % 3]} for n in count())
    return _records([{"item_id": item.item_id, "attributes": next(values)} for item in data.items])
