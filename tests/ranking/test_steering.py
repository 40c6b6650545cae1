"""What holds whatever the weights are: no few accounts steer a list, and no poor rating lifts an item."""

from random import Random

import numpy as np
import pytest

from benchmarks.quality.datasets import load_public
from stream_app import Recommender
from stream_app.contract.dating import DAY, SECOND
from stream_app.contract.messages import RatingEvent
from stream_app.evaluation.timeline import Timeline
from stream_app.model.words import words_of
from tests.compiled import large, usual_only
from tests.ranking.shop import ids
from tests.reference import changes_of

START = 1_700_000_000


def taught(shared_data, name, scale):
    data, recommender = load_public(shared_data, name), Recommender(scale=scale)
    recommender.apply(data.catalogue())
    recommender.apply(data.ratings.changes())
    recommender.users = Random(0).sample(sorted(set(data.ratings.user_ids)), 200)
    recommender.last_second = int(data.ratings.times.max()) / SECOND
    return recommender


@pytest.fixture(scope="module")
def movielens(shared_data):
    return taught(shared_data, "movielens-small", "0..5")


@pytest.fixture(scope="module")
def tweetings(shared_data):
    return taught(shared_data, "movietweetings", "0..10")


@pytest.fixture
def films(movielens):
    """The accounts 0 to 9 of a test are erased after it."""
    yield movielens
    for number in range(10):
        movielens.erase(f"account {number}")


def with_raters(recommender, least, most):
    items = recommender.model.state.items
    return [
        items.ids[slot]
        for slot in np.flatnonzero(items.sums["tastes"].clip(least, most) == items.sums["tastes"])
    ]


def similar(recommender, seed, **fields):
    return recommender.recommend(algorithm="similar", seed_items=[seed], **fields)


@usual_only
def test_three_accounts_plant_nothing_beside_a_well_known_item(films):
    known, obscure = with_raters(films, 150, 10**6), with_raters(films, 1, 3)
    assert len(known) > 40
    for seed, planted in zip(known, ["unheard of", *Random(1).sample(obscure, len(known))], strict=False):
        for item in (seed, planted):
            for number in range(3):
                films.rate(f"account {number}", item, 5)
        films.rate("account 3", seed, 5)
        assert planted not in ids(similar(films, seed)) + ids(films.recommend("account 3"))
        for number in range(4):
            films.erase(f"account {number}")


def test_three_accounts_plant_nothing_in_a_best_sellers_baskets():
    shop = Recommender()
    for number in range(153):
        other = "planted" if number >= 150 else f"side {number % 12}"
        for item in ("best seller", other):
            shop.interact(f"buyer {number}", item, "purchase", timestamp=START + number)
    for algorithm in ("bought-together", "similar"):
        listed = ids(shop.recommend(algorithm=algorithm, seed_items=["best seller"], n=13))
        assert listed[-1] == "planted"


@usual_only
@pytest.mark.parametrize("name", ["movielens", "tweetings"])
@pytest.mark.parametrize("is_live", [True, False], ids=["years after the file", "on its last day"])
def test_one_account_changes_at_most_one_place_for_visitors(request, name, is_live):
    recommender = request.getfixturevalue(name)
    before = {
        algorithm: ids(recommender.recommend(algorithm=algorithm)) for algorithm in ("blend", "trending")
    }
    flooder, when = f"flooder {is_live}", None if is_live else recommender.last_second
    for item in Random(2).sample(with_raters(recommender, 1, 3), 100):
        recommender.rate(flooder, item, recommender.settings.scale.high, timestamp=when)
    after = {algorithm: ids(recommender.recommend(algorithm=algorithm)) for algorithm in before}
    recommender.erase(flooder)
    assert max(len(set(after[algorithm]) - set(before[algorithm])) for algorithm in before) <= 1


@usual_only
@pytest.mark.parametrize("name", ["movielens", "tweetings"])
def test_five_accounts_are_no_trend(request, name):
    recommender, accounts = request.getfixturevalue(name), [f"friend {number}" for number in range(5)]
    for account in accounts:
        recommender.rate(account, "ours", recommender.settings.scale.high, timestamp=recommender.last_second)
    reached = sum("ours" in ids(reply) for reply in recommender.recommend_many(recommender.users))
    for account in accounts:
        recommender.erase(account)
    assert reached < 10


