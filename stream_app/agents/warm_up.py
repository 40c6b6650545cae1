"""Compiles the loops that a worker needs, or loads them from the cache, before the first event."""

import gc
from math import nan
from typing import Literal

from msgspec.structs import replace

from stream_app.algorithms import ALGORITHMS
from stream_app.contract.changes import RATING, UNWANTED, Changes, Fact, Interaction, Opinions
from stream_app.contract.kinds import VIEW
from stream_app.contract.messages import Query
from stream_app.learning.learner import Learner
from stream_app.model.model import Model
from stream_app.model.similarity import MEASURES, SHARDS, Rows
from stream_app.ranking.ranker import Ranker, registry_of
from stream_app.ranking.settings import PopCsSettings, RankingSettings


def warm_up(settings: RankingSettings, role: Literal["learn", "serve"]) -> None:
    """A serve worker also learns here whether its plug-ins load. They are not called on the made-up data."""
    if role == "serve":
        registry_of(settings)
    # Compiling makes millions of objects that stay, and would spend a tenth of its time looking through them.
    gc.disable()
    try:
        model = _small_model(RankingSettings(max_history=1), role)
        if role == "serve":
            _make_every_list(model, RankingSettings())
    finally:
        gc.enable()


def warm_up_rows() -> None:
    """Apart from the rest, so that a learn worker can store events meanwhile."""
    model = _small_model(RankingSettings(), "learn")
    for measure in MEASURES:
        model.compute_rows(measure, 1)


def _small_model(settings: RankingSettings, role: Literal["learn", "serve"]) -> Model:
    model = Model(settings, keeps_rows=role == "serve")
    if role == "learn":
        model.stale.own(range(SHARDS))
    facts = [Fact(item, "categories", 0, [("all",)]) for item in "ab"] + [
        Fact("a", "title", 0, "A"),
        Fact("c", "attributes.price", 0, 1),
    ]
    views = {"user": [Interaction(time, 0, 0, VIEW, "b") for time in range(2)]}
    opinions = Opinions(["user"] * 2, ["a", "c"], [0, 0], [RATING, UNWANTED], [settings.scale.high, nan])
    model.apply(Changes(opinions, facts, interactions=views))
    return model


def _make_every_list(model: Model, settings: RankingSettings) -> None:
    for measure in MEASURES:
        model.put_rows(measure, Rows([0], [b""]))
    ranker = Ranker(model, settings)
    model.weights = replace(Learner(ranker.context).weights(1), in_use=["allow"])
    ranker.rank(Query(user_id="user", repeats="allow", explain=True))
    for algorithm in ALGORITHMS:
        ranker.rank(Query(user_id="user", algorithm=algorithm, seed_items=["a"], explain=True))
    ranker.rank(Query(user_id="user", explore=0.5, max_per={"categories": 1}, filter={"price": {"lt": 2}}))
    # PopCs searches in another way when it wants few of many items.
    model.make_room_for(range(100))
    few = RankingSettings(popcs=PopCsSettings(neighbours=1))
    Ranker(model, few).rank(Query(user_id="user", algorithm="popcs", n=1))
