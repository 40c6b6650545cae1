"""Print each system's hit rate on each data set, and the blend's lead over the best peer."""

import argparse
import json
import os
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from benchmarks.quality.datasets import FILES, load_public
from benchmarks.quality.peer_replay import PeerReplay
from benchmarks.quality.peers import PEERS
from stream_app.evaluation.dataset import LEARNED_SHARE, Dataset
from stream_app.evaluation.protocols import evaluate
from stream_app.evaluation.timeline import Timeline
from stream_app.evaluation.tuning import tune, with_weights
from stream_app.ranking.settings import RankingSettings

TUNED = "blend, after tune"
# By data set and then by system: the hit rate, and the settings that were chosen.
Results = dict[str, dict[str, dict[str, Any]]]


def measure_product(data: Dataset) -> dict[str, dict[str, Any]]:
    report = evaluate(data, algorithms=["popular", "trending", "blend"])
    # Like the peers' search, `tune` never sees the tested ratings.
    timeline = Timeline(data)
    tuning = tune(replace(data, ratings=timeline.ratings[: timeline.row_at(LEARNED_SHARE)]))
    tuned = evaluate(data, algorithms=["blend"], settings=with_weights(RankingSettings(), tuning.weights))
    return {
        **{name: {"hit_rate": figures["hit_rate"]} for name, figures in report.algorithms.items()},
        TUNED: {
            "hit_rate": tuned.algorithms["blend"]["hit_rate"],
            "settings": tuning.weights if tuning.recommended else "the defaults",
        },
    }


def measure_peer(data: Dataset, peer: str) -> dict[str, Any]:
    replay = PeerReplay(data)
    settings = replay.best_settings(PEERS[peer])
    return {"hit_rate": replay.hit_rate(PEERS[peer], settings), "settings": settings}


def print_results(results: Results, peers: list[str]) -> None:
    def print_row(*cells: str) -> None:
        print("|", " | ".join(cells), "|")

    print_row("hit rate@10", *results)
    print_row(*["---"] * (len(results) + 1))
    for system in [*peers, "popular", "trending", "blend", TUNED]:
        print_row(system, *(f"{systems[system]['hit_rate']:.4f}" for systems in results.values()))
    print()
    for system in ("blend", TUNED):
        leads = [
            systems[system]["hit_rate"] / max(systems[peer]["hit_rate"] for peer in peers)
            for systems in results.values()
        ]
        each = ", ".join(f"{lead:.2f}" for lead in leads)
        print(f"{system}: {geometric_mean(leads):.2f} times the best peer (geometric mean of {each})")
    print()
    for name, systems in results.items():
        for system in [*peers, TUNED]:
            print(f"{name}, {system}: {systems[system]['settings']}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    default_folder = os.environ.get("STREAM_APP_TEST_DATA", Path(__file__).parents[3] / "shared/data")
    parser.add_argument("--data", type=Path, default=default_folder, help="the folder of the data sets")
    parser.add_argument("--sets", nargs="+", choices=FILES, default=list(FILES))
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument(
        "--keep", type=Path, help="a JSON file of results; peers in it are not measured again"
    )
    options = parser.parse_args()
    for name in options.sets:
        if not (options.data / name).is_dir():
            parser.error(f"there is no {name} in {options.data}; --data names another folder")
    warnings.filterwarnings("ignore", module="implicit")

    results: Results = json.loads(options.keep.read_text()) if options.keep and options.keep.exists() else {}
    for name in options.sets:
        data, systems = load_public(options.data, name), results.setdefault(name, {})
        for peer in [peer for peer in options.peers if peer not in systems]:
            print(f"{name}: {peer}", file=sys.stderr)
            systems[peer] = measure_peer(data, peer)
            if options.keep:
                options.keep.write_text(json.dumps(results, indent=2))
        print(f"{name}: stream-app", file=sys.stderr)
        systems |= measure_product(data)
    print_results({name: results[name] for name in options.sets}, options.peers)


if __name__ == "__main__":
    main()
