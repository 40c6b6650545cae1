"""Files of ratings and items, generated or public, and the messages that are drawn from them."""

import hashlib
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.json import encode
from platformdirs import user_cache_path
from pyarrow import csv

from benchmarks.speed import generator
from benchmarks.speed.load import Records
from stream_app.contract.messages import ItemEvent, RatingEvent
from stream_app.files.items import read_items
from stream_app.files.ratings import Ratings, read_ratings

# The ratings file, the items file and the scale.
PUBLIC = {
    "movielens-small": ("ratings.csv", "movies.csv", "0.5..5"),
    "movietweetings": ("ratings.dat", "movies.dat", "0..10"),
    "amazon-beauty": ("ratings.csv", "items.csv", "1..5"),
}


@dataclass(frozen=True)
class Data:
    name: str
    ratings_file: Path
    items_file: Path
    scale: str = "0..5"

    def __len__(self) -> int:
        return len(self.ratings.user_ids)

    @cached_property
    def ratings(self) -> Ratings:
        return read_ratings(self.ratings_file)

    @cached_property
    def items(self) -> list[ItemEvent]:
        return read_items(self.items_file)

    @cached_property
    def user_ids(self) -> list[str]:
        return list(dict.fromkeys(self.ratings.user_ids))

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.default_rng(0)

    def draw(self, things: list[Any], count: int) -> list[Any]:
        return [things[index] for index in self._random.integers(len(things), size=count).tolist()]

    def rating_events(self) -> "map[RatingEvent]":
        ratings = self.ratings
        seconds = (ratings.times // 1_000_000).tolist()
        return map(RatingEvent, ratings.user_ids, ratings.item_ids, ratings.values.tolist(), seconds)

    @cached_property
    def records(self) -> Records:
        """Every rating, keyed by its user."""
        keys = {user_id: user_id.encode() for user_id in self.user_ids}
        return [(keys[str(event.user_id)], encode(event)) for event in self.rating_events()]

    def live_events(
        self, count: int, field: str = "rating", values: tuple[Any, ...] = (2, 3, 4, 5)
    ) -> Records:
        """New events, whose users are as active and whose items are as popular as in the file."""
        users, items = self.draw(self.ratings.user_ids, count), self.draw(self.ratings.item_ids, count)
        return [
            (user.encode(), encode({"user_id": user, "item_id": item, field: value}))
            for user, item, value in zip(users, items, self.draw(list(values), count), strict=True)
        ]

    def requests(self, count: int, **fields: Any) -> list[dict[str, Any]]:
        """Requests for users drawn evenly."""
        return [{"user_id": user_id, **fields} for user_id in self.draw(self.user_ids, count)]


def public(folder: Path, name: str) -> Data | None:
    ratings, items, scale = PUBLIC[name]
    return (
        Data(name, folder / name / ratings, folder / name / items, scale)
        if (folder / name).is_dir()
        else None
    )


def generated(shape_name: str, count: int) -> Data:
    """Made once, and kept in the user's cache until the generator changes."""
    version = hashlib.sha256(Path(generator.__file__).read_bytes()).hexdigest()[:8]
    cache = user_cache_path("stream-app-benchmarks", ensure_exists=True)
    folder = cache / f"{shape_name}-{count}-{version}"
    if not folder.is_dir():
        unfinished = Path(tempfile.mkdtemp(dir=cache))
        write_generated(unfinished, generator.SHAPES[shape_name], count)
        unfinished.rename(folder)
    return Data(f"{count:,} generated", folder / "ratings.csv", folder / "items.csv")


def write_generated(folder: Path, shape: generator.Shape, count: int) -> None:
    made = generator.generate(shape, count)
    user_ids = pa.array([f"u{number:0{shape.id_digits}}" for number in range(made.users.max() + 1)])
    item_ids = pa.array([f"i{number:0{shape.id_digits}}" for number in range(len(made.titles))])
    tables = {
        "ratings.csv": {
            "user_id": user_ids.take(made.users),
            "item_id": item_ids.take(made.items),
            "rating": made.stars,
            "timestamp": made.seconds,
        },
        "items.csv": {"item_id": item_ids, "title": made.titles, "categories": made.categories},
    }
    for name, columns in tables.items():
        csv.write_csv(pa.table(columns), folder / name, csv.WriteOptions(quoting_style="none"))
