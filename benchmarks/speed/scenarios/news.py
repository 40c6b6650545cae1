"""A news site whose articles are replaced daily: what `explore` shows, and what a month leaves behind."""

import time
from collections import defaultdict
from collections.abc import Iterable

from msgspec.json import decode, encode

from benchmarks.speed.bench import Bench
from benchmarks.speed.figures import Figure, Findings, Spread, verify
from benchmarks.speed.load import PATIENCE, Sender
from benchmarks.speed.news_site import DAY, NewsSite, run_on_true_hours
from benchmarks.speed.processes import resident_bytes
from benchmarks.speed.system import System
from stream_app.contract.messages import InteractionEvent, ItemEvent
from stream_app.settings import Settings

# By whether articles come at once, and whether impressions are sent. The last is meant to be enough.
_LISTS_AN_HOUR = {
    (False, True): (125, 250, 500),
    (False, False): (500, 1_000, 2_000),
    (True, True): (3_000, 6_000, 12_000),
    (True, False): (16_000, 32_000, 64_000),
}
_EARLY_DAY, _LAST_DAY = 5, 30
_STEPS_A_DAY = 8
# By whether impressions are sent: enough for `explore` to show every article that comes during the day.
_LISTS_A_DAY = {True: 24 * 250, False: 24 * 1_000}
_VISITOR_DAYS = 3


def first_hour(bench: Bench) -> Findings:
    """In process, since the weights count true hours."""
    days = _LAST_DAY if bench.full else 2
    for (at_once, impressions), rates in _LISTS_AN_HOUR.items():
        for rate in rates:
            site = NewsSite(at_once=at_once, impressions=impressions)
            articles, missed = run_on_true_hours(site, 24 * (days if rate == rates[-1] else 2), rate)
            verify(not site.shown_too_late, "an expired article was shown")
            name = f"not shown in the first hour, of {articles:,}: {site}, {rate:,} lists an hour"
            yield Figure(name, "articles", Spread.once(missed), at_most=0 if rate == rates[-1] else None)


def size(bench: Bench) -> Findings:
    """Real workers, with a day of a few seconds."""
    day = bench.duration(8, 12)
    for deletes, at_once, impressions in ((False, False, True), (True, True, False)):
        yield from _month(bench, NewsSite(2_000, at_once, deletes, impressions, day), _VISITOR_DAYS)
    if bench.full:
        for deletes, at_once, impressions in ((False, True, False), (True, False, True)):
            yield from _month(bench, NewsSite(2_000, at_once, deletes, impressions, day), _VISITOR_DAYS)
        yield from _month(bench, NewsSite(day=day), Settings().visitor_days)


def _month(bench: Bench, site: NewsSite, visitor_days: float) -> Findings:
    scale = site.day / DAY
    megabytes: dict[str, list[float]] = defaultdict(list)
    # In proportion the log would last a few milliseconds, and no worker could follow it.
    times = {"expired_days": Settings().expired_days * scale, "log_retention": site.day}
    with System(bench.kafka, bench.data, is_empty=True, visitor_days=visitor_days * scale, **times) as system:
        traffic, started = _Traffic(system, site), time.monotonic()
        for step in range(_LAST_DAY * _STEPS_A_DAY):
            traffic.step(step / _STEPS_A_DAY)
            time.sleep(max(0, started + (step + 1) * site.day / _STEPS_A_DAY - time.monotonic()))
            if step // _STEPS_A_DAY + 1 not in (_EARLY_DAY, _LAST_DAY):
                continue
            megabytes["Redis"].append(system.redis_bytes() / 1e6)
            megabytes["Redis's keys"].append(_bytes_in_keys(system) / 1e6)
            for role, worker in system.workers.items():
                megabytes[f"the {role} worker"].append(resident_bytes(worker) / 1e6)
        days_taken = (time.monotonic() - started) / site.day
        verify(not system.status().dead_letters, "events became dead letters")
    name = f"{'deleted' if site.deletes else 'expiring'}, {site}, visitor_days {visitor_days:g}"
    yield Figure(f"shown after their end: {name}", "articles", Spread.once(site.shown_too_late), at_most=0)
    # A month that runs late holds fewer days of events than it should. Then give a day more `--seconds`.
    yield Figure(f"the month's length: {name}", "days", Spread.once(days_taken), at_most=_LAST_DAY + 1)
    for part, sizes in megabytes.items():
        early, last = Spread.of(sizes[:_STEPS_A_DAY]), Spread.of(sizes[_STEPS_A_DAY:])
        bound = 1.5 if visitor_days < _EARLY_DAY else None
        yield Figure(
            f"{part} on day {_LAST_DAY}: {name}", "MB", last, f"day {_EARLY_DAY}", early, at_most=bound
        )


def _bytes_in_keys(system: System) -> int:
    """Without the buffers and the scripts' garbage, which come and go by megabytes."""
    asking = system.store.pipeline(transaction=False)
    for key in system.store.scan_iter(count=10_000):
        asking.memory_usage(key, samples=0)
    return sum(size or 0 for size in asking.execute())


class _Traffic:
    def __init__(self, system: System, site: NewsSite) -> None:
        self._asker, self._site = system.asker, site
        self._items = Sender(system.kafka.address, system.topics.items, bulk=True)
        self._interactions = Sender(system.kafka.address, system.topics.interactions, bulk=True)

    def step(self, days: float) -> None:
        site, asker = self._site, self._asker
        edits: Iterable[ItemEvent] = site.edit(days, time.time())
        self._items.publish([(str(event.item_id).encode(), encode(event)) for event in edits])
        # Only a fresh reply promises to know of a deletion.
        deadline = time.monotonic() + PATIENCE
        while not asker.ask({}).fresh:
            verify(time.monotonic() < deadline, "no reply was fresh")
        asked_at, events = time.time(), list[InteractionEvent]()
        readers = {
            asker.send(request): request["user_id"]
            for request in site.requests(_LISTS_A_DAY[site.impressions] // _STEPS_A_DAY)
        }
        while readers:
            reply = asker.receive(PATIENCE)
            verify(reply, "a request got no reply")
            assert reply
            articles = [decode(item)["item_id"] for item in reply.items]
            events += site.show(readers.pop(reply.request_id), articles, asked_at)
        self._interactions.publish([(str(event.user_id).encode(), encode(event)) for event in events])
