"""Help, usage errors, and what each command says when nothing is running."""

import re

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from stream_app.cli import app
from tests.harness import no_servers, run_cli

COMMANDS = [name for name in get_command(app).commands if name != "import"] + [
    "import ratings",
    "import items",
]


def packages_loaded(done):
    return set(re.findall(r"^import time:.*\| +(\w+)", done.stderr, re.MULTILINE))


@pytest.mark.parametrize("name", COMMANDS)
def test_help_explains_every_option(name):
    command = get_command(app)
    for word in name.split():
        command = command.commands[word]
    assert [parameter.name for parameter in command.params if not parameter.help] == []
    assert command.help.split(".")[0] in " ".join(
        CliRunner().invoke(app, [*name.split(), "-h"]).stdout.split()
    )


def test_help_and_recommend_load_nothing_heavy():
    profiled = {"PYTHONPROFILEIMPORTTIME": "1"}
    heavy = {"faust", "numba", "numpy", "pyarrow", "redis", "aiohttp"}
    for_help = packages_loaded(run_cli("--help", env=profiled))
    assert "typer" in for_help
    assert not for_help & (heavy | {"pydantic", "aiokafka"})
    for_recommend = packages_loaded(run_cli("recommend", "ann", env=profiled, check=False))
    assert "aiokafka" in for_recommend
    assert not for_recommend & heavy


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("rate ann --jsno 5", "No such option: --jsno"),
        ("rate ann dune great", "neither a number nor none"),
        ("rate ann dune", "Missing argument"),
        ("feedback ann dune adored", "adored"),
        ("worker teach", "teach"),
        ("up --scale 5", "written like 0..5"),
        ("evaluate ratings.csv --scale 5..-5", "must rise"),
    ],
)
def test_a_usage_error_names_its_cause(arguments, cause):
    result = CliRunner().invoke(app, arguments.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("arguments", "missing"),
    [
        ("recommend ann --json", "Kafka"),
        ("erase ann", "Kafka"),
        ("rate ann dune 4", "Redis"),
        ("status --json", "Redis|Kafka"),
    ],
)
def test_a_missing_server_gets_one_line_of_advice_and_no_secret(arguments, missing):
    settings = no_servers().changed(redis=f"redis://:sesame@{no_servers().kafka}/0")
    done = run_cli(*arguments.split(), settings=settings, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(rf"error: .*({missing}).*stream-app up.*\n", done.stderr)
    assert "sesame" not in done.stderr


@pytest.mark.parametrize("arguments", ["--config {} status", "status --config {}"])
def test_a_settings_file_is_read_from_either_side_of_the_command(tmp_path, arguments):
    config = tmp_path / "settings.toml"
    config.write_text('namspace = "shop"')
    done = run_cli(*arguments.format(config).split(), check=False)
    assert done.returncode == 1
    assert "namspace" in done.stderr
