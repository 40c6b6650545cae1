"""A simulated news site, whose articles last a day. Its readers send views, and perhaps impressions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple

from stream_app import Recommender
from stream_app.contract.dating import SECOND
from stream_app.contract.messages import Event, InteractionEvent, ItemEvent, Query

HOUR, DAY = 3600, 86_400
START, EXPLORE = 1_700_000_000, 0.1
_SECTIONS, _TOPICS, _WORDS = 12, 8, 5_000
_REGULARS, _REGULARS_SHARE, _LISTS_A_VISIT = 20, 0.2, 3
_VIEWS_A_LIST = 0.5


@dataclass
class NewsSite:
    """Times are Unix seconds. `day` is how many of them a day lasts.

    A fifth of the lists go to a few regulars, and the rest to visitors who see about three and never return.
    """

    articles_a_day: int = 2_000
    at_once: bool = False
    deletes: bool = False
    impressions: bool = True
    day: float = DAY
    published: dict[str, float] = field(default_factory=dict)
    first_shown: dict[str, float] = field(default_factory=dict)
    shown_too_late: int = 0
    _ended: dict[str, float] = field(default_factory=dict)
    _deleted_count: int = 0
    _list_count: int = 0
    _random: Random = field(default_factory=lambda: Random(0))

    def __str__(self) -> str:
        arrival = "all at once" if self.at_once else "through the day"
        return f"{arrival}, {'with' if self.impressions else 'no'} impressions"

    def edit(self, days: float, now: float) -> Iterator[ItemEvent]:
        """The articles and deletions that are due so many days after the start."""
        due = int((int(days) + 1 if self.at_once else days) * self.articles_a_day)
        for number in range(len(self.published), due):
            yield self._article(number, now)
        while self.deletes and self._deleted_count < due - self.articles_a_day:
            self._ended[article := f"article-{self._deleted_count}"] = now
            self._deleted_count += 1
            yield ItemEvent(article, deleted=True)

    def requests(self, count: int) -> list[dict[str, Any]]:
        return [{"user_id": self._reader(), "explore": EXPLORE} for _ in range(count)]

    def show(self, reader: str, articles: Sequence[str], asked_at: float) -> Iterator[InteractionEvent]:
        """Note a list, and give what its reader sends back."""
        for article in articles:
            self.first_shown.setdefault(article, asked_at)
            self.shown_too_late += self._ended.get(article, float("inf")) <= asked_at
            if self.impressions:
                yield InteractionEvent(reader, article, "impression")
        if articles and self._random.random() < _VIEWS_A_LIST:
            yield InteractionEvent(reader, self._random.choice(articles), "view")

    def _article(self, number: int, now: float) -> ItemEvent:
        random, article = self._random, f"article-{number}"
        self.published[article] = now
        event = ItemEvent(
            article,
            " ".join(f"word{int(_WORDS * random.random() ** 2)}" for _ in range(8)),
            [f"Section {random.randrange(_SECTIONS)} > Topic {random.randrange(_TOPICS)}"],
            attributes={"author": f"author {random.randrange(200)}", "url": f"/news/{article}"},
            published_at=now,
        )
        if not self.deletes:
            event.expires_at = self._ended[article] = now + self.day
        return event

    def _reader(self) -> str:
        self._list_count += 1
        if self._random.random() < _REGULARS_SHARE:
            return f"regular-{self._random.randrange(_REGULARS)}"
        return f"visitor-{self._list_count // _LISTS_A_VISIT + self._random.randrange(50)}"


class FirstHours(NamedTuple):
    """Of the articles whose first hour has passed: how many there are, and how many it did not show."""

    articles: int
    missed: int


def run_on_true_hours(site: NewsSite, hours: int, lists_an_hour: int, step: int = 60) -> FirstHours:
    """In a `Recommender` with a simulated clock. The lists of one step do not see each other's impressions.

    Where articles come all at once, only the hour after that has readers, since no other can matter.
    """
    now = START
    recommender = Recommender(clock=lambda: now)
    for passed in range(0, hours * HOUR, step):
        if not site.at_once or passed % DAY < HOUR:
            now = START + passed
            learn(recommender, site.edit(passed / DAY, now), now)
            visit(
                site,
                recommender,
                (passed + step) * lists_an_hour // HOUR - passed * lists_an_hour // HOUR,
                now,
            )
    ends = {article: time + HOUR for article, time in site.published.items() if time + HOUR <= now + step}
    missed = sum(site.first_shown.get(article, end) >= end for article, end in ends.items())
    return FirstHours(len(ends), missed)


def visit(site: NewsSite, recommender: Recommender, lists: int, now: int) -> None:
    queries, events = [Query(**request) for request in site.requests(lists)], list[Event]()
    for query, items in zip(queries, recommender.rank_many(queries), strict=True):
        events += site.show(str(query.user_id), [item.item_id for item in items], now)
    learn(recommender, events, now)


def learn(recommender: Recommender, events: Iterable[Event], now: int) -> None:
    builder = recommender.model.builder()
    for event in events:
        builder.add(event, now * SECOND)
    recommender.apply(builder.changes)
