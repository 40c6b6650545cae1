"""Imports, through real Kafka and Redis into a real learn worker."""

import asyncio
import json
import os
import secrets
import time

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition

from stream_app.contract.scale import Scale
from stream_app.errors import StreamAppError
from stream_app.files import ReadOptions
from stream_app.operations.backup import export
from stream_app.operations.importing import import_interactions, import_items, import_ratings
from tests.harness import run_cli
from tests.system.outside import Outsider


class Interruption(Exception):
    pass


@pytest.fixture(scope="module")
def system(module_settings, module_workers):
    """The worker has stored the scale 0..10, which the settings that are returned do not name."""
    module_workers.start("learn", module_settings, scale="0..10")
    return module_settings


@pytest.fixture
def save(tmp_path):
    def write(text):
        (tmp_path / "file.csv").write_text(text)
        return tmp_path / "file.csv"

    return write


async def published(settings):
    """How many records the ratings topic has ever had."""
    async with AIOKafkaConsumer(bootstrap_servers=settings.kafka) as consumer:
        partitions = [
            TopicPartition(f"{settings.namespace}.ratings", each) for each in range(settings.partitions)
        ]
        return sum((await consumer.end_offsets(partitions)).values())


async def held(settings, directory, topic):
    await export(settings, directory)
    return [json.loads(line) for line in (directory / f"{topic}.jsonl").read_text().splitlines()]


async def held_ratings(settings, directory, prefix):
    rows = await held(settings, directory, "ratings")
    return {
        (row["user_id"], row["item_id"]): row["rating"] for row in rows if row["user_id"].startswith(prefix)
    }


async def test_ratings_are_learned_when_it_returns(system, save, tmp_path):
    text = "User;Item;Stars;Date\na1;007;9,5;31.01.2024\na1;007;2;\na2;7;x;\na2;7;0;\na2;8;1;1971-01-01\n"
    steps = []
    options = ReadOptions(skip_bad_rows=True, skip_rating=0)
    result = await import_ratings(system, save(text), options, on_progress=steps.append)

    assert (result.rows, result.bad_rows, result.unrated_rows, result.undated_rows) == (3, 1, 1, 1)
    assert result.columns == {"user": "User", "item": "Item", "rating": "Stars", "time": "Date"}
    assert result.scale == "0..10"
    assert (result.status.lag, result.status.stale_rows, result.status.dead_letters) == (0, 0, 0)
    assert ("publishing", 3, 3) in steps
    assert await held_ratings(system, tmp_path / "export", "a") == {("a1", "007"): 9.5, ("a2", "8"): 1}


@pytest.mark.parametrize(
    ("last_row", "cause"), [("b,x,oops", "not a number"), ("b,x,11", "outside the scale")]
)
async def test_one_bad_row_at_the_end_publishes_nothing(system, save, last_row, cause):
    before = await published(system)
    with pytest.raises(StreamAppError, match=f"line 40001: .*{cause}"):
        await import_ratings(system, save("b,dune,9\n" * 40_000 + last_row))
    assert await published(system) == before


async def test_a_dry_run_uses_the_stored_scale_and_publishes_nothing(system, save):
    before = await published(system)
    result = await import_ratings(system, save("c,dune,9\n"), dry_run=True)
    assert (result.rows, result.scale, result.status) == (1, "0..10", None)
    assert await published(system) == before


async def test_a_dry_run_needs_no_server(settings, save, tmp_path):
    alone = settings.changed(redis=f"unix://{tmp_path}/none")
    assert (await import_ratings(alone, save("c,dune,5\n"), dry_run=True)).scale == str(Scale())


async def test_an_interrupted_import_is_finished_by_another_and_later_rows_win(system, save, tmp_path):
    rows = [(f"d{number % 50}", f"i{number % 7}", number % 11) for number in range(40_000)]
    path = save("".join(f"{user},{item},{rating}\n" for user, item, rating in rows))

    def interrupt(progress):
        if progress.stage == "publishing":
            raise Interruption

    before = await published(system)
    with pytest.raises(Interruption):
        await import_ratings(system, path, on_progress=interrupt)
    assert 0 < await published(system) - before < len(rows)

    await import_ratings(system, path)
    expected = {(user, item): rating for user, item, rating in rows}
    assert await held_ratings(system, tmp_path / "export", "d") == expected


