"""Which events are tried, and what that costs."""

from collections import Counter
from itertools import count
from random import Random

import pytest

from stream_app import Recommender
from stream_app.contract.messages import FeedbackEvent, InteractionEvent, RatingEvent
from stream_app.learning.budget import Budget
from stream_app.learning.sampling import Sampler
from tests.reference import changes_of, random_events, random_query


@pytest.mark.parametrize("seed", range(4))
def test_the_parts_of_a_batch_come_to_the_same_as_the_whole(seed):
    random, (whole, in_parts) = Random(seed), (Recommender(learning={"enabled": False}) for _ in range(2))
    sampler = Sampler(in_parts.model.state)
    for _ in range(3):
        changes = changes_of(random_events(random, 60), whole.settings.scale)
        whole.apply(changes)
        parts = [part for part, _ in sampler.split(changes, lambda: 0.5)]
        assert len(parts) > 1
        for part in parts:
            in_parts.apply(part)
    queries = [random_query(random) for _ in range(10)]
    assert in_parts.model.counts() == whole.model.counts()
    assert in_parts.rank_many(queries) == whole.rank_many(queries)


def test_a_choice_comes_right_after_its_part_and_is_something_liked():
    events = [
        *(RatingEvent("ann", item, rating, 1) for item, rating in (("a", 3), ("b", 3.5), ("c", None))),
        *(FeedbackEvent("ann", kind, kind, timestamp=2) for kind in ("liked", "unwanted")),
        *(
            InteractionEvent(user, kind, kind, time)
            for user, kind, time in (("bo", "cart", 5), ("bo", "impression", 3), ("cy", "view", 4))
        ),
    ]
    recommender = Recommender()
    parts = Sampler(recommender.model.state).split(changes_of(events, recommender.settings.scale), lambda: 1)
    found = [(part.event_count(), choice and choice.item_id) for part, choice in parts]
    assert found == [(1, "b"), (2, "liked"), (3, "view"), (1, "cart"), (1, None)]


@pytest.mark.parametrize("rate", [5, 300, 100_000], ids="{} events a second".format)
def test_learning_keeps_to_its_share_and_a_burst_gets_a_fair_part(rate):
    time, random, tried, sent = 0.0, Random(0), Counter(), Counter()
    budget = Budget(0.1, lambda: time)
    for number in count():
        events = max(1, rate // 1000) * (1 if number % 20 else 10)
        time += rate // 1000 * 2 / rate or 2 / rate
        if time > 100:
            break
        sent[number % 20 > 0] += events
        for _ in range(int(min(1, budget.chance(events)) * events + random.random())):
            with budget.spending():
                time += 0.004
            tried[number % 20 > 0] += 1
    assert min(0.8 * 10 / 0.004, sent.total()) <= tried.total() <= 10.1 / 0.004
    assert tried[False] / sent[False] == pytest.approx(tried[True] / sent[True], rel=0.2)
