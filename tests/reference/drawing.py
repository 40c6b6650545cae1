"""Random events, requests and settings."""

from hypothesis import strategies as st

from stream_app.algorithms import ALGORITHMS
from stream_app.contract.messages import (
    FeedbackEvent,
    InteractionEvent,
    ItemEvent,
    Query,
    RatingEvent,
    UserEvent,
    category_paths,
)
from tests.books import CATEGORIES, RATINGS
from tests.reference.order import without_clashes

USERS = ["ann", "bo", "cy", "di", "7"]
ITEMS = [*"abcdefghij", "7", "007"]
PATHS = ["Fiction", "Fiction > SF", "Fiction > SF > Epic", "Fiction > Romance", "Science > SF", "Poetry"]
TITLES = [None, "Dune", "Dune Messiah", "Children of Dune", "Emma", "The Messiah of Emma"]
# Few times, so that many tie: undated, years old, and minutes and days apart.
TIMES = [0, 1_400_000_000, *(1_700_000_000 + step for step in (0, 1, 2, 600, 7200, 86_400, 864_000))]
# A clock by which the newest of those is ten minutes old.
NOW = TIMES[-1] + 600
# Items are published and expire long ago, around NOW, and long after any real clock.
MOMENTS = [None, 1_400_000_000, NOW - 3600, NOW, NOW + 3600, 4_000_000_000]
KINDS = ["view"] * 4 + ["purchase"] * 4 + ["impression"] * 3 + ["cart", "click"]
ATTRIBUTES = {"price": [None, 0, 9.5, 20], "brand": [None, "Acme", ""], "tags": [None, [], ["a", "b"], True]}


def random_event(random, users=USERS, items=ITEMS, times=TIMES, mix=(36, 12, 34, 12, 6)):
    """On the scale 0..5. `mix` weighs ratings, marks, interactions, items' events and users' events."""
    user, item, time = random.choice(users), random.choice(items), random.choice(times)
    value, paths = random.choice([0, 1, 2, 3, 3.5, 4, 5, 5]), random.sample(PATHS, random.randrange(3))
    (topic,), sort = (
        random.choices(["ratings", "feedback", "interactions", "items", "users"], mix),
        random.random(),
    )
    if topic == "ratings":
        return RatingEvent(user, item, value if sort < 0.9 else None, time)
    if topic == "feedback":
        kind = random.choice(["unwanted", "unwanted", "liked", "seen", "undo"])
        return FeedbackEvent(
            user, item, kind, random.choice([None, value]) if kind == "unwanted" else None, time
        )
    if topic == "interactions":
        kind = random.choice(KINDS)
        # Only an impression of the last days fades an item.
        return InteractionEvent(user, item, kind, times[-1] if kind == "impression" and sort < 0.5 else time)
    if topic == "items":
        return ItemEvent(
            item, timestamp=time, **(_item_fields(random, item, paths) if sort < 0.87 else {"deleted": True})
        )
    if sort < 0.5:
        return UserEvent(user, merge_from=random.choice(users), timestamp=time)
    return (
        UserEvent(user, paths, timestamp=time) if sort < 0.82 else UserEvent(user, erase=True, timestamp=time)
    )


def _item_fields(random, item, paths):
    usual = [("title", random.choice(TITLES)), ("categories", paths), ("available", random.random() < 0.7)]
    names = random.sample(list(ATTRIBUTES), random.randint(1, 2))
    rare = [
        ("attributes", {name: random.choice(ATTRIBUTES[name]) for name in names}),
        # No two items share a group, so the rule for groups changes no list.
        ("group", random.choice([None, f"{item} in red", f"{item} in blue"])),
        ("published_at", random.choice(MOMENTS)),
        ("expires_at", random.choice(MOMENTS)),
    ]
    fields = random.sample(usual, random.randint(0, 3))
    return dict(fields + random.sample(rare, random.randint(0 if fields else 1, 2)))


def random_events(random, count, users=USERS, items=ITEMS):
    """Of a usual site, a shop, a site with many logins, or one with a busy catalogue."""
    mix = random.choice(
        [(36, 12, 34, 12, 6), (36, 12, 34, 12, 6), (4, 4, 80, 8, 4), (25, 15, 35, 5, 20), (20, 5, 25, 48, 2)]
    )
    times = random.choice([TIMES, TIMES, TIMES[-3:]])
    return [random_event(random, users, items, times, mix) for _ in range(count)]


def random_query(random, algorithms=ALGORITHMS, users=USERS, items=ITEMS):
    def some(options, most):
        return random.choices(options, k=random.randint(1, most)) if random.random() < 0.2 else []

    algorithm, items, paths = random.choice(list(algorithms)), [*items, "unheard of"], [*PATHS, "Cookery"]
    return Query(
        user_id=random.choice([*users, *users, None, "stranger"]),
        algorithm=algorithm,
        n=random.choice([1, 2, 3, 10, 20]),
        offset=random.choice([0, 0, 0, 1, 3]),
        seed_items=some(items, 4) or [random.choice(items)] * (algorithm in ("similar", "bought-together")),
        interests=category_paths(some(paths, 2), "interests"),
        categories=category_paths(some(paths, 2), "categories"),
        exclude=some(items, 3),
        candidates=some(items, len(items)) or None,
        explain=random.random() < 0.3,
        repeats=random.choice(["never", "never", "allow", "allow", "only"]),
    )


def seeded_randoms():
    return st.randoms(use_true_random=True)


def event_mixes(most=150):
    return st.builds(
        lambda random, size: without_clashes(random_events(random, size)),
        seeded_randoms(),
        st.integers(0, most),
    )


def queries(algorithms=ALGORITHMS):
    return seeded_randoms().map(lambda random: random_query(random, algorithms))


def small_settings():
    """Overrides under which a few events cross every edge."""

    def section(**options):
        return st.fixed_dictionaries({name: st.sampled_from(values) for name, values in options.items()})

    return st.fixed_dictionaries(
        {
            "max_raters": st.sampled_from([2, 3, 1000]),
            "max_history": st.sampled_from([2, 5, 1000]),
            "require_catalogue": st.sampled_from([False, False, True]),
            "kinds": st.sampled_from([{}, {}, {"view": 0.2, "click": 0}, {"purchase": 0.8, "click": 0.95}]),
            "baskets": section(minutes=[10, 10, 2000], newest=[1, 2, 500]),
            "impressions": section(tolerated=[0, 0.5, 2], half_life_days=[1, 30]),
            "urpa": section(
                similarity=["adjusted-cosine", "cosine"],
                neighbours=[2, 100],
                shrinkage=[0, 100],
                damping=[0, 5],
            ),
            "together": section(neighbours=[2, 100], reach=[1, 2, 10]),
            "popcs": section(neighbours=[1, 3, 1000], alpha=[0.5, 0, 1]),
            "blend": section(
                recent=[2, 30],
                common_word=[3, 100],
                enough_evidence=[2, 100],
                usual_week=[3, 3000],
                enough_people=[0, 5, 50],
            ),
        }
    )


WORKED_EXAMPLE = [
    *(ItemEvent(item, item.title(), paths, timestamp=1_700_000_000) for item, paths in CATEGORIES.items()),
    *(
        RatingEvent(user, item, rating, 1_700_000_000 + place)
        for user, ratings in RATINGS.items()
        for place, (item, rating) in enumerate(ratings.items())
    ),
]
