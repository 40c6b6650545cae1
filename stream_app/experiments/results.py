"""What an experiment's counts say, in the one form that every interface gives."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

import numpy as np
from msgspec import Struct

from stream_app.contract.list_ids import BUCKETS
from stream_app.experiments.counts import LISTS, Cell, Counts, Plan
from stream_app.experiments.lift import Sums, capped, interval_of, lift_of
from stream_app.ranking.variants import CONTROL

Verdict = Literal["too early", "no clear difference", "higher", "lower"]


class Lift(Struct):
    """Over control, in conversions per list: 0.1 is 10% more. It has no interval while it is too early."""

    estimate: float | None
    low: float | None
    high: float | None
    verdict: Verdict


class VariantResults(Struct):
    """`conversions`, `per_list` and `lift` are by kind. Control has no lift."""

    share: float
    lists: int
    conversions: dict[str, int]
    per_list: dict[str, float | None]
    lift: dict[str, Lift]


class Results(Struct):
    """`variants` covers all lists, and `scenarios` those of each. `id` is None without an experiment.

    `others` are the ids of the other experiments whose counts are held, the latest first.
    """

    id: str | None = None
    name: str = ""
    variants: dict[str, VariantResults] = {}
    scenarios: dict[str, dict[str, VariantResults]] = {}
    others: list[str] = []


def results_of(plan: Plan, counts: Counts) -> Results:
    by_scenario = defaultdict(list)
    for cell, count in counts.items():
        if (scenario := plan.groups[cell.group][1]) is not None:
            by_scenario[scenario].append((cell, count))
    scenarios = {name: _compared(plan, by_scenario[name]) for name in sorted(by_scenario)}
    return Results(plan.id, plan.name, _compared(plan, counts.items()), scenarios)


def _compared(plan: Plan, counts: Iterable[tuple[Cell, int]]) -> dict[str, VariantResults]:
    by_bucket: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(BUCKETS))
    for cell, count in counts:
        by_bucket[plan.groups[cell.group][0], cell.kind][cell.bucket] += count
    kinds = sorted({kind for _, kind in by_bucket} - {LISTS})
    sums = {
        name: {kind: Sums(by_bucket[name, LISTS], by_bucket[name, kind]) for kind in kinds}
        for name in plan.shares
    }
    return {
        name: VariantResults(
            share=plan.shares[name],
            lists=int(by_bucket[name, LISTS].sum()),
            conversions={kind: int(each.conversions.sum()) for kind, each in own.items()},
            per_list={kind: each.rate for kind, each in own.items()},
            lift={
                kind: _lift(plan, name, each, sums[CONTROL][kind])
                for kind, each in own.items()
                if name != CONTROL
            },
        )
        for name, own in sums.items()
    }


def _lift(plan: Plan, name: str, variant: Sums, control: Sums) -> Lift:
    if plan.has_even_buckets(name, CONTROL):
        variant, control = capped(variant, control)
    estimate, interval = lift_of(variant, control), interval_of(variant, control, len(plan.shares) - 1)
    if interval is None:
        return Lift(estimate, None, None, "too early")
    low, high = interval
    return Lift(estimate, low, high, "higher" if low > 0 else "lower" if high < 0 else "no clear difference")