async def test_what_is_published_is_what_was_checked(system, save, tmp_path):
    def rewrite(progress):
        if progress == ("checking", 1, 1):
            save("e,emma,99\n")

    await import_ratings(system, save("e,dune,9\n"), on_progress=rewrite)
    assert await held_ratings(system, tmp_path / "export", "e") == {("e", "dune"): 9}


async def test_a_check_can_be_cancelled(system, save):
    steps = []

    def cancel(progress):
        steps.append(progress)
        task.cancel()

    task = asyncio.create_task(import_ratings(system, save("f,dune,9\n" * 40_000), on_progress=cancel))
    with pytest.raises(asyncio.CancelledError):
        await task
    assert len(steps) == 1


async def test_a_second_catalogue_changes_only_the_cells_that_it_fills(system, save, tmp_path):
    await import_items(system, save("id,title,genres\n007,Dune,Fiction > SF|Classics\n"))
    result = await import_items(system, save("id,title,genres,available\n007,Dune II,,no\n"))
    assert (result.rows, result.status.dead_letters) == (1, 0)
    item = {}
    for row in await held(system, tmp_path / "export", "items"):
        item |= row
    assert (item["item_id"], item["title"], item["available"]) == ("007", "Dune II", False)
    assert item["categories"] == [["Fiction", "SF"], ["Classics"]]


async def test_a_catalogue_is_dated_by_its_file_or_as_told(system, save, tmp_path):
    async def is_available(**options):
        result = await import_items(system, path, **options)
        rows = await held(system, tmp_path / secrets.token_hex(4), "items")
        return [row["available"] for row in rows if row["item_id"] == "ubik"], result.outdated_events

    Outsider(system).publish(
        "items", {"item_id": "ubik", "available": False, "timestamp": time.time() - 3_600}
    )
    path = save("id,available\nubik,yes\n")
    assert await is_available(as_of="2024-01-31") == ([False], 1)
    os.utime(path, (0, time.time() - 7_200))
    assert await is_available() == ([False], 1)
    path.touch()
    assert await is_available() == ([True], 0)
    with pytest.raises(StreamAppError, match=r"--as-of: .*neither"):
        await import_items(system, path, as_of="last night")


def test_the_summary_counts_rows_that_an_erasure_covers(system, save):
    run_cli("erase", "gone", settings=system)
    printed = run_cli("import", "ratings", save("gone,a,9\ngone,b,9\nhere,b,9\n"), settings=system).stdout
    assert "Imported 3 ratings" in printed
    assert "dated before their user's erasure: 2" in printed
    assert "erased_events    2" in run_cli("status", settings=system).stdout


async def test_a_log_counts_once_however_often_it_is_imported(system, save):
    file = save("user,item,kind,time\nl1,a,view,\nl1,a,Purchase,\nl2,a,,2024-01-31\n")
    for _ in range(2):
        result = await import_interactions(system, file, kind="view")
        assert (result.kinds, result.undated_rows) == ({"view": 2, "purchase": 1}, 2)
        assert (result.status.interactions, result.dead_letters) == (3, 0)


async def test_a_kind_that_only_the_command_knows_is_reported_as_refused(system, save):
    file = save("user,item,kind\nl3,a,wish\n")
    with pytest.raises(StreamAppError, match=r"line 2: kind 'wish'.*\[kinds\]"):
        await import_interactions(system, file)
    assert (await import_interactions(system.changed(kinds={"wish": 0.7}), file)).dead_letters == 1


@pytest.mark.parametrize("text", ["user,item\nann,dune\n", "ann,dune\n", "ann,dune,view\nbo,dune,cart\n"])
async def test_a_log_that_is_given_as_ratings_is_pointed_to_its_command(system, save, text):
    with pytest.raises(StreamAppError, match="import interactions"):
        await import_ratings(system, save(text))
