"""The learned score and the signals that only it reads, against their formulas. Lists under any weights."""

from collections import Counter, defaultdict
from itertools import accumulate
from math import log, sqrt
from random import Random

import numpy as np
import pytest

from stream_app import Recommender
from stream_app.contract.messages import Query, RatingEvent
from stream_app.learning.examples import Example
from stream_app.learning.training import Trainer
from stream_app.ranking import learned
from stream_app.ranking.baseline import Baseline
from stream_app.ranking.batch import Batch
from stream_app.ranking.net import Net
from stream_app.ranking.pairs import Pairs
from tests.compiled import is_compiled, large
from tests.ranking.shop import START, ids, shop
from tests.ranking.weights import with_random_weights
from tests.reference import changes_of


def signal(recommender, name, query):
    batch = Batch(recommender.ranker.context, [query])
    pairs = batch.eligible.all_pairs()
    values = learned.inputs(batch, pairs)[0][batch.context.inputs.of_pairs.index(name)]
    return {item: value for item, value in zip(batch.item_ids(pairs), values.tolist(), strict=True) if value}


def taught(events):
    recommender = Recommender(learning={"enabled": False})
    recommender.apply(changes_of(events, recommender.settings.scale))
    return recommender


def test_the_score_is_its_formula_and_the_terms_add_up_to_it():
    recommender = with_random_weights(shop(items=60, unwanted={"strength": 0}))
    query, parameters = Query("user 0", n=20), recommender.weights.parameters
    listed, batch = recommender.rank(query), Batch(recommender.ranker.context, [query])
    pairs, names = batch.pairs_of([[item.item_id for item in listed]]), batch.context.inputs
    values, of_request = learned.inputs(batch, pairs)

    def score(of_pair):
        x = dict(zip(names.of_pairs + names.of_requests, [*of_pair, *of_request[:, 0]], strict=True))
        units = parameters.biases + sum(
            np.array(each.hidden) * (x[name] - each.mean) for name, each in parameters.inputs.items()
        )
        return (
            sum(parameters.inputs[name].linear * x[name] for name in names.of_pairs)
            + units.clip(0) @ parameters.outputs
        )

    expected = np.array([score(each) for each in values.T])
    assert [item.score for item in listed] == pytest.approx(expected, abs=1e-4)
    terms = sum(learned.terms(batch.context.net, batch, pairs).values())
    assert terms == pytest.approx(expected - score(np.zeros(len(values))), abs=1e-3)


@large
def test_training_finds_what_no_linear_score_can_and_keeps_a_monotone_signal_so():
    context, random = Recommender().ranker.context, np.random.default_rng(0)
    names, trainer = context.inputs.of_pairs + context.inputs.of_requests, Trainer(context, None)
    fans, absence, title = map(names.index, ("fans", "absence", "title"))

    def example():
        """Who is away takes the item with most fans, and who is here that with fewest. Titles repel."""
        values = np.zeros((20, len(names)), np.float32)
        values[:, [fans, title]], values[:, absence] = 3 * random.random((20, 2)), 2 * random.integers(2)
        return Example(
            values, int((values[:, fans] * (values[:, absence] - 1) - values[:, title] / 10).argmax())
        )

    for _ in range(1000):
        trainer.learn(example())
    parameters = trainer.parameters()
    net, one = Net(parameters, names, ["none"]), Pairs.from_lists([np.arange(20)])
    places = [
        (scores > scores[each.chosen]).sum()
        for each in (example() for _ in range(100))
        for scores in [net.scores(one, each.values.T.copy(), np.zeros((1, 1), np.float32))]
    ]
    assert np.mean(places) < 2, "chance is 9.5"
    assert (
        min(
            parameters.inputs["title"].linear,
            *np.multiply(parameters.inputs["title"].hidden, parameters.outputs),
        )
        >= 0
    )


@pytest.mark.parametrize("seed", range(2))
def test_peers_votes(seed):
    random = Random(seed)
    rows = [
        (f"u{user}", f"i{item}")
        for user in range(25)
        for item in random.sample(range(45), random.randint(2, 40))
    ]
    random.shuffle(rows)
    events = [RatingEvent(*row, random.choice([1, 3, 5]), START + time) for time, row in enumerate(rows)]
    histories, raters = defaultdict(list), defaultdict(list)
    for event in events:
        histories[event.user_id].append((event.item_id, event.rating / 5 * (event.rating > 2)))
        raters[event.item_id].insert(0, event.user_id)

    recent = [
        (item, max(0, liking - 0.25) * 0.9**age)
        for age, (item, liking) in enumerate(histories["u0"][:-31:-1])
    ]
    anchors = [item for item, weight in recent if weight][:5]
    votes, following, distrust, voters, met = Counter(), Counter(), Counter(), Counter(), {"u0"}
    for k, anchor in enumerate(anchors):
        spent = accumulate((8 + min(31, len(histories[user])) for user in raters[anchor]), initial=0)
        for newer, user in enumerate(user for user in raters[anchor] if next(spent) < 700 / sqrt(1 + k)):
            middle = [item for item, _ in histories[user]].index(anchor)
            stretch = dict(list(enumerate(histories[user], -middle))[max(0, middle - 15) : middle + 16])
            overlap = sum(dict(recent).get(item, 0) for item, _ in stretch.values()) / sum(
                dict(recent).values()
            )
            for offset, (item, approval) in stretch.items():
                if offset and approval and user not in met:
                    vote = approval * overlap**1.5 / sqrt(abs(offset) * (len(stretch) + 5) * (1 + newer / 10))
                    votes[item] += vote * (1 if offset > 0 else 0.7)
                    following[item] += (
                        approval * 0.5**k / offset**2 / sqrt(1 + newer / 10) * (offset in (1, 2))
                    )
                    voters[item] += 1
                    distrust[item] += 3 * (len(raters[anchor]) / 150) ** 2
            met.add(user)
    for name, sums, floor in (
        ("peers", votes, 0.007),
        ("many_peers", voters, 1),
        ("peers_next", following, 0.2),
    ):
        expected = {
            item: log(1 + total * (1 - distrust[item] / voters[item] ** 2) / floor)
            for item, total in (+sums).items()
            if item not in dict(histories["u0"])
        }
        assert signal(taught(events), name, Query("u0")) == pytest.approx(expected, rel=1e-4) != {}


