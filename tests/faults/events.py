"""A seeded stream of events, whose outcome does not depend on the order in which they arrive."""

import itertools
import random
import time

ITEMS = [f"item-{number}" for number in range(50)]
# These are never made unavailable, so only the user's own event keeps one out of a list.
STAPLES = ITEMS[:5]
BAD_RATING = "five"
_PATHS = ["Fiction > SF", "Fiction > SF > Epic", "Fiction > Romance", "History", "History > Rome"]
_START = 1_700_000_000_000
_EVENTS_PER_USER = 20
_KINDS = ["view", "view", "view", "cart", "purchase", "purchase", "impression"]


def _is_never_erased(user):
    return user[-1] in "05"


class Events:
    """Makes (topic, value) pairs. Users come and go, so later events seldom hide the loss of earlier ones.

    It keeps clear of the cases at the end of docs/interactions.md: a visitor does nothing twice, nobody nears
    the cap, and only a kiosk is merged more than once, into users who are never erased.
    """

    def __init__(self, seed):
        self._random = random.Random(seed)
        self._numbers = itertools.count()
        self._number = 0
        self._items_left, self._merged, self._queued, self._interactions = {}, set(), [], []
        # In Unix seconds, when an item is last published or expires during the run.
        self.last_moment = 0

    def recent_users(self):
        newest = self._number // _EVENTS_PER_USER
        return [f"user-{number}" for number in range(newest - 7, newest + 1)]

    def any(self):
        if self._queued:
            return self._queued.pop()
        weights = {
            self.rating: 40,
            self._removal: 3,
            self._mark: 6,
            self._interaction: 20,
            self._copy: 3,
            self._visit: 10,
            self._merge: 4,
            self._item: 5,
            self._attributes: 2,
            self._lifetime: 3,
            self._interests: 2,
            self._erasure: 1,
            self._bad: 2,
        }
        return self._random.choices(list(weights), weights.values())[0]()

    def rating(self):
        return "ratings", self._opinion(rating=self._random.randint(0, 10) / 2)

    def probe(self):
        """The only event of a new user. Once it is learned, its item is out of that user's lists."""
        topic, fields = self._random.choice(
            [("ratings", {"rating": 4}), ("feedback", {"kind": "seen"}), ("interactions", {"kind": "view"})]
        )
        value = self._dated(item_id=self._random.choice(STAPLES), **fields)
        return topic, value | {"user_id": f"probe-{self._number}"}

    def _removal(self):
        return "ratings", self._opinion(rating=None)

    def _mark(self):
        return "feedback", self._opinion(kind=self._random.choice(["unwanted", "liked", "seen", "undo"]))

    def _interaction(self):
        self._interactions.append(self._opinion(kind=self._random.choice(_KINDS)))
        return "interactions", self._interactions[-1]

    def _copy(self):
        return (
            ("interactions", self._random.choice(self._interactions[-50:]))
            if self._interactions
            else self.any()
        )

    def _visit(self):
        visitor = self._random.choice([*self._visitors(), self._kiosk()])
        if not (left := self._items_left.setdefault(visitor, self._random.sample(ITEMS, len(ITEMS)))):
            return self.any()
        value = self._dated(user_id=visitor, item_id=left.pop())
        if self._random.random() < 0.3:
            return "ratings", value | {"rating": self._random.randint(0, 5)}
        return "interactions", value | {"kind": self._random.choice(_KINDS)}

    def _merge(self):
        """Into a user, or into another visitor, which makes chains. Some of those are answered at once."""
        unmerged = [each for each in self._visitors() if each not in self._merged]
        if not unmerged or self._random.random() < 0.3:
            regular = self._random.choice(list(filter(_is_never_erased, self.recent_users())))
            return "users", self._dated(user_id=regular, merge_from=self._kiosk())
        visitor = self._random.choice(unmerged)
        into = self._random.choice([self._user(), self._random.choice(self._visitors())])
        self._merged.add(visitor)
        value = self._dated(user_id=into, merge_from=visitor)
        if into in unmerged and self._random.random() < 0.4:
            self._merged.add(into)
            self._queued.append(("users", value | {"user_id": visitor, "merge_from": into}))
        return "users", value

    def _attributes(self):
        name, values = self._random.choice([("price", [None, 5, 9.5, 20]), ("tags", [None, ["new"], []])])
        return "items", self._dated(
            item_id=self._random.choice(ITEMS), attributes={name: self._random.choice(values)}
        )

    def _lifetime(self):
        soon = time.time() + 0.3
        fields = self._random.choice(
            [
                *[{"deleted": True}] * 2,
                *({"expires_at": moment} for moment in (soon, _START, 4_000_000_000, None)),
                *({"published_at": moment} for moment in (soon, _START, 4_000_000_000)),
            ]
        )
        if soon in fields.values():
            self.last_moment = soon
        return "items", self._dated(item_id=self._random.choice(ITEMS[len(STAPLES) :]), **fields)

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
        users = [*itertools.filterfalse(_is_never_erased, self.recent_users()), *self._visitors()]
        return "users", self._dated(user_id=self._random.choice(users), erase=True)

    def _bad(self):
        return "ratings", self._opinion(rating=BAD_RATING)

    def _opinion(self, **fields):
        return self._dated(user_id=self._user(), item_id=self._random.choice(ITEMS), **fields)

    def _user(self):
        return self._random.choice(self.recent_users())

    def _visitors(self):
        return [user.replace("user", "visitor") for user in self.recent_users()[-5:]]

    def _kiosk(self):
        return f"kiosk-{self._number // 500}"

    def _paths(self):
        return self._random.sample(_PATHS, 2)

    def _dated(self, **fields):
        """Up to 50 events late, and never at the time of another."""
        self._number = next(self._numbers)
        late = self._random.randrange(50)
        return fields | {"timestamp": _START + (self._number - late) * 1000 + late}
