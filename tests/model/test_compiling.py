"""Loops and numba's cache, tried on a small program of their own."""

import os
import subprocess
import sys
from pathlib import Path

from tests.compiled import usual_only

pytestmark = usual_only

HELPERS = """
from stream_app.model.compiling import helper

OFFSET = {offset}

@helper
def scaled(number):
    return {factor} * number
"""
LOOPS = """
from helpers import OFFSET, scaled
from stream_app.model.compiling import compiled

@compiled
def loop(number):
    return scaled(number) + OFFSET

print(loop(10), "cached" if loop.stats.cache_hits else "compiled")
"""


def run(folder, factor=2, offset=1, **variables):
    (folder / "helpers.py").write_text(HELPERS.format(factor=factor, offset=offset))
    if not (folder / "loops.py").exists():
        (folder / "loops.py").write_text(LOOPS)
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"PYTHONPATH": str(Path(__file__).parents[2]), **variables}
    command = [sys.executable, "-B", "-c", "import loops"]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).strip()


def test_the_cache_is_used_until_a_helper_or_a_constant_in_another_file_changes(tmp_path):
    assert [run(tmp_path), run(tmp_path)] == ["21 compiled", "21 cached"]
    assert run(tmp_path, factor=3) == "31 compiled"


def test_loops_run_with_no_folder_to_write_to(tmp_path):
    # Not even root can make a folder where a file is.
    blocker = tmp_path / "__pycache__"
    blocker.write_text("")
    assert run(tmp_path, HOME=str(blocker), XDG_CACHE_HOME=str(blocker)) == "21 compiled"
