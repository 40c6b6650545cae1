"""Simulated experiments, whose true lift is known. Run this module for the figures in docs/experiments.md."""

from collections import Counter

import numpy as np

from stream_app.contract.list_ids import BUCKETS
from stream_app.experiments.counts import LISTS, Cell, Plan
from stream_app.experiments.results import results_of

# How many lists each user gets.
ACTIVITY = {
    "log-normal": lambda random, users: np.ceil(random.lognormal(1, 1.5, users)),
    "Pareto": lambda random, users: np.ceil(3 * random.pareto(1.1, users)),
}


def simulate(random, users, lifts, activity="log-normal"):
    """The results of one experiment with equal shares. Each user has a rate of their own, 0.1 on average."""
    factors = {"control": 1} | {f"variant {number}": 1 + lift for number, lift in enumerate(lifts)}
    plan = Plan(
        "0" * 8, "", dict.fromkeys(factors, 1 / len(factors)), {name: (name, None) for name in factors}
    )
    counts, size = Counter(), users // len(factors)
    for name, factor in factors.items():
        lists, buckets = ACTIVITY[activity](random, size), random.integers(BUCKETS, size=size)
        clicks = random.poisson(lists * factor * random.beta(2, 18, size))
        for kind, values in ((LISTS, lists), ("click", clicks)):
            sums = np.bincount(buckets, values).astype(int).tolist()
            counts.update({Cell(name, bucket, kind): count for bucket, count in enumerate(sums) if count})
    return results_of(plan, counts)


def lifts_found(runs, users, lifts, activity="log-normal"):
    """For each experiment, its variants' lifts."""
    random = np.random.default_rng(1)
    experiments = (simulate(random, users, lifts, activity) for _ in range(runs))
    return [
        [each.lift["click"] for each in results.variants.values() if each.lift] for results in experiments
    ]


def differences(experiments):
    return sum(any(lift.verdict in ("higher", "lower") for lift in lifts) for lifts in experiments)


if __name__ == "__main__":
    for activity in ACTIVITY:
        for users, lifts in [
            (400, [0]),
            (20_000, [0]),
            (20_000, [0, 0, 0]),
            (20_000, [0.1]),
            (60_000, [0.1]),
        ]:
            found = lifts_found(2000, users, lifts, activity)
            early = sum(each[0].verdict == "too early" for each in found)
            print(
                f"{activity}, {users:,} users, lifts {lifts}: a difference in "
                f"{differences(found) / len(found):.1%}; too early in {early / len(found):.1%}"
            )
