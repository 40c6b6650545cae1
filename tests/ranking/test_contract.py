"""What every algorithm must do, whatever the data."""

from functools import cache
from math import isfinite

import pytest

from stream_app import Recommender
from stream_app.algorithms import ALGORITHMS
from tests.compiled import large
from tests.ranking.shop import START, aisle_of, ids, shop

PERSONAL = ("blend", "popcs", "urpa", "similar")
SHAPES = {
    "ordinary": {},
    "equal ratings": {"equal": True},
    "a 0..1 scale": {"scale": "0..1"},
    "a -10..10 scale": {"scale": "-10..10"},
    "a very wide scale": {"scale": "-10000..10000"},
    "no catalogue": {"described": False},
    "no timestamps": {"dated": False},
}


@cache
def unchanging_shop(shape="ordinary"):
    return shop(**SHAPES[shape])


@pytest.fixture(params=ALGORITHMS)
def algorithm(request):
    return request.param


@pytest.fixture
def ask(algorithm):
    def recommend(recommender, user="user 0", **fields):
        seeds = ["item 0"] if algorithm in ("similar", "bought-together") else None
        return recommender.recommend(user, algorithm=algorithm, seed_items=seeds, **fields)

    return recommend


@pytest.mark.parametrize("user", ["user 0", None])
def test_an_empty_system_gives_an_empty_list(ask, user):
    assert ask(Recommender(), user, explain=True, interests=["Shop"], exclude=["item 1"]).items == []


def test_one_user(ask):
    recommender = Recommender()
    recommender.rate("user 0", "item 0", 5)
    recommender.rate("user 0", "item 1", 2)
    assert ask(recommender).items == []
    assert "item 1" in ids(ask(recommender, "stranger"))
    recommender.describe_item("item 2", "Never rated")
    assert [(item.item_id, item.title) for item in ask(recommender).items] == [("item 2", "Never rated")]


@large
@pytest.mark.parametrize("shape", SHAPES)
def test_a_full_and_fitting_list(ask, algorithm, shape):
    recommender = unchanging_shop(shape)
    reply = ask(recommender, explain=True)
    rated = {entry.item_id for entry in recommender.model.history("user 0", 100)}
    assert len(set(ids(reply)) - rated) == 10
    assert all(isfinite(item.score) and item.because for item in reply.items)
    # PopCs has nothing but popularity to go by without categories.
    if algorithm in PERSONAL and (algorithm, shape) != ("popcs", "no catalogue"):
        listed = [item for user in range(0, 60, 6) for item in ids(ask(recommender, f"user {user}"))]
        assert sum(aisle_of(item) == 0 for item in listed) >= 60, "chance is 17"


@large
@pytest.mark.parametrize("algorithm", [each for each in ALGORITHMS if each != "trending"])
@pytest.mark.parametrize("user", ["user 0", None])
@pytest.mark.parametrize("dated", [True, False])
def test_a_few_live_ratings_after_an_old_import_push_aside_little(ask, user, dated):
    recommender = shop(dated=dated)
    recommender.rate("first", "item 239", 5)
    before = ids(ask(recommender, user))
    for number in range(230, 235):
        recommender.rate(f"new {number}", f"item {number}", 5)
    after = ids(ask(recommender, user))
    assert len(set(before) & set(after)) >= 9
    assert "item 239" not in after


@large
def test_trending_puts_live_ratings_before_an_undated_import():
    recommender = shop(dated=False)
    for user in ("first", "second", "third"):
        assert ids(recommender.recommend(algorithm="trending"))[0] != "item 239"
        recommender.rate(user, "item 239", 3)
    assert [
        (item.score > 0, item.because[0].kind)
        for item in recommender.recommend(algorithm="trending", explain=True).items
    ] == [(True, "trending"), *[(False, "popular")] * 9]
    assert ids(recommender.recommend(algorithm="trending"))[0] == "item 239"


@large
def test_a_runaway_hit_does_not_flatten_other_trends():
    recommender = shop(learning={"enabled": False})
    for number in range(3000):
        recommender.rate(
            f"fan {number}", "item 239" if number % 100 else "item 238", 5, timestamp=START + 3e7
        )
    assert ids(recommender.recommend(n=2)) == ["item 239", "item 238"]


