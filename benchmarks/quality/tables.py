"""The results as Markdown tables, and the blend's lead."""

from collections.abc import Collection, Iterable
from statistics import geometric_mean
from typing import Any

from benchmarks.quality.datasets import FILES, LOG_FILES, WITH_REPEATS
from benchmarks.quality.peers import LIBRARIES
from benchmarks.quality.product import BLENDS, TRENDING
from benchmarks.quality.sequences import PAPERS, PUBLISHED

# By data set and then by system: the figures, and the settings that were chosen.
Results = dict[str, dict[str, dict[str, Any]]]


def print_replays(results: Results, peers: list[str]) -> None:
    for title, names in (("ratings", FILES), ("logs", LOG_FILES), ("logs with repeats", WITH_REPEATS)):
        if group := {name: results[name] for name in names if results.get(name)}:
            _print_hit_rates(title, group, [*peers, TRENDING, *reversed(BLENDS)])
            _print_leads(group, [peer for peer in peers if peer in LIBRARIES], "library")
            _print_leads(group, peers, "peer")
            print()
    for name, systems in results.items():
        for peer in filter(systems.__contains__, peers):
            print(f"{name}, {peer}: {systems[peer]['settings']}")


def _print_hit_rates(title: str, results: Results, systems: list[str]) -> None:
    rows = [
        [system, *(f"{each[system]['hit_rate']:.4f}" if system in each else "" for each in results.values())]
        for system in systems
    ]
    _print_table([f"{title}, hit rate@10", *results], [row for row in rows if any(row[1:])])


def _print_leads(results: Results, rivals: Collection[str], noun: str) -> None:
    """Only the rivals that were measured on every set count."""
    measured = set.intersection(*map(set, results.values()))
    if not (present := measured.intersection(rivals)):
        return
    caveat = "" if len(present) == len(rivals) else f" of the {len(present)} measured"
    for blend in filter(measured.__contains__, BLENDS):
        leads = [
            systems[blend]["hit_rate"] / max(systems[rival]["hit_rate"] for rival in present)
            for systems in results.values()
        ]
        _print_ratio(blend, leads, f"the best {noun}{caveat}")


def print_sequences(results: Results, order: str) -> None:
    for measure in ("hit rate", "NDCG"):
        best = [PUBLISHED[name][measure] for name in results]
        own = {blend: [systems[blend][measure] for systems in results.values()] for blend in BLENDS}
        rows = [["best published", *(f"{value:.3f} ({model})" for value, model in best)]]
        rows += [[blend, *(f"{value:.4f}" for value in own[blend])] for blend in reversed(BLENDS)]
        print()
        _print_table([f"sequences fed {order}, {measure}@10", *results], rows)
        for blend, values in own.items():
            ratios = [value / published.value for value, published in zip(values, best, strict=True)]
            _print_ratio(blend, ratios, "the best published")
    print("\n" + "; ".join(f"{model}: {paper}" for model, paper in PAPERS.items()))


def _print_ratio(system: str, ratios: list[float], rival: str) -> None:
    mean = geometric_mean(ratios) if all(ratios) else 0
    each = ", ".join(f"{ratio:.2f}" for ratio in ratios)
    print(f"{system}: {mean:.2f} times {rival} (geometric mean of {each})")


def _print_table(head: list[str], rows: Iterable[list[str]]) -> None:
    for cells in (head, ["---"] * len(head), *rows):
        print("|", " | ".join(cells), "|")
    print()
