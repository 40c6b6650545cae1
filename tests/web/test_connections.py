"""Connections that are left open, on a worker that may open few files."""

import http.client
import socket
from contextlib import ExitStack, closing

import pytest

from stream_app.local.worker import Worker
from stream_app.web.connections import file_limit
from tests.web.shop import Http

HEAD = b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
LEFT_AFTER = {
    "nothing": b"",
    "half a head": HEAD,
    "half a body": HEAD + b"Content-Length: 9\r\n\r\n{",
    "a whole request": b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n",
}


class WithFewFiles(Worker):
    def prepare(self):
        return ["sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh", *super().prepare()]


@pytest.fixture(scope="module")
def worker(module_settings, module_workers):
    log_file = module_workers.directory / "serve.log"
    module_workers.started.append(WithFewFiles("serve", module_settings, log_file).start())
    return module_workers.started[0]


def connect(worker, sent):
    host, port = Http(worker.url).address.split(":")
    connection = socket.create_connection((host, int(port)), timeout=30)
    connection.sendall(sent)
    return connection


@pytest.mark.parametrize(
    "left_after",
    [pytest.param(name, marks=[pytest.mark.soak] * bool(sent)) for name, sent in LEFT_AFTER.items()],
)
def test_more_idle_connections_than_files_shut_out_nobody(worker, left_after):
    assert file_limit() > 1200
    with ExitStack() as stack:
        regular = stack.enter_context(closing(http.client.HTTPConnection(Http(worker.url).address)))
        for _ in range(22):
            for _ in range(50):
                stack.enter_context(connect(worker, LEFT_AFTER[left_after]))
            regular.request("GET", "/health")
            assert regular.getresponse().read() == b'{"status":"ok"}'
        assert Http(worker.url).post("/recommend", {}).status == 200
        assert "stream_app_lag_records" in Http(worker.url).metrics()
    assert worker.log.count("the idlest are being closed") == 1
    assert "Traceback" not in worker.log


@pytest.mark.soak
def test_a_silent_connection_is_closed(settings, workers):
    worker = workers.start("serve", settings, http_idle_timeout=0.2)
    with ExitStack() as stack:
        left = {name: stack.enter_context(connect(worker, sent)) for name, sent in LEFT_AFTER.items()}
        assert b" 408 " in left.pop("half a body").recv(100)
        for connection in left.values():
            while connection.recv(1000):
                pass
