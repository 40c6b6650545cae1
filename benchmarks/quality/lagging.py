"""What it costs in hit rate to let small changes to rows add up, as learn workers do while events flow.

The replay is that of `evaluate`, with the fixed weights, which rest on rows most. Rows are recomputed
when a worker would at the given rate, and the hit rate is set against that with exact rows.
"""

import argparse
from pathlib import Path
from statistics import geometric_mean

from benchmarks.quality.datasets import DEFAULT_FOLDER, REPLAYS, load_public
from benchmarks.quality.product import BLENDS, FIXED_BLEND
from benchmarks.quality.protocol import LIST_LENGTH, tested_questions
from stream_app.agents.row_pace import sweep_rate
from stream_app.contract.messages import Query
from stream_app.evaluation.lists import Lists
from stream_app.evaluation.replay import play
from stream_app.evaluation.timeline import Timeline

_ALL = 2**31


def hit_rate(folder: Path, name: str, rate: float | None) -> float:
    source, repeats = REPLAYS[name]
    data = load_public(folder, source)
    timeline = Timeline(data, repeats=repeats)
    rows = tested_questions(timeline)
    lists = Lists(data, BLENDS[FIXED_BLEND], ["blend"], LIST_LENGTH, repeats, is_timed=True)
    recommender, hits, owed, last = lists.recommender, 0, 0.0, None
    model = recommender.model
    for row, question in zip(rows.tolist(), play(timeline, rows, lists), strict=True):
        if last is None:
            recommender.refresh_rows("together")
        elif rate:
            owed += (row - last) / rate * sweep_rate(model.stale.count("together"))
            model.put_rows("together", model.compute_rows("together", _ALL, int(owed)))
            owed %= 1
        query, last = Query(user_id=question.user_id, n=LIST_LENGTH, repeats=repeats), row
        hits += any(item.item_id == question.item_id for item in recommender.rank(query, exact=not rate))
    return hits / len(rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality.lagging", description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="the folder of the data sets")
    parser.add_argument("--sets", nargs="+", choices=REPLAYS, default=[*REPLAYS])
    parser.add_argument("--rate", type=float, default=1000, help="events a second")
    options, ratios = parser.parse_args(), []
    for name in options.sets:
        exact, lagging = (hit_rate(options.data, name, rate) for rate in (None, options.rate))
        ratios.append(lagging / exact)
        print(f"{name}: {lagging:.4f} against {exact:.4f} with exact rows: {ratios[-1] - 1:+.1%}", flush=True)
    print(f"geometric mean: {geometric_mean(ratios) - 1:+.1%}")


if __name__ == "__main__":
    main()
