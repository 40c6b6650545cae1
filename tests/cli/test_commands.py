"""The commands, against real workers on a scale that has negative ratings."""

import json

import pytest

from tests.harness import run_cli

RATINGS = "user,item,rating\n" + "".join(
    f"{user},{item},{rating}\n"
    for user in ("bob", "cy", "di")
    for item, rating in (("dune", 9), ("hyperion", 8), ("emma", 3), ("007", -4))
)
ITEMS = """item,title,categories
dune,Dune,Fiction > SF
hyperion,[red]Hyperion\x1b[2J,Fiction > SF
emma,Emma,Fiction > Romance
007,Casino Royale,Fiction > Spies
"""


@pytest.fixture(scope="module")
def cli(module_settings, module_workers, tmp_path_factory):
    module_workers.start_both(module_settings, scale="-10..10")
    folder = tmp_path_factory.mktemp("files")

    def run(*arguments, **options):
        return run_cli(*arguments, **{"settings": module_settings, "cwd": folder} | options)

    (folder / "ratings.csv").write_text(RATINGS)
    (folder / "items.csv").write_text(ITEMS)
    assert json.loads(run("import", "items", "items.csv", "--json").stdout)["rows"] == 4
    assert "Imported 12 ratings" in run("import", "ratings", "ratings.csv").stdout
    return run


def listed(cli, *arguments):
    return [item["item_id"] for item in json.loads(cli("recommend", *arguments, "--json").stdout)["items"]]


def test_each_event_shows_in_the_next_list(cli):
    assert json.loads(cli("rate", "-7", "007", "-2.5", "--json").stdout)["rating"] == -2.5
    cli("unwanted", "-7", "emma", "--score", "-9")
    assert sorted(listed(cli, "-7")) == ["dune", "hyperion"]
    cli("feedback", "-7", "emma", "undo")
    cli("rate", "-7", "007", "none")
    assert len(listed(cli, "-7")) == 4


@pytest.mark.parametrize("rating", ["-11", "nan"])
def test_a_rating_outside_the_stored_scale_is_refused(cli, rating):
    done = cli("rate", "ann", "dune", rating, check=False)
    assert (done.returncode, done.stderr) == (1, f"error: rating {rating} is outside the scale -10..10\n")


def test_recommend_passes_on_the_request_fields(cli):
    assert listed(cli, "-a", "popular", "-n", "2", "--offset", "1") == ["hyperion", "emma"]
    assert listed(cli, "--category", "Fiction > SF", "--exclude", "dune") == ["hyperion"]
    assert listed(cli, "--interest", "Fiction > Spies", "--candidate", "007", "--candidate", "dune") == [
        "007",
        "dune",
    ]


def test_the_table_gives_reasons_and_inert_titles(cli):
    table = cli("recommend", "--seed", "dune", "--explain").stdout
    assert r"[red]Hyperion\x1b[2J" in table
    assert "seed dune" in table


def test_erase_status_export_and_restore(cli):
    cli("erase", "di")
    status = json.loads(cli("status", "--wait", "--json").stdout)
    assert [status[name] for name in ("ratings", "lag", "stale_rows", "dead_letters")] == [8, 0, 0, 0]
    assert cli("export", "backup").stdout.startswith("Exported ")
    assert sum(json.loads(cli("restore", "backup", "--json").stdout).values()) >= 8
    assert ["ratings", "8"] in [line.split() for line in cli("status", "--wait").stdout.splitlines()]


def test_a_missing_worker_gets_one_line_of_advice(cli, module_settings):
    elsewhere = module_settings.changed(namespace=f"{module_settings.namespace}b")
    done = cli("recommend", "ann", "--timeout", "1", settings=elsewhere, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "stream-app worker" in done.stderr


def test_import_passes_on_the_file_options(cli, tmp_path):
    file = tmp_path / "awkward.txt"
    file.write_bytes("dune!zoé!4\nemma!zoé!0\nkim!zoé!great\n".encode("latin-1"))
    options = "--columns item,user,rating --encoding latin-1 --separator ! --skip-rating 0 --skip-bad-rows"
    counts = json.loads(cli("import", "ratings", file, *options.split(), "--dry-run", "--json").stdout)
    assert [counts[name] for name in ("rows", "unrated_rows", "bad_rows", "status")] == [1, 1, 1, None]
