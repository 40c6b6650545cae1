"""A shop's interactions in any number, made as they are sent. The shape is the same at every size."""

from collections.abc import Iterator

import numpy as np
from msgspec.json import encode

from benchmarks.speed.generator import SHAPES, catalogue
from benchmarks.speed.load import Records
from stream_app.contract.messages import ItemEvent

EVENTS_PER_USER, EVENTS_PER_ITEM = 20, 100
_SHAPE = SHAPES["standard"]
_FIRST_MILLISECOND = 1_704_067_200_000  # 2024-01-01
_GAP_MILLISECONDS = 25
_AT_ONCE = 50_000

_KINDS = np.array([b"view", b"impression", b"click", b"cart", b"purchase"], object)
_VIEW, _IMPRESSION, _CLICK, _CART, _PURCHASE = range(len(_KINDS))
# The events of a visit, each as a kind and which of the visit's items it is about; and how common each is.
_VISITS = np.array(
    [
        [(_VIEW, 0), (_VIEW, 1), (_VIEW, 2), (_VIEW, 3), (_VIEW, 4)],
        [(_IMPRESSION, 0), (_IMPRESSION, 1), (_CLICK, 1), (_VIEW, 1), (_VIEW, 2)],
        [(_VIEW, 0), (_VIEW, 1), (_VIEW, 0), (_CART, 0), (_PURCHASE, 0)],
    ]
)
_SHARES = (0.5, 0.35, 0.15)
_VISIT_LENGTH = _VISITS.shape[1]
_VISITS_PER_USER = EVENTS_PER_USER // _VISIT_LENGTH
_EVENT = b'{"user_id":"%b","item_id":"i%d","kind":"%b","timestamp":%d}'


class Traffic:
    """Every fourth visit is a new user's first. The rest favour the earliest users, who become very heavy."""

    def __init__(self, count: int) -> None:
        self._visit_count = max(count // EVENTS_PER_USER, 1) * _VISITS_PER_USER
        self.count = self._visit_count * _VISIT_LENGTH
        self.item_count = max(count // EVENTS_PER_ITEM, 500)
        self.sent = 0
        self._random = np.random.default_rng(0)
        self._by_user_and_kind = np.zeros((self.count // EVENTS_PER_USER, len(_KINDS)), np.int32)
        popularity = (np.arange(self.item_count) + 10.0) ** -_SHAPE.popularity_skew
        self._popularity_up_to = popularity.cumsum() / popularity.sum()

    @property
    def user_count(self) -> int:
        """So far."""
        return self.sent // EVENTS_PER_USER

    def kept(self, max_history: int) -> int:
        """How many of the interactions so far a model holds."""
        counts = self._by_user_and_kind
        return int(np.minimum(counts[:, :_PURCHASE], max_history).sum() + counts[:, _PURCHASE].sum())

    def requests(self, count: int) -> list[dict[str, str]]:
        return [{"user_id": f"u{user}"} for user in self._random.integers(self.user_count, size=count)]

    def items(self) -> Iterator[Records]:
        titles, categories = catalogue(self._random, _SHAPE, self.item_count)
        for start in range(0, self.item_count, _AT_ONCE):
            yield [
                (b"i%d" % item, encode(ItemEvent(f"i{item}", titles[item], [*categories[item].split("|")])))
                for item in range(start, min(start + _AT_ONCE, self.item_count))
            ]

    def interactions(self) -> Iterator[Records]:
        step = _AT_ONCE // _VISIT_LENGTH
        for start in range(0, self._visit_count, step):
            yield self._records(np.arange(start, min(start + step, self._visit_count)))

    def _records(self, visits: np.ndarray) -> Records:
        random, groups, shape = self._random, _SHAPE.groups, (len(visits), _VISIT_LENGTH)
        newest, is_return = np.divmod(visits, _VISITS_PER_USER)
        users = np.where(is_return, (newest * random.random(len(visits)) ** 2).astype(np.int64), newest)
        items = self._popularity_up_to[:-1].searchsorted(random.random(shape))
        loyal = (items - items % groups + users[:, np.newaxis] % groups) % self.item_count
        items = np.where(random.random(shape) < _SHAPE.loyalty, loyal, items)
        events = _VISITS[random.choice(len(_VISITS), len(visits), p=_SHARES)]
        kinds, items = events[..., 0].ravel(), np.take_along_axis(items, events[..., 1], axis=1).ravel()
        times = _FIRST_MILLISECOND + _GAP_MILLISECONDS * (self.sent + np.arange(len(items)))
        np.add.at(self._by_user_and_kind, (users.repeat(_VISIT_LENGTH), kinds), np.int32(1))
        self.sent += len(items)
        keys = np.array([b"u%d" % user for user in users.tolist()], object).repeat(_VISIT_LENGTH).tolist()
        fields = zip(keys, items.tolist(), _KINDS[kinds].tolist(), times.tolist(), strict=True)
        return list(zip(keys, map(_EVENT.__mod__, fields), strict=True))
