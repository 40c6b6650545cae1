"""Ratings to learn, and others held out from them, by user."""

from dataclasses import dataclass, field

import numpy as np

from stream_app.errors import StreamAppError
from stream_app.evaluation.dataset import LEARNED_SHARE, LIKED_FROM, POOR_BELOW, Dataset


@dataclass
class TestedUser:
    user_id: str
    rating_count: int = 0
    last_liked: str | None = None
    held_out: dict[str, float] = field(default_factory=dict)
    relevant: set[str] = field(default_factory=set)
    poor: set[str] = field(default_factory=set)


class Split:
    """The data set's test file against its ratings or, without one, a seeded random split."""

    def __init__(self, data: Dataset, seed: int) -> None:
        # An impression is no choice, and a split has no time in which it could fade.
        self.learned = data.ratings[~np.isnan(data.liking(data.ratings))].shuffled(
            seed, keep_re_ratings=False
        )
        if data.test is None:
            cut = int(LEARNED_SHARE * len(self.learned))
            self.learned, tested = self.learned[:cut], self.learned[cut:]
        else:
            tested = data.test.shuffled(seed, keep_re_ratings=False)
        self.learned = self.learned[np.argsort(self.learned.times, kind="stable")]

        known = set(zip(self.learned.user_ids, self.learned.item_ids, strict=True))
        is_new = np.array([pair not in known for pair in zip(tested.user_ids, tested.item_ids, strict=True)])
        tested = tested[is_new]
        self.notes = [f"Learned {len(self.learned):,} {data.ratings.noun} and held out {len(tested):,}."]
        if not is_new.all():
            self.notes.append(f"Test ratings left out because they were also learned: {(~is_new).sum():,}.")

        users = {user_id: TestedUser(user_id) for user_id in tested.user_ids}
        for user_id, item_id, value, liking in zip(
            tested.user_ids, tested.item_ids, tested.values.tolist(), data.liking(tested), strict=True
        ):
            user = users[user_id]
            user.held_out[item_id] = value
            if liking >= LIKED_FROM:
                user.relevant.add(item_id)
            elif liking < POOR_BELOW:
                user.poor.add(item_id)
        for user_id, item_id, liking in zip(
            self.learned.user_ids, self.learned.item_ids, data.liking(self.learned), strict=True
        ):
            if user_id in users:
                users[user_id].rating_count += 1
                if liking >= LIKED_FROM:
                    users[user_id].last_liked = item_id
        self.users = list(users.values())
        if not any(user.relevant for user in self.users):
            raise StreamAppError(
                f"there is nothing to ask about: of {len(tested):,} ratings that are held out and not "
                f"also learned, none is in the top {1 - LIKED_FROM:.0%} of the scale"
            )
