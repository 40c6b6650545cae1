"""Make the sample of a format that has not been released: `python -m tests.formats.make_sample`."""

import asyncio
import json
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from stream_app.operations.backup import export
from stream_app.settings import Settings
from stream_app.store.layout import FORMAT
from tests.books import CATEGORIES, RATINGS
from tests.harness import Workers, running_servers
from tests.system.outside import Outsider
from tests.system.stored import contents, settle


def at(time_of_day="00:00", **fields):
    return fields | {"timestamp": f"2026-03-01T10:{time_of_day}Z"}


EVENTS = [
    *(
        ("items", at(item_id=item, title=item.title(), categories=paths))
        for item, paths in CATEGORIES.items()
    ),
    *(
        ("ratings", at(user_id=user, item_id=item, rating=rating))
        for user, ratings in RATINGS.items()
        for item, rating in ratings.items()
    ),
    ("ratings", at(user_id="flo", item_id="dune", rating=4.5, source="app")),
    ("ratings", at("00:00.5", user_id="flo", item_id="emma", rating=3)),
    ("ratings", at(user_id="flo", item_id="emma", rating=None)),
    ("feedback", at(user_id="flo", item_id="rebecca", kind="unwanted", score=1)),
    ("feedback", at(user_id="flo", item_id="ubik", kind="liked")),
    ("users", at(user_id="flo", interests=["Fiction > SF"])),
    ("items", at(item_id="persuasion", available=False)),
    ("items", at("00:00.5", item_id="ubik", title="Ubic")),
    ("items", at(item_id="ubik", title="Ubik")),
    ("ratings", at(user_id="gus", item_id="dune", rating=5)),
    # Attributes and lifetimes.
    (
        "items",
        at(item_id="dune", attributes={"price": 9.5, "countries": ["DE"], "used": False, "isbn": None}),
    ),
    ("items", at(item_id="solaris", group="lem", published_at="1971-01-01T00:00:00Z")),
    ("items", at(item_id="almanac", title="Almanac", expires_at="2026-01-01T00:00:00Z")),
    ("items", at(item_id="pamphlet", title="Pamphlet")),
    ("items", at("01:00", item_id="pamphlet", deleted=True)),
    # A kiosk is ivy's, then gus's, and then nobody's. Her purchase is sent twice.
    *[("interactions", at(user_id="ivy", item_id="dune", kind="purchase"))] * 2,
    ("interactions", at(user_id="ivy", item_id="emma", kind="impression")),
    ("interactions", at(user_id="ivy", item_id="almanac", kind="view")),
    ("interactions", at("01:00", user_id="kiosk", item_id="hyperion", kind="cart")),
    ("users", at("02:00", user_id="ivy", merge_from="kiosk")),
    ("interactions", at("03:00", user_id="kiosk", item_id="solaris", kind="view")),
    ("users", at("04:00", user_id="gus", merge_from="kiosk")),
    ("interactions", at("05:00", user_id="kiosk", item_id="foundation", kind="view")),
    ("users", {"user_id": "gus", "erase": True}),
]


def as_json(value):
    if isinstance(value, dict):
        return {as_json(name): as_json(each) for name, each in value.items()}
    return value.decode("latin-1") if isinstance(value, bytes) else value


def main():
    sample = Path(__file__).parent / f"format-{FORMAT}"
    with (
        tempfile.TemporaryDirectory() as folder,
        running_servers(Path(folder)) as servers,
        Workers(Path(folder)) as workers,
    ):
        settings = Settings(kafka=servers.kafka, redis=servers.redis)
        learn = workers.start("learn", settings)
        with closing(Outsider(settings)) as outsider:
            for topic, value in EVENTS:
                outsider.publish(topic, value, partition=0)
                settle(settings)
        learn.stop()
        shutil.rmtree(sample, ignore_errors=True)
        asyncio.run(export(settings, sample / "export"))
        held = as_json(dict(sorted(contents(settings).items())))
        (sample / "redis.json").write_text(json.dumps(held, indent=1) + "\n")


if __name__ == "__main__":
    main()
