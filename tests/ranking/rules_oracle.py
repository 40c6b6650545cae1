"""docs/rules.md in plain Python, and a random catalogue to hold the product against it."""

import operator
from collections import Counter
from random import Random

from stream_app import Recommender, plugins
from stream_app.algorithms import ALGORITHMS
from stream_app.contract.messages import InteractionEvent, ItemEvent, RatingEvent

NOW = 1_700_000_000
BRANDS, COUNTRIES = [f"brand {number}" for number in range(12)], ["DE", "AT", "CH", "FR"]
PATHS = [f"Aisle {aisle} > Shelf {shelf}" for aisle in range(4) for shelf in range(3)]
# 1 is not true, and the two long numbers are one float.
ODD_VALUES = [0, 1, 1.5, True, False, "1", "", ["1", "1"], [], 2**53, 2**53 + 1]
TIMES = [NOW - 1000 * number for number in range(1, 6)]
EVERY_ALGORITHM = [*ALGORITHMS, "by_id"]
_COMPARE = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}


@plugins.algorithm()
def by_id(batch, counts):
    """A plug-in, with scores on both sides of 0."""
    pairs = batch.eligible.all_pairs()
    return batch.best(pairs, [int(each) % 97 - 40.5 for each in batch.item_ids(pairs)], counts)


def values_of(item, name):
    """Each with whether it is a truth value."""
    value = item.get(name)
    if name == "categories":
        value = [*(value or ()), *(path.partition(" > ")[0] for path in value or ())]
    return {(type(each) is bool, each) for each in (value if type(value) is list else [value])} - {
        (False, None)
    }


def passes(item, written):
    return all(
        any(passes(item, each) for each in rule) if name == "any" else _holds(item, name, rule)
        for name, rule in written.items()
    )


def _holds(item, name, rule):
    def is_one_of(operands):
        return any((type(each) is bool, each) in values_of(item, name) for each in operands)

    def holds(test, operand):
        if test == "exists":
            return (item.get(name) is not None) == operand
        if test in _COMPARE:
            return type(item.get(name)) in (int, float) and _COMPARE[test](item[name], operand)
        return is_one_of(operand if test in ("in", "not_in") else [operand]) == (test in ("eq", "in"))

    tests = rule if type(rule) is dict else {"in" if type(rule) is list else "eq": rule}
    return all(holds(*each) for each in tests.items())


def greedy(items, ranking, max_per):
    """Keep each item for which its group and its values still have room."""
    kept, used, limits = [], Counter(), {"group": 1, **max_per}
    for item_id in ranking:
        keys = [(name, value) for name in limits for value in values_of(items[item_id], name)]
        if all(used[key] < limits[key[0]] for key in keys):
            used.update(keys)
            kept.append(item_id)
    return kept


def learn(recommender, events, now=NOW):
    builder = recommender.model.builder()
    for event in events:
        builder.add(event, now * 1_000_000 + 1)
    recommender.apply(builder.changes)


class RandomShop:
    """`items` holds the fields and attributes of those that are not deleted, in one dict each."""

    def __init__(self, seed, size, grouped=0.0):
        self.random, self.size, self.items, self._now = Random(seed), size, {}, NOW
        self.recommender = Recommender(clock=lambda: self._now, plugins=[__name__])
        self._grouped, random = grouped, self.random
        events = [self._describe(str(number)) for number in range(size)]
        for user in range(size // 5):
            for _ in range(12):
                item, time = str(int(size * random.random() ** 2)), NOW - random.randrange(10**4, 10**6)
                events.append(RatingEvent(f"user {user}", item, random.randint(0, 5), time))
                kind = random.choice(["purchase", "impression"])
                events += [
                    InteractionEvent(
                        f"user {user}", str(random.randrange(size // 4)), kind, NOW - 5000 - again
                    )
                    for again in range(random.choice([0, 1, 5]))
                ]
        learn(self.recommender, events)
        self.recommender.feedback("user 1", "2")
        self.recommender.describe_user("newcomer", ["Aisle 1"])

    def change(self):
        """Some items are deleted or described anew, and one is added."""
        self._now += 1
        events = [self._describe(str(self.size))]
        self.size += 1
        for item_id in map(str, self.random.sample(range(10, self.size - 1), 6)):
            if self.random.random() < 0.3:
                self.items.pop(item_id, None)
                events.append(ItemEvent(item_id, deleted=True))
            else:
                events.append(self._describe(item_id))
        learn(self.recommender, events, self._now)

    def request(self, algorithm):
        random = self.random
        request = {
            "algorithm": algorithm,
            "user_id": random.choice([None, "newcomer", "user 1", "user 2", "user 3"]),
        }
        if algorithm in ("similar", "bought-together") or random.random() < 0.2:
            request["seed_items"] = [str(random.randrange(10))]
        return request | ({"repeats": "allow"} if random.random() < 0.2 else {})

    def filter(self, depth=0):
        random, written = self.random, {}
        operands = {
            "price": range(20),
            "brand": [*BRANDS, "nobody's"],
            "countries": COUNTRIES,
            "in_stock": [True, False],
            "odd": [each for each in ODD_VALUES if type(each) is not list],
            "categories": [*PATHS, "Aisle 0", "Aisle 1", "Shelf 1"],
            "published_at": TIMES,
        }
        for name in random.sample(list(operands), random.choice([1, 1, 2])):
            one, some = random.choice(operands[name]), random.choices(operands[name], k=random.randrange(4))
            rules = [
                {"eq": one},
                {"ne": one},
                {"in": some},
                {"not_in": some},
                {"exists": random.random() < 0.7},
            ]
            if name in ("price", "published_at", "odd"):
                bounds = [0, 1, 1.5] if name == "odd" else operands[name]
                rules += [{test: random.choice(bounds)} for test in _COMPARE]
            written[name] = random.choice([one, some, *rules, random.choice(rules) | random.choice(rules)])
        if depth < 2 and random.random() < 0.3:
            written["any"] = [self.filter(depth + 1) for _ in range(random.randint(1, 3))]
        return written

    def max_per(self):
        names = self.random.sample(["brand", "countries", "categories", "price", "odd", "in_stock"], 2)
        return {name: self.random.choice([1, 2, 5, 40]) for name in names[: self.random.randint(1, 2)]}

    def boost(self):
        count = self.random.choice([1, 1, 2, 5])
        return [
            {"filter": self.filter(), "by": self.random.choice([0.1, 0.7, 2, 3, 50])} for _ in range(count)
        ]

    def _describe(self, item_id):
        def often(value):
            return value if random.random() < 0.85 else None

        random = self.random
        attributes = {
            "price": often(random.randrange(40) / 2),
            "brand": often(random.choice(BRANDS)),
            "countries": often(random.sample(COUNTRIES, random.randrange(3))),
            "in_stock": often(random.random() < 0.8),
            "odd": ODD_VALUES[int(item_id)] if int(item_id) < 10 else often(random.choice(ODD_VALUES)),
        }
        group = f"group {random.randrange(self.size // 6)}"
        fields = {
            "categories": often(random.sample(PATHS, random.randint(1, 2))),
            "published_at": often(random.choice(TIMES)),
            "group": group if random.random() < self._grouped else None,
        }
        self.items[item_id] = attributes | fields
        return ItemEvent(item_id, f"word{random.randrange(30)}", attributes=attributes, **fields)
