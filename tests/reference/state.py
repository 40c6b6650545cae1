"""The opinions, sums and similarity rows of docs/algorithms.md."""

import time
from collections import defaultdict
from math import floor, hypot, log, sqrt

from stream_app.contract.dating import DAY, SECOND, microseconds
from stream_app.contract.messages import category_paths
from stream_app.model.similarity import item_hash
from tests.reference.arithmetic import ratio, single, trusted
from tests.reference.facts import STRENGTHS, in_order_sent, item_values, kept_interactions, place, user_values
from tests.reference.lists import Viewer
from tests.reference.opinions import SCORES, TASTES, Opinion


class Reference:
    """`events` are records, or events with timestamps in the order in which they were sent.

    `clock` is the time of asking, in Unix seconds. Nothing is forgotten for its age.
    """

    def __init__(self, events, settings, clock=None):
        self.settings, self.low, self.high = settings, settings.scale.low, settings.scale.high
        self.clock, self.strengths = round((clock or time.time()) * SECOND), STRENGTHS | settings.kinds
        records = in_order_sent(events)
        newest, (descriptions, ever_deleted) = user_values(records), item_values(records)
        self.fields = {key: value for key, (_, value) in (newest | descriptions).items()}
        self.live_ratings = sum(
            key[0] == "rating" and value is not None for key, value in self.fields.items()
        )
        self.interactions = kept_interactions(newest, settings)
        self.choices = defaultdict(list)
        for each in self.interactions:
            if self.strengths.get(each.kind):
                self.choices[each.user, each.item].append(each)
        pairs = {key[1:3] for key in newest if key[0] != "interests"}
        opinions = [opinion for pair in pairs for opinion in self._in_force(*pair, newest)]
        self.opinions = sorted(opinions, key=place, reverse=True)
        self._by_user, self._by_item = defaultdict(list), defaultdict(list)
        for each in self.opinions:
            self._by_user[each.user].append(each)
            self._by_item[each.item].append(each)
        self.last_active = defaultdict(int)
        for key, (date, _) in newest.items():
            if key[0] in ("rating", "mark", "seen"):
                self.last_active[key[1]] = max(date, self.last_active[key[1]])
        for each in self.interactions:
            if each.kind != "impression":
                self.last_active[each.user] = max(each.time, self.last_active[each.user])
        self.described = {item for _, item in descriptions}
        self.known = self.described | {each.item for each in self.opinions if each.role != "seen"}
        self.deleted = ever_deleted - self.described
        self.retired = self.deleted | {item for item in self.described if self.has_come("expires_at", item)}
        self.pop = {item: sum(each.value for each in self.raters(item, TASTES)) for item in self.known}
        self._rows = {}

    def _in_force(self, user, item, newest):
        rated_at, rating = newest.get(("rating", user, item), (-1, None))
        marked_at, (kind, score) = newest.get(("mark", user, item), (-1, (None, None)))
        if kind == "unwanted" and (marked_at >= rated_at or marked_at == rated_at // 1000 * 1000):
            yield Opinion(
                user, item, kind, self.low if score is None else score, marked_at, score is not None
            )
        elif rating is not None:
            yield Opinion(user, item, "rated", rating, rated_at)
        elif kind == "liked":
            yield Opinion(user, item, kind, self.high, marked_at)
        else:
            seen_at, is_seen = newest.get(("seen", user, item), (-1, False))
            if is_seen:
                yield Opinion(user, item, "seen", self.high, seen_at)
            if choices := self.choices.get((user, item)):
                strength = max(self.strengths[each.kind] for each in choices)
                value = self.low + strength * (self.high - self.low)
                yield Opinion(user, item, "interacted", value, choices[0].time)

    def has_come(self, field, item, if_unset=False):
        moment = self.fields.get((field, item))
        return if_unset if moment is None else microseconds(moment) <= self.clock

    def attributes(self, item):
        return {
            key[0].removeprefix("attributes."): value
            for key, value in self.fields.items()
            if key[0].startswith("attributes.") and key[1] == item and value is not None
        }

    def history(self, user, roles):
        return [each for each in self._by_user[user] if each.role in roles]

    def raters(self, item, roles):
        return [each for each in self._by_item[item] if each.role in roles]

    def mean(self, user):
        millionths = [round(each.value * 1e6) for each in self.history(user, ["rated"])]
        return sum(millionths) / len(millionths) / 1e6 if millionths else (self.low + self.high) / 2

    def liking(self, opinion):
        return (opinion.value - self.low) / (self.high - self.low)

    def is_poor(self, opinion):
        return opinion.role == "rated" and self.liking(opinion) < 0.5 - 1e-9

    def approval(self, opinion):
        return 0 if self.is_poor(opinion) else self.liking(opinion)

    def fans(self, item):
        return [each for each in self.raters(item, TASTES) if self.approval(each)]

    def standing(self, item):
        raters = self.raters(item, TASTES)
        return log(1 + sum(map(self.approval, raters)) / 0.5) - sum(map(self.is_poor, raters)) / (
            len(raters) + 1
        )

    def paths(self, field, subject):
        return category_paths(self.fields.get((field, subject)) or [], field)

    def counts(self):
        return len({each.user for each in self.opinions}), len(self.known), self.live_ratings

    def popularity(self):
        """As Redis holds it: in millionths, and none for an item that is deleted or has expired."""
        return {
            item: sum(floor(each.value * 1e6 + 0.5) for each in self.raters(item, TASTES))
            * (item not in self.retired)
            for item in self.known
        }

    def trend_time(self, item, nth):
        fans = self.fans(item)
        return fans[nth - 1].time if len(fans) >= nth else -1

    def newest(self, nth):
        """T, if no fan counts as later than an item's nth newest."""
        return max([0, *(self.trend_time(item, nth) for item in self.known)])

    def trend(self, item, days, now, nth=3):
        if (latest := self.trend_time(item, nth)) < 0:
            return 0
        return sum(
            self.approval(each) * 2 ** ((min(each.time, latest) - now) / (days * DAY))
            for each in self.fans(item)
        )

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
            links = {other: links[other] for other in links.keys() - self.retired if item not in self.deleted}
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
        settings, votes = self.settings.together, defaultdict(list)
        voters = len(self.raters(item, TASTES)[: self.settings.max_raters])
        for rank, own, window in self._windows(item, TASTES):
            for age, other in enumerate(window):
                later_by = window.index(own) - age
                if 0 < abs(later_by) <= settings.reach:
                    closeness = abs(later_by) ** -settings.decay * (1 if later_by > 0 else settings.backwards)
                    votes[other.item].append(
                        self.approval(other) * closeness / sqrt(1 + rank / settings.fresh_raters)
                    )
        return {other: (round(trusted(its, voters), 6), 1) for other, its in votes.items()}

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
        return Viewer(self, query).whole_list()
