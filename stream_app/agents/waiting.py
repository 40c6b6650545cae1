"""Which requests are ranked next, when more wait than one slice holds.

New, small requests get every other slice, the newest first. Large and old ones share the rest, so neither a
backlog nor one caller's long lists hold up a page that someone is waiting for, and all are answered.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable
from itertools import cycle, islice
from typing import Generic, TypeVar

from msgspec import Struct

from stream_app.agents.freshness import Promise
from stream_app.contract.messages import Request

# Ranking holds up all else, so it stands back after this many requests, or places in their lists.
_MOST_REQUESTS, _MOST_PLACES = 250, 5_000
_MOST_PLACES_IF_SMALL = 100
_IDS_PER_PLACE = 10
_SECONDS_WHILE_NEW = 1.0
# Reading a request and delivering a reply each take several turns of the event loop. With one turn between
# slices, each of those would wait for a slice.
_TURNS_BETWEEN_SLICES = 10


class Waiting(Struct, gc=False):
    request: Request
    promise: Promise
    # When it was sent, by `time.monotonic`.
    since: float


Entry = TypeVar("Entry", bound=Waiting)


def places_of(request: Request) -> int:
    """Roughly what it costs to rank, in places of a list."""
    ids = len(request.candidates or ()) + len(request.exclude or ()) + len(request.seed_items or ())
    return (request.offset + request.n + ids // _IDS_PER_PLACE) * (1 + len(request.boost or ()))


class Line(Generic[Entry]):
    """`congestion` tells how many replies wait to be delivered. From 1, only new, small requests are given
    out, and from 2 none. Call `wake` when it falls.
    """

    def __init__(self, congestion: Callable[[], float] = lambda: 0) -> None:
        self._congestion = congestion
        # Each holds the small requests, and then the large.
        self._new = small, large = deque[Entry](), deque[Entry]()
        self._old = deque[Entry](), deque[Entry]()
        self._turns = cycle([small, large, small, self._old[0], small, self._old[1]])
        self._changed = asyncio.Event()

    def __len__(self) -> int:
        return sum(map(len, (*self._new, *self._old)))

    def add(self, entries: Iterable[Entry]) -> None:
        new_from = time.monotonic() - _SECONDS_WHILE_NEW
        for entry in entries:
            queues = self._new if entry.since >= new_from else self._old
            queues[places_of(entry.request) > _MOST_PLACES_IF_SMALL].append(entry)
        self.wake()

    def clear(self) -> None:
        for queue in (*self._new, *self._old):
            queue.clear()

    def wake(self) -> None:
        self._changed.set()

    async def next_slice(self) -> list[Entry]:
        for _ in range(_TURNS_BETWEEN_SLICES if self else 0):
            await asyncio.sleep(0)
        while not (taken := self._take()):
            self._changed.clear()
            await self._changed.wait()
        return taken

    def _take(self) -> list[Entry]:
        new_from, congestion = time.monotonic() - _SECONDS_WHILE_NEW, self._congestion()
        for new, old in zip(self._new, self._old, strict=True):
            while new and new[0].since < new_from:
                old.append(new.popleft())
        for queue in islice(self._turns, 6):
            if queue and congestion < (2 if queue is self._new[0] else 1):
                if any(queue is new for new in self._new):
                    return _slice_of(queue, queue.pop)[::-1]
                return _slice_of(queue, queue.popleft)
        return []


def _slice_of(queue: deque[Entry], take: Callable[[], Entry]) -> list[Entry]:
    taken, places = list[Entry](), 0
    while queue and len(taken) < _MOST_REQUESTS and places < _MOST_PLACES:
        taken.append(take())
        places += places_of(taken[-1].request)
    return taken
