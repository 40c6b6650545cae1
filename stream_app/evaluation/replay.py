"""The replay protocol: before learning each later choice of a user, ask for their list."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_app.contract.messages import Query
from stream_app.errors import StreamAppError
from stream_app.evaluation.dataset import LEARNED_SHARE, Dataset
from stream_app.evaluation.lists import Lists
from stream_app.evaluation.metrics import Figures, Scorecard, group_of
from stream_app.evaluation.progress import OnProgress, reporting
from stream_app.evaluation.timeline import Timeline

PREDICTOR_REFRESHES = 10
# The list of a visitor is asked for beside one in so many of the users' own.
VISITOR_INTERVAL = 10


class Question(NamedTuple):
    """A user, the item that they are about to like, and what they have done so far."""

    user_id: str
    item_id: str
    rating_count: int
    last_liked: str | None


def play(timeline: Timeline, rows: np.ndarray, lists: Lists) -> Iterator[Question]:
    """Stop at each of the rows, with every earlier event learned and no other, and the clock at its time."""
    ratings = timeline.ratings
    rating_counts: Counter[str] = Counter()
    last_liked: dict[str, str] = {}
    learned = 0
    for row in rows.tolist():
        batch, liked = ratings[learned:row], timeline.liked[learned:row]
        lists.now = int(ratings.times[row])
        lists.recommender.replay(batch.changes())
        rating_counts.update(batch.user_ids[slice(None) if batch.kinds is None else liked].tolist())
        last_liked.update(zip(batch.user_ids[liked], batch.item_ids[liked], strict=True))
        learned, user_id = row, ratings.user_ids[row]
        yield Question(user_id, ratings.item_ids[row], rating_counts[user_id], last_liked.get(user_id))


def replay(
    data: Dataset, lists: Lists, seed: int, on_progress: OnProgress | None
) -> tuple[dict[str, Figures], list[str]]:
    if data.test is not None:
        raise StreamAppError(
            "a replay tests on the file's own later ratings; --test needs --protocol holdout"
        )
    timeline = Timeline(data, seed, lists.repeats)
    rows = timeline.questions()
    refresh_interval = -(-len(rows) // PREDICTOR_REFRESHES)
    cards = {algorithm: Scorecard(lists.n) for algorithm in lists.algorithms}
    questions = reporting(play(timeline, rows, lists), len(rows), on_progress)
    for asked, question in enumerate(questions):
        if asked % refresh_interval == 0:
            lists.refresh_predictors()
        group = group_of(question.rating_count)
        for algorithm, card in cards.items():
            listed = lists.top(algorithm, question.user_id, question.last_liked)
            item_ids = [item.item_id for item in listed]
            card.add_list(group, item_ids, (question.item_id,))
            if (
                question.rating_count
                and asked % VISITOR_INTERVAL == 0
                and not lists.offered[algorithm].from_seeds
            ):
                visitors = {item.item_id for item in lists.rank(Query(algorithm=algorithm, n=lists.n))}
                card.groups[group].add("visitor_share", len(visitors.intersection(item_ids)), len(item_ids))
    item_count = data.item_count()
    note = (
        f"Learned the first {LEARNED_SHARE:.0%} of {len(timeline.ratings):,} {data.ratings.noun}, "
        f"then asked for a list before each of the {len(rows):,} later ones that "
        + ("were liked." if data.ratings.kinds is None else f"one could hold with repeats: {lists.repeats}.")
    )
    return {algorithm: card.figures(item_count) for algorithm, card in cards.items()}, [note]
