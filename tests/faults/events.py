"""A seeded stream of events, whose outcome does not depend on the order in which they arrive."""

import itertools
import random

ITEMS = [f"item-{number}" for number in range(50)]
# These are never made unavailable, so only the user's own rating or mark keeps one out of a list.
STAPLES = ITEMS[:5]
BAD_RATING = "five"
_PATHS = ["Fiction > SF", "Fiction > SF > Epic", "Fiction > Romance", "History", "History > Rome"]
_START = 1_700_000_000_000
_EVENTS_PER_USER = 20


class Events:
    """Makes (topic, value) pairs. Users come and go, so later events seldom hide the loss of earlier ones."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        self._numbers = itertools.count()
        self._number = 0

    def recent_users(self):
        newest = self._number // _EVENTS_PER_USER
        return [f"user-{number}" for number in range(newest - 7, newest + 1)]

    def any(self):
        makers = (
            self.rating,
            self._removal,
            self._mark,
            self._item,
            self._interests,
            self._erasure,
            self._bad,
        )
        return self._random.choices(makers, (75, 4, 10, 6, 2, 1, 2))[0]()

    def rating(self):
        return "ratings", self._opinion(rating=self._random.randint(0, 10) / 2)

    def probe(self):
        """The only event of a new user. Once it is learned, its item is out of that user's lists."""
        topic, fields = self._random.choice([("ratings", {"rating": 4}), ("feedback", {"kind": "seen"})])
        value = self._dated(item_id=self._random.choice(STAPLES), **fields)
        return topic, value | {"user_id": f"probe-{self._number}"}

    def _removal(self):
        return "ratings", self._opinion(rating=None)

    def _mark(self):
        return "feedback", self._opinion(kind=self._random.choice(["unwanted", "liked", "seen", "undo"]))

    def _item(self):
        item_id = self._random.choice(ITEMS)
        available = item_id in STAPLES or self._random.random() < 0.9
        title = f"Edition {self._number}"
        return "items", self._dated(
            item_id=item_id, title=title, categories=self._paths(), available=available
        )

    def _interests(self):
        return "users", self._dated(user_id=self._user(), interests=self._paths())

    def _erasure(self):
        return "users", self._dated(user_id=self._user(), erase=True)

    def _bad(self):
        return "ratings", self._opinion(rating=BAD_RATING)

    def _opinion(self, **fields):
        return self._dated(user_id=self._user(), item_id=self._random.choice(ITEMS), **fields)

    def _user(self):
        return self._random.choice(self.recent_users())

    def _paths(self):
        return self._random.sample(_PATHS, 2)

    def _dated(self, **fields):
        """Up to 50 events late, and never at the time of another."""
        self._number = next(self._numbers)
        late = self._random.randrange(50)
        return fields | {"timestamp": _START + (self._number - late) * 1000 + late}
