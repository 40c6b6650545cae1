"""A plain, slow recomputation of everything from a list of events, for tests to hold the product against.

It follows docs/algorithms.md, and shares with the product only the reading of messages and the hashes.
"""

import re
import struct
from collections import Counter, defaultdict
from dataclasses import dataclass
from math import ceil, floor, hypot, log, log2, log10, sqrt

import pytest
from hypothesis import strategies as st

from stream_app.algorithms import ALGORITHMS
from stream_app.contract.building import ChangeBuilder
from stream_app.contract.changes import user_hash
from stream_app.contract.dating import SECOND
from stream_app.contract.messages import (
    FeedbackEvent,
    ItemEvent,
    Query,
    RatingEvent,
    Recommendation,
    UserEvent,
    category_paths,
)
from stream_app.model.similarity import item_hash
from tests.books import CATEGORIES, RATINGS
from tests.records import as_record, standing_values

DAY = 86_400 * SECOND
TASTES, SCORES = ("rated", "liked", "seed"), ("rated", "unwanted", "seed")


@dataclass
class Opinion:
    """What a user's rating and mark on an item come to."""

    user: str
    item: str
    role: str
    value: float
    time: int = 0
    has_score: bool = True

    def place(self):
        mixed = (int(user_hash(self.user)[:15], 16) ^ item_hash(self.item)) * 0x2545F4914F6CDD1D
        return self.time, mixed % 2**64


def ratio(top, bottom):
    return top / bottom if bottom else 0.0


def single(number):
    """Rows hold 32-bit floats."""
    return struct.unpack("f", struct.pack("f", number))[0]


def step_above(value):
    return 2 ** (ceil(4 * log2(value) - 1e-4) / 4)


def unit(vector):
    length = hypot(*vector.values())
    return {node: ratio(weight, length) for node, weight in vector.items()}


def summed(weighted_vectors):
    total = defaultdict(float)
    for factor, vector in weighted_vectors:
        for node, weight in vector.items():
            total[node] += factor * weight
    return total


def concepts(paths):
    return unit(summed((1, {path[:d]: d / len(path) for d in range(1, len(path) + 1)}) for path in paths))


def dot(one, other):
    return sum(weight * other.get(node, 0) for node, weight in one.items())


