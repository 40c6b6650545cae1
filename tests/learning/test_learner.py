"""The blend learns in `Recommender`, and uses what it learned only while that is better."""

import msgspec
import pytest

from stream_app import Recommender, StreamAppError
from stream_app.contract.messages import InteractionEvent, Query
from stream_app.contract.scale import Scale
from stream_app.ranking.overrides import with_overrides
from stream_app.ranking.ranker import Ranker
from tests.learning.streams import ITEMS, START, headline, own_shelf, replayed, site, views
from tests.ranking.shop import ids
from tests.reference import changes_of

FIXED = {"learning": {"enabled": False}}
EARLIER = views(headline, 0, 900)


@pytest.fixture(scope="module")
def learned():
    return replayed(site(), EARLIER).weights


@pytest.fixture
def weights_file(learned, tmp_path):
    (path := tmp_path / "weights.json").write_bytes(msgspec.json.encode(learned))
    return path


@pytest.fixture
def news(weights_file):
    """As after the earlier events, without the time that learning them takes."""
    recommender = site(learning={"start_from": weights_file})
    recommender.model.apply(changes_of(EARLIER, Scale()))
    return recommender


def hits(recommender, events):
    """Of the lists that are served, and of those by the fixed weights, before each event is learned."""
    fixed = Ranker(recommender.model, with_overrides(recommender.settings, FIXED))
    counts = [0, 0]
    for event in events:
        for which, ranker in enumerate((recommender, fixed)):
            counts[which] += event.item_id in [item.item_id for item in ranker.rank(Query(event.user_id))]
        replayed(recommender, [event])
    return counts


def test_learned_weights_take_over_where_they_are_better_and_the_live_hit_rate_says_so(news):
    live = news.weights.live_hit_rate
    assert "never" in news.weights.in_use
    assert live.blend > live.fixed + 0.1 > live.trending
    served, fixed = hits(news, views(headline, 900, 1000))
    assert served > fixed + 25


def test_the_same_events_give_the_same_weights_one_by_one_or_in_a_replay():
    one_by_one = site()
    for event in EARLIER[:300]:
        one_by_one.interact(event.user_id, event.item_id, timestamp=event.timestamp)
    assert one_by_one.weights.version > 0
    assert one_by_one.weights.examples == replayed(site(), EARLIER[:300]).weights.examples
    assert replayed(site(), EARLIER[:300]).weights == replayed(site(), EARLIER[:300]).weights


def test_without_learning_the_fixed_weights_rank_whatever_is_held(news, weights_file):
    off = replayed(site(learning={"enabled": False, "start_from": weights_file}), EARLIER)
    assert off.weights.version == news.weights.version
    assert (
        off.recommend("user 1")
        == replayed(site(**FIXED), EARLIER).recommend("user 1")
        != news.recommend("user 1")
    )


def test_weights_that_no_longer_fit_give_way_to_the_fixed_ones(weights_file):
    shop = site(learning={"start_from": weights_file})
    shop.model.apply(changes_of(views(own_shelf, 0, 600), Scale()))
    at_first, later = (hits(shop, views(own_shelf, *ends)) for ends in ((600, 700), (700, 800)))
    assert at_first[1] - 30 <= at_first[0] < at_first[1], "about the cap on the lead is lost"
    assert later[0] >= later[1] > 60


@pytest.mark.soak
@pytest.mark.parametrize(
    "ways", [(headline, own_shelf), (own_shelf, headline)], ids=["to shelves", "to news"]
)
def test_a_stream_that_changes_halfway_is_served_no_worse_than_by_the_fixed_weights(ways):
    recommender, users = replayed(site(), views(ways[0], 0, 4000, range(2000))), range(2000)
    served, fixed = hits(recommender, views(ways[1], 4000, 8000, users))
    print(f"after the change: served {served / 4000:.3f}, fixed {fixed / 4000:.3f}")
    assert served >= fixed


def test_one_account_supplies_few_examples_however_much_it_does(news):
    before = news.weights.examples
    flood = [
        InteractionEvent("robot", f"item {number * 7 % ITEMS}", "view", START + 18_000)
        for number in range(400)
    ]
    replayed(news, flood)
    assert news.weights.examples - before <= 100
    served, fixed = hits(news, views(headline, 901, 960))
    assert served >= fixed


def test_events_that_come_out_of_order_are_no_examples(news):
    before = news.weights
    for event in views(own_shelf, -5000, -4900, range(2000, 2100)) + views(own_shelf, 0, 100, range(3)):
        replayed(news, [event])
    assert news.weights is before


def test_weights_that_read_an_unknown_signal_do_not_rank(news):
    weights, inputs = news.weights, news.weights.parameters.inputs
    with_other = msgspec.structs.replace(weights.parameters, inputs=inputs | {"on_offer": inputs["title"]})
    news.model.weights = msgspec.structs.replace(weights, parameters=with_other)
    assert news.recommend("user 1") == replayed(site(**FIXED), EARLIER).recommend("user 1")


def test_a_plug_in_that_raises_loses_no_event(tmp_path, monkeypatch):
    (tmp_path / "sulky.py").write_text(
        "from stream_app import plugins\n@plugins.source()\ndef sulky(batch, depth):\n    raise SystemExit"
    )
    monkeypatch.syspath_prepend(tmp_path)
    recommender = replayed(site(plugins=["sulky"]), EARLIER[:300])
    assert (recommender.model.interaction_count(), recommender.weights.examples) == (300, 0)


def test_reasons_name_what_lifts_an_item(news):
    reply = news.recommend("newcomer", explain=True)
    assert set(ids(reply)[:3]) <= {event.item_id for event in EARLIER[-48:]}
    assert [item.because[0].kind for item in reply.items[:3]] == ["trending"] * 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "cannot read the weights"), ("{}", "holds no learned weights"), ('{"examples": -1}', "examples")],
)
def test_a_file_that_holds_no_weights_is_refused(tmp_path, text, cause):
    (tmp_path / "weights.json").write_text(text)
    with pytest.raises(StreamAppError, match=cause):
        Recommender(learning={"start_from": tmp_path / "weights.json"})
