"""Small data sets whose right results are known."""

import numpy as np

from stream_app.contract.dating import SECOND
from stream_app.contract.messages import ItemEvent
from stream_app.contract.scale import Scale
from stream_app.evaluation.dataset import Dataset, Log

START = 1_600_000_000


def log(rows):
    """From rows of user, item, rating and seconds after the start."""
    users, items, values, seconds = zip(*rows, strict=True)
    return Log(
        np.array([str(user) for user in users], dtype=object),
        np.array([str(item) for item in items], dtype=object),
        np.array(values, dtype=float),
        (START + np.array(seconds, dtype=np.int64)) * SECOND,
    )


def dataset(rows, items=(), test=None):
    return Dataset(log(rows), Scale(1, 5), items, test and log(test))


def at_random(users=600, items=200, ratings_each=12, rows_a_moment=1):
    """Every item that a user has not rated is as likely as any other to be their next."""
    random = np.random.default_rng(1)
    rows = [(user, item) for user in range(users) for item in random.permutation(items)[:ratings_each]]
    moments = random.permutation(len(rows)) // rows_a_moment
    rated = [(*row, random.integers(1, 6), 600 * moment) for row, moment in zip(rows, moments, strict=True)]
    catalogue = [ItemEvent(str(item), f"Volume {item % 40}", [f"Shelf {item % 7}"]) for item in range(items)]
    return dataset(sorted(rated, key=lambda row: row[1]), catalogue)


def two_tastes(users=300, items=60, ratings_each=20):
    """Even users love the even items and loathe the odd ones, and the other way round. Few try those."""
    random = np.random.default_rng(2)
    rows = []
    for user in range(users):
        chances = np.where(np.arange(items) % 2 == user % 2, 3.0, 1.0)
        for item in random.choice(items, ratings_each, replace=False, p=chances / chances.sum()):
            is_loved = item % 2 == user % 2 and random.random() < 0.9
            rows.append((user, item, 5 if is_loved else 1, random.integers(10**7)))
    return dataset(rows, [ItemEvent(str(item), categories=[f"Taste {item % 2}"]) for item in range(items)])


def shelves_then(loyal_until, users=1500, items=300, shelves=15):
    """Users choose from one shelf of their own, and after that share of them from a few bestsellers."""
    random = np.random.default_rng(3)
    rows = []
    for user in range(users):
        shelf = np.arange(user % shelves, items, shelves)
        choice = random.permutation(shelf if user < loyal_until * users else 12)[:4]
        rows += [(user, item, 5, 60 * len(rows) + place) for place, item in enumerate(choice)]
    catalogue = [ItemEvent(str(item), categories=[f"Shelf {item % shelves}"]) for item in range(items)]
    return dataset(rows, catalogue)
