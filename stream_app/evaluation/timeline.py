"""A data set in the order that it happened, and the questions that a replay asks along the way."""

import numpy as np

from stream_app.contract.messages import Repeats
from stream_app.errors import StreamAppError
from stream_app.evaluation.dataset import LEARNED_SHARE, LIKED_FROM, Dataset, alphabetical_numbers
from stream_app.ranking.profiles import TOO_SOON


class Timeline:
    """The events by time, with ties in a seeded shuffle."""

    def __init__(self, data: Dataset, seed: int = 0, repeats: Repeats = "never") -> None:
        if np.ptp(data.ratings.times) == 0:
            raise StreamAppError(
                f"a replay needs {data.ratings.noun} with different times, and these have none; "
                "evaluate them with --protocol holdout"
            )
        shuffled = data.ratings.shuffled(seed, keep_re_ratings=True)
        self.ratings = shuffled[np.argsort(shuffled.times, kind="stable")]
        self.liked = data.liking(self.ratings) >= LIKED_FROM
        self._is_asked = self.liked if self.ratings.kinds is None else self._listable(repeats)

    def _listable(self, repeats: Repeats) -> np.ndarray:
        """The interactions whose item a list could have held: first choices, later returns, or both."""
        rows = np.flatnonzero(self.liked)
        users, items = (
            alphabetical_numbers(ids[rows]) for ids in (self.ratings.user_ids, self.ratings.item_ids)
        )
        order = np.lexsort((items, users))
        is_first = np.append(True, (np.diff(users[order]) != 0) | (np.diff(items[order]) != 0))[: len(rows)]
        is_return = ~is_first & (np.diff(self.ratings.times[rows[order]], prepend=0) >= TOO_SOON)
        is_listable = np.zeros(len(self.ratings), np.bool_)
        is_listable[rows[order]] = (is_first & (repeats != "only")) | (is_return & (repeats != "never"))
        return is_listable

    def row_at(self, share: float) -> int:
        return int(share * len(self.ratings))

    def questions(self, start: float = LEARNED_SHARE, end: float = 1.0) -> np.ndarray:
        """The rows between two shares of the timeline before which a list is asked for."""
        first = self.row_at(start)
        rows = first + np.flatnonzero(self._is_asked[first : self.row_at(end)])
        if not len(rows):
            if self.ratings.kinds is None:
                cause = f"no rating is in the top {1 - LIKED_FROM:.0%} of the scale"
            else:
                cause = "no list with these repeats could hold what was chosen"
            raise StreamAppError(
                f"there is nothing to ask about: between {start:.0%} and {end:.0%} of the file, {cause}"
            )
        return rows
