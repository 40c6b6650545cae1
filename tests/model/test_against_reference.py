"""Any mix of events, shuffled and repeated, leaves the same state as a plain recomputation."""

from itertools import product
from random import Random

import hypothesis
import pytest
from hypothesis import Phase, given

from stream_app import Recommender
from stream_app.algorithms import ALGORITHMS as SERVED
from stream_app.contract.dating import SECOND
from stream_app.contract.messages import ItemEvent, Query, RatingEvent
from stream_app.model.model import Model
from stream_app.model.similarity import MEASURES, SHARDS, Rows
from stream_app.model.upkeep import upkeep
from stream_app.ranking import charts
from stream_app.ranking.ranker import Ranker
from stream_app.ranking.settings import RankingSettings
from tests.compiled import is_compiled, is_usual, large
from tests.reference import (
    ITEMS,
    NOW,
    PATHS,
    TIMES,
    Reference,
    assert_same_list,
    assert_same_rows,
    changes_of,
    event_mixes,
    order_free,
    random_event,
    random_events,
    random_query,
    seeded_randoms,
    small_settings,
    unpack_rows,
)

ALGORITHMS = [*SERVED, "urpa-paper"]
EXACT = ["popcs", "urpa", "urpa-paper", "popular", "trending"]
# Items are published and expire between these, and interactions become old enough to be repeated.
CLOCKS = [NOW - 1, NOW, NOW, NOW + 1200, NOW + 7200]

# A seed cannot be made simpler, so a failure is not shrunk.
seeded = hypothesis.settings(
    max_examples=60 if is_usual else 20 if is_compiled else 8,
    derandomize=True,
    deadline=None,
    phases=[Phase.generate],
)


def batches(events, random, largest):
    while events:
        size = random.randint(1, largest)
        yield events[:size]
        events = events[size:]


class Pipeline:
    """Two learning models that share the shards, and a serving one that gets their packed rows."""

    def __init__(self, settings):
        self.settings, self.clock = settings, NOW
        self.learners = [Model(settings, keeps_rows=False) for _ in range(2)]
        self.server = Model(settings)
        self.ranker = Ranker(self.server, settings, clock=lambda: self.clock * SECOND)
        self.stored = {measure: {} for measure in MEASURES}
        self.share_shards(SHARDS // 2)

    def share_shards(self, border):
        self.learners[0].stale.own(range(border))
        self.learners[1].stale.own(range(border, SHARDS))

    def apply(self, events):
        for model in (*self.learners, self.server):
            model.apply(changes_of(events, self.settings.scale))

    def sweep(self):
        while changes := next(upkeep(self.learners[0].state, 0), None):
            for model in (*self.learners, self.server):
                model.apply(changes)

    def move_rows(self, limit):
        self.server.advance(self.clock * SECOND)
        for learner in self.learners:
            learner.advance(self.clock * SECOND)
            for measure in MEASURES:
                rows = learner.compute_rows(measure, limit)
                self.stored[measure].update(zip(*rows, strict=True))
                self.server.put_rows(measure, rows)

    def assert_equals(self, reference, items):
        self.move_rows(10_000)
        for model in (*self.learners, self.server):
            assert model.counts() == reference.counts()
            assert model.interaction_count() == len(reference.interactions)
            assert model.popularity() == reference.popularity()
            assert [model.stale.count(measure) for measure in MEASURES] == [0, 0]
        for measure, stored in self.stored.items():
            rows = unpack_rows(measure, Rows(list(stored), list(stored.values())), items)
            assert_same_rows(rows, reference.rows(measure))


@seeded
@given(event_mixes(), small_settings(), seeded_randoms())
def test_rows_that_travel_from_learners_to_a_server(events, overrides, random):
    pipeline = Pipeline(RankingSettings(**overrides))
    events = order_free(events, pipeline.settings)
    arrivals = events + random.sample(events, len(events) // 3)
    random.shuffle(arrivals)
    for batch in batches(arrivals, random, random.choice([1, 5, 50])):
        pipeline.apply(batch)
        pipeline.move_rows(random.choice([0, 1, 100, 100]))
        pipeline.ranker.rank(random_query(random))
        if random.random() < 0.02:
            pipeline.share_shards(random.randrange(SHARDS))
        if random.random() < 0.1:
            pipeline.sweep()
            pipeline.clock = random.choice(CLOCKS)
    reference = Reference(events, pipeline.settings, pipeline.clock)
    pipeline.assert_equals(reference, ITEMS)
    for _ in range(15):
        query = random_query(random)
        assert_same_list(pipeline.ranker.rank(query), reference, query)


@seeded
@given(small_settings(), seeded_randoms())
def test_recommender_is_exact_after_every_batch_and_ties_go_to_the_later_record(overrides, random):
    clock, events, merges_first = NOW, [], random.random() < 0.5
    recommender = Recommender(clock=lambda: clock, **overrides)
    arrivals = order_free(random_events(random, 120), recommender.settings, merges_first)
    if merges_first:
        arrivals.sort(key=lambda event: not getattr(event, "merge_from", None))
    for batch in batches(arrivals, random, 12):
        events += batch
        recommender.apply(changes_of(batch, recommender.settings.scale))
        clock, query = random.choice(CLOCKS), random_query(random, ALGORITHMS)
        assert_same_list(recommender.rank(query), Reference(events, recommender.settings, clock), query)


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-10, 10), (-9, -4), (0.5, 5), (-10_000, 10_000)])
@pytest.mark.parametrize("similarity", ["adjusted-cosine", "cosine"])
def test_other_scales(low, high, similarity):
    random, recommender = Random(0), Recommender(scale=(low, high), urpa={"similarity": similarity})
    events = order_free(random_event(random) for _ in range(150))
    for event, field in product(events, ["rating", "score"]):
        if getattr(event, field, None) is not None:
            setattr(event, field, round(low + getattr(event, field) / 5 * (high - low), 2))
    recommender.apply(changes_of(events, recommender.settings.scale))
    reference = Reference(events, recommender.settings)
    assert recommender.model.popularity() == reference.popularity()
    for _ in range(60):
        query = random_query(random, ALGORITHMS)
        assert_same_list(recommender.rank(query), reference, query)


