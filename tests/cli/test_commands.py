"""The commands, against real workers on a scale that has negative ratings."""

import json
import tomllib

import pytest

from stream_app import BlockingClient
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
SETTINGS = """
scale = "-10..10"
kinds.share = 0.9
scenarios.cheap = { algorithm = "popular", n = 2, filter = { price = { lte = 5 } }, fields = ["price"] }
"""
GOODS = """sku,name,price,brand,any
cup,=1+1,2.5,Acme,x
mug,Mug,4,Acme,x
pot,Pot,30,Bolt\x1b[2J,x
"""
LOG = "visitor,product,event\nguest,cup,View\nfay,cup,share\nfay,pot,purchase\ngus,mug,view\ngone,mug,view\n"


@pytest.fixture(scope="module")
def cli(module_settings, module_workers, tmp_path_factory):
    module_workers.start_both(module_settings, **tomllib.loads(SETTINGS))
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
    assert "seed Dune" in table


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


@pytest.fixture(scope="module")
def shop(cli, tmp_path_factory):
    """Adds goods and shoppers, so its tests come last. Gives what the imports printed."""
    folder = tmp_path_factory.mktemp("shop")
    (folder / "goods.csv").write_text(GOODS)
    (folder / "log.csv").write_text(LOG)
    return (
        cli("import", "items", folder / "goods.csv").stdout
        + cli("import", "interactions", folder / "log.csv").stdout
    )


def test_imports_say_what_they_read_and_left_out(shop):
    assert "Attributes: price (number), brand (text)" in shop
    assert "Left out of any: line 2: an attribute cannot be named any" in shop
    assert "Kinds: view (3), share (1), purchase (1)" in shop
    assert "ratings, 5 interactions" in shop


def test_a_scenario_loses_only_to_the_options_that_are_given(cli, shop):
    assert sorted(listed(cli, "--scenario", "cheap")) == ["cup", "mug"]
    assert len(listed(cli, "--scenario", "cheap", "-n", "10", "--filter", "{}")) == 7


def test_rules_attributes_and_reasons_of_a_shop(cli, shop):
    rules = ["--filter", '{"price": {"gt": 0}}', "--max-per", "brand=1", "--novelty", "0.5", "--explore", "0"]
    boost = ["--boost", '{"filter": {"price": 4}, "by": 1000000}']
    table = cli(
        "recommend", "fay", "--repeats", "allow", *rules, *boost, "--field", "brand", "--explain"
    ).stdout
    rows = table.splitlines()[2:]
    assert [row.split()[1] for row in rows] == ["mug", "pot"]
    assert r"Bolt\x1b[2J" in rows[1]
    assert "again" in rows[1]


@pytest.mark.parametrize(
    "arguments", ["--filter {a:1}", "--max-per brand", "--all-users", "ann --all-users --out a.csv"]
)
def test_misused_options_are_usage_errors(arguments):
    assert run_cli("recommend", *arguments.split(), check=False).returncode == 2


def test_the_commands_for_a_shops_events(cli, shop):
    assert "[kinds]" in cli("interact", "guest", "mug", "refund", check=False).stderr
    cli("interact", "guest", "mug", "share")
    cli("merge", "hal", "guest")
    cli("delete-item", "pot")
    cli("describe-item", "jug", "--attribute", "price=3", "--attribute", "code=007", "--group", "")
    fields = ["--field", "price", "--field", "code"]
    reply = json.loads(cli("recommend", "hal", "--filter", '{"price": {"gt": 0}}', *fields, "--json").stdout)
    assert [item["attributes"] for item in reply["items"]] == [{"price": 3, "code": "007"}]


def test_every_users_list_is_written_as_the_workers_give_it(cli, shop, module_settings, tmp_path):
    with BlockingClient(module_settings) as client:
        client.merge("hal", "guest")
        client.erase("gone")
        client.describe_user("ivy", ["Fiction"])
        client.feedback("jo", "cup", "seen")
        client.rate("kit", "cup", None)
        cli("status", "--wait")
        cli("recommend", "--all-users", "--out", tmp_path / "all.jsonl", "--scenario", "cheap")
        replies = list(map(json.loads, (tmp_path / "all.jsonl").read_text().splitlines()))
        lists = {reply["user_id"]: [item["item_id"] for item in reply["items"]] for reply in replies}
        assert lists.keys() - {"di"} == {"bob", "cy", "fay", "gus", "hal", "ivy", "jo"}
        for user_id, item_ids in lists.items():
            assert item_ids == [item.item_id for item in client.recommend(user_id, scenario="cheap").items]

    before = (tmp_path / "all.jsonl").read_text()
    failed = cli("recommend", "--all-users", "--out", tmp_path / "all.jsonl", "--scenario", "x", check=False)
    assert (failed.returncode, [file.read_text() for file in tmp_path.iterdir()]) == (1, [before])