def test_a_trend_is_as_recent_as_its_third_newest_fan():
    site = Recommender()
    for number in range(20):
        site.rate(f"old {number}", "classic", 5, timestamp=START)
    week_later = START + 7 * DAY // SECOND
    for fans, first in ((1, "classic"), (2, "classic"), (3, "new")):
        site.rate(f"new {fans}", "new", 5, timestamp=week_later + fans)
        assert ids(site.recommend(algorithm="trending"))[0] == first


@pytest.mark.parametrize("algorithm", ["blend", "trending"])
@pytest.mark.parametrize("rating", [0.5, 1, 2.4])
def test_what_is_rated_poorly_never_rises(algorithm, rating):
    site = Recommender(blend={"enough_people": 0})
    for item in "abcde":
        site.describe_item(item, available=True)
    for number, item in enumerate("aaaabbc"):
        site.rate(f"fan {number}", item, 4, timestamp=START + number)
    for item in "cd":
        for number in range(10):
            place = ids(site.recommend(algorithm=algorithm)).index(item)
            site.rate(f"critic {number}", item, rating)
            assert ids(site.recommend(algorithm=algorithm)).index(item) >= place
    assert ids(site.recommend(algorithm=algorithm))[-1] == "d"


@usual_only
@pytest.mark.parametrize("item", ["1562", "8957"], ids=["Batman & Robin", "Saw"])
def test_a_poor_rating_draws_in_nothing_and_is_no_reason(films, item):
    films.rate("account 0", item, 1.5)
    for algorithm in ("blend", "popcs", "urpa"):
        reply = films.recommend("account 0", algorithm=algorithm, explain=True)
        assert ids(reply) == ids(films.recommend(algorithm=algorithm))
        assert {reason.kind for each in reply.items for reason in each.because} == {"popular"}


@usual_only
def test_the_lowest_rating_pushes_neighbours_down(films):
    def places_of_sequels():
        listed = ids(films.recommend("account 0", n=1000))
        return [listed.index(sequel) if sequel in listed else 1000 for sequel in ("1196", "1210")]

    films.rate("account 0", "260", 2)
    before = places_of_sequels()
    films.rate("account 0", "260", 0.5)
    assert max(before) < 30 < 100 < min(places_of_sequels())


def test_a_weak_kind_of_interaction_is_not_a_poor_rating():
    site = Recommender(kinds={"view": 0.1})
    for user, item in (("ann", "dune"), ("ann", "ubik"), ("bo", "dune"), ("cy", "emma"), ("di", "emma")):
        site.interact(user, item)
    assert ids(site.recommend("bo")) == ["ubik", "emma"]


@usual_only
def test_a_mark_spares_what_the_users_favourites_back(films):
    matrix, prequels = "2571", {"5378", "33493"}
    for item in ("260", "1196", "1210"):
        films.rate("account 0", item, 5)
    assert {matrix, *prequels} <= set(ids(films.recommend("account 0")))
    films.feedback("account 0", "2628", "unwanted")
    assert matrix in ids(films.recommend("account 0", n=5))
    assert prequels.isdisjoint(ids(films.recommend("account 0", n=100)))


@usual_only
def test_novelty_halves_what_a_list_shares_with_the_visitors(tweetings):
    visitors = set(ids(tweetings.recommend()))
    usual, novel = (
        sum(
            len(visitors.intersection(ids(reply)))
            for reply in tweetings.recommend_many(tweetings.users, novelty=novelty)
        )
        for novelty in (0, 0.5)
    )
    assert usual > 1000
    assert novel <= usual / 2


@usual_only
def test_similar_films_are_not_the_hits_of_their_time(films):
    titles = [item.title.partition(" (")[0] for item in similar(films, "4973").items]
    assert {"Lost in Translation", "Eternal Sunshine of the Spotless Mind", "Life Is Beautiful"} <= set(
        titles
    )
    assert {"Monsters, Inc.", "Finding Nemo", "Shrek"}.isdisjoint(titles)


