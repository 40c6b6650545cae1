"""The three public data sets, each in a folder of its name."""

from pathlib import Path

from stream_app.evaluation.dataset import Dataset, load

FILES = {
    "movielens-small": ("ratings.csv", "movies.csv"),
    "movietweetings": ("ratings.dat", "movies.dat"),
    "amazon-beauty": ("ratings.csv", "items.csv"),
}


def load_public(folder: Path, name: str) -> Dataset:
    ratings, items = FILES[name]
    return load(folder / name / ratings, items=folder / name / items)
