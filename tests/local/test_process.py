import os
import signal
import subprocess
import sys

import psutil
import pytest

from stream_app.errors import StreamAppError
from stream_app.local import process
from stream_app.local.process import Process
from tests.harness import all_ended, eventually


class Script(Process):
    name = "the script"
    ready_text = "ready"

    def __init__(self, directory, source):
        super().__init__(directory / "script.log")
        self.source = source

    def prepare(self):
        return ["sh", "-c", self.source]


def test_an_early_exit_is_reported_with_its_last_line(tmp_path):
    with pytest.raises(StreamAppError, match=r"the script stopped: no disk \(its log is .*script.log\)"):
        Script(tmp_path, "echo starting; echo no disk >&2; exit 3").start()


def test_one_that_never_gets_ready_is_killed(tmp_path):
    script = Script(tmp_path, "exec sleep 60").start(wait=False)
    with pytest.raises(StreamAppError, match="not ready in"):
        script.wait_until_ready(timeout=0.1)
    assert not script.running


def test_the_ready_line_of_an_earlier_run_does_not_count(tmp_path):
    script = Script(tmp_path, "echo ready; exec sleep 60").start()
    script.source = "echo broken"
    with pytest.raises(StreamAppError, match="broken"):
        script.restart()


def test_one_that_ignores_sigterm_is_killed_with_its_children(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "STOP_SECONDS", 0.1)
    with Script(tmp_path, "trap '' TERM; sleep 60 & echo ready; wait") as script:
        family = [psutil.Process(script.pid), *psutil.Process(script.pid).children()]
    assert script.wait() == -signal.SIGKILL
    eventually(lambda: all_ended(family), 5)


def test_even_a_frozen_child_ends_when_its_parent_is_killed(tmp_path):
    source = (
        "import pathlib, signal, sys; from stream_app.local.redis import RedisServer;"
        "server = RedisServer(pathlib.Path(sys.argv[1])).start();"
        "print(server.pid, flush=True); signal.pause()"
    )
    with subprocess.Popen([sys.executable, "-c", source, tmp_path], stdout=subprocess.PIPE) as parent:
        os.kill(int(parent.stdout.readline()), signal.SIGSTOP)
        family = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    eventually(lambda: all_ended(family), 15)
    assert "ready to exit" in (tmp_path / "redis.log").read_text()
