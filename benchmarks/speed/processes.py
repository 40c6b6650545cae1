"""Pausing processes, and reading what they have used."""

import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

import psutil

from benchmarks.speed.figures import Cost, verify
from stream_app.local.process import Process

Value = TypeVar("Value")


@contextmanager
def paused(processes: Sequence[Process]) -> Iterator[None]:
    for process in processes:
        process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for process in processes:
            process.send_signal(signal.SIGCONT)


def wait_for(find: Callable[[], Value], what: str, timeout: float = 120) -> Value:
    deadline = time.monotonic() + timeout
    while not (found := find()):
        verify(time.monotonic() < deadline, f"waited {timeout:g} s for {what}")
        time.sleep(0.2)
    return found


def seconds_for(job: Callable[[], object]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def resident_bytes(process: Process) -> int:
    return psutil.Process(process.pid).memory_info().rss


@contextmanager
def metered(
    name: str, count: int, processes: Mapping[str, Process], aof_bytes: Callable[[], int] = lambda: 0
) -> Iterator[Cost]:
    """The cost is filled in when the block ends. The client is this process and the commands that it ran."""
    watched = {label: psutil.Process(process.pid) for label, process in processes.items()}
    watched["client"] = psutil.Process()

    def cpu_seconds() -> dict[str, float]:
        # User and system time, and the same of children that have ended, such as Redis's rewrites.
        return {label: sum(process.cpu_times()[:4]) for label, process in watched.items()}

    cost = Cost(name, count, 0, {}, 0)
    cpu_before, written_before, started = cpu_seconds(), aof_bytes(), time.perf_counter()
    yield cost
    cost.seconds = time.perf_counter() - started
    cost.cpu_seconds = {label: round(used - cpu_before[label], 2) for label, used in cpu_seconds().items()}
    cost.aof_bytes = aof_bytes() - written_before
