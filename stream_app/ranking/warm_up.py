"""Compiles the loops that a worker needs, or loads them from the cache, before the first event."""

from typing import Literal

from stream_app.changes import RATING, Changes, Fact, Opinions
from stream_app.messages import ALGORITHMS
from stream_app.model.browsing import top_categories
from stream_app.model.model import Model
from stream_app.model.similarity import MEASURES, SHARDS, Rows
from stream_app.query import Query
from stream_app.ranking.ranker import Ranker
from stream_app.ranking.settings import RankingSettings


def warm_up(settings: RankingSettings, role: Literal["learn", "serve"]) -> None:
    model = Model(settings, keeps_rows=role == "serve")
    facts = [Fact(item, "categories", 0, [("all",)]) for item in "ab"] + [Fact("a", "title", 0, "A")]
    model.apply(Changes(Opinions(["user"], ["a"], [0], [RATING], [settings.scale.high]), facts))
    if role == "learn":
        model.stale.own(range(SHARDS))
        for measure in MEASURES:
            model.compute_rows(measure, 1)
        return
    for measure in MEASURES:
        model.put_rows(measure, Rows([0], [b""]))
    top_categories(model, 1)
    ranker = Ranker(model, settings)
    for algorithm in ALGORITHMS:
        ranker.rank(Query("user", algorithm, 10, 0, ["a"], (), [("all",)], ["a"], ["b"], explain=True))
