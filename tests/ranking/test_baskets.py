from collections import defaultdict

import numpy as np

from stream_app import Recommender
from stream_app.evaluation.dataset import load
from stream_app.evaluation.timeline import Timeline
from tests.compiled import usual_only
from tests.ranking.shop import ids

START = 1_700_000_000


def test_a_basket_is_the_purchases_that_are_close_in_time():
    shop = Recommender()
    for item, kind, seconds in [
        ("yesterday", "purchase", -86_400),
        ("looked at", "view", -5),
        ("tea", "purchase", 0),
        ("cup", "purchase", 0),
        ("spoon", "purchase", 600),
        ("later", "purchase", 601),
    ]:
        shop.interact("ann", item, kind, timestamp=START + seconds)
    items = shop.recommend(algorithm="bought-together", seed_items=["tea"]).items
    assert {item.item_id for item in items if item.source == "bought-together"} == {"cup", "spoon"}
    assert len(items) == 5


@usual_only
def test_bought_together_finds_a_baskets_other_lines_most_often(shared_data):
    """It learns the first 80% of a real shop's lines, and is given one line of each later basket."""
    folder = shared_data / "online-retail"
    data, shop = load(folder / "events.csv.gz", items=folder / "items.csv"), Recommender()
    timeline = Timeline(data)
    cut, baskets = timeline.row_at(0.8), defaultdict(list)
    shop.apply(data.catalogue())
    shop.apply(timeline.ratings[:cut].changes())
    later = timeline.ratings[cut:]
    for user_id, item_id, time in zip(later.user_ids, later.item_ids, later.times, strict=True):
        baskets[user_id, time].append(item_id)
    several = [lines for lines in baskets.values() if len(lines) > 1]
    found = {}
    for algorithm in ("bought-together", "similar", "popular"):
        replies = shop.recommend_many(({"seed_items": lines[:1]} for lines in several), algorithm=algorithm)
        hits = np.array(
            [len({*ids(reply)} & {*lines}) for reply, lines in zip(replies, several, strict=True)]
        )
        found[algorithm] = np.array([(hits > 0).mean(), hits.mean()])
    print(len(several), found)
    assert (found["bought-together"] > np.maximum(found["similar"], found["popular"])).all()
