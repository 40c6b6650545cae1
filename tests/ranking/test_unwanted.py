from random import Random

import pytest

from stream_app import Recommender
from stream_app.contract.changes import RATING, Changes, Opinions
from stream_app.contract.messages import Query
from stream_app.files.items import read_items
from stream_app.files.ratings import read_ratings
from tests.compiled import large, usual_only
from tests.ranking.shop import aisle_of, ids, shop
from tests.reference import changes_of

DATA_SETS = {
    "movielens-small": ("ratings.csv", "movies.csv", "0.5..5"),
    "movietweetings": ("ratings.dat", "movies.dat", "0..10"),
    "amazon-beauty": ("ratings.csv", "items.csv", "1..5"),
}


def places_of_neighbours(recommender, algorithm, users):
    """How many of the top item's ten nearest neighbours are in the top 10, before and after it is marked."""

    def listed(query):
        return recommender.rank(query, exact=False)

    recommender.refresh_rows()
    before = after = 0
    for user in users:
        first = listed(Query(user, algorithm))
        top, measure = first[0].item_id, "urpa" if algorithm == "urpa" else "similar"
        nearest = {
            item.item_id for item in listed(Query(None, measure, seed_items=[top])) if item.source == measure
        }
        recommender.feedback(user, top, "unwanted")
        before += sum(item.item_id in nearest for item in first)
        after += sum(item.item_id in nearest for item in listed(Query(user, algorithm)))
        recommender.feedback(user, top, "undo")
    return before, after


@large
@pytest.mark.parametrize("algorithm", ["blend", "popcs", "urpa"])
def test_neighbours_lose_three_quarters_of_their_places(algorithm):
    before, after = places_of_neighbours(shop(), algorithm, [f"user {number}" for number in range(60)])
    assert before > 60
    assert after <= before / 4


@usual_only
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name == "movietweetings" else pytest.mark.soak) for name in DATA_SETS],
)
def test_neighbours_lose_three_quarters_of_their_places_in_real_data(shared_data, name):
    ratings_file, items_file, scale = DATA_SETS[name]
    recommender, ratings = Recommender(scale=scale), read_ratings(shared_data / name / ratings_file)
    recommender.apply(changes_of(read_items(shared_data / name / items_file), recommender.settings.scale))
    columns = ratings.times.tolist(), [RATING] * len(ratings.times), ratings.values.tolist()
    recommender.apply(Changes(Opinions(ratings.user_ids, ratings.item_ids, *columns)))
    users = Random(0).sample(sorted(set(ratings.user_ids)), 500)
    for algorithm in ("blend", "urpa"):
        before, after = places_of_neighbours(recommender, algorithm, users)
        print(f"{name}, {algorithm}: {before} places before, {after} after")
        assert before > 200
        assert after <= before / 4


@pytest.mark.parametrize("algorithm", ["blend", "popcs", "urpa"])
def test_undo_gives_the_first_list_back(algorithm):
    recommender = shop()
    first = recommender.recommend("user 0", algorithm=algorithm)
    recommender.feedback("user 0", ids(first)[0], "unwanted")
    assert ids(recommender.recommend("user 0", algorithm=algorithm))[:9] != ids(first)[1:]
    recommender.feedback("user 0", ids(first)[0], "undo")
    assert recommender.recommend("user 0", algorithm=algorithm) == first


@large
@pytest.mark.parametrize("algorithm", ["blend", "popcs", "urpa"])
def test_a_thousand_marks_leave_a_sensible_list(algorithm):
    recommender = shop(items=1500)
    marked = [f"item {number}" for number in range(1500) if number % 6][:1000]
    for item in marked:
        recommender.feedback("user 0", item, "unwanted")
    listed = ids(recommender.recommend("user 0", algorithm=algorithm))
    assert len(set(listed) - set(marked)) == 10
    assert sum(aisle_of(item) == 0 for item in listed) >= 8


@pytest.mark.parametrize("algorithm", ["blend", "popcs"])
def test_a_mark_on_an_item_that_nobody_rated_sinks_its_category(algorithm):
    recommender = Recommender()
    for item, category in {"a": "Horror", "b": "Horror", "c": "Poetry"}.items():
        recommender.describe_item(item, categories=[category])
    for user, item, rating in (("bo", "b", 2.6), ("bo", "c", 2.5), ("cy", "z", 5)):
        recommender.rate(user, item, rating)
    assert ids(recommender.recommend("ann", algorithm=algorithm, exclude=["a", "z"])) == ["b", "c"]
    recommender.feedback("ann", "a", "unwanted")
    assert ids(recommender.recommend("ann", algorithm=algorithm, exclude=["z"])) == ["c", "b"]
