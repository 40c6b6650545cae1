"""Running a protocol on a data set."""

from collections.abc import Sequence

from stream_app.contract.messages import MAX_DEPTH, Repeats
from stream_app.errors import StreamAppError
from stream_app.evaluation.dataset import Dataset
from stream_app.evaluation.feedback import feedback
from stream_app.evaluation.holdout import holdout
from stream_app.evaluation.lists import Lists
from stream_app.evaluation.progress import OnProgress
from stream_app.evaluation.replay import replay
from stream_app.evaluation.report import Report
from stream_app.ranking.settings import RankingSettings

PROTOCOLS = {"replay": replay, "holdout": holdout, "feedback": feedback}


def evaluate(
    data: Dataset,
    protocol: str = "replay",
    *,
    settings: RankingSettings | None = None,
    algorithms: Sequence[str] | None = None,
    n: int = 10,
    seed: int = 0,
    repeats: Repeats = "never",
    on_progress: OnProgress | None = None,
) -> Report:
    """Measure lists of `n` items, from all algorithms unless some are named, on the data set's scale."""
    if protocol not in PROTOCOLS:
        raise StreamAppError(f"the protocol {protocol!r:.50} is not one of {', '.join(PROTOCOLS)}")
    if not 1 <= n <= MAX_DEPTH:
        raise StreamAppError(f"n is {n:,}; a list has 1 to {MAX_DEPTH:,} items")
    lists = Lists(data, settings or RankingSettings(), algorithms, n, repeats, is_timed=protocol == "replay")
    figures, notes = PROTOCOLS[protocol](data, lists, seed, on_progress)
    return Report(figures, protocol, n, str(data.scale), [*data.notes, *notes])
