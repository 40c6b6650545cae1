"""The manual's examples run, and its tables and links are true."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from pydantic import BaseModel

from stream_app import Settings
from stream_app.local.worker import environment_of
from stream_app.schemas import schemas
from tests.formats.test_samples import FORMATS, fill_redis

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def run(module_settings, module_workers):
    """Runs a program against a system of our own, in place of the default one."""
    module_workers.start_both(module_settings, freshness_wait=10)
    environment = environment_of(module_settings)

    def run_program(*command, **options):
        return subprocess.check_output(command, env=environment, text=True, timeout=200, **options)

    return run_program


def test_kcat_alone_and_then_python_get_a_list(run, module_settings):
    if not shutil.which("kcat") and not os.environ.get("CI"):
        pytest.skip("kcat is not installed")
    (script,) = [block for block in blocks("README.md", "sh") if "kcat" in block]
    script = script.replace("127.0.0.1:9092", module_settings.kafka).replace(
        "recs.", f"{module_settings.namespace}."
    )
    reply = json.loads(run("sh", "-ec", script))
    assert (reply["fresh"], [item["item_id"] for item in reply["items"]]) == (True, ["hyperion"])

    (program,) = blocks("README.md", "python")
    assert run(sys.executable, "-c", program) == "['hyperion']\n"


def test_the_python_page(run):
    assert [run(sys.executable, "-c", block) for block in blocks("docs/python.md", "python")] == [
        "True ['Ubik']\n",
        "ubik\n",
    ]


def test_any_redis_client_gets_the_most_popular_items_while_no_worker_runs(settings):
    fill_redis(settings, FORMATS[-1])
    (program,) = blocks("docs/redis.md", "python")
    program = program.replace("recs", settings.namespace).replace(
        "Redis(", f"Redis.from_url({settings.redis.get_secret_value()!r}, "
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed == "['dune', 'hyperion', 'foundation', 'solaris', 'emma', 'rebecca', 'ubik']\n"


def test_movielens_from_download_to_a_list(run, shared_data, tmp_path):
    (tmp_path / "ml-latest-small").symlink_to(shared_data / "movielens-small")
    (script,) = [block for block in blocks("README.md", "sh") if "import ratings" in block]
    # `evaluate` takes most of a minute on this set, and has tests of its own.
    commands = [line.split()[1:] for line in script.splitlines() if re.match("stream-app (?!evaluate)", line)]
    printed = [run(sys.executable, "-m", "stream_app", *command, cwd=tmp_path) for command in commands]
    assert "100,836" in printed[1]
    assert re.search(r"\((19|20)\d\d\)", printed[2])


def test_the_example_messages_fit_their_schemas():
    examples = re.findall(
        r"^\| `recs\.([\w-]+)` \| \w+ \| `(.*)` \|$", (ROOT / "docs/messages.md").read_text(), re.M
    )
    assert [topic for topic, _ in examples] == list(schemas())
    for topic, value in examples:
        jsonschema.validate(json.loads(value), schemas()[topic])


def setting_names(section, prefix=""):
    for name, value in section:
        yield from (
            setting_names(value, f"{prefix}{name}.") if isinstance(value, BaseModel) else [prefix + name]
        )


def test_every_setting_is_documented():
    manual = (ROOT / "docs/settings.md").read_text() + (ROOT / "docs/algorithms.md").read_text()
    assert [
        name for name in setting_names(Settings()) if not re.search(rf"[`.]{name.split('.')[-1]}`", manual)
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