class Reference:
    """`events` are records, or events with timestamps in the order in which they were sent."""

    def __init__(self, events, settings):
        self.settings, self.low, self.high = settings, settings.scale.low, settings.scale.high
        newest = standing_values(events)
        self.fields = {key: value for key, (_, value) in newest.items()}
        self.live_ratings = sum(
            key[0] == "rating" and value is not None for key, value in self.fields.items()
        )
        pairs = {key[1:] for key in newest if key[0] in ("rating", "mark", "seen")}
        opinions = [self._in_force(*pair, newest) for pair in pairs]
        self.opinions = sorted(filter(None, opinions), key=Opinion.place, reverse=True)
        self.described = {key[1] for key in newest if key[0] in ("title", "categories", "available")}
        self.known = self.described | {each.item for each in self.opinions if each.role != "seen"}
        self.pop = {item: sum(each.value for each in self.raters(item, TASTES)) for item in self.known}
        self.now = max((each.time for each in self.opinions if each.role in TASTES), default=0)
        self._rows = {}

    def _in_force(self, user, item, newest):
        rated_at, rating = newest.get(("rating", user, item), (-1, None))
        marked_at, (kind, score) = newest.get(("mark", user, item), (-1, (None, None)))
        if kind == "unwanted" and (marked_at >= rated_at or marked_at == rated_at // 1000 * 1000):
            return Opinion(
                user, item, kind, self.low if score is None else score, marked_at, score is not None
            )
        if rating is not None:
            return Opinion(user, item, "rated", rating, rated_at)
        if kind == "liked":
            return Opinion(user, item, kind, self.high, marked_at)
        seen_at, is_seen = newest.get(("seen", user, item), (-1, False))
        return Opinion(user, item, "seen", self.high, seen_at) if is_seen else None

    def history(self, user, roles):
        return [each for each in self.opinions if each.user == user and each.role in roles]

    def raters(self, item, roles):
        return [each for each in self.opinions if each.item == item and each.role in roles]

    def mean(self, user):
        millionths = [round(each.value * 1e6) for each in self.history(user, ["rated"])]
        return sum(millionths) / len(millionths) / 1e6 if millionths else (self.low + self.high) / 2

    def liking(self, opinion):
        return (opinion.value - self.low) / (self.high - self.low)

    def paths(self, field, subject):
        return category_paths(self.fields.get((field, subject)) or [], field)

    def counts(self):
        return len({each.user for each in self.opinions}), len(self.known), self.live_ratings

    def popularity(self):
        return {
            item: sum(floor(each.value * 1e6 + 0.5) for each in self.raters(item, TASTES))
            for item in self.known
        }

    def trend(self, item, days, now):
        raters = self.raters(item, TASTES)
        return sum(self.liking(each) * 2 ** ((each.time - now) / (days * DAY)) for each in raters)

    def rows(self, measure):
        rows = {item: self.row(measure, item) for item in self.known}
        return {
            item: {i: weight * trust for i, (weight, trust) in row.items()}
            for item, row in rows.items()
            if row
        }

    def row(self, measure, item):
        """Each neighbour's weight and trust, strongest first."""
        if (measure, item) not in self._rows:
            links = self._together(item) if measure == "together" else self._urpa(item, measure)
            strength = {other: round(weight * trust, 6) for other, (weight, trust) in links.items()}
            kept = [
                other
                for other in links
                if strength[other] > 0 or (strength[other] and measure == "urpa-paper")
            ]
            kept.sort(key=lambda other: (-strength[other], item_hash(other)))
            size = (self.settings.together if measure == "together" else self.settings.urpa).neighbours
            self._rows[measure, item] = {other: tuple(map(single, links[other])) for other in kept[:size]}
        return self._rows[measure, item]

    def _windows(self, item, roles):
        """For each of the newest raters: their rank, their opinion of the item, and their newest opinions."""
        for rank, own in enumerate(self.raters(item, roles)[: self.settings.max_raters]):
            window = self.history(own.user, roles)[: self.settings.max_history]
            if own in window:
                yield rank, own, window

    def _together(self, item):
        settings, sums = self.settings.together, defaultdict(float)
        for rank, own, window in self._windows(item, TASTES):
            for place, other in enumerate(window):
                later_by = window.index(own) - place
                if 0 < abs(later_by) <= settings.reach:
                    closeness = abs(later_by) ** -settings.decay * (1 if later_by > 0 else settings.backwards)
                    sums[other.item] += (
                        self.liking(other) * closeness / sqrt(1 + rank / settings.fresh_raters)
                    )
        return {other: (round(total, 6), 1) for other, total in sums.items()}

    def _urpa(self, item, measure):
        is_cosine, pairs = self.settings.urpa.similarity == "cosine", defaultdict(list)
        for _, own, window in self._windows(item, SCORES):
            centre = 0 if is_cosine else self.mean(own.user)
            for other in window:
                if other is not own:
                    pairs[other.item].append((own.value - centre, other.value - centre))
        shrinkage, links = self.settings.urpa.shrinkage if measure == "urpa" else 0, {}
        for other, both in pairs.items():
            vectors = zip(*both, strict=True)
            if is_cosine:
                vectors = ([each.value for each in self.raters(one, SCORES)] for one in (item, other))
            own_length, other_length = (hypot(*vector) for vector in vectors)
            similarity = ratio(sum(x * y for x, y in both), own_length * other_length)
            links[other] = similarity, len(both) / (len(both) + shrinkage)
        return links

    def rank(self, query):
        return self.whole_list(query)[query.offset : query.offset + query.n]

    def whole_list(self, query):
        return _Viewer(self, query).whole_list()


class _Viewer:
    def __init__(self, state, query):
        self.state, self.query, self.settings = state, query, state.settings
        user, window = query.user_id, state.settings.max_history
        seed_ids = [item for item in dict.fromkeys(reversed(query.seed_items or ())) if item in state.known]
        seeds = [Opinion("", item, "seed", state.high) for item in seed_ids]
        own = [each for each in state.opinions if each.user == user and each.item not in seed_ids]
        self.hidden = {each.item for each in seeds + own}
        self.tastes = [each for each in seeds + own if each.role in TASTES][:window]
        self.scores = [each for each in seeds + own if each.role in SCORES][:window]
        self.marks = [each for each in own if each.role == "unwanted"][:window]
        self.interests = {*(query.interests or ()), *state.paths("interests", user)}
        if query.algorithm in ("similar", "bought-together"):
            self.tastes, self.interests = seeds[:window], set()
        self.mean = state.mean(user)
        self.vectors = {item: concepts(state.paths("categories", item)) for item in state.known}
        self.listed = {
            item
            for item in (state.described if self.settings.require_catalogue else state.known)
            if state.fields.get(("available", item), True)
        }

    def whole_list(self):
        query = self.query
        eligible = self.listed - self.hidden - set(query.exclude or ())
        if query.candidates is not None:
            eligible &= set(query.candidates)
        if query.categories:
            eligible = self.under(eligible, query.categories)
        ahead = set() if self.tastes else self.under(eligible, self.interests)
        algorithm = getattr(self, query.algorithm.replace("-", "_"))
        return algorithm(ahead) + algorithm(eligible - ahead)

    def under(self, items, paths):
        return {item for item in items if self.vectors[item].keys() & set(paths)}

    def order(self, scores):
        pop = self.state.pop
        return sorted(
            scores, key=lambda item: (-round(scores[item], 9), -round(pop[item], 6), item_hash(item))
        )

    def entries(self, scores, source):
        fields = self.state.fields
        return [
            Recommendation(item, scores[item], source, fields.get(("title", item)))
            for item in self.order(scores)
        ]

    def affinity(self, opinion):
        return max(0, self.state.liking(opinion) - 0.25)

    def user_vector(self, tastes, decay=1):
        rated = [
            (self.affinity(each) * decay**age, self.vectors[each.item]) for age, each in enumerate(tastes)
        ]
        return unit(summed(rated + [(1, concepts([path])) for path in self.interests]))

    def severity(self, opinion):
        if opinion.role != "unwanted" or (opinion.has_score and opinion.value >= self.mean):
            return 0
        above_bottom = self.mean - self.state.low
        return log10(1 + (self.mean - opinion.value) / above_bottom if above_bottom else 2)

    def penalty(self, item):
        by_rows, by_node = 0, defaultdict(float)
        for mark in self.marks:
            for measure in ("together", "urpa"):
                row = list(self.state.row(measure, mark.item))
                if item in row:
                    halvings = (row.index(item) / self.settings.unwanted.places) ** 2
                    by_rows = max(by_rows, self.severity(mark) * 0.5**halvings)
            for node, weight in self.vectors[mark.item].items():
                by_node[node] = max(by_node[node], self.severity(mark) * weight)
        settings, highest = self.settings.unwanted, max(map(self.severity, self.marks), default=0)
        alike = min(1, ratio(dot(by_node, self.vectors[item]), highest))
        by_rows *= 1 + settings.concept_boost * alike
        return settings.strength * (by_rows + settings.concept_share * highest * alike)

    def popular(self, items):
        return self.entries({item: self.state.pop[item] for item in items}, "popular")

    def trending(self, items):
        trends = {
            item: self.state.trend(item, self.settings.trend.short_days, self.state.now) for item in items
        }
        logs = {item: round(log2(max(trend, 2**-1000)), 6) for item, trend in trends.items()}
        entries = self.entries(logs, "trending")
        for entry in entries:
            entry.score = trends[entry.item_id]
        return entries

    def popcs(self, items):
        pop, alpha, size = self.state.pop, self.settings.popcs.alpha, self.settings.popcs.neighbours
        user = self.user_vector(self.tastes)
        cs = {item: round(dot(user, self.vectors[item]), 9) for item in items}

        def score(item):
            npop = (pop[item] - min(pop.values()) + 0.5) / (max(pop.values()) - min(pop.values()) + 0.5)
            return (
                alpha * npop
                + (1 - alpha) * cs[item]
                - self.settings.unwanted.popcs_factor * self.penalty(item)
            )

        closest = self.order(cs)
        tiers = [closest[start : start + size] for start in range(0, len(closest), size)]
        return [entry for tier in tiers for entry in self.entries({i: score(i) for i in tier}, "popcs")]

    def discount(self, item):
        scores = [each for each in self.state.opinions if each.role in SCORES]
        counts, threshold = Counter(each.item for each in scores), self.settings.urpa.popular_above
        threshold = ratio(len(scores), len(counts)) if threshold is None else threshold
        return (
            log10(1 + counts[item] / len({each.user for each in scores})) if counts[item] > threshold else 0
        )

    def lifts(self, terms, damping):
        return {
            item: sum(dev * w for dev, w in pairs) / (sum(abs(w) for _, w in pairs) + damping)
            for item, pairs in terms.items()
            if any(w for _, w in pairs)
        }

    def with_predictions(self, entries, terms):
        lifts = self.lifts(terms, 0)
        for entry in entries:
            if entry.item_id in lifts:
                rating = self.mean + lifts[entry.item_id]
                entry.predicted_rating = min(max(rating, self.state.low), self.state.high)
        return entries

    def urpa(self, items):
        terms = defaultdict(list)
        for own in self.scores:
            row, discount = self.state.row("urpa", own.item), self.discount(own.item)
            weights = {item: max(0, sim - discount) * trust for item, (sim, trust) in row.items()}
            for item, weight in weights.items():
                extra = (
                    self.settings.unwanted.strength
                    * self.severity(own)
                    * ratio(weight, max(weights.values()))
                )
                terms[item].append((own.value - self.mean, weight + extra))
        lifts = self.lifts(terms, self.settings.urpa.damping)
        above = {item for item in items if round(lifts.get(item, 0), 9) > 0}
        below = {item for item in items if round(lifts.get(item, 0), 9) < 0}
        entries = self.entries({item: self.mean + lifts[item] for item in above}, "urpa")
        return self.with_predictions(entries + self.popcs(items - above - below) + self.popcs(below), terms)

    def urpa_paper(self, items):
        terms = defaultdict(list)
        for item in items:
            row = self.state.row("urpa-paper", item)
            for own in self.scores:
                if own.item in row:
                    taken_off = self.discount(own.item) + self.settings.unwanted.strength * self.severity(own)
                    terms[item].append((own.value - self.mean, row[own.item][0] - taken_off))
        scores = {item: self.mean + lift for item, lift in self.lifts(terms, 0).items()}
        return self.with_predictions(self.entries(scores, "urpa-paper"), terms)

    def near(self, decay):
        state, sums = self.state, defaultdict(float)
        for age, own in enumerate(self.tastes[: self.settings.blend.recent]):
            own_count = min(len(state.raters(own.item, TASTES)), self.settings.max_raters)
            for item, (weight, _) in state.row("together", own.item).items():
                counts = (own_count + 1) * (len(state.raters(item, TASTES)) + 1)
                sums[item] += self.affinity(own) * decay**age * weight / sqrt(counts)
        top = max((sums[item] for item in self.listed - self.hidden), default=0)
        return {
            item: log(1 + ratio(sums[item], top) / self.settings.blend.near_floor) for item in self.listed
        }

    def title(self, item):
        blend, fields = self.settings.blend, self.state.fields
        words = {
            i: set(re.findall(r"\w+", (fields.get(("title", i)) or "").lower())) for i in self.state.known
        }
        titles = Counter(word for each in words.values() for word in each)
        overlap = sum(
            self.affinity(own) * blend.just_now_decay**age / sqrt(titles[word])
            for age, own in enumerate(self.tastes[: min(blend.recent, blend.recent_titles)])
            for word in words[own.item] & words[item]
            if titles[word] <= blend.common_word
        )
        return log(1 + overlap / blend.title_floor)

    def item_signals(self):
        state, blend, trend = self.state, self.settings.blend, self.settings.trend
        tick = trend.short_days * DAY / 24
        now = ceil(state.now / tick) * tick
        totals = {item: sum(map(state.liking, state.raters(item, TASTES))) for item in state.known}
        long = {item: state.trend(item, trend.long_days, now) for item in state.known}
        evidence = min(1, step_above(max(1e-3, sum(long.values()) / blend.enough_evidence)))
        signals = {}
        for item, total in totals.items():
            usual = blend.usual_week * (total + 0.5) / step_above(max(1, sum(totals.values()))) + 1
            signals[item] = {
                "popular": log(1 + total / 0.5),
                "this_week": evidence * log(1 + long[item] / usual),
                "today": evidence
                * log(1 + 2 * state.trend(item, trend.short_days, now) / (long[item] + usual)),
            }
        return signals

    def blend(self, items):
        blend, newest = self.settings.blend, next(iter(self.tastes), None)
        within = blend.active_hours * 3600 * SECOND
        is_active = newest and (newest.role == "seed" or self.state.now - newest.time < within)
        weights = blend.active if is_active else blend.away
        just_now, lately = self.near(blend.just_now_decay), self.near(blend.lately_decay)
        user, priors = (
            self.user_vector(self.tastes[: blend.recent], blend.concepts_decay),
            self.item_signals(),
        )
        scores = {}
        for item in items:
            signals = {"just_now": just_now[item], "lately": lately[item], "title": self.title(item)}
            signals["concepts"] = dot(user, self.vectors[item])
            signals |= priors[item] if self.query.algorithm == "blend" else {}
            scores[item] = sum(getattr(weights, name) * value for name, value in signals.items())
            scores[item] -= self.settings.unwanted.blend_factor * self.penalty(item)
        return self.entries(scores, "blend" if self.query.algorithm == "blend" else "similar")

    similar = bought_together = blend


def changes_of(events, scale):
    builder = ChangeBuilder(scale)
    for event, sent, _ in map(as_record, events):
        builder.add(event, sent)
    return builder.changes


def unpack_rows(measure, rows, item_ids):
    """Stored rows in the shape of `Reference.rows`. Of two rows for one item, the later counts."""
    names, layout = {item_hash(item): item for item in item_ids}, "<qf" if measure == "together" else "<qff"
    return {
        names[row_hash]: {
            names[other]: weight * (trust[0] if trust else 1)
            for other, weight, *trust in struct.iter_unpack(layout, packed)
        }
        for row_hash, packed in dict(zip(*rows, strict=True)).items()
        if packed
    }


def assert_same_rows(got, expected):
    assert {item: list(row) for item, row in got.items()} == {
        item: list(row) for item, row in expected.items()
    }
    for item, row in expected.items():
        assert got[item] == pytest.approx(row, abs=1e-5), item


def assert_same_list(got, reference, query):
    """The reference ranks every item. So does the blend, while they all fit on its first shortlist."""
    whole = reference.whole_list(query)
    expected, by_id = whole[query.offset : query.offset + query.n], {each.item_id: each for each in whole}
    got_ids, context = [each.item_id for each in got], f"{query}\ngot {got}\nexpected {expected}"
    # The blend adds in single precision, which may swap two items whose scores are all but equal.
    if query.algorithm not in ("blend", "similar", "bought-together"):
        assert got_ids == [each.item_id for each in expected], context
    assert len(set(got_ids)) == len(got_ids) and set(got_ids) <= set(by_id), context
    assert [each.score for each in got] == pytest.approx([each.score for each in expected], abs=2e-5), context
    for each in got:
        right = by_id[each.item_id]
        assert (each.source, each.title) == (right.source, right.title), context
        both = pytest.approx((right.score, right.predicted_rating), abs=2e-5)
        assert (each.score, each.predicted_rating) == both, context


USERS = ["ann", "bo", "cy", "di", "7"]
ITEMS = [*"abcdefghij", "7", "007"]
PATHS = ["Fiction", "Fiction > SF", "Fiction > SF > Epic", "Fiction > Romance", "Science > SF", "Poetry"]
TITLES = [None, "Dune", "Dune Messiah", "Children of Dune", "Emma", "The Messiah of Emma"]
# Few times, so that many tie: undated, years old, and minutes and days apart.
TIMES = [0, 1_400_000_000, *(1_700_000_000 + step for step in (0, 1, 2, 600, 7200, 86_400, 864_000))]


def random_event(random, users=USERS, items=ITEMS, times=TIMES):
    """On the scale 0..5."""
    user, item, time = random.choice(users), random.choice(items), random.choice(times)
    value, paths, sort = (
        random.choice([0, 1, 2, 3, 3.5, 4, 5, 5]),
        random.sample(PATHS, random.randrange(3)),
        random.random(),
    )
    if sort < 0.62:
        return RatingEvent(user, item, value if sort < 0.56 else None, time)
    if sort < 0.8:
        kind = random.choice(["unwanted", "unwanted", "liked", "seen", "undo"])
        return FeedbackEvent(
            user, item, kind, random.choice([None, value]) if kind == "unwanted" else None, time
        )
    if sort < 0.95:
        fields = [
            ("title", random.choice(TITLES)),
            ("categories", paths),
            ("available", random.random() < 0.7),
        ]
        return ItemEvent(item, timestamp=time, **dict(random.sample(fields, random.randint(1, 3))))
    return (
        UserEvent(user, paths, timestamp=time) if sort < 0.98 else UserEvent(user, erase=True, timestamp=time)
    )


def without_clashes(events):
    """Of the events that set one thing at one time, only the first, so that the order no longer matters."""
    kept = {}
    for event in events:
        subject = [getattr(event, name, None) for name in ("user_id", "item_id", "erase", "timestamp")]
        kept.setdefault((type(event), *subject), event)
    return list(kept.values())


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
    )


def seeded_randoms():
    return st.randoms(use_true_random=True)


def event_mixes(most=150):
    return st.builds(
        lambda random, size: without_clashes(random_event(random) for _ in range(size)),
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
            "urpa": section(
                similarity=["adjusted-cosine", "cosine"],
                neighbours=[2, 100],
                shrinkage=[0, 100],
                damping=[0, 5],
            ),
            "together": section(neighbours=[2, 100], reach=[1, 2, 10]),
            "popcs": section(neighbours=[1, 3, 1000], alpha=[0.5, 0, 1]),
            "blend": section(
                recent=[2, 30], common_word=[3, 100], enough_evidence=[2, 100], usual_week=[3, 3000]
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
