"""What the product and its peers share: the questions, and how settings are searched."""

from collections.abc import Callable, Sequence
from functools import cache
from math import inf
from typing import Any

import numpy as np

from stream_app.evaluation.dataset import LEARNED_SHARE, alphabetical_numbers
from stream_app.evaluation.timeline import Timeline

LIST_LENGTH = 10
SEARCH_FROM = 0.7
MOST_SEARCH_QUESTIONS = 2_000
MOST_LOG_QUESTIONS = 10_000

Settings = dict[str, Any]
# The values to try for each setting. A search starts from the first of each.
Grid = dict[str, list[Any]]


def tested_questions(timeline: Timeline) -> np.ndarray:
    rows = timeline.questions()
    return rows if timeline.ratings.kinds is None else _evenly_spaced(rows, MOST_LOG_QUESTIONS)


def search_questions(timeline: Timeline) -> np.ndarray:
    return _evenly_spaced(timeline.questions(SEARCH_FROM, LEARNED_SHARE), MOST_SEARCH_QUESTIONS)


def _evenly_spaced(rows: np.ndarray, most: int) -> np.ndarray:
    count = min(len(rows), most)
    return rows[np.arange(count) * len(rows) // count]


def search(
    grid: Grid, score: Callable[[Settings], float], starts: Sequence[Settings] = ({},), refinements: int = 0
) -> Settings:
    """From the best of the `starts`, vary one setting at a time, and keep its best value.

    Each refinement does that again, but moves a number by only one step of its grid.
    """

    @cache
    def score_once(*values: Any) -> float:
        return score(dict(zip(grid, values, strict=True)))

    def best_of(tried: list[Settings]) -> Settings:
        return max(tried, key=lambda settings: score_once(*settings.values()))

    best = best_of([{name: start.get(name, values[0]) for name, values in grid.items()} for start in starts])
    for is_refinement in [False] + [True] * refinements:
        for name, values in grid.items():
            tried = _next_to(best[name], values) if is_refinement else values
            best = best_of([best, *(best | {name: value} for value in tried)])
    return best


def _next_to(value: Any, values: list[Any]) -> list[Any]:
    if isinstance(value, str):
        return values
    ordered = sorted(values, key=limit)
    place = ordered.index(value)
    return ordered[max(place - 1, 0) : place + 2]


def limit(setting: float | None) -> float:
    """None is no limit, since JSON has no infinity."""
    return inf if setting is None else setting


def in_order_of_appearance(ids: np.ndarray) -> np.ndarray:
    numbers = alphabetical_numbers(ids)
    _, first_rows = np.unique(numbers, return_index=True)
    return np.argsort(np.argsort(first_rows))[numbers]
