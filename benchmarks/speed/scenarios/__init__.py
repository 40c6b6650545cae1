"""Every scenario, by name, in the order that they run."""

from collections.abc import Callable

from benchmarks.speed.bench import Bench
from benchmarks.speed.figures import Findings
from benchmarks.speed.scenarios import (
    everyday,
    features,
    huge,
    in_process,
    interactions,
    latency,
    learning,
    news,
    paths,
    replies,
    row_lag,
    rules,
    scaling,
    serving,
    size,
)

Scenario = Callable[[Bench], Findings]

SHORT: dict[str, Scenario] = {
    "ingest": learning.ingest,
    "import.public": learning.import_public,
    "import.generated": learning.import_generated,
    "idle-cpu": latency.idle_cpu,
    "replies": replies.backlog,
    "serving.http": serving.http,
    "idle": latency.idle,
    "mixed": latency.mixed,
    "row-lag": row_lag.row_lag,
    "everyday": everyday.steady_cost,
    "in-process": in_process.lists,
    "memory": size.memory,
}
FULL: dict[str, Scenario] = SHORT | {
    "release": everyday.beside_release,
    "curve": latency.curve,
    "steady": latency.steady,
    "bulk-replies": latency.during_import,
    "serving.crowds": serving.crowds,
    "serving.bytes": serving.reply_bytes,
    "scaling.serve": scaling.serve_workers,
    "scaling.learn": scaling.learn_workers,
    "paths.lists": paths.lists,
    "paths.commands": paths.commands,
    "paths.client": paths.client,
    "paths.events": paths.events,
    "paths.features": features.features,
    "paths.backup": paths.backup,
    "paths.evaluate": paths.evaluation,
    "interactions.ingest": interactions.ingest,
    "interactions.memory": interactions.memory,
    "rules.filters": rules.filters,
    "rules.others": rules.others,
    "news.first-hour": news.first_hour,
    "news.size": news.size,
    "large": size.large,
}
# It takes half an hour and most of the machine's memory, so it runs only by name.
ALL: dict[str, Scenario] = FULL | {"huge": huge.huge}


def named(name: str) -> dict[str, Scenario]:
    """The scenario of this name, or all whose names start with it and a dot."""
    return {each: scenario for each, scenario in ALL.items() if name in (each, each.partition(".")[0])}
