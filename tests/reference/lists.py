"""Each algorithm of docs/algorithms.md, for one request."""

import re
from collections import Counter, defaultdict
from math import ceil, log, log2, log10, sqrt

from stream_app.contract.dating import DAY, SECOND
from stream_app.contract.messages import Recommendation
from stream_app.model.similarity import item_hash
from tests.reference.arithmetic import concepts, dot, ratio, step_above, summed, trusted, unit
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
        approval = self.state.approval(opinion)
        return max(approval - 0.25, approval / 4)

    def user_vector(self, tastes, weigh, decay=1):
        rated = [(weigh(each) * decay**age, self.vectors[each.item]) for age, each in enumerate(tastes)]
        return unit(summed(rated + [(1, concepts([path])) for path in self.interests]))

    def severity(self, opinion):
        if opinion.role != "unwanted" or (opinion.has_score and opinion.value >= self.mean):
            return 0
        above_bottom = self.mean - self.state.low
        return log10(1 + (self.mean - opinion.value) / above_bottom if above_bottom else 2)

    def sim(self, measure, one, other):
        weight, trust = self.state.row(measure, one).get(other, (0, 0))
        if measure == "urpa":
            return weight * trust
        return weight / sqrt((min(self.count(one), self.settings.max_raters) + 1) * (self.count(other) + 1))

    def count(self, item):
        return len(self.state.raters(item, TASTES))

    def penalty(self, item, of_ratings=True):
        by_rows, by_node, recent = 0, defaultdict(float), self.tastes[: self.settings.blend.recent]
        dislikes = [(mark.item, self.severity(mark), ("together", "urpa")) for mark in self.marks]
        for own in recent:
            if of_ratings and own.role == "rated" and (liking := self.state.liking(own)) < 0.25:
                dislikes.append((own.item, (1 - 4 * liking) * log10(2) / 2, ("together",)))
        for disliked, severity, measures in dislikes:
            for measure in measures:
                row = list(self.state.row(measure, disliked))
                if item in row:
                    backing = max(
                        [0, *(self.sim(measure, own.item, item) for own in recent if self.affinity(own))]
                    )
                    fit = min(1, max(0, (3.5 - backing / self.sim(measure, disliked, item)) / 1.5))
                    fit *= min(1, sqrt((self.count(disliked) + 1) / (self.count(item) + 1)))
                    by_rows = max(
                        by_rows,
                        severity * fit * 0.5 ** (row.index(item) / self.settings.unwanted.places) ** 2,
                    )
            for node, weight in self.vectors[disliked].items():
                by_node[node] = max(by_node[node], severity * weight)
        settings, highest = self.settings.unwanted, max((each[1] for each in dislikes), default=0)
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
        state, nth = self.state, 1 if self.state.counts()[0] < 20 else 3
        now = state.newest(nth)
        trends = {item: state.trend(item, self.settings.trend.short_days, now, nth) for item in items}
        logs = {item: round(log2(trend), 6) for item, trend in trends.items() if trend > 2**-1000}
        rest = {item: round(state.standing(item), 9) + log(self.fading(item)) for item in items - logs.keys()}
        entries = self.entries({item: logs[item] + log2(self.fading(item)) for item in logs}, "trending")
        entries += self.entries(rest, "trending")
        for entry in entries:
            entry.score = self.faded(entry.item_id, trends[entry.item_id])
        return entries

    def popcs(self, items):
        pop, alpha, size = self.state.pop, self.settings.popcs.alpha, self.settings.popcs.neighbours
        has_better = any(map(self.affinity, self.tastes))
        user = self.user_vector(
            self.tastes, lambda own: max(self.affinity(own), has_better * (self.state.liking(own) - 0.25))
        )
        cs = {item: round(dot(user, self.vectors[item]), 9) for item in items}

        def score(item):
            npop = (pop[item] - min(pop.values()) + 0.5) / (max(pop.values()) - min(pop.values()) + 0.5)
            mixed = self.faded(item, alpha * npop + (1 - alpha) * cs[item])
            return mixed - self.settings.unwanted.popcs_factor * self.penalty(item, of_ratings=False)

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
                counts = (own_count + 1) * (
                    self.count(item) + 1 + self.settings.blend.doubt * min(own_count, 300)
                )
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
        now = ceil(state.newest(3) / tick) * tick
        totals = {item: sum(map(state.approval, state.raters(item, TASTES))) for item in state.known}
        long = {item: state.trend(item, trend.long_days, now) for item in state.known}
        evidence = min(1, step_above(max(1e-3, sum(long.values()) / blend.enough_evidence)))
        people = sum(time > now - trend.long_days * DAY for time in state.last_active.values())
        if people < blend.enough_people:
            evidence *= max(0, 5 * people // blend.enough_people - 1) / 4
        signals = {}
        for item, total in totals.items():
            usual = (
                blend.usual_week * (total + 0.5) / step_above(max(1, sum(totals.values()))) + blend.few_fans
            )
            signals[item] = {
                "popular": state.standing(item),
                "this_week": evidence * log(1 + long[item] / usual),
                "today": evidence
                * log(1 + 2 * state.trend(item, trend.short_days, now) / (long[item] + usual)),
            }
        return signals

    def same_fans(self):
        """Also the seeds' mean renown. No test has so many fans that they are sampled."""
        state, sums, renowns = self.state, defaultdict(float), 0
        seeds = [] if self.query.algorithm == "blend" else self.tastes[: min(5, self.settings.blend.recent)]
        for seed in seeds:
            fans = state.fans(seed.item)[: self.settings.max_raters]
            windows = [state.history(fan.user, TASTES)[: min(500, self.settings.max_history)] for fan in fans]
            likes = Counter(
                own.item
                for window in windows
                for own in window
                if own.item != seed.item and state.approval(own)
            )
            share = likes.total() / max(1, sum(map(self.count, state.known)))
            excess = {
                item: (
                    trusted([1] * count, min(self.count(seed.item), self.settings.max_raters))
                    - share * self.count(item)
                )
                / sqrt(self.count(item) + 20)
                for item, count in likes.items()
            }
            if (top := max(excess.values(), default=0)) > 0:
                renowns += (renown := min(1, max(0, (len(fans) - 20) / 80)) / len(seeds))
                for item, value in excess.items():
                    sums[item] += renown * max(0, value) / top
        return sums, renowns

    def blend(self, items):
        blend, newest = self.settings.blend, next(iter(self.tastes), None)
        within = blend.active_hours * HOUR
        is_active = newest and (newest.role == "seed" or self.state.newest(1) - newest.time < within)
        weights = blend.active if is_active else blend.away
        just_now, lately = self.near(blend.just_now_decay), self.near(blend.lately_decay)
        user, priors = (
            self.user_vector(self.tastes[: blend.recent], self.affinity, blend.concepts_decay),
            self.item_signals(),
        )
        scores, fills, (same_fans, renown) = {}, set(), self.same_fans()
        for item in items:
            signals = {
                "just_now": just_now[item] * (1 - 0.9 * renown),
                "lately": lately[item] * (1 - 0.9 * renown),
            }
            signals |= {"title": self.title(item), "same_fans": same_fans[item]}
            signals["concepts"] = dot(user, self.vectors[item])
            signals |= priors[item] | {"again": self.again(item)} if self.query.algorithm == "blend" else {}
            scores[item] = sum(getattr(weights, name) * value for name, value in signals.items())
            if self.query.algorithm != "blend" and not scores[item]:
                fills.add(item)
            scores[item] += log(self.fading(item)) - self.settings.unwanted.blend_factor * self.penalty(item)
        entries = self.entries(scores, "blend" if self.query.algorithm == "blend" else "similar")
        for entry in entries:
            entry.source = "popular" if entry.item_id in fills else entry.source
        return entries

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
            baskets, votes = self.baskets(seed.item), defaultdict(list)
            for newer, basket in enumerate(baskets):
                for item in basket & items:
                    votes[item].append(1 / sqrt(len(basket) * (1 + newer / 10)))
            for item, its in votes.items():
                if together := trusted(its, len(baskets)):
                    scores[item] += together / sqrt(len(baskets)) / (self.count(item) + 10) ** 0.25
        return self.entries(scores, "bought-together") + self.similar(items - scores.keys())
