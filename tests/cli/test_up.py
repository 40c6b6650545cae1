"""`up` and `demo`, as real processes that must leave nothing behind."""

import json
import re
import signal
import socket
import subprocess
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from stream_app.local.worker import environment_of
from stream_app.settings import Settings
from tests.harness import COMMAND, all_ended, eventually, listening_hosts, no_servers, run_cli

FREE_PORTS = ("--kafka-port", "0", "--redis-port", "0", "--http-port", "0")


@contextmanager
def until_ready(*arguments, **variables):
    """The running command, with what it `printed` up to its ready line, and its `family` of processes."""
    with psutil.Popen(
        [*COMMAND, *map(str, arguments)],
        env=environment_of(no_servers()) | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as command:
        try:
            command.printed = ""
            while not (line := command.stdout.readline()).startswith("ready"):
                assert line, command.stderr.read()
                command.printed += line
            command.printed += line
            command.family = command.children(recursive=True)
            yield command
        finally:
            if command.poll() is None:
                command.kill()
    eventually(lambda: all_ended(command.family))


def settings_of(up):
    addresses = dict(re.findall(r"(\w+)=(\S+)", up.printed))
    return Settings(kafka=addresses["kafka"], redis=addresses["redis"])


def test_up_keeps_its_data_and_leaves_nothing_behind_however_it_ends(tmp_path):
    arguments = ("up", "--data-dir", tmp_path, *FREE_PORTS)
    with until_ready(*arguments, "--scale", "1..10") as up:
        assert [listening_hosts(child.pid) for child in up.children()] == [{"127.0.0.1"}] * 4
        run_cli("rate", "ann", "dune", "9", settings=settings_of(up))
        second = run_cli(*arguments, check=False)
        assert second.returncode == 1
        assert f"another `stream-app up` is using {tmp_path}" in second.stderr
        up.send_signal(signal.SIGHUP)
        assert up.wait(60) == 0

    with until_ready(*arguments) as up:
        status = json.loads(run_cli("status", "--wait", "--json", settings=settings_of(up)).stdout)
        assert (status["ratings"], status["scale"]) == (1, "1..10")
        up.kill()


def test_up_stops_when_a_part_dies(tmp_path):
    with until_ready("up", "--data-dir", tmp_path, "--no-workers", *FREE_PORTS) as up:
        servers = {child.name(): child for child in up.children()}
        assert sorted(servers) == ["java", "redis-server"]
        servers["redis-server"].kill()
        assert up.wait(60) == 1
        assert "error: Redis was killed by signal 9" in up.stderr.read()


@pytest.mark.parametrize("option", FREE_PORTS[::2])
def test_up_names_a_busy_port(tmp_path, option):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        done = run_cli("up", "--data-dir", tmp_path, *FREE_PORTS, option, port, check=False)
    assert done.returncode == 1
    assert done.stderr == f"error: port {port} is busy; stop what is using it, or pass another {option}\n"


def test_the_demo_revises_its_list_and_stays_open_for_trade(tmp_path):
    # The settings in its environment name servers that are down: it must not be reading them.
    with until_ready("demo", "--stay", TMPDIR=str(tmp_path)) as demo:
        before, unwanted, after = re.split(r'She presses "not interested" on (.+)\. The', demo.printed)
        assert re.search(rf"^ *1 +{unwanted} ", before, re.MULTILINE)
        assert unwanted not in after
        for table in (before, after):
            assert len(re.findall(r"^ *\d+ .*(Mystery|Science fiction)", table, re.MULTILINE)) >= 7

        address = re.search(r"http://[\d.:]+", after)[0]
        browser = build_opener(ProxyHandler({}))
        assert b"<html" in browser.open(address).read()
        eventually(lambda: replies_counted(browser.open(f"{address}/metrics").read().decode()) > 20)
        demo.send_signal(signal.SIGINT)
        assert demo.wait(60) == 0
    assert list(tmp_path.glob("stream-app-*")) == []


def replies_counted(metrics):
    return sum(map(float, re.findall(r"^\w*replies_total\S* (\S+)", metrics, re.MULTILINE)))