def test_a_narrow_filter_finds_all_that_is_under_it(ask):
    recommender = unchanging_shop()
    under = {"item 59", "item 119", "item 179", "item 239"}
    under -= {entry.item_id for entry in recommender.model.history("user 0", 100)}
    assert set(ids(ask(recommender, categories=["Shop > Aisle 5 > Shelf 59"]))) == under != set()
    assert ask(recommender, categories=["Aisle 5"]).items == []


def test_three_pages_of_tied_scores_are_disjoint_and_complete(ask):
    recommender = Recommender()
    recommender.rate("user 0", "item 0", 5)
    for number in range(1, 151):
        recommender.describe_item(f"item {number}", categories=["Shop"])
    pages = [ask(recommender, n=50, offset=offset) for offset in (0, 50, 100)]
    assert len({item.score for page in pages for item in page.items}) == 1
    assert [item for page in pages for item in ids(page)] == ids(ask(recommender, n=1000))
    assert len({item for page in pages for item in ids(page)}) == 150


@large
def test_pages_join_up_to_the_long_list(ask):
    recommender = unchanging_shop()
    pages = [ask(recommender, n=7, offset=offset).items for offset in range(0, 245, 7)]
    assert [item for page in pages for item in page] == ask(recommender, n=1000).items


def test_candidates_score_as_in_the_full_list(ask):
    recommender = unchanging_shop()
    some = ask(recommender, n=1000).items[3::9]
    candidates = [item.item_id for item in reversed(some)]
    assert ask(recommender, n=100, candidates=[*candidates, candidates[0], "unheard of"]).items == some
    assert ask(recommender, candidates=[]).items == []


@large
def test_pages_and_candidates_agree_where_the_shortlists_miss_items(ask):
    recommender = shop(items=3000)
    for item in ids(ask(recommender, "user 7"))[:5]:
        recommender.feedback("user 7", item, "unwanted")
    for user in ("user 0", "user 7", None):
        whole = ask(recommender, user, n=300).items
        pages = [ask(recommender, user, n=15, offset=offset).items for offset in range(0, 150, 15)]
        assert [item for page in pages for item in page] == whole[:150]
        assert len({item.item_id for item in whole}) == 300
        assert (
            ask(recommender, user, n=100, candidates=[item.item_id for item in whole[::3]]).items
            == whole[::3]
        )
        narrow = ask(recommender, user, n=40, categories=["Shop > Aisle 5 > Shelf 59"])
        assert [int(item.removeprefix("item ")) % 60 for item in ids(narrow)] == [59] * 40


def test_what_is_ruled_out_leaves_the_list_at_once_and_the_list_stays_full(ask):
    recommender = shop()
    top = ids(ask(recommender))
    recommender.describe_item(top[0], available=False)
    recommender.rate("user 0", top[1], 4)
    for item, kind in zip(top[2:5], ("unwanted", "liked", "seen"), strict=True):
        recommender.feedback("user 0", item, kind)
    revised = ids(ask(recommender, exclude=[top[5]]))
    assert len(revised) == 10
    assert not set(revised) & set(top[:6])


@pytest.mark.parametrize(
    "algorithm", [each for each in ALGORITHMS if each not in ("similar", "bought-together")]
)
def test_items_under_a_newcomers_interests_come_first(ask):
    recommender = shop()
    recommender.describe_user("newcomer", ["Shop > Aisle 5 > Shelf 59"])
    reply = ask(recommender, "newcomer")
    assert set(ids(reply)[:4]) == {"item 59", "item 119", "item 179", "item 239"}
    assert len(reply.items) == 10
    assert ask(recommender, None, interests=["Shop > Aisle 5 > Shelf 59"]).items == reply.items


@large
@pytest.mark.parametrize("algorithm", PERSONAL)
def test_a_visitor_is_served_from_seeds(algorithm):
    listed = ids(unchanging_shop().recommend(algorithm=algorithm, seed_items=["item 3", "item 9"]))
    assert not {"item 3", "item 9"} & set(listed)
    assert sum(aisle_of(item) == 3 for item in listed) >= 6
