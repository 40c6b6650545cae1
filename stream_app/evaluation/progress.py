"""Telling a caller how far a long job has come."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

OnProgress = Callable[[int, int], None]
Step = TypeVar("Step")
_REPORTS = 200


def reporting(steps: Iterable[Step], total: int, on_progress: OnProgress | None) -> Iterator[Step]:
    """The steps, with `on_progress(done, total)` called now and then, and at the end."""
    interval = max(1, total // _REPORTS)
    for done, step in enumerate(steps):
        if on_progress and done % interval == 0:
            on_progress(done, total)
        yield step
    if on_progress:
        on_progress(total, total)
