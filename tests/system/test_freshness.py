import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from benchmarks.speed.processes import paused
from tests.harness import eventually
from tests.system.outside import Outsider
from tests.system.stored import settle, stored_popularity


@pytest.fixture(scope="module", autouse=True)
def crowd(outsider, system):
    chance = random.Random(1)
    ratings = [
        {
            "user_id": f"u{chance.randrange(60)}",
            "item_id": f"i{chance.randrange(400)}",
            "rating": chance.randint(1, 5),
        }
        for _ in range(3_000)
    ]
    outsider.publish("ratings", *ratings)
    settle(system)


def test_what_was_just_rated_marked_chosen_or_merged_is_never_in_the_reply(outsider):
    gone = set()
    top = outsider.item_ids(user_id="u1")[0]
    for turn in range(200):
        about = {"user_id": "u1", "item_id": top}
        if turn % 8 == 3:
            outsider.publish("interactions", about | {"kind": "view"})
        elif turn % 8 == 7:
            outsider.publish("interactions", about | {"user_id": f"cookie{turn}", "kind": "cart"})
            outsider.publish("users", {"user_id": "u1", "merge_from": f"cookie{turn}"})
        elif turn % 2:
            outsider.publish("ratings", about | {"rating": 5})
        else:
            outsider.publish("feedback", about | {"kind": ("unwanted", "liked", "seen")[turn % 3]})
        gone.add(top)
        reply = outsider.ask(
            user_id="u1", algorithm=("blend", "popcs", "urpa", "popular", "trending")[turn % 5]
        )
        listed = [item["item_id"] for item in reply["items"]]
        assert reply["fresh"]
        assert len(listed) == 10
        assert not gone & set(listed)
        top = listed[0]


def test_the_catalogue_and_the_sums_are_fresh_too(outsider):
    outsider.publish("ratings", *({"user_id": f"fan{n}", "item_id": "hit", "rating": 5} for n in range(100)))
    assert outsider.item_ids(algorithm="popular")[0] == "hit"
    for price in range(10):
        outsider.publish("items", {"item_id": "hit", "attributes": {"price": price}})
        (item,) = outsider.ask(filter={"price": price}, fields=["price"])["items"]
        assert item["attributes"] == {"price": price}
    outsider.publish("items", {"item_id": "hit", "available": False})
    assert "hit" not in outsider.item_ids(algorithm="popular")


@pytest.mark.parametrize("algorithm", ["urpa", "blend"])
def test_ratings_by_others_change_a_list(outsider, system, algorithm):
    loved, hated, discovery = (f"{name}-{algorithm}" for name in ("loved", "hated", "discovery"))

    def rate(user, **ratings):
        outsider.publish(
            "ratings", *({"user_id": user, "item_id": item, "rating": ratings[item]} for item in ratings)
        )

    rate(f"zoe-{algorithm}", **{hated: 1, loved: 5})
    assert discovery not in outsider.item_ids(user_id=f"zoe-{algorithm}", algorithm=algorithm)
    for other in range(5):
        rate(f"other{other}-{algorithm}", **{hated: 1, loved: 5, discovery: 5})
    settle(system)
    assert outsider.item_ids(user_id=f"zoe-{algorithm}", algorithm=algorithm)[0] == discovery


@contextmanager
def events_flowing(system):
    def trickle():
        with closing(Outsider(system)) as other:
            while not stop.wait(0.05):
                other.publish("feedback", {"user_id": "idler", "item_id": "i1", "kind": "seen"})

    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        flowing = pool.submit(trickle)
        try:
            yield
        finally:
            stop.set()
    flowing.result()


def test_while_events_flow_a_large_change_reaches_its_row_and_a_wait_brings_every_small_one(outsider, system):
    fans = [{"user_id": f"viewer{n}", "item_id": "epic", "rating": 1} for n in range(1000)]
    outsider.publish("ratings", *fans, {"user_id": "loner", "item_id": "rare", "rating": 5})
    settle(system)
    with events_flowing(system):
        outsider.publish("ratings", {"user_id": "loner", "item_id": "rarer", "rating": 5})
        eventually(lambda: outsider.item_ids(algorithm="similar", seed_items=["rare"], n=1) == ["rarer"])
        outsider.publish("ratings", {"user_id": "latecomer", "item_id": "epic", "rating": 1})
        settle(system)
        assert stored_popularity(system)["epic"] == 1001 * 1_000_000


def test_a_reply_that_misses_an_event_says_so(settings, workers):
    workers.start("serve", settings)
    outsider = Outsider(settings)
    outsider.publish("ratings", {"user_id": "ann", "item_id": "dune", "rating": 5})
    reply = outsider.ask(algorithm="popular")
    outsider.close()
    assert (reply["fresh"], reply["items"]) == (False, [])


def test_a_request_that_is_older_than_the_wait_still_gets_a_fresh_reply(settings, workers):
    _, serve = workers.start_both(settings, freshness_wait=2)
    with closing(Outsider(settings)) as outsider:
        outsider.ask()
        with paused([serve]):
            ratings = ({"user_id": f"old{n}", "item_id": "classic", "rating": 1} for n in range(2000))
            outsider.publish("ratings", *ratings)
            outsider.publish("recommend-requests", {"request_id": "old", "algorithm": "popular"})
            time.sleep(2.1)
        reply = outsider.reply_to("old")
    assert (reply["fresh"], reply["items"][0]["score"]) == (True, 2000)


def test_a_batch_of_many_items_counts_whole_in_replies_and_in_the_status(outsider, system):
    before, names = settle(system).items, [f"many {number}" for number in range(3000)]
    outsider.publish("items", *({"item_id": name, "title": name} for name in names))
    listed = outsider.ask(candidates=names[::3], n=1000)["items"]
    assert sorted(item["title"] for item in listed) == sorted(names[::3])
    assert settle(system).items == before + len(names)
