"""Each algorithm of docs/algorithms.md, for one request."""

import re
from collections import Counter, defaultdict
from math import ceil, log, log2, log10, sqrt

from stream_app.contract.dating import DAY, SECOND
from stream_app.contract.messages import Recommendation
from stream_app.model.similarity import item_hash
from tests.reference.arithmetic import concepts, dot, ratio, step_above, summed, unit
from tests.reference.opinions import SCORES, TASTES, Opinion

HOUR = 3600 * SECOND


class Viewer:
    def __init__(self, state, query):
        self.state, self.query, self.settings = state, query, state.settings
        user, window = query.user_id, state.settings.max_history
        seed_ids = [item for item in dict.fromkeys(reversed(query.seed_items or ())) if item in state.known]
        seeds = [Opinion("", item, "seed", state.high) for item in seed_ids]
        own = [each for each in state.opinions if each.user == user and each.item not in seed_ids]
        self.chosen = {each.item: each.time for each in own if each.role == "interacted"}
        long_ago = -1 if query.repeats == "never" else state.clock - 30 * 60 * SECOND
        self.hidden = {each.item for each in seeds + own if each.role != "interacted" or each.time > long_ago}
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
            and state.has_come("published_at", item, if_unset=True)
            and item not in state.retired
        }

    def whole_list(self):
        query = self.query
        eligible = self.listed - self.hidden - set(query.exclude or ())
        if query.candidates is not None:
            eligible &= set(query.candidates)
        if query.repeats == "only":
            eligible &= self.chosen.keys()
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

    def fading(self, item):
        settings, hour = self.settings.impressions, self.state.clock // HOUR * HOUR
        shown = sum(
            2 ** (-max(0, hour - each.time) / DAY / settings.half_life_days)
            for each in self.state.interactions
            if each[:3] == (self.query.user_id, item, "impression") and each.time > self.chosen.get(item, -1)
        )
        return settings.fade ** max(0, shown - settings.tolerated)

    def faded(self, item, score):
        return score * self.fading(item) if score > 0 else score

    def again(self, item):
        state, user = self.state, self.query.user_id
        if self.query.repeats == "never" or not (choices := state.choices.get((user, item))):
            return 0
        newest = max(its[0].time for (chooser, _), its in state.choices.items() if chooser == user)
        habit = sum(state.strengths[each.kind] * 2 ** ((each.time - newest) / DAY / 90) for each in choices)
        return max(state.strengths[each.kind] for each in choices) ** 3 * log(1 + habit / 0.5)

    def popular(self, items):
        return self.entries({item: self.faded(item, self.state.pop[item]) for item in items}, "popular")

    def trending(self, items):
        trends = {
            item: self.state.trend(item, self.settings.trend.short_days, self.state.now) for item in items
        }
        logs = {item: round(log2(max(trend, 2**-1000)), 6) for item, trend in trends.items()}
        # An ignored item also sinks among those that have no trend.
        entries = self.entries({item: logs[item] + log2(self.fading(item)) for item in items}, "trending")
        for entry in entries:
            entry.score = self.faded(entry.item_id, trends[entry.item_id])
        return entries

    def popcs(self, items):
        pop, alpha, size = self.state.pop, self.settings.popcs.alpha, self.settings.popcs.neighbours
        user = self.user_vector(self.tastes)
        cs = {item: round(dot(user, self.vectors[item]), 9) for item in items}

        def score(item):
            npop = (pop[item] - min(pop.values()) + 0.5) / (max(pop.values()) - min(pop.values()) + 0.5)
            mixed = self.faded(item, alpha * npop + (1 - alpha) * cs[item])
            return mixed - self.settings.unwanted.popcs_factor * self.penalty(item)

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
        within = blend.active_hours * HOUR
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
            signals |= priors[item] | {"again": self.again(item)} if self.query.algorithm == "blend" else {}
            scores[item] = sum(getattr(weights, name) * value for name, value in signals.items())
            scores[item] += log(self.fading(item)) - self.settings.unwanted.blend_factor * self.penalty(item)
        return self.entries(scores, "blend" if self.query.algorithm == "blend" else "similar")

    similar = blend

    def baskets(self, seed):
        """The items of each basket that counts. No test has a history beyond a basket's reach."""
        settings, bought_at = self.settings.baskets, {}
        purchases = [each for each in self.state.interactions if each.kind == "purchase"]
        for each in purchases:
            if each.item == seed:
                bought_at.setdefault(each.user, each.time)
        gap = settings.minutes * 60 * SECOND
        return [
            {each.item for each in purchases if each.user == buyer and abs(each.time - time) <= gap}
            for buyer, time in list(bought_at.items())[: settings.newest]
        ]

    def bought_together(self, items):
        scores = defaultdict(float)
        for seed in self.tastes[: self.settings.blend.recent]:
            for basket in (baskets := self.baskets(seed.item)):
                for item in basket & items:
                    choosers = len(self.state.raters(item, TASTES))
                    scores[item] += 1 / sqrt(len(basket) * len(baskets)) / (choosers + 10) ** 0.25
        return self.entries(scores, "bought-together") + self.similar(items - scores.keys())
