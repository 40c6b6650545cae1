"""A generated bookshop: real books, and made-up readers whose tastes come in groups."""

import re
import time
import tomllib
from importlib.resources import files
from random import Random

from stream_app.contract.messages import ItemEvent, RatingEvent
from stream_app.contract.scale import Scale

SCALE = Scale(1, 5)
READERS = 800
DAYS = 90
_DAY = 86_400

# The reader whose lists the demo shows, and her ratings, oldest first.
GUEST = "ann"
GUEST_RATINGS = {
    "Moby-Dick": 2,
    "The Moonstone": 4,
    "The War of the Worlds": 4,
    "Emma": 3,
    "A Study in Scarlet": 5,
    "The Time Machine": 5,
}

# The shelves that each group of readers keeps coming back to.
_TASTES = (
    ("Science fiction", "Science"),
    ("Science fiction", "Adventure"),
    ("Mystery", "Gothic"),
    ("Mystery", "Society"),
    ("Romance", "Society"),
    ("Romance", "Growing up"),
    ("Fantasy", "Growing up"),
    ("Fantasy", "Adventure"),
    ("Philosophy", "Science"),
    ("Poetry", "Drama"),
)
_LOYALTY = 0.85


def _id_of(title: str) -> str:
    return re.sub(r"\W+", "-", title.lower().replace("'", ""))


class Bookshop:
    """The same shop every time, but for its dates, which end now."""

    def __init__(self) -> None:
        self.random = Random(0)
        self._titles: dict[str, list[str]] = tomllib.loads(
            files("stream_app.local").joinpath("books.toml").read_text()
        )
        self._books = {
            path.split(" > ")[-1]: list(map(_id_of, titles)) for path, titles in self._titles.items()
        }
        self.shelf_of = {book: shelf for shelf, books in self._books.items() for book in books}
        self._merit = {book: self.random.gauss(0, 0.3) for book in self.shelf_of}
        self._taste = {f"reader-{number}": self.random.choice(_TASTES) for number in range(1, READERS + 1)}
        self.readers = list(self._taste)

    def catalogue(self) -> list[ItemEvent]:
        return [
            ItemEvent(_id_of(title), title, [path])
            for path, titles in self._titles.items()
            for title in titles
        ]

    def past_ratings(self) -> list[RatingEvent]:
        today = time.time()
        ratings = []
        for reader in self.readers:
            shelf = None
            for age in sorted(
                (self.random.uniform(0, DAYS) for _ in range(self.random.randint(4, 24))), reverse=True
            ):
                book = self.pick(reader, shelf)
                shelf = self.shelf_of[book]
                ratings.append(RatingEvent(reader, book, self.opinion(reader, book), today - age * _DAY))
        for days_ago, (title, rating) in enumerate(reversed(GUEST_RATINGS.items()), 1):
            ratings.append(RatingEvent(GUEST, _id_of(title), rating, today - days_ago * _DAY))
        return ratings

    def pick(self, reader: str, last_shelf: str | None = None) -> str:
        """A reader's next book: often from the shelf they were at, and more likely a well-known one."""
        if last_shelf in self._taste[reader] and self.random.random() < 0.5:
            shelves = [last_shelf]
        else:
            shelves = list(self._taste[reader] if self.random.random() < _LOYALTY else self._books)
        books = self._books[self.random.choice(shelves)]
        return self.random.choices(books, [1 / (place + 3) for place in range(len(books))])[0]

    def opinion(self, reader: str, book: str) -> float:
        expected = 4.3 if self.shelf_of[book] in self._taste[reader] else 2.6
        return min(SCALE.high, max(SCALE.low, round(self.random.gauss(expected + self._merit[book], 0.7))))
