"""Plug-ins, in process. The examples are the manual's own text."""

import re
import sys
from pathlib import Path

import pytest

from stream_app import InvalidMessage, Recommender, RequestFailed, Settings, StreamAppError
from stream_app.contract.messages import Query
from stream_app.evaluation.protocols import evaluate
from stream_app.evaluation.tuning import tune
from stream_app.local.worker import environment_of
from stream_app.ranking.ranker import Ranker
from stream_app.schemas import schemas
from tests.compiled import large
from tests.evaluation.generated import at_random
from tests.ranking.shop import ids

MANUAL = (Path(__file__).parents[2] / "docs/plugins.md").read_text()
SIGNAL_AND_LAST_STEP, ALGORITHM = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
HEAD = "import numpy as np\nfrom stream_app import plugins\n"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Writes the module `shop.ranking`, and returns the setting that names it."""
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "shop").mkdir()

    def write(text):
        (tmp_path / "shop/ranking.py").write_text(text)
        return ["shop.ranking"]

    yield write
    for name in ("shop", "shop.ranking"):
        sys.modules.pop(name, None)


def bookshop(**settings):
    """By popularity: dune, messiah, emma, ubik."""
    recommender = Recommender(**settings)
    titles = {"dune": "Dune", "messiah": "Dune Messiah", "emma": "Emma", "ubik": "Ubik"}
    for place, (item, title) in enumerate(titles.items()):
        recommender.describe_item(item, title)
        recommender.rate(f"reader {place}", item, 5 - place / 2)
    return recommender


def test_the_manuals_signal_and_last_step(install):
    assert len(SIGNAL_AND_LAST_STEP.splitlines()) < 30
    plugins = install(SIGNAL_AND_LAST_STEP)
    assert ids(bookshop(plugins=plugins).recommend()) == ["ubik", "dune", "emma", "messiah"]
    without_signal = bookshop(plugins=plugins, blend={"away": {"on_offer": 0}})
    assert ids(without_signal.recommend()) == ["dune", "emma", "ubik", "messiah"]
    assert ids(bookshop().recommend()) == ["dune", "messiah", "emma", "ubik"]


def test_the_manuals_algorithm_gets_filters_pages_and_a_place_in_the_schema(install):
    plugins = install(ALGORITHM)
    recommender = bookshop(plugins=plugins)
    reply = recommender.recommend("reader 0", algorithm="staff-picks", explain=True)
    assert [(item.title, item.source, item.because) for item in reply.items] == [
        ("Ubik", "staff-picks", []),
        ("Emma", "staff-picks", []),
    ]
    assert ids(recommender.recommend(algorithm="staff-picks", exclude=["ubik"], offset=1)) == ["emma"]
    assert (
        "staff-picks"
        in schemas(plugins)["recommend-requests"]["$defs"]["Request"]["properties"]["algorithm"]["enum"]
    )
    with pytest.raises(InvalidMessage, match="not one of"):
        bookshop().recommend(algorithm="staff-picks")


def test_a_source_brings_an_item_onto_the_shortlist(install):
    plugins = install(f"""{HEAD}
@plugins.signal(weight=100)
def is_featured(batch, pairs):
    return [item_id == "rare" for item_id in batch.item_ids(pairs)]

@plugins.source()
def featured(batch, depth):
    return batch.pairs_of([["rare", "unheard of"] * (query.user_id == "ann") for query in batch.queries])
""")
    recommender = Recommender(plugins=plugins)
    recommender.describe_item("rare", "Rare")
    for number in range(30):
        recommender.rate(number, number, 5)
    ann, bo = map(ids, recommender.recommend_many(["ann", "bo"]))
    assert ann[0] == "rare" and "rare" not in bo


# For each fault: the kind of plug-in, what it gives for bo, and what it gives for anyone else.
FAULTS = {
    "a signal raises": ("signal", "1 / 0", "0 * other.items"),
    "a signal is too short": ("signal", "other.items[1:]", "0 * other.items"),
    "a signal is NaN": ("signal", "np.nan * other.items", "0 * other.items"),
    "a source raises": ("source", "1 / 0", "asked.pairs_of([[]] * len(asked))"),
    "a last step exits": ("last_step", "__import__('sys').exit()", "other"),
    "a last step gives no list": ("last_step", "None", "other"),
}
FAULTY = """
@plugins.{0}()
def faulty(asked, other):
    is_for_bo = any(query.user_id == "bo" for query in getattr(asked, "queries", [asked]))
    return {1} if is_for_bo else {2}
"""


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_plug_in_fails_its_own_request_alone(install, fault):
    recommender = bookshop(plugins=install(HEAD + FAULTY.format(*FAULTS[fault])))
    queries = [Query(user_id=user) for user in ("ann", "reader 1", "bo", "cy", "reader 0")]
    outcomes = recommender.ranker.rank_many([*queries, Query(algorithm="nonsense")])
    assert isinstance(outcomes.pop(), InvalidMessage)
    assert outcomes.pop(2).code == "ranking_failed"
    expected = bookshop().rank_many(queries[:2] + queries[3:])
    assert [[item.item_id for item in each] for each in outcomes] == [
        [item.item_id for item in each] for each in expected
    ]
    with pytest.raises(RequestFailed) as failure:
        recommender.recommend("bo")
    assert failure.value.__cause__


@pytest.mark.parametrize(
    ("text", "settings", "cause"),
    [
        ("import nonsense", {}, "cannot import the plug-in shop.ranking: ModuleNotFoundError"),
        ("", {}, "registers nothing"),
        (f"{HEAD}@plugins.signal()\ndef lately(batch, pairs): ...", {}, "lately, which is taken"),
        (SIGNAL_AND_LAST_STEP, {"blend": {"active": {"on_ofer": 1}}}, "blend.active.on_ofer"),
    ],
    ids=["import", "empty", "name", "weight"],
)
def test_a_plug_in_that_cannot_work_stops_the_start(install, text, settings, cause):
    with pytest.raises(StreamAppError, match=cause):
        Recommender(plugins=install(text), **settings)


def test_without_plug_ins_an_unknown_weight_is_a_bad_setting():
    with pytest.raises(StreamAppError, match=r"bad setting blend\.away\.latley"):
        Settings().changed(blend={"away": {"latley": 1}})


def test_the_setting_comes_from_a_file_or_the_environment_and_reaches_a_child(tmp_path, monkeypatch):
    config = tmp_path / "settings.toml"
    config.write_text('plugins = ["shop.ranking", "shop.rules"]\n[blend.away]\non_offer = 3')
    from_file = Settings.load(config)
    assert (from_file.plugins, from_file.blend.away.on_offer) == (("shop.ranking", "shop.rules"), 3)
    for name, value in environment_of(from_file).items():
        monkeypatch.setenv(name, value)
    assert Settings.load() == from_file
    monkeypatch.setenv("STREAM_APP_PLUGINS", "one.two, three")
    assert Settings.load(config).plugins == ("one.two", "three")


def test_a_worker_does_not_offer_the_algorithm_whose_rows_it_lacks():
    recommender = Recommender()
    with pytest.raises(InvalidMessage, match="not one of"):
        Ranker(recommender.model, recommender.settings).rank(Query(algorithm="urpa-paper"))


@large
def test_tune_and_evaluate_take_plug_ins_in(install):
    settings, data = Settings(plugins=install(SIGNAL_AND_LAST_STEP + ALGORITHM)), at_random(users=20)
    assert tune(data, settings=settings).fitted["away"]["on_offer"] == 2
    assert list(evaluate(data, settings=settings, algorithms=["staff-picks"]).algorithms) == ["staff-picks"]
