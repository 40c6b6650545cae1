"""Simulated experiments, whose true lift is known. Run this module for the figures in docs/experiments.md."""

from collections import Counter

import numpy as np

from stream_app.experiments.counts import LISTS, Cell, Plan
from stream_app.experiments.results import results_of

# How many lists each user gets.
ACTIVITY = {
    "log-normal": lambda random, users: np.ceil(random.lognormal(1, 1.5, users)),
    "Pareto": lambda random, users: np.ceil(3 * random.pareto(1.1, users)),
}


def simulate(random, users, lifts, activity="log-normal", shares=None, tiring=0):
    """One experiment's results. Each user has a rate of their own: 0.1 on average, times lists^−tiring."""
    factors = {"control": 1} | {f"variant {number}": 1 + lift for number, lift in enumerate(lifts)}
    shares = dict(zip(factors, shares or [1 / len(factors)] * len(factors), strict=True))
    plan, counts = Plan("0" * 8, "", shares, {name: (name, None) for name in factors}), Counter()
    for name, factor in factors.items():
        size = int(users * shares[name])
        lists, buckets = ACTIVITY[activity](random, size), random.integers(plan.bucket_count(name), size=size)
        clicks = random.poisson(lists ** (1 - tiring) * factor * random.beta(2, 18, size))
        for kind, values in ((LISTS, lists), ("click", clicks)):
            sums = np.bincount(buckets, values).astype(int).tolist()
            counts.update({Cell(name, bucket, kind): count for bucket, count in enumerate(sums) if count})
    return results_of(plan, counts)


def lifts_found(runs, *how, **options):
    """For each experiment, its variants' lifts."""
    random = np.random.default_rng(1)
    experiments = (simulate(random, *how, **options) for _ in range(runs))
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
            found = lifts_found(1000, users, lifts, activity)
            early = sum(each[0].verdict == "too early" for each in found)
            print(
                f"{activity}, {users:,} users, lifts {lifts}: a difference in "
                f"{differences(found) / len(found):.1%}; too early in {early / len(found):.1%}"
            )
