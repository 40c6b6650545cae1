"""The public data sets that are replayed, each in a folder of its name."""

import os
from pathlib import Path
from typing import NamedTuple

from stream_app.contract.messages import Repeats
from stream_app.evaluation.dataset import Dataset, load
from stream_app.model.settings import ModelSettings

DEFAULT_FOLDER = os.environ.get("STREAM_APP_TEST_DATA", Path(__file__).parents[3] / "shared/data")
FILES = {
    "movielens-small": ("ratings.csv", "movies.csv"),
    "movietweetings": ("ratings.dat", "movies.dat"),
    "amazon-beauty": ("ratings.csv", "items.csv"),
}
LOG_FILES = {
    "yoochoose": ("events.csv.gz", None),
    "globo": ("events.csv.gz", None),
    "deskdrop": ("events.csv.gz", None),
    "online-retail": ("events.csv.gz", "items.csv"),
    "tmall-brands": ("events.csv.gz", None),
}
EXTRA_KINDS = dict.fromkeys(["like", "comment", "follow", "favorite"], 0.8)


class Replayed(NamedTuple):
    source: str
    repeats: Repeats = "never"


WITH_REPEATS = {f"{name}-repeats": Replayed(name, "allow") for name in ("online-retail", "tmall-brands")}
REPLAYS = {name: Replayed(name) for name in (*FILES, *LOG_FILES)} | WITH_REPEATS


def load_public(folder: Path, name: str) -> Dataset:
    events, items = (FILES | LOG_FILES)[name]
    catalogue = folder / name / items if items else None
    return load(folder / name / events, items=catalogue, settings=ModelSettings(kinds=EXTRA_KINDS))
