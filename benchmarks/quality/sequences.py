"""Leave-one-out on S3-Rec's 5-core files, in which a line is a user and then their items in order."""

import gzip
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks.quality.protocol import LIST_LENGTH
from stream_app.evaluation.metrics import hit_places, ndcg
from stream_app.ranking.settings import RankingSettings
from stream_app.recommender import Recommender


class Published(NamedTuple):
    value: float
    model: str


PAPERS = {"WEARec": "arXiv 2511.07028", "TV-Rec": "arXiv 2510.25259"}
# The best figures in the authors' own logs, on the same files.
PUBLISHED = {
    "beauty": {"hit rate": Published(0.104, "WEARec"), "NDCG": Published(0.061, "WEARec")},
    "sports": {"hit rate": Published(0.064, "TV-Rec"), "NDCG": Published(0.037, "WEARec")},
    "lastfm": {"hit rate": Published(0.090, "WEARec"), "NDCG": Published(0.048, "TV-Rec")},
}
BY_USER, INTERLEAVED = ORDERS = ("by-user", "interleaved")
# The files have no times, so events are a second apart from here on.
_START = 1_600_000_000

Sequences = dict[str, list[str]]


def sequences_path(folder: Path, name: str) -> Path:
    return folder / "sequences" / f"{name}.txt.gz"


def read_sequences(path: Path) -> Sequences:
    with gzip.open(path, "rt") as lines:
        return {user: items for user, *items in map(str.split, lines)}


def events_to_feed(sequences: Sequences, order: str) -> list[tuple[str, str]]:
    """All but each user's last two items."""
    events = [(user, item) for user, items in sequences.items() for item in items[:-2]]
    # In the files, neighbouring users have often reviewed the same item, which then looks like a trend.
    if order == BY_USER:
        return events
    # Without an offset of their own, all users with equally many items would act at the same moments.
    random, counts = np.random.default_rng(0), [len(items[:-2]) for items in sequences.values()]
    moments = np.concatenate([(np.arange(count) + random.random()) / count for count in counts])
    return [events[place] for place in np.argsort(moments, kind="stable")]


def leave_one_out(sequences: Sequences, settings: RankingSettings, order: str) -> dict[str, float]:
    """Each user's second last item is a seed, and the last is the answer."""
    now = _START
    recommender = Recommender(settings, clock=lambda: now)
    for user, item in events_to_feed(sequences, order):
        now += 1
        recommender.interact(user, item, timestamp=now)
    now += 1
    requests = [{"user_id": user, "seed_items": [items[-2]]} for user, items in sequences.items()]
    replies = recommender.recommend_many(requests, n=LIST_LENGTH)
    hits = [
        hit_places([item.item_id for item in reply.items], items[-1:])
        for reply, items in zip(replies, sequences.values(), strict=True)
    ]
    return {"hit rate": fmean(map(bool, hits)), "NDCG": fmean(ndcg(each, 1, LIST_LENGTH) for each in hits)}
