import pytest

from stream_app import Recommender
from stream_app.algorithms import ALGORITHMS
from stream_app.contract.messages import Query, Reason
from stream_app.ranking.batch import Batch
from stream_app.ranking.scoring import signal_values
from tests.compiled import large
from tests.ranking.shop import START, shop


def reasons(recommender, user, item_id, **fields):
    return recommender.recommend(user, candidates=[item_id], explain=True, **fields).items[0].because


@pytest.fixture
def pairs():
    """Those who like tea like milk, and those who like gin like tonic."""
    recommender = Recommender()
    for number in range(20):
        for item, rating in zip(("tea", "milk") if number % 2 else ("gin", "tonic"), (5, 5), strict=True):
            recommender.rate(number, item, rating)
        recommender.rate(number, f"mistake {number}", 1)
    return recommender


@pytest.mark.parametrize("algorithm", ["blend", "urpa"])
def test_the_reason_is_the_rating_that_led_to_the_item(pairs, algorithm):
    for item, rating in {"tea": 5, "gin": 5, "gruel": 1}.items():
        pairs.rate("ann", item, rating)
    for item, cause in {"milk": "tea", "tonic": "gin"}.items():
        because = reasons(pairs, "ann", item, algorithm=algorithm)
        assert because[0] == Reason("rated", cause)
        assert [reason.item_id for reason in because if reason.item_id] == [cause]


def test_likes_and_seeds_are_named_as_such(pairs):
    pairs.feedback("ann", "tea", "liked")
    assert reasons(pairs, "ann", "milk")[0] == Reason("liked", "tea")
    assert reasons(pairs, "ann", "tonic", seed_items=["gin"])[0] == Reason("seed", "gin")


def test_a_sequel_that_nobody_has_rated_is_found_by_its_title():
    recommender = Recommender()
    for item, title in {"dune": "Dune", "sequel": "DUNE Messiah", "emma": "Emma"}.items():
        recommender.describe_item(item, title)
    recommender.rate("bo", "emma", 5)
    recommender.rate("ann", "dune", 5)
    top = recommender.recommend("ann", explain=True).items[0]
    assert (top.item_id, top.because) == ("sequel", [Reason("rated", "dune", title="Dune")])


@pytest.mark.parametrize("algorithm", ["blend", "popcs"])
def test_categories_and_interests(algorithm):
    recommender = Recommender()
    for item in ("dune", "ubik"):
        recommender.describe_item(item, categories=["Fiction > SF"])
    recommender.rate("ann", "dune", 5)
    assert reasons(recommender, "ann", "ubik", algorithm=algorithm) == [
        Reason("category", category="Fiction > SF")
    ]
    because = reasons(recommender, None, "ubik", algorithm=algorithm, interests=["Fiction"])
    assert because == [Reason("interest", category="Fiction")]


@large
def test_a_trend_and_plain_popularity():
    recommender = shop()
    for number in range(200):
        recommender.rate(f"fan {number}", "item 239", 5, timestamp=START + 4e7)
    assert reasons(recommender, None, "item 239")[0] == Reason("trending")
    assert reasons(recommender, None, "item 0") == [Reason("popular")]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_explaining_changes_nothing_else(algorithm):
    recommender, fields = shop(), {"algorithm": algorithm, "seed_items": ["item 1"], "n": 100, "offset": 5}
    explained = recommender.recommend("user 0", explain=True, **fields)
    for item in explained.items:
        item.because = None
    assert explained == recommender.recommend("user 0", **fields)


@pytest.mark.parametrize(("seeds", "expected"), [((), "away"), (["item 6"], "active")])
def test_the_signals_times_their_weights_are_the_scores(seeds, expected):
    recommender, query = shop(unwanted={"strength": 0}), Query("user 0", n=200, seed_items=seeds)
    listed, batch = recommender.rank(query), Batch(recommender.ranker.context, [query])
    values = signal_values(batch, batch.pairs_of([[item.item_id for item in listed]]))
    signals = dict(zip(batch.context.weighted, values, strict=True))
    scores = sum(weight * signals[name] for name, weight in getattr(recommender.settings.blend, expected))
    assert scores == pytest.approx([item.score for item in listed])


def test_one_everyday_word_in_common_is_no_reason_while_there_is_another():
    site = Recommender()
    titles = {"puncture": "Bicycle Puncture Kit", "clips": "Bicycle Clips", "chain": "Paper Chain Kit"}
    for item, title in (titles | {f"kit {number}": f"Kit {number}" for number in range(30)}).items():
        site.describe_item(item, title, ["Gifts"])
    site.rate("ann", "puncture", 5)
    assert "puncture" in [reason.item_id for reason in reasons(site, "ann", "clips")]
    assert reasons(site, "ann", "chain") == [Reason("category", category="Gifts")]
