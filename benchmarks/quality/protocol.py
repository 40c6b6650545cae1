"""What the product and its peers share: the questions, and how settings are searched."""

from collections.abc import Callable
from functools import cache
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


def search(grid: Grid, score: Callable[[Settings], float], passes: int = 1) -> Settings:
    """Vary one setting at a time, and keep its best value."""

    @cache
    def score_once(*values: Any) -> float:
        return score(dict(zip(grid, values, strict=True)))

    best = {name: values[0] for name, values in grid.items()}
    for name in [*grid] * passes:
        tried = [best, *(best | {name: value} for value in grid[name])]
        best = max(tried, key=lambda settings: score_once(*settings.values()))
    return best


def in_order_of_appearance(ids: np.ndarray) -> np.ndarray:
    numbers = alphabetical_numbers(ids)
    _, first_rows = np.unique(numbers, return_index=True)
    return np.argsort(np.argsort(first_rows))[numbers]
