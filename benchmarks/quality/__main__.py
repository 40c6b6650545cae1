"""Print each system's hit rate on each data set, and the blend's lead over the best peer."""

import argparse
import json
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.quality.datasets import DEFAULT_FOLDER, FILES, REPLAYS, load_public
from benchmarks.quality.peer_replay import PeerReplay
from benchmarks.quality.peers import LIBRARIES
from benchmarks.quality.product import BLENDS, product_hit_rates
from benchmarks.quality.sequences import (
    INTERLEAVED,
    ORDERS,
    PUBLISHED,
    leave_one_out,
    read_sequences,
    sequences_path,
)
from benchmarks.quality.streaming import STREAMING_PEERS
from benchmarks.quality.streaming.replay import StreamingReplay
from benchmarks.quality.tables import Results, print_replays, print_sequences

SETS, PEERS = [*REPLAYS, *PUBLISHED], [*STREAMING_PEERS, *LIBRARIES]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="the folder of the data sets")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument(
        "--keep", type=Path, help="a JSON file of results; peers in it are not measured again"
    )
    parser.add_argument(
        "--only", choices=["peers", "product"], help="measure nothing else; kept peers are still printed"
    )
    parser.add_argument("--order", choices=ORDERS, default=INTERLEAVED, help="how the sequences are fed")
    options = parser.parse_args()
    for name in options.sets:
        path = options.data / REPLAYS[name].source if name in REPLAYS else sequences_path(options.data, name)
        if not path.exists():
            parser.error(f"there is no {path}; --data names another folder")
    return options


def measure_peers(
    folder: Path, names: list[str], peers: list[str], kept: Results
) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Those not yet kept. The libraries, which take longest, come last and run on ratings only."""
    for family, sets in ((STREAMING_PEERS, names), (LIBRARIES, [name for name in names if name in FILES])):
        for name in sets:
            if not (missing := [peer for peer in peers if peer in family and peer not in kept.get(name, {})]):
                continue
            source, repeats = REPLAYS[name]
            data = load_public(folder, source)
            replay = PeerReplay(data) if family is LIBRARIES else StreamingReplay(data, repeats, name)
            for peer in missing:
                print(f"{name}: {peer}", file=sys.stderr)
                settings = replay.best_settings(family[peer])
                yield name, peer, {"hit_rate": replay.hit_rate(family[peer], settings), "settings": settings}


def keep(results: Results, path: Path) -> None:
    """Another run may be reading the file, so it is replaced whole."""
    draft = path.with_name(f"{path.name}.part")
    draft.write_text(json.dumps(results, indent=2))
    draft.replace(path)


def run_replays(options: argparse.Namespace, names: list[str]) -> None:
    kept: Results = json.loads(options.keep.read_text()) if options.keep and options.keep.exists() else {}
    if options.only != "product":
        for name, peer, result in measure_peers(options.data, names, options.peers, kept):
            kept.setdefault(name, {})[peer] = result
            if options.keep:
                keep(kept, options.keep)
    results = {
        name: {peer: result for peer, result in kept.get(name, {}).items() if peer in options.peers}
        for name in names
    }
    if options.only != "peers":
        for name in names:
            print(f"{name}: stream-app", file=sys.stderr)
            source, repeats = REPLAYS[name]
            for system, hit_rate in product_hit_rates(load_public(options.data, source), repeats).items():
                results[name][system] = {"hit_rate": hit_rate}
    print_replays(results, options.peers)


def run_sequences(options: argparse.Namespace, names: list[str]) -> None:
    results: Results = {}
    for name in names:
        print(f"{name}: stream-app", file=sys.stderr)
        sequences = read_sequences(sequences_path(options.data, name))
        results[name] = {
            blend: leave_one_out(sequences, settings, options.order) for blend, settings in BLENDS.items()
        }
    print_sequences(results, options.order)


def main() -> None:
    options = parse_options()
    warnings.filterwarnings("ignore", module="implicit")
    run_replays(options, [name for name in options.sets if name in REPLAYS])
    if options.only != "peers" and (names := [name for name in options.sets if name in PUBLISHED]):
        run_sequences(options, names)


if __name__ == "__main__":
    main()
