"""What can be checked of docker-compose.yml with no Docker engine: its parts, run on the local servers."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from confluent_kafka.admin import AdminClient

from stream_app.local.kafka import KafkaServer
from stream_app.local.ports import free_port
from stream_app.local.programs import KAFKA_VERSION
from stream_app.local.redis import DURABLE, as_arguments

SERVICES = yaml.safe_load((Path(__file__).parents[1] / "docker-compose.yml").read_text())["services"]


@pytest.mark.parametrize("name", ["kafka", "redis", "learn", "serve"])
def test_each_service_is_private_watched_and_durable(name):
    service = SERVICES[name]
    assert {port.split(":")[0] for port in service["ports"]} == {"127.0.0.1"}
    assert service["restart"] == "unless-stopped"
    assert service.keys() >= {"healthcheck", "volumes"}


def test_the_servers_match_the_ones_that_are_tested():
    assert SERVICES["kafka"]["image"] == f"apache/kafka:{KAFKA_VERSION}"
    assert SERVICES["redis"]["command"] == ["redis-server", *as_arguments(DURABLE)]


def test_kafka_starts_with_these_listeners_and_advertises_each(tmp_path):
    ports = {"9092": free_port(), "9093": free_port(), "19092": free_port()}

    def on_loopback(value):
        moved = re.sub(r":(\d{4,5})", lambda match: f":{ports[match[1]]}", str(value))
        return moved.replace("://:", "://127.0.0.1:").replace("://kafka:", "://localhost:")

    config = {
        name.removeprefix("KAFKA_").lower().replace("_", "."): on_loopback(value)
        for name, value in SERVICES["kafka"]["environment"].items()
        if name != "KAFKA_LOG_DIRS"
    }
    with KafkaServer(tmp_path, config=config):
        for port, host in ((ports["9092"], "127.0.0.1"), (ports["19092"], "localhost")):
            brokers = AdminClient({"bootstrap.servers": f"127.0.0.1:{port}"}).list_topics(timeout=30).brokers
            assert (brokers[1].host, brokers[1].port) == (host, port)


def test_workers_agree_on_a_random_token_unless_one_is_given(tmp_path):
    echo = tmp_path / "stream-app"
    echo.write_text('#!/bin/sh\necho "$STREAM_APP_HTTP_TOKEN $*"\n')
    echo.chmod(0o755)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.defpath])

    def start(service, volume, token=""):
        command = [word.replace("$$", "$") for word in service["entrypoint"] + service["command"]]
        (tmp_path / volume).mkdir(exist_ok=True)
        environment = {"PATH": path, "STREAM_APP_HTTP_TOKEN": token}
        return subprocess.Popen(
            command, cwd=tmp_path / volume, env=environment, stdout=subprocess.PIPE, text=True
        )

    learn, serve = SERVICES["learn"], SERVICES["serve"]
    started = [
        start(learn, "ours"),
        start(serve, "ours"),
        start(serve, "theirs"),
        start(serve, "ours", "given"),
    ]
    printed = [each.communicate()[0].split() for each in started]
    stored = tmp_path / "ours/http-token"
    token = stored.read_text().strip()
    assert printed[:2] == [[token, "worker", "learn"], [token, "worker", "serve"]]
    assert len(token) > 40
    assert printed[2][0] != token
    assert printed[3][0] == "given"
    assert stored.stat().st_mode & 0o077 == 0