@pytest.mark.parametrize("seed", range(12 if is_usual else 2))
def test_one_change_at_a_time_in_long_histories_misses_no_stale_row(seed):
    random = Random(seed)
    settings = RankingSettings(max_history=14, max_raters=2, together={"reach": 2})
    users, items = ["ann", "bo", "cy"], [f"item {number}" for number in range(40)]
    times = TIMES if seed % 2 else range(1000)
    events = [random_event(random, users, items, times) for _ in range(300)]
    events = order_free([event for event in events if not getattr(event, "erase", False)], settings)
    pipeline = Pipeline(settings)
    pipeline.apply(events[:150])
    done = 150
    for batch in batches(events[done:], random, 4):
        pipeline.apply(batch)
        done += len(batch)
        pipeline.assert_equals(Reference(events[:done], settings, NOW), items)


@large
@pytest.mark.parametrize("seed", range(6))
def test_lists_among_hundreds_of_items(seed):
    random = Random(seed)
    users, items = [f"user {n}" for n in range(25)], [f"item {n}" for n in range(300)]
    recommender = Recommender(
        popcs={"neighbours": random.choice([7, 40])},
        together={"neighbours": 8},
        blend={"enough_evidence": 20, "usual_week": 50, "enough_people": 20},
    )
    events = order_free(random_event(random, users, items + items[:30] * 5) for _ in range(900))
    for batch in batches(events, random, 20):
        recommender.apply(changes_of(batch, recommender.settings.scale))
        recommender.recommend()
    reference = Reference(events, recommender.settings)
    for _ in range(25):
        query = random_query(random, EXACT, users, items)
        assert_same_list(recommender.rank(query), reference, query)
    found = wanted = 0
    for _ in range(10):
        query = random_query(random, ["blend", "similar"], users, items)
        got, whole = (
            recommender.rank(query),
            {each.item_id: each.score for each in reference.whole_list(query)},
        )
        assert [each.score for each in got] == pytest.approx([whole[each.item_id] for each in got], abs=2e-5)
        best = {each.item_id for each in reference.rank(query)}
        assert len(got) == len(best)
        found, wanted = found + len(best & {each.item_id for each in got}), wanted + len(best)
    # The blend ranks a shortlist, so its scores are exact and its choice of items nearly so.
    assert found >= 0.95 * wanted


