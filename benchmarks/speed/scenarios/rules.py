"""What filters and rules add to the time of a `blend` list, in process."""

import time
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from typing import Any

import numpy as np

from benchmarks.speed.bench import Bench
from benchmarks.speed.data import Data
from benchmarks.speed.figures import Figure, Findings, Spread, verify
from benchmarks.speed.scenarios.in_process import taught
from stream_app import Recommender
from stream_app.contract.dating import now
from stream_app.contract.messages import Event, ItemEvent, Query, RatingEvent, build
from stream_app.contract.query import query_of

Fields = Callable[[float], dict[str, Any]]

_BRANDS, _COUNTRIES = 200, ("DE", "AT", "CH", "FR", "IT", "ES", "NL", "PL")
_REQUESTS = 2_000
_EVENTS_A_CALL = {1: 1, 100: 10}
_MAX_PER = {"max_per": {"brand": 2}}


def _wide(price: float) -> dict[str, Any]:
    """About a third of the items pass."""
    return {"filter": {"price": {"lte": 60 * price}, "countries": "DE", "in_stock": True}, **_MAX_PER}


def _narrow(price: float) -> dict[str, Any]:
    """About one item in a hundred passes."""
    return {"filter": {"price": {"lte": 10 * price}, "countries": "PL", "in_stock": True}, **_MAX_PER}


_OTHERS: dict[str, dict[str, Any]] = {
    "max_per alone": _MAX_PER,
    "max_per that ends the list": {"max_per": {"in_stock": 2}},
    "boost": {"boost": [{"filter": {"brand": "brand 3"}, "by": 2}]},
    "explore": {"explore": 0.1},
    "fields": {"fields": ["price", "brand"]},
}


def filters(bench: Bench) -> Findings:
    for shop in _shops(bench):
        for width, fields in (("wide", _wide), ("narrow", _narrow)):
            shared, own = [plain | fields(1) for plain in shop.plain], shop.requests(fields)
            for at_once in _EVENTS_A_CALL:
                yield shop.compare(f"one {width} filter", shared, at_once, at_most=1.5)
                yield shop.compare(f"{width}, own prices", own, at_once, at_most=1.5)
                yield shop.compare(f"{width}, own prices, amid events", own, at_once, True, at_most=1.5)


def others(bench: Bench) -> Findings:
    for shop in _shops(bench):
        for name, fields in _OTHERS.items():
            requests = [plain | fields for plain in shop.plain]
            for at_once in _EVENTS_A_CALL:
                yield shop.compare(name, requests, at_once)
                if name == "explore":
                    yield shop.compare(f"{name}, amid events", requests, at_once, True)
        # Groups are the catalogue's, so the two sides cannot take turns.
        for at_once in _EVENTS_A_CALL:
            (without,) = shop.microseconds([shop.plain], at_once)
            shop.group(3)
            (grouped,) = shop.microseconds([shop.plain], at_once)
            shop.group(None)
            yield Figure(shop.title("groups of three", at_once), "µs", grouped, "plain", without)


def _shops(bench: Bench) -> Iterator["_Shop"]:
    return (_Shop(bench, data) for data in (bench.data, bench.sized(10)))


class _Shop:
    """The generated data, with attributes that are independent of popularity and of each other."""

    def __init__(self, bench: Bench, data: Data) -> None:
        self._data, self._random = data, np.random.default_rng(0)
        self._seconds, self._repeats = bench.duration(0.3, 1), bench.repeats
        # Not the cached one, which other scenarios expect to find as it was.
        self._recommender: Recommender = taught.__wrapped__(data)
        self._learn([ItemEvent(item.item_id, attributes=self._attributes()) for item in data.items])
        # The first live ratings after an old import each move every item's trend signals.
        self._learn(self._events(1_000))
        self.plain = data.requests(_REQUESTS)

    def requests(self, fields: Fields) -> list[dict[str, Any]]:
        """Each with a price bound of its own, near 1."""
        return [plain | fields(self._random.uniform(0.8, 1.2)) for plain in self.plain]

    def group(self, size: int | None) -> None:
        items = enumerate(self._data.items)
        self._learn([ItemEvent(item.item_id, group=size and number // size) for number, item in items])

    def title(self, name: str, at_once: int) -> str:
        return f"{name}, {len(self._data.items):,} items, {at_once} to a call"

    def compare(
        self,
        name: str,
        requests: list[Any],
        at_once: int,
        amid_events: bool = False,
        at_most: float | None = None,
    ) -> Figure:
        sizes = [len(reply.items) for reply in self._recommender.recommend_many(requests[:50])]
        verify(sizes.count(0) < 5, "the lists were empty")
        ruled, plain = self.microseconds([requests, self.plain[::-1]], at_once, amid_events)
        return Figure(self.title(name, at_once), "µs", ruled, "plain", plain, at_most=at_most)

    def microseconds(self, sides: list[list[Any]], at_once: int, amid_events: bool = False) -> list[Spread]:
        """Processor time for a list. Sides take turns, so that the machine's moods fall on all."""
        endless, repeats = list(map(cycle, sides)), []
        for _ in range(self._repeats):
            made, spent = 0, np.zeros(len(sides))
            while spent.sum() < self._seconds:
                spent += [self._call(requests, at_once, amid_events) for requests in endless]
                made += at_once
            repeats.append(1e6 * spent / made)
        return [Spread.of(side) for side in zip(*repeats, strict=True)]

    def _call(self, requests: Iterator[Any], at_once: int, amid_events: bool) -> float:
        """As in a serve worker: requests are checked, and rows lag. Learning the events is not timed."""
        if amid_events:
            self._learn(self._events(_EVENTS_A_CALL[at_once]))
        started = time.process_time()
        queries = [query_of(build(request, Query)) for request in islice(requests, at_once)]
        self._recommender.rank_many(queries, exact=False)
        return time.process_time() - started

    def _attributes(self) -> dict[str, Any]:
        random = self._random
        return {
            "price": self._price(),
            "brand": f"brand {int(_BRANDS * random.random() ** 2)}",
            "countries": [
                name for place, name in enumerate(_COUNTRIES) if random.random() < 0.6 - place / 14
            ],
            "in_stock": random.random() < 0.9,
        }

    def _price(self) -> float:
        return round(self._random.uniform(0, 100), 2)

    def _events(self, count: int) -> list[Event]:
        """So many ratings, and as many changes of price."""
        data = self._data
        users, items = data.draw(data.ratings.user_ids, count), data.draw(data.ratings.item_ids, count)
        ratings = [RatingEvent(user, item, 4) for user, item in zip(users, items, strict=True)]
        return [*ratings, *(ItemEvent(item, attributes={"price": self._price()}) for item in items)]

    def _learn(self, events: list[Any]) -> None:
        builder, sent = self._recommender.model.builder(), now()
        for event in events:
            builder.add(event, sent)
        self._recommender.apply(builder.changes)
