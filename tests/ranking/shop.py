"""A generated shop whose answers are obvious: every user keeps to one of six aisles."""

from random import Random

from stream_app import Recommender
from stream_app.contract.messages import ItemEvent, RatingEvent
from stream_app.contract.scale import Scale
from tests.compiled import is_compiled
from tests.reference import changes_of

AISLES = 6
START = 1_600_000_000


def aisle_of(item_id):
    return int(item_id.removeprefix("item ")) % AISLES


def shop(scale="0..5", items=240, described=True, dated=True, equal=False, **overrides):
    """User n loves aisle n mod 6, and dislikes the few other things they try. Low item numbers sell most.

    For loops that are not compiled it has only a few users, too few to show what goes with what.
    """
    random, ends = Random(0), Scale.parse(scale)
    events = [
        ItemEvent(
            f"item {item}", categories=[f"Shop > Aisle {item % AISLES} > Shelf {item % 60}"], timestamp=0
        )
        for item in range(items * described)
    ]
    for user in range(240 if is_compiled else 12):
        for _ in range(20):
            item, is_own = int(items * random.random() ** 1.3), random.random() < 0.8
            item = item - item % AISLES + (user if is_own else user + random.randrange(1, AISLES)) % AISLES
            liking = 1 if equal else random.choice([0.8, 1] if is_own else [0, 0.2])
            time = (START + random.randrange(30_000_000)) * dated
            events.append(
                RatingEvent(f"user {user}", f"item {item}", ends.low + liking * (ends.high - ends.low), time)
            )
    recommender = Recommender(scale=scale, **overrides)
    recommender.apply(changes_of(events, ends))
    return recommender


def ids(reply):
    return [item.item_id for item in reply.items]