@large
@pytest.mark.parametrize("seed", range(3 if is_usual else 1))
def test_lists_among_a_crowd_of_users(seed):
    """Enough of them for trends that need three fans, for votes that are not trusted, and for renown."""
    random = Random(seed)
    users, items = [f"user {n}" for n in range(120)], [f"item {n}" for n in range(16)]
    recommender = Recommender(blend={"enough_evidence": 20, "usual_week": 50, "enough_people": 100})
    events = order_free(random_event(random, users, items + items[:4] * 4) for _ in range(1500))
    for batch in batches(events, random, 20):
        recommender.apply(changes_of(batch, recommender.settings.scale))
        recommender.recommend(algorithm=random.choice(["blend", "trending"]))
    reference = Reference(events, recommender.settings)
    assert len(reference.fans(items[0])) > 20
    for _ in range(25):
        query = random_query(random, ["blend", "similar", "trending", "bought-together"], users, items)
        assert_same_list(recommender.rank(query), reference, query)


@pytest.mark.parametrize("seed", range(4 if is_usual else 1))
def test_charts_keep_their_leaders_while_items_rise_fall_and_move(seed, monkeypatch):
    monkeypatch.setattr(charts, "_LEADERS", 24)
    random = Random(seed)
    users, items = [f"user {n}" for n in range(12)], [f"item {n}" for n in range(100)]

    def filed(item, time):
        return ItemEvent(item, categories=[random.choice(PATHS), f"Own > {item} {time}"], timestamp=time)

    def some_events(start):
        for time in range(start, start + 60):
            item = random.choice(random.choice([items, items[::25]]))
            yield RatingEvent(random.choice(users), item, random.choice([None, None, 1, 4, 5]), time)
            if time % 10 == 0:
                yield filed(item, time)

    recommender = Recommender(together={"neighbours": 3})
    events = [filed(item, 0) for item in items]
    recommender.apply(changes_of(events, recommender.settings.scale))
    for start in range(1, 600, 60):
        for event in some_events(start):
            events.append(event)
            recommender.apply(changes_of([event], recommender.settings.scale))
            recommender.recommend(algorithm=random.choice(["blend", "popular", "trending"]))
        reference = Reference(events, recommender.settings)
        queries = [random_query(random, [name], users, items) for name in ("popular", "trending", "popcs")]
        for query in [*queries, Query(algorithm="blend", n=20)]:
            assert_same_list(recommender.rank(query), reference, query)


@seeded
@given(event_mixes(), small_settings(), seeded_randoms())
def test_a_list_is_the_same_in_a_batch_as_alone(events, overrides, random):
    recommender = Recommender(clock=lambda: NOW, **overrides)
    recommender.apply(changes_of(events, recommender.settings.scale))
    algorithms = random.sample(ALGORITHMS, 2)
    queries = [random_query(random, algorithms) for _ in range(16)]
    assert recommender.rank_many(queries) == [recommender.rank(query) for query in queries]


@pytest.mark.parametrize("seed", range(5))
def test_trends_that_are_moments_apart_tie_as_in_the_reference(seed):
    random, recommender = Random(seed), Recommender(scale="1..5")
    # A 1 adds to an item's popularity and not to its trend.
    events = [
        RatingEvent(user, f"item {item}", rating, 1_700_000_000 + random.random() / 3)
        for item in range(40)
        for user, rating in enumerate([5] + [1] * random.randrange(4))
    ]
    recommender.apply(changes_of(events, recommender.settings.scale))
    reference = Reference(events, recommender.settings)
    for query in (Query(algorithm="trending", n=n) for n in (1, 3, 12, 30)):
        assert_same_list(recommender.rank(query), reference, query)
