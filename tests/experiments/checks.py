"""One experiment, and what must hold of it in a `Recommender` and through workers."""

from collections import Counter

from stream_app.contract.list_ids import new_list_id
from tests.ranking.test_rules import SCENARIOS

VARIANTS = {
    "short": {"share": 0.3, "n": 1, "scenarios": {"cheap": {"n": 3}}},
    "strict": {"share": 0.3, "require_catalogue": True},
}
SETTINGS = {"scenarios": SCENARIOS, "experiment": {"name": "spring", "variants": VARIANTS}}
USERS = [f"user {number}" for number in range(12)]
LONG_AGO = 1_700_000_000


def run_experiment(shop):
    """The shop is stocked with four books. Returns each user's variant, and the counts to expect."""
    shop.rate("reader 9", "undescribed", 1)
    replies = {user: shop.recommend(user) for user in USERS}
    variants = {user: reply.variant for user, reply in replies.items()}
    assert {(reply.variant, len(reply.items)) for reply in replies.values()} == {
        ("control", 5),
        ("short", 1),
        ("strict", 4),
    }
    ann, bo = (next(user for user in USERS if variants[user] == name) for name in ("short", "control"))
    # A field at its usual default beats the variant's, and the variant's beat the scenario's.
    assert len(shop.recommend(ann, n=10).items) == 5
    cheap = shop.recommend(ann, scenario="cheap")
    assert (cheap.algorithm, len(cheap.items)) == ("popular", 3)
    nobodys = shop.recommend()
    assert nobodys.variant == "control"

    for _ in range(2):
        shop.interact(ann, "emma", "click", list_id=cheap.list_id)
        shop.interact(ann, "emma", "purchase", list_id=cheap.list_id, timestamp=LONG_AGO)
        shop.rate(bo, "dune", 5, list_id=replies[bo].list_id)
    shop.interact(ann, "emma", "purchase", list_id=cheap.list_id, timestamp=LONG_AGO + 60)
    shop.interact("ann, logged in", "dune", "click", list_id=replies[ann].list_id)
    shop.interact("passer-by", "dune", "impression", list_id=replies[bo].list_id)
    shop.feedback("onlooker", "emma", "seen", list_id=replies[bo].list_id)

    # None of these is credited.
    own = replies[bo].list_id
    shop.rate(bo, "ubik", None, list_id=own)
    shop.feedback(bo, "ubik", "undo", list_id=own)
    shop.erase("gone")
    shop.recommend()
    shop.interact("gone", "kim", "click", list_id=own, timestamp=LONG_AGO)
    shop.interact(bo, "kim", "click", list_id=nobodys.list_id)
    shop.interact("stranger", "dune", list_id=new_list_id("0" * 8, own[8:16], 0))
    shop.interact("stranger", "emma", list_id=new_list_id(own[:8], "0" * 8, 0))
    shop.rate("stranger", "ubik", 3, list_id={"from": ["elsewhere"]})
    shop.feedback("stranger", "kim", "liked", list_id=own[:-1] + "01"[own[-1] == "0"])
    shop.interact("stranger", "undescribed", list_id="é" * 1000)
    stranger = shop.recommend("stranger", n=10)
    assert stranger.items == []

    lists = Counter([*variants.values(), "short", "short", stranger.variant])
    conversions = {
        "control": {"impression": 1, "rating": 1, "seen": 1},
        "short": {"click": 2, "purchase": 2},
        "strict": {},
    }
    return variants, {name: (lists[name], conversions[name]) for name in conversions}


def counts_in(variants):
    return {
        name: (each.lists, {kind: count for kind, count in each.conversions.items() if count})
        for name, each in variants.items()
    }
