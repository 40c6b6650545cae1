"""A data set in the order that it happened, and the questions that a replay asks along the way."""

import numpy as np

from stream_app.errors import StreamAppError
from stream_app.evaluation.dataset import LEARNED_SHARE, LIKED_FROM, Dataset


class Timeline:
    """The ratings by time, with ties in a seeded shuffle."""

    def __init__(self, data: Dataset, seed: int = 0) -> None:
        if np.ptp(data.ratings.times) == 0:
            raise StreamAppError(
                "a replay needs ratings with different times, and these have none; "
                "evaluate them with --protocol holdout"
            )
        shuffled = data.ratings.shuffled(seed, keep_re_ratings=True)
        self.ratings = shuffled[np.argsort(shuffled.times, kind="stable")]
        self.liked = data.liking(self.ratings) >= LIKED_FROM

    def row_at(self, share: float) -> int:
        return int(share * len(self.ratings))

    def questions(self, start: float = LEARNED_SHARE, end: float = 1.0) -> np.ndarray:
        """The rows of the liked ratings between two shares of the timeline."""
        first = self.row_at(start)
        rows = first + np.flatnonzero(self.liked[first : self.row_at(end)])
        if not len(rows):
            raise StreamAppError(
                f"there is nothing to ask about: no rating between {start:.0%} and {end:.0%} of the way "
                f"through is in the top {1 - LIKED_FROM:.0%} of the scale"
            )
        return rows
