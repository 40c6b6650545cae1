"""Which events are in force, and whose they are: docs/messages.md on time, and docs/interactions.md."""

from collections import defaultdict
from typing import NamedTuple

from msgspec import UNSET

from stream_app.contract.changes import user_hash
from stream_app.contract.dating import microseconds
from stream_app.contract.messages import FeedbackEvent, ItemEvent, RatingEvent, UserEvent
from stream_app.model.similarity import item_hash
from tests.records import MILLISECOND, SECOND, as_record, date, is_erasure

STRENGTHS = {
    "view": 0.6,
    "click": 0.6,
    "play": 0.6,
    "cart": 0.8,
    "bookmark": 0.8,
    "purchase": 1,
    "impression": 0,
}
ITEM_FIELDS = ("title", "categories", "available", "group", "published_at", "expires_at")


class Merge(NamedTuple):
    time: int
    visitor: str
    into: str


class Interaction(NamedTuple):
    user: str
    item: str
    kind: str
    time: int


def place(entry):
    """In a history, and among an item's raters."""
    mixed = (int(user_hash(entry.user)[:15], 16) ^ item_hash(entry.item)) * 0x2545F4914F6CDD1D
    return entry.time, mixed % 2**64


def weak_kinds(table):
    strengths = STRENGTHS | table
    return {kind for kind, strength in strengths.items() if strength < strengths["purchase"]} | {"impression"}


def in_order_sent(events):
    return sorted(map(as_record, events), key=lambda record: (record.sent, record.partition))


def _end_of(time, *units):
    return next((time + unit - 1 for unit in units if time % unit == 0), time)


def merge_in(record):
    event, time = record.event, date(record)
    if (
        getattr(event, "merge_from", None) is None
        or event.erase
        or str(event.merge_from) == str(event.user_id)
    ):
        return None
    return Merge(
        min(_end_of(time, SECOND, MILLISECOND), _end_of(record.sent, MILLISECOND)),
        str(event.merge_from),
        str(event.user_id),
    )


def values_of(record):
    """What an event of a user sets, each under a key that lacks the user."""
    event = record.event
    if isinstance(event, UserEvent):
        return {} if event.erase or event.interests is UNSET else {("interests",): event.interests}
    item = str(event.item_id)
    if isinstance(event, RatingEvent):
        return {("rating", item): event.rating}
    if isinstance(event, FeedbackEvent):
        mark = {} if event.kind == "seen" else {("mark", item): (event.kind, event.score)}
        return mark | ({("seen", item): event.kind == "seen"} if event.kind in ("seen", "undo") else {})
    stated = record.sent if event.timestamp is None else microseconds(event.timestamp)
    return {("interaction", item, event.kind, stated): None}


def fields_of(event):
    fields = {name: getattr(event, name) for name in ITEM_FIELDS}
    fields |= {f"attributes.{name}": value for name, value in (event.attributes or {}).items()}
    return {name: value for name, value in fields.items() if value is not UNSET}


def ties_with(time):
    """The dates that tie with this one, if it is the newest."""
    return time, time - time % MILLISECOND, time - time % SECOND


def standing(rivals):
    """Of dated values in the order in which they were sent, the newest date and the value that stands."""
    newest = max(time for time, _ in rivals)
    return newest, [value for time, value in rivals if time in ties_with(newest)][-1]


def item_values(records):
    """The fields that stand, by (field, item), and the items that have ever been deleted."""
    rivals, deletions = defaultdict(list), defaultdict(list)
    for number, record in enumerate(records):
        if isinstance(record.event, ItemEvent) and record.event.deleted:
            deletions[str(record.event.item_id)].append((number, date(record)))
    for number, record in enumerate(records):
        if isinstance(record.event, ItemEvent) and not record.event.deleted:
            item, time = str(record.event.item_id), date(record)
            duels = (sorted([deletion, (number, time)]) for deletion in deletions.get(item, ()))
            if all(standing([(time, who) for who, time in duel])[1] == number for duel in duels):
                for name, value in fields_of(record.event).items():
                    rivals[name, item].append((time, value))
    return {key: standing(each) for key, each in rivals.items()}, set(deletions)


class People:
    """Merges and erasures. The records are in the order in which they were sent."""

    def __init__(self, records):
        self.erased_up_to = defaultdict(lambda: -1)
        for record in records:
            if is_erasure(record.event):
                user = str(record.event.user_id)
                self.erased_up_to[user] = max(self.erased_up_to[user], date(record))
        last_sent = {(merge.visitor, merge.time): merge for merge in map(merge_in, records) if merge}
        self.merges = defaultdict(list)
        for merge in sorted(last_sent.values()):
            self.merges[merge.visitor].append(merge)

    def way(self, user, time):
        """The merges that an event goes through."""
        passed = []
        while True:
            merge = next((each for each in self.merges[user] if each.time >= time), None)
            if not merge or merge in passed:
                return passed
            passed.append(merge)
            user, time = merge.into, merge.time

    def is_erased(self, user, time):
        stops = [(user, time), *((merge.into, merge.time) for merge in self.way(user, time))]
        return any(time <= self.erased_up_to[user] for user, time in stops)


def user_values(records):
    """What stands for each user, by (sort, user, …). An interaction's key is its identity."""
    people, rivals = People(records), defaultdict(list)
    for record in records:
        if not isinstance(record.event, ItemEvent):
            sender, time = str(record.event.user_id), date(record)
            if not people.is_erased(sender, time):
                for key, value in values_of(record).items():
                    rivals[sender, tuple(people.way(sender, time)), key].append((time, value))

    # What an id did between two of its merges is settled by itself, and then meets the owner's other values.
    offers = defaultdict(list)
    for (sender, way, (sort, *rest)), dated_values in rivals.items():
        time, value = standing(dated_values)
        precedence = (not way, time) if sort == "interaction" else (time, not way, way)
        offers[sort, way[-1].into if way else sender, *rest].append((precedence, (time, value)))
    return {key: max(each, key=lambda offer: offer[0])[1] for key, each in offers.items()}


def kept_interactions(values, settings):
    """Newest first."""
    every = [Interaction(*key[1:4], time) for key, (time, _) in values.items() if key[0] == "interaction"]
    weak, newer, kept = weak_kinds(settings.kinds), defaultdict(int), []
    for each in sorted(every, key=place, reverse=True):
        newer[each.user, each.kind] += 1
        if each.kind not in weak or newer[each.user, each.kind] <= settings.max_history:
            kept.append(each)
    return kept
