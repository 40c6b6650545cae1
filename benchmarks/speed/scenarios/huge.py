"""100 million interactions of 5 million users with a million items. Workers take turns, to fit in memory."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.speed.bench import Bench
from benchmarks.speed.figures import Cost, Figure, Findings, Skipped, Spread, verify
from benchmarks.speed.load import Sender
from benchmarks.speed.processes import paused, resident_bytes, seconds_for, wait_for
from benchmarks.speed.system import System
from benchmarks.speed.traffic import Traffic
from stream_app.recovery.bookmark import Bookmark
from stream_app.store.layout import Keys

_READY_SECONDS = 90
_REQUESTS = 10_000
_REPORTS = 10
# The sender stays this near the learn worker, so that it can stop soon when time or memory runs out.
_MOST_AHEAD = 300_000
# Rows are still to come, and a serve worker takes more than the learn worker whose place it takes.
_LEAST_FREE_BYTES = 2_000_000_000
# At the rate of a bulk load, the default would keep gigabytes of log.
_LOG_SECONDS = 60
_LONGEST_STALL = 120


def huge(bench: Bench) -> Findings:
    """`--seconds` bounds the ingest and the rows together. What is held by then is measured."""
    small, traffic = Traffic(bench.ratings), Traffic(bench.interactions)
    with _learner_alone(bench, small) as system:
        *_, usual = _ingest(system, small, float("inf"))
    assert isinstance(usual, Cost)
    yield usual
    with _learner_alone(bench, traffic) as system:
        deadline = time.monotonic() + (bench.seconds or float("inf"))
        for cost in _ingest(system, traffic, deadline):
            yield cost
        assert isinstance(cost, Cost)
        yield Figure(cost.name, "interactions/s", _rate(cost), usual.name, _rate(usual), at_least=0.5)
        yield from _sizes(system, "learn", "after the ingest")
        yield from _rows(system, deadline)
        yield from _sizes(system, "learn", "with rows")
        system.workers.pop("learn").stop()

        yield from _start(system, "serve")
        system.asker.skip_replies()
        for name in ("first", "next"):
            seconds = system.asker.backlog_seconds(traffic.requests(_REQUESTS), paused(system.responders))
            yield _once(f"the {name} {_REQUESTS:,} blend lists through Kafka", "lists/s", _REQUESTS / seconds)
        yield from _sizes(system, "serve", "after lists")
        system.workers.pop("serve").stop()

        # The old worker's counts must not pass for the new one's.
        system.store.delete(Keys.of(system.settings.namespace).progress)
        yield from _start(system, "learn")
        _verify_counts(system, traffic)


@contextmanager
def _learner_alone(bench: Bench, traffic: Traffic) -> Iterator[System]:
    """With the catalogue."""
    bench.unload()
    system = System(bench.kafka, bench.sized(0), is_empty=True, log_retention=_LOG_SECONDS)
    # To rewrite its file Redis forks, and under this load it would need its memory twice.
    system.redis.config["auto-aof-rewrite-percentage"] = 0
    with system:
        system.workers.pop("serve").stop()
        sender = Sender(system.kafka.address, system.topics.items, bulk=True)
        for records in traffic.items():
            sender.publish(records)
        wait_for(lambda: system.status().items == traffic.item_count, "the catalogue", 600)
        yield system


def _ingest(system: System, traffic: Traffic, deadline: float) -> Findings:
    """Until the learn worker's model holds it all. The last finding is its cost."""
    sender = Sender(system.kafka.address, system.topics.interactions, bulk=True)
    reported, reported_at = 0, time.monotonic()
    with system.metered("", 0) as cost:
        for records in traffic.interactions():
            sender.send(records)
            _wait_until_stored(system, traffic.sent - _MOST_AHEAD)
            free, now = psutil.virtual_memory().available, time.monotonic()
            if (stored := _stored(system)) - reported >= traffic.count / _REPORTS:
                name = f"stored {stored:,}, with {free / 1e9:.1f} GB free"
                yield _once(name, "interactions/s", (stored - reported) / (now - reported_at))
                reported, reported_at = stored, now
            if traffic.sent < traffic.count and (now > deadline or free < _LEAST_FREE_BYTES):
                yield Skipped("further interactions", f"{'time' if now > deadline else 'memory'} ran out")
                break
        sender.flush()
        _wait_until_stored(system, traffic.sent)
        _verify_counts(system, traffic)
    cost.name, cost.count = f"ingest {traffic.sent:,} interactions", traffic.sent
    yield cost


def _stored(system: System) -> int:
    bookmarks = system.store.hgetall(Keys.of(system.settings.namespace).bookmarks)
    topic = f"{system.topics.interactions}:".encode()
    return sum(Bookmark.parse(text.decode()).offset for name, text in bookmarks.items() if topic in name)


def _wait_until_stored(system: System, count: int) -> None:
    deadline = time.monotonic() + _LONGEST_STALL
    while _stored(system) < count:
        system.workers["learn"].check_running()
        verify(time.monotonic() < deadline, "the learn worker stalled")
        time.sleep(0.05)


def _verify_counts(system: System, traffic: Traffic) -> None:
    expected = traffic.user_count, traffic.item_count, traffic.kept(system.settings.max_history), 0

    def is_right() -> bool:
        status = system.status()
        return (status.users, status.items, status.interactions, status.dead_letters) == expected

    wait_for(is_right, f"users, items, interactions and dead letters to be {expected}", _LONGEST_STALL)


def _rows(system: System, deadline: float) -> Findings:
    started = time.monotonic()
    while (stale := system.status().stale_rows) and time.monotonic() < deadline:
        system.workers["learn"].check_running()
        time.sleep(1)
    if stale:
        yield Skipped(f"{stale:,} stale rows", "time ran out")
    else:
        yield _once("rows current after the ingest", "s", time.monotonic() - started)
    yield _once("stored", "rows", system.store.hlen(Keys.of(system.settings.namespace).rows("together")))


def _start(system: System, role: str) -> Findings:
    seconds = seconds_for(lambda: system.add_worker(role).wait_until_ready())
    yield Figure(f"restarted {role} worker ready", "s", Spread.once(seconds), at_most=_READY_SECONDS)
    yield from _sizes(system, role, "when ready")


def _sizes(system: System, role: str, when: str) -> Findings:
    worker = system.workers[role]
    peak_kb = Path(f"/proc/{worker.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    sizes = {
        f"memory of the {role} worker": resident_bytes(worker),
        "its peak": 1024 * int(peak_kb),
        "memory of Redis": resident_bytes(system.redis),
        "Redis's files, never rewritten": _bytes_in(system.redis.data),
        "Kafka's files": _bytes_in(system.kafka.directory / "kafka"),
    }
    for name, size in sizes.items():
        yield _once(f"{when}: {name}", "MB", size / 1e6)


def _bytes_in(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # Kafka deletes old topics in its own time.
            total += 512 * path.stat().st_blocks
    return total


def _rate(cost: Cost) -> Spread:
    return Spread.once(cost.count / cost.seconds)


def _once(name: str, unit: str, value: float) -> Figure:
    return Figure(name, unit, Spread.once(value))