@pytest.mark.parametrize("algorithm", ["similar", "bought-together"])
def test_what_has_nothing_to_do_with_the_seed_is_a_fill(algorithm):
    site = Recommender()
    for user, item in (("ann", "dune"), ("ann", "ubik"), ("bo", "emma")):
        site.rate(user, item, 5)
    sources = [
        {item.item_id: item.source for item in site.recommend(algorithm=algorithm, seed_items=[seed]).items}
        for seed in ("dune", "unheard of")
    ]
    assert sources == [
        {"ubik": "similar", "emma": "popular"},
        dict.fromkeys(["dune", "ubik", "emma"], "popular"),
    ]


@pytest.mark.parametrize(
    ("title", "sequel"),
    [
        ("银色港湾传奇", "银色港湾传奇续集"),
        ("となりのトトロ", "トトロふたたび"),
        ("기생충", "기생충의 귀환"),
        ("ฉลาดเกมส์โกง", "ฉลาดเกมส์โกงภาคสอง"),
        ("दिलवाले", "दिलवाले दुल्हनिया"),
        ("Am\N{LATIN SMALL LETTER E WITH ACUTE}lie", "AME\N{COMBINING ACUTE ACCENT}LIE 2"),
        ("Straße", "STRASSE ２"),
        ("ＡＫＩＲＡ", "新Akira物語"),
    ],
)
def test_titles_match_in_every_script(title, sequel):
    site = Recommender()
    for item, its_title in {"first": title, "sequel": sequel, "other": "दुनिया 天下 Other"}.items():
        site.describe_item(item, its_title)
    assert [(item.item_id, item.source) for item in similar(site, "first").items] == [
        ("sequel", "similar"),
        ("other", "popular"),
    ]


def test_the_words_of_a_title():
    assert words_of("Ran 乱 (1985): RAN, 港湾传奇") == ["ran", "乱", "1985", "港湾", "湾传", "传奇"]


@large
def test_poor_raters_count_among_those_that_three_accounts_cannot_outvote():
    site, random = Recommender(), Random(3)
    ratings = [
        (f"user {user}", f"item {item}", 4) for user in range(600) for item in random.sample(range(300), 8)
    ]
    ratings += [(f"user {user}", "seed", 5 if user < 100 else 2) for user in range(150)]
    ratings += [(f"account {user}", item, 5) for user in range(3) for item in ("seed", "planted")]
    site.apply(
        changes_of([RatingEvent(*row, START + time) for time, row in enumerate(ratings)], site.settings.scale)
    )
    assert "planted" not in ids(similar(site, "seed", n=100))


@pytest.mark.soak
@pytest.mark.parametrize(("name", "scale"), [("movielens-small", "0..5"), ("movietweetings", "0..10")])
def test_the_rules_hold_under_the_weights_that_real_ratings_teach(shared_data, name, scale):
    data, site = load_public(shared_data, name), Recommender(scale=scale)
    ratings, top = Timeline(data).ratings, site.settings.scale.high
    site.apply(data.catalogue())
    site.model.apply(ratings[:-30_000].changes())
    site.replay(ratings[-30_000:].changes())
    assert "never" in site.weights.in_use
    users, last_second = (
        Random(0).sample(sorted(set(ratings.user_ids)), 200),
        int(ratings.times.max()) / SECOND,
    )

    visitors = ids(site.recommend())
    usual, novel = (
        sum(len(set(visitors) & set(ids(reply))) for reply in site.recommend_many(users, novelty=novelty))
        for novelty in (0, 0.5)
    )
    for item in Random(2).sample(with_raters(site, 1, 3), 100):
        site.rate("flooder", item, top, timestamp=last_second)
    flooded = len(set(ids(site.recommend())) - set(visitors))
    for number in range(10):
        site.rate(f"critic {number}", "flop", top / 5, timestamp=last_second)
    for number in range(5):
        site.rate(f"friend {number}", "ours", top, timestamp=last_second)
    reached = sum("ours" in ids(reply) for reply in site.recommend_many(users))
    print(f"{name}: novelty {usual} to {novel}; one account changed {flooded}; five reached {reached}")
    for user in users[:2]:
        for item in site.recommend(user, n=6, explain=True).items:
            print(
                user, item.title, [reason.title or reason.category or reason.kind for reason in item.because]
            )
    assert "flop" not in ids(site.recommend(n=100))
    assert flooded <= 1
    assert reached < 10
    assert novel <= usual / 2 or usual < 500, "where lists share much with a visitor's"
