"""The product's hit rates in a replay."""

from collections import Counter

from benchmarks.quality.datasets import EXTRA_KINDS
from benchmarks.quality.protocol import LIST_LENGTH, tested_questions
from stream_app.contract.messages import Repeats
from stream_app.evaluation.dataset import Dataset
from stream_app.evaluation.lists import Lists
from stream_app.evaluation.replay import play
from stream_app.evaluation.timeline import Timeline
from stream_app.ranking.settings import LearningSettings, RankingSettings

BLEND, FIXED_BLEND, TRENDING = "blend", "blend, learning off", "trending"
BLENDS = {
    BLEND: RankingSettings(kinds=EXTRA_KINDS),
    FIXED_BLEND: RankingSettings(kinds=EXTRA_KINDS, learning=LearningSettings(enabled=False)),
}


def product_hit_rates(data: Dataset, repeats: Repeats) -> dict[str, float]:
    timeline = Timeline(data, repeats=repeats)
    rows = tested_questions(timeline)
    hits: Counter[str] = Counter()
    # Trending does not depend on learning, so it needs no replay of its own.
    for settings, algorithms in (
        (BLENDS[BLEND], {BLEND: "blend"}),
        (BLENDS[FIXED_BLEND], {FIXED_BLEND: "blend", TRENDING: "trending"}),
    ):
        lists = Lists(data, settings, [*algorithms.values()], LIST_LENGTH, repeats, is_timed=True)
        for question in play(timeline, rows, lists):
            for system, algorithm in algorithms.items():
                listed = lists.top(algorithm, question.user_id, question.last_liked)
                hits[system] += any(item.item_id == question.item_id for item in listed)
    return {system: count / len(rows) for system, count in hits.items()}
