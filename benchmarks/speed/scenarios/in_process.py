"""`Recommender.recommend`, with no server, one user to a call."""

import time
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain, cycle, islice
from typing import Any

from benchmarks.speed import peers
from benchmarks.speed.bench import Bench
from benchmarks.speed.data import PUBLIC, Data, public
from benchmarks.speed.figures import Figure, Findings, Skipped, Spread, verify
from stream_app import Recommender
from stream_app.changes import ChangeBuilder
from stream_app.dating import now

_USERS = 5_000
_CALLS_AT_ONCE = 20
_EVENTS_AT_ONCE = 100_000


def beside_implicit(bench: Bench) -> Findings:
    for name in PUBLIC:
        title = f"blend in process, {name}"
        if not (data := public(bench.public_folder, name)):
            yield Skipped(title, f"it is not in {bench.public_folder}")
            continue
        users = data.draw(data.user_ids, _USERS)
        ours = call_rate(bench, taught(data).recommend, users)
        if reason := peers.missing("implicit"):
            yield Skipped(f"{title}, beside implicit", reason)
            yield Figure(title, "lists/s", ours)
            continue
        with peers.implicit_models(data) as ways:
            for way, models in ways.items():
                rates = {model: call_rate(bench, recommend, users) for model, recommend in models.items()}
                fastest = max(rates, key=lambda model: rates[model].value)
                yield Figure(title, "lists/s", ours, f"implicit {fastest}, {way}", rates[fastest], at_least=2)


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


def call_rate(bench: Bench, call: Callable[[Any], Any], arguments: Sequence[Any]) -> Spread:
    """Calls a second of CPU time. `call` returns a reply or an array of items."""
    endless = cycle(arguments)

    def rate(seconds: float) -> float:
        calls, started = 0, time.process_time()
        while (spent := time.process_time() - started) < seconds:
            for argument in islice(endless, _CALLS_AT_ONCE):
                call(argument)
            calls += _CALLS_AT_ONCE
        return calls / spent

    # A heavy user may have rated all that a filter lets through, so a few lists may be empty.
    sizes = [len(getattr(listed, "items", listed)) for listed in map(call, islice(endless, 50))]
    verify(sizes.count(0) < 5, "the lists were empty")
    rate(0.2)
    return Spread.of(rate(bench.duration(0.25, 1)) for _ in range(bench.repeats))
