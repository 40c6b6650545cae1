"""The product's replay, put to a streaming peer, and the search for its best settings."""

import json
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.quality.protocol import Settings, search, search_questions, tested_questions
from benchmarks.quality.streaming import STREAMING_PEERS
from benchmarks.quality.streaming.counts import Trending
from benchmarks.quality.streaming.events import Events
from benchmarks.quality.streaming.peer import TREND_GRID, StreamingPeer
from stream_app.contract.messages import Repeats
from stream_app.evaluation.dataset import Dataset
from stream_app.evaluation.timeline import Timeline

REFINEMENTS = 1
# A search can end at a local best. By data set and peer, these are the settings of a search from other
# starts, where they did better on the same questions.
KNOWN_SETTINGS = json.loads(Path(__file__).with_name("known_settings.json").read_text())


class StreamingReplay:
    def __init__(self, data: Dataset, repeats: Repeats = "never", name: str = "") -> None:
        self._known = {STREAMING_PEERS[peer]: each for peer, each in KNOWN_SETTINGS.get(name, {}).items()}
        self._timeline, self._repeats = Timeline(data, repeats=repeats), repeats
        self._events = Events(data, self._timeline.ratings)

    def best_settings(self, peer_type: type[StreamingPeer]) -> Settings:
        """The best on the stretch just before the tested one."""
        score = partial(self._hit_rate, search_questions(self._timeline))
        # With a poor trend to fall back on, a search would shun the settings that leave lists short.
        trend_grid = {name: peer_type.grid[name] for name in TREND_GRID}
        trend = search(trend_grid, partial(score, Trending))
        starts = [trend | start for start in peer_type.starts]
        found = search(peer_type.grid, partial(score, peer_type), starts, REFINEMENTS)
        return max(found, self._known.get(peer_type, found), key=partial(score, peer_type))

    def hit_rate(self, peer_type: type[StreamingPeer], settings: Settings) -> float:
        return self._hit_rate(tested_questions(self._timeline), peer_type, settings)

    def _hit_rate(self, rows: np.ndarray, peer_type: type[StreamingPeer], settings: Settings) -> float:
        peer = peer_type(self._events, self._repeats, **settings)
        lists = np.array([peer.top(row) for row in rows.tolist()])
        return float((lists == self._events.items[rows, None]).any(axis=1).mean())