@large
def test_right_now_counts_the_latest_users_once_each_in_any_order_of_arrival():
    random, recommender, held = Random(0), taught([]), {}
    for _ in range(12):
        events = [
            RatingEvent(
                f"u{random.randrange(300)}",
                f"i{random.randrange(30)}",
                random.choice([1, 5, 5]),
                START + time,
            )
            for time in random.sample(range(10**4), 150)
            if time + START not in {each.timestamp for each in held.values()}
        ]
        recommender.apply(changes_of(events, recommender.settings.scale))
        for event in sorted([*held.values(), *events], key=lambda each: each.timestamp):
            held[event.user_id, event.item_id] = event
        newest = {each.user_id: each for each in sorted(held.values(), key=lambda each: each.timestamp)}
        latest = sorted(newest.values(), key=lambda each: -each.timestamp)[:200]
        now, sums = recommender.model.state.trends.times[1] / 1e6, Counter()
        for each in latest:
            sums[each.item_id] += (each.rating == 5) * 2 ** min(0, (each.timestamp - now) / 3600)
        found = signal(recommender, "right_now", Query())
        evidence = recommender.ranker.context.current(Baseline).steps.evidence
        assert found == pytest.approx(
            {item: evidence * log(1 + total / 0.1) for item, total in (+sums).items()}, rel=1e-5
        )
        # The latest user takes back what they did.
        removal = RatingEvent(latest[0].user_id, latest[0].item_id, None, latest[0].timestamp)
        recommender.apply(changes_of([removal], recommender.settings.scale))
        held[removal.user_id, removal.item_id] = RatingEvent("nobody", "i0", 1, 0)


@pytest.mark.parametrize("seed", range(3 if is_compiled else 1))
def test_whatever_is_learned_a_poor_rating_lifts_nothing_and_draws_in_nothing(seed):
    recommender = with_random_weights(shop(items=60), seed)

    def score_of(item):
        return recommender.recommend("user 0", candidates=[item]).items[0].score

    for item in ids(recommender.recommend("user 0", n=3, offset=4)):
        before = score_of(item)
        for number in range(3):
            recommender.model.apply(
                changes_of([RatingEvent(f"critic {number}", item, 1.5, START)], recommender.settings.scale)
            )
        assert score_of(item) <= before
    recommender.rate("grump", "item 59", 2)
    scores = [
        {item.item_id: item.score for item in recommender.recommend(user, n=60, exclude=["item 59"]).items}
        for user in ("grump", None)
    ]
    assert scores[0] == scores[1]


@large
@pytest.mark.parametrize("seed", range(3))
def test_whatever_is_learned_three_accounts_plant_nothing_and_one_takes_one_place(seed):
    random = Random(seed)
    rows = [(f"user {user}", f"item {item}") for user in range(400) for item in random.sample(range(200), 6)]
    rows += [(f"user {user}", "seed") for user in range(150)]
    random.shuffle(rows)
    rows += [
        (f"account {number}", item) for number in range(3) for item in ("seed", "planted", f"item {number}")
    ]
    rows += [("robot", f"obscure {number}") for number in range(100)]
    recommender = Recommender()
    recommender.model.apply(
        changes_of(
            [RatingEvent(*row, 5, START + time) for time, row in enumerate(rows)], recommender.settings.scale
        )
    )
    with_random_weights(recommender, seed)
    for name in ("peers", "many_peers", "peers_next", "after_last", "just_now", "lately"):
        assert "planted" not in signal(recommender, name, Query(seed_items=["seed"]))
        assert "planted" not in signal(recommender, name, Query(seed_items=["seed", "obscure 1"]))
    assert sum(item.startswith("obscure") for item in ids(recommender.recommend())) <= 1


def test_without_ratings_a_seed_is_as_strong_as_the_events_that_were_learned_from():
    site = with_random_weights(Recommender())
    for user, item in (("ann", "dune"), ("ann", "ubik"), ("bo", "dune")):
        site.interact(user, item)
    assert signal(site, "just_now", Query("bo")).keys() == {"ubik"}
    assert signal(site, "after_last", Query(seed_items=["dune"])) == signal(site, "after_last", Query("bo"))


def test_neither_one_accounts_returns_nor_anyones_marks_change_what_an_item_counts_for():
    site = with_random_weights(Recommender())
    site.interact("robot", "dune", timestamp=START)
    names = site.ranker.context.inputs.of_pairs
    before = [signal(site, name, Query()) for name in names]
    for number in range(1, 9):
        site.interact("robot", "dune", timestamp=START - 3600 * number)
        site.feedback(f"critic {number}", "dune", "unwanted", timestamp=START)
    assert [signal(site, name, Query()) for name in names] == before
