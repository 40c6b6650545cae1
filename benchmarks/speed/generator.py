"""Seeded ratings with skewed popularity, taste groups, a category tree and a few very heavy users."""

from dataclasses import dataclass

import numpy as np

HEAVY_USERS = 3
HEAVY_RATINGS = 20_000

_FIRST_SECOND = 1_704_067_200  # 2024-01-01
_SPAN_SECONDS = 2 * 365 * 86_400
_BRANCHES = 5


@dataclass(frozen=True)
class Shape:
    ratings_per_user: int = 100
    ratings_per_item: int = 100
    popularity_skew: float = 1.1
    """The item of rank r is drawn in proportion to (r + 10) to the power of minus this."""
    activity_skew: float = 1.0
    """The sigma of the log-normal that users' activity follows."""
    groups: int = 20
    loyalty: float = 0.7
    """The share of draws that stay within the user's taste group."""
    levels: int = 3
    id_digits: int = 1
    """Numbers in ids are padded to this width."""


SHAPES = {
    "standard": Shape(),
    "sparse": Shape(ratings_per_user=10, activity_skew=1.2),
    # Nothing is tuned on this one: it shows whether the figures carry over.
    "held-out": Shape(40, 50, 1.35, activity_skew=1.4, groups=60, loyalty=0.5, levels=5, id_digits=20),
}


@dataclass(frozen=True)
class Generated:
    """Ratings in time order, no two of one user and item. Users below HEAVY_USERS are the heavy ones."""

    users: np.ndarray
    items: np.ndarray
    stars: np.ndarray
    seconds: np.ndarray
    titles: list[str]
    categories: list[str]


def generate(shape: Shape, count: int, seed: int = 0) -> Generated:
    random = np.random.default_rng(seed)
    user_count = max(count // shape.ratings_per_user, 200)
    item_count = max(count // shape.ratings_per_item, 500)
    user_groups = random.integers(shape.groups, size=user_count)
    # An item's number is its rank by popularity, and the groups take the ranks in turn.
    item_groups = np.arange(item_count) % shape.groups

    users, items = np.divmod(_distinct_pairs(random, shape, count, user_groups, item_count), item_count)
    taste = (
        random.normal(3.1, 0.4, user_count)[users]
        + random.normal(0, 0.5, item_count)[items]
        + 0.8 * (user_groups[users] == item_groups[items])
        + random.normal(0, 0.8, count)
    )
    stars = np.clip(np.rint(taste), 1, 5).astype(np.int64)
    joined = random.random(user_count)[users]
    seconds = _FIRST_SECOND + (_SPAN_SECONDS * (joined + (1 - joined) * random.random(count) ** 3)).astype(
        int
    )
    order = np.argsort(seconds, kind="stable")
    return Generated(
        users[order],
        items[order],
        stars[order],
        seconds[order],
        *catalogue(random, shape, item_count),
    )


def catalogue(random: np.random.Generator, shape: Shape, item_count: int) -> tuple[list[str], list[str]]:
    """Titles and categories."""
    return _titles(random, item_count), _categories(random, shape, np.arange(item_count) % shape.groups)


def _distinct_pairs(
    random: np.random.Generator, shape: Shape, count: int, user_groups: np.ndarray, item_count: int
) -> np.ndarray:
    """Each as user * item_count + item."""
    # A catalogue of 10,000 items has no room for 20,000 ratings by one user.
    heavy_ratings = min(HEAVY_RATINGS, item_count * 9 // 10, count // (4 * HEAVY_USERS))
    pairs = np.concatenate(
        [user * item_count + random.permutation(item_count)[:heavy_ratings] for user in range(HEAVY_USERS)]
    )
    activity = random.lognormal(0, shape.activity_skew, len(user_groups))
    activity[:HEAVY_USERS] = 0
    popularity = (np.arange(item_count) + 10.0) ** -shape.popularity_skew
    while missing := count - len(pairs):
        users = random.choice(len(user_groups), missing, p=activity / activity.sum())
        items = random.choice(item_count, missing, p=popularity / popularity.sum())
        loyal = (items - items % shape.groups + user_groups[users]) % item_count
        items = np.where(random.random(missing) < shape.loyalty, loyal, items)
        pairs = np.sort(np.concatenate([pairs, users * item_count + items]), kind="stable")
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    return pairs


def _titles(random: np.random.Generator, item_count: int) -> list[str]:
    """Four words each, of which a few are common and most are rare."""
    words = (item_count ** random.random((item_count, 4))).astype(int)
    return [" ".join(f"word{word}" for word in title) for title in words.tolist()]


def _categories(random: np.random.Generator, shape: Shape, item_groups: np.ndarray) -> list[str]:
    """A path under the item's taste group, and a brand."""
    branches = random.integers(_BRANCHES, size=(len(item_groups), shape.levels - 1)).tolist()
    brands = random.integers(len(item_groups) // 20, size=len(item_groups))
    return [
        " > ".join([f"Group {group}", *(f"Branch {branch}" for branch in path)]) + f"|Brand > Brand {brand}"
        for group, path, brand in zip(item_groups, branches, brands, strict=True)
    ]
