"""`Recommender.recommend_many`, with no server."""

import time
from collections.abc import Sequence
from functools import cache
from itertools import chain, cycle, islice
from typing import Any

from benchmarks.speed.bench import Bench
from benchmarks.speed.data import PUBLIC, Data, public
from benchmarks.speed.figures import Figure, Findings, Skipped, Spread, verify
from stream_app import Recommender
from stream_app.contract.building import ChangeBuilder
from stream_app.contract.dating import now

_USERS = 5_000
_EVENTS_AT_ONCE = 100_000


def lists(bench: Bench) -> Findings:
    for name in PUBLIC:
        title = f"blend in process, {name}"
        if not (data := public(bench.public_folder, name)):
            yield Skipped(title, f"it is not in {bench.public_folder}")
            continue
        recommender, users = taught(data), data.draw(data.user_ids, _USERS)
        yield Figure(f"{title}, in batches", "lists/s", in_process_rate(bench, recommender, users))
        yield Figure(
            f"{title}, one to a call", "lists/s", in_process_rate(bench, recommender, users, at_once=1)
        )


@cache
def taught(data: Data) -> Recommender:
    """With all of the data, and every row current."""
    recommender = Recommender(scale=data.scale)
    events = chain(data.items, data.rating_events())
    while some := list(islice(events, _EVENTS_AT_ONCE)):
        built, sent = ChangeBuilder(recommender.settings.scale), now()
        for event in some:
            built.add(event, sent)
        recommender.apply(built.changes)
    recommender.refresh_rows()
    verify(recommender.model.counts()[2] == len(data), "the Recommender does not hold every rating")
    return recommender


def in_process_rate(
    bench: Bench, recommender: Recommender, requests: Sequence[Any], at_once: int = 100, **fields: Any
) -> Spread:
    """Lists a second of CPU time, with so many requests to a call."""
    endless = cycle(requests)

    def rate(seconds: float) -> float:
        made, started = 0, time.process_time()
        while (spent := time.process_time() - started) < seconds:
            made += len(recommender.recommend_many(islice(endless, at_once), **fields))
        return made / spent

    # A heavy user may have rated all that a filter lets through, so a few lists may be empty.
    sizes = [len(reply.items) for reply in recommender.recommend_many(islice(endless, 50), **fields)]
    verify(sizes.count(0) < 5, "the lists were empty")
    rate(0.2)
    return Spread.of(rate(bench.duration(0.25, 1)) for _ in range(bench.repeats))
