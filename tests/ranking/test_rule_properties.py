"""Random filters and rules, for every algorithm and a plug-in, against a plain reading of the manual."""

from itertools import pairwise, product
from math import log

import pytest

from stream_app.contract.messages import ItemEvent
from tests.compiled import is_usual
from tests.ranking.rules_oracle import EVERY_ALGORITHM, RandomShop, greedy, learn, passes
from tests.ranking.shop import ids
from tests.ranking.weights import with_random_weights

SIZE = 160 if is_usual else 50
TRIES = 3 if is_usual else 1
# These rank all eligible items by a score of each one's own. The others go in rounds, or fill with the blend.
EXACT = ["popular", "trending", "popcs", "urpa", "by_id"]
LEARNED = "blend, with learned weights"
pytestmark = [
    pytest.mark.parametrize("algorithm", [*EVERY_ALGORITHM, LEARNED] if is_usual else ["blend", "popular"]),
    pytest.mark.parametrize(
        "seed", [0, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(1, 9))]
    ),
]


def shop_for(seed, algorithm, grouped=0.0):
    shop = RandomShop(f"{seed} {algorithm}", SIZE, grouped)
    if algorithm == LEARNED:
        with_random_weights(shop.recommender, seed)
    return shop


def request_for(shop, algorithm):
    return shop.request("blend" if algorithm == LEARNED else algorithm)


def listed(shop, request, **fields):
    return shop.recommender.recommend(**request | {"n": 1000} | fields)


def test_a_filtered_list_is_the_eligible_items_own_ranking(seed, algorithm):
    shop = shop_for(seed, algorithm)
    for _ in range(2 * TRIES):
        shop.change()
        request, written = request_for(shop, algorithm), shop.filter()
        plain, filtered = listed(shop, request), listed(shop, request, filter=written)
        eligible = [item for item in plain.items if passes(shop.items[item.item_id], written)]
        assert sorted(filtered.items, key=str) == sorted(eligible, key=str), written
        others = list(set(ids(plain)) - set(ids(filtered)))
        assert filtered == listed(shop, request, exclude=others), written
        if algorithm in EXACT:
            assert filtered.items == eligible, written


def test_pages_make_one_list_under_any_rules(seed, algorithm):
    for grouped in (0, 0.6):
        shop = shop_for(seed, algorithm, grouped)
        for has_max_per, has_boost, explores in list(product([True, False], repeat=3))[
            : 8 if is_usual else 1
        ]:
            request = request_for(shop, algorithm) | {
                "max_per": shop.max_per() if has_max_per else None,
                "boost": shop.boost() if has_boost else None,
                "explore": explores * shop.random.choice([0.1, 0.5, 1]),
                "filter": shop.filter() if shop.random.random() < 0.3 else None,
            }
            whole = listed(shop, request)
            cuts = [0, 3, 10, 21, shop.random.randrange(22, 100), 101, 1000]
            pages = [request | {"offset": start, "n": end - start} for start, end in pairwise(cuts)]
            assert [
                item for page in shop.recommender.recommend_many(pages) for item in page.items
            ] == whole.items
            # Nothing in it breaks a rule, and nothing more would fit.
            eligible = ids(listed(shop, request, max_per=None, boost=None, explore=0))
            rest = [item for item in eligible if item not in ids(whole)]
            assert greedy(shop.items, ids(whole) + rest, request["max_per"] or {}) == ids(whole)
            assert all(passes(shop.items[item], request["filter"] or {}) for item in ids(whole))


def test_a_list_does_not_depend_on_its_batch(seed, algorithm):
    shop, requests = shop_for(seed, algorithm, grouped=seed % 2 / 2), []
    random = shop.random
    for _ in range(6 + 3 * TRIES):
        rules = {
            "filter": shop.filter(),
            "max_per": shop.max_per(),
            "boost": shop.boost()[:2],
            "explore": 0.2,
        }
        request = request_for(shop, algorithm) | {
            name: rule for name, rule in rules.items() if random.random() < 0.4
        }
        # So many different bounds are not made into masks.
        if random.random() < 0.8:
            tests = random.sample(["lt", "lte", "gt", "gte"], random.randint(1, 2))
            request["filter"] = request.get("filter", {}) | {
                "price": {test: random.randrange(20) for test in tests}
            }
        requests.append(request | {"n": random.choice([5, 30])})
    alone = [shop.recommender.recommend(**request) for request in requests]
    assert shop.recommender.recommend_many(requests) == alone


def test_max_per_and_groups_are_a_greedy_pass_over_the_plain_list(seed, algorithm):
    shop = shop_for(seed, algorithm)
    requests = [request_for(shop, algorithm) for _ in range(TRIES)]
    plain = [ids(listed(shop, request)) for request in requests]
    for has_groups in (False, True):
        for request, ranking in zip(requests, plain, strict=True):
            max_per = {} if has_groups and shop.random.random() < 0.5 else shop.max_per()
            banned = {shop.items[seed]["group"] for seed in request.get("seed_items", ())} - {None}
            allowed = [item for item in ranking if shop.items[item]["group"] not in banned]
            expected, found = (
                greedy(shop.items, allowed, max_per),
                ids(listed(shop, request, max_per=max_per)),
            )
            if algorithm in EXACT:
                assert found == expected
            elif not banned:
                head = greedy(shop.items, ranking[:100], max_per)
                assert found == expected if len(head) >= 50 else found[: len(head)] == head
        for item in shop.items.values():
            item["group"] = shop.random.choice([None, f"group {shop.random.randrange(SIZE // 3)}"])
        learn(
            shop.recommender,
            [ItemEvent(item_id, group=item["group"]) for item_id, item in shop.items.items()],
        )


def test_a_boost_changes_scores_by_its_factor_and_by_1_changes_nothing(seed, algorithm):
    shop = shop_for(seed, algorithm)
    for _ in range(TRIES // 2 + 1):
        request, boosts = request_for(shop, algorithm), shop.boost()[:3]
        plain = listed(shop, request)
        assert listed(shop, request, boost=[each | {"by": 1} for each in boosts]) == plain
        expected = {}
        for item in plain.items:
            score = item.score
            for by in (each["by"] for each in boosts if passes(shop.items[item.item_id], each["filter"])):
                is_log = item.source in ("blend", "similar") or item.source == "popular" != algorithm
                score = score + log(by) if is_log else score / by if score < 0 else score * by
            expected[item.item_id] = score
        boosted = listed(shop, request, boost=boosts)
        assert {item.item_id: item.score for item in boosted.items} == pytest.approx(expected, abs=1e-8)
        if algorithm in ("popular", "trending", "popcs", "by_id") and request["user_id"] != "newcomer":
            scores = [item.score for item in boosted.items]
            assert scores == sorted(scores, reverse=True)
