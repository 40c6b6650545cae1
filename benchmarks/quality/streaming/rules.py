"""Sequential rules (Ludewig and Jannach, 2018)."""

from typing import Any, ClassVar

import numpy as np

from benchmarks.quality.protocol import limit
from benchmarks.quality.streaming.events import Events
from benchmarks.quality.streaming.peer import HOUR
from benchmarks.quality.streaming.sessions import SESSION_GRID, SessionPeer, Sessions, decay
from stream_app.contract.messages import Repeats
from stream_app.model.compiling import compiled


class SequentialRules(SessionPeer):
    """The rule i → j gains 1 / d whenever j comes d places after i in a session, up to `steps` places.

    The paper reads the rules of the last item. The search may also choose another decay, let old evidence
    fade, and add the rules of the items before the last, weighted by `item_decay`.
    """

    grid: ClassVar = {
        "half_life_hours": [None, 0.05, 0.25, 1, 4, 24, 168, 720, 2880, 11520],
        "newest": [1, 2, 3, 5, 10, 20, 40, 80, 160],
        "steps": [10, 1, 2, 5, 20, 40, 80, 160],
        "step_decay": ["harmonic", "same", "linear", "root", "quadratic"],
        "item_decay": ["harmonic", "same", "linear", "root", "quadratic"],
        **SESSION_GRID,
    }

    def __init__(self, events: Events, repeats: Repeats, **settings: Any) -> None:
        super().__init__(events, repeats, **settings)
        self._step_weights = decay(settings["step_decay"], settings["steps"])
        self._item_weights = decay(settings["item_decay"], settings["newest"])
        self._half_life = float(limit(settings["half_life_hours"]) * HOUR)

    def add_scores(self, row: int, scores: np.ndarray) -> None:
        weights, now = (self._item_weights, self._step_weights), self.events.times[row]
        _add_rules(self.sessions, self.current_items(row), *weights, now, self._half_life, scores)


# Evidence that is older than this many half-lives is not worth reading.
_OLDEST = 30


@compiled
def _add_rules(
    sessions: Sessions,
    items: np.ndarray,
    item_weights: np.ndarray,
    step_weights: np.ndarray,
    now: int,
    half_life: float,
    scores: np.ndarray,
) -> None:
    for age, item in enumerate(items):
        places = sessions.places_by_item[sessions.item_starts[item] : sessions.item_ends[item]][::-1]
        freshness, count = np.empty(len(places)), 0
        for place in places:
            half_lives = (now - sessions.time_at[place]) / half_life
            if half_lives > _OLDEST:
                break
            freshness[count] = np.exp2(-half_lives)
            count += 1
        # As in the paper, a rule is a share of its first item's occurrences.
        total = freshness[:count].sum()
        for index, place in enumerate(places[:count]):
            weight = item_weights[age] * freshness[index] / total
            end = min(sessions.ends[sessions.session_at[place]], place + 1 + len(step_weights))
            for later in range(place + 1, end):
                vote = step_weights[later - place - 1] * sessions.vote_at[later]
                scores[sessions.item_at[later]] += weight * vote
