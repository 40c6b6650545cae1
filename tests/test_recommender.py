import doctest
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from stream_app import InvalidMessage, Recommender, Settings, StreamAppError
from stream_app import recommender as module
from stream_app.contract.messages import Query
from stream_app.model import ledger
from tests.ranking.shop import ids, shop


def test_the_example_in_its_docstring():
    assert doctest.testmod(module) == (0, 5)


def test_overrides_keep_the_rest_of_a_section():
    settings = Recommender(
        Settings(urpa={"shrinkage": 7}), urpa={"damping": 0}, blend={"away": {"title": 0}}
    ).settings
    assert (settings.urpa.shrinkage, settings.urpa.damping) == (7, 0)
    assert settings.blend.away == Settings().blend.away.model_copy(update={"title": 0})


def test_a_bad_setting_is_named():
    with pytest.raises(StreamAppError, match=r"bad setting urpa\.dampening"):
        Recommender(urpa={"dampening": 1})


def test_bad_input_is_refused_and_changes_nothing():
    recommender = Recommender(scale="1..5")
    with pytest.raises(InvalidMessage, match=r"rating 0 is outside the scale 1\.\.5"):
        recommender.rate("ann", "dune", 0)
    with pytest.raises(InvalidMessage, match="exclued"):
        recommender.recommend("ann", exclued=["dune"])
    assert recommender.model.counts() == (0, 0, 0)


def test_an_integer_id_is_its_text():
    recommender = Recommender()
    recommender.rate(7, 1, 5)
    assert (ids(recommender.recommend("7")), ids(recommender.recommend("007"))) == ([], ["1"])


def test_erasure_also_removes_what_is_dated_ahead_of_the_clock():
    recommender = Recommender()
    recommender.rate("ann", "dune", 5, timestamp=time.time() + 300)
    recommender.erase("ann")
    assert recommender.model.counts() == (0, 0, 0)


def test_an_inexact_list_reads_rows_as_they_stand():
    recommender, query = shop(), Query("user 0", "urpa")
    assert {item.source for item in recommender.rank(query, exact=False)} == {"popcs"}
    recommender.refresh_rows("urpa")
    assert recommender.rank(query, exact=False) == shop().rank(query)


def test_many_requests_at_once():
    recommender = shop()
    replies = recommender.recommend_many(["user 0", None, {"user_id": 7, "algorithm": "urpa", "n": 2}], n=3)
    assert replies == [
        recommender.recommend("user 0", n=3),
        recommender.recommend(n=3),
        recommender.recommend("7", algorithm="urpa", n=2),
    ]
    users = [f"user {number % 240}" for number in range(1200)]
    assert [reply.user_id for reply in recommender.recommend_many(iter(users))] == users
    assert recommender.recommend_many([]) == []
    with pytest.raises(InvalidMessage, match="not a sequence"):
        recommender.recommend_many("user 0")


@pytest.mark.parametrize("fields", [{"n": 1001}, {"n": 10**9}, {"n": 0}, {"offset": 991}, {"offset": -1}])
def test_a_list_past_the_limit_is_refused(fields):
    with pytest.raises(InvalidMessage, match="offset"):
        Recommender().rank(Query(**fields))


def test_ctrl_c_in_the_middle_of_learning_waits_until_the_model_is_whole(monkeypatch):
    recommender, count_effects = Recommender(), ledger.count_effects
    before = signal.getsignal(signal.SIGINT)

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        count_effects(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ledger, "count_effects", interrupted)
        recommender.rate("ann", "dune", 5)
    assert (recommender.model.counts(), ids(recommender.recommend())) == ((1, 1, 1), ["dune"])
    assert signal.getsignal(signal.SIGINT) is before


def test_a_hail_of_ctrl_c_leaves_the_model_exact():
    script = """
import signal
from functools import partial
from random import Random
from stream_app import Recommender
from tests.reference import *

random, recommender, interrupts = Random(0), Recommender(), 0
events = without_clashes(random_event(random) for _ in range(400))
batches = [changes_of(events[start : start + 4], recommender.settings.scale) for start in range(0, 400, 4)]
refresh_rows = recommender.refresh_rows
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
for changes in batches:
    query = random_query(random)
    for call in (partial(recommender.apply, changes), partial(recommender.rank, query), refresh_rows):
        try:
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 3e-4))
            call()
            signal.setitimer(signal.ITIMER_REAL, 0)
        except KeyboardInterrupt:
            interrupts += 1
    # A call may have been stopped before it began. If it was stopped halfway, this would not mend it.
    recommender.apply(changes)
reference = Reference(events, recommender.settings)
assert interrupts > 20 and recommender.model.counts() == reference.counts()
for query in (random_query(random) for _ in range(100)):
    assert_same_list(recommender.rank(query), reference, query)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_threads_get_their_own_lists():
    recommender, users = shop(), [f"user {number}" for number in range(240)] * 4
    alone, interval = list(map(recommender.recommend, users)), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(recommender.recommend, users)) == alone
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("role", ["learn", "serve"])
def test_after_warming_up_a_worker_compiles_nothing_more(role):
    script = f"""
from random import Random
from numba.core.dispatcher import Dispatcher
from stream_app.model import browsing
from stream_app.agents.warm_up import *
from stream_app.learning.examples import Choice, try_lists
from tests.reference import changes_of, random_event, random_query

settings, random = RankingSettings(), Random(0)
warm_up(settings, "{role}")
{"warm_up_rows()" * (role == "learn")}
Dispatcher.compile = None
model = Model(settings, keeps_rows={role == "serve"})
ranker = Ranker(model, settings)
learner = Learner(ranker.context)
for turn in range(300):
    model.apply(changes_of([random_event(random)], settings.scale), turn)
    if model.keeps_rows:
        model.weights = replace(learner.weights(turn), in_use=["never", "allow"][: turn % 3])
        outcomes = ranker.rank_many([random_query(random) for _ in range(1 + turn % 2)])
        assert all(isinstance(each, list) for each in outcomes), outcomes
        choice = Choice(random_query(random).user or "", "".join(model.state.items.ids[:1]), 0)
        try_lists(ranker.context, choice, "never")
        model.put_rows("urpa", Rows([turn], [bytes(16)]))
        browsing.top_categories(model.state, 3)
    else:
        model.make_room_for([turn])
        model.stale.own(range(turn % SHARDS))
        model.compute_rows(random.choice(MEASURES), 3)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_settings_load_no_numba():
    imports = "import sys, stream_app.ranking.settings, stream_app.model.similarity"
    subprocess.run(
        [sys.executable, "-c", f"{imports}; assert not {{'numba', 'numpy'}} & set(sys.modules)"], check=True
    )
