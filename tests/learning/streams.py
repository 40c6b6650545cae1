"""Generated streams, each with one way in which people choose."""

from random import Random

from stream_app import Recommender
from stream_app.contract.messages import InteractionEvent, ItemEvent
from stream_app.contract.scale import Scale
from tests.reference import changes_of

START = 1_700_000_000
ITEMS, SHELVES, USERS = 400, 50, 300
CATALOGUE = [
    ItemEvent(f"item {item}", categories=[f"Shelf {item % SHELVES}"], timestamp=0) for item in range(ITEMS)
]


def headline(random, number, user):
    """Everyone reads one of the last three stories, which the fixed weights are too slow to see."""
    return (number // 12 - random.randrange(3)) * 37 % ITEMS


def own_shelf(random, number, user):
    """Each keeps to a shelf of their own, which the fixed weights see at once."""
    return user % SHELVES + SHELVES * random.randrange(ITEMS // SHELVES)


def views(choose, start, end, users=range(USERS)):
    """The events with these numbers, 20 seconds apart."""
    random = Random(start)
    return [
        InteractionEvent(f"user {user}", f"item {choose(random, number, user)}", "view", START + 20 * number)
        for number in range(start, end)
        for user in [random.choice(users)]
    ]


def site(**settings):
    recommender = Recommender(**settings)
    recommender.apply(changes_of(CATALOGUE, Scale()))
    return recommender


def replayed(recommender, events):
    recommender.replay(changes_of(events, Scale()))
    return recommender
