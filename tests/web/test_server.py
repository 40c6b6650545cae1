"""Starting the server, its token, and how it answers while its worker cannot work."""

import signal
import socket

import pytest

from stream_app.errors import StreamAppError
from stream_app.local.ports import free_port
from stream_app.local.redis import RedisServer
from stream_app.settings import Settings
from stream_app.web.server import serve_http
from tests.harness import eventually
from tests.web.shop import Http

TOKEN = "s3cret+t0ken/="


async def start(**settings):
    async with serve_http(Settings(**settings), worker=None, default_port=0):
        pytest.fail("the server started")


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "shop.example"])
@pytest.mark.parametrize("token", [None, ""])
async def test_any_address_but_loopback_needs_a_token(host, token):
    with pytest.raises(StreamAppError, match="STREAM_APP_HTTP_TOKEN"):
        await start(http_host=host, http_token=token)


async def test_a_busy_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        with pytest.raises(StreamAppError, match=f"port {port} is in use"):
            await start(http_port=port)


@pytest.fixture(scope="module")
def guarded(module_workers, module_settings):
    return module_workers.start("serve", module_settings, http_token=TOKEN, freshness_wait=0)


@pytest.mark.parametrize(
    "authorization", [None, "", "Bearer", "Bearer wrong", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer é"]
)
def test_data_needs_the_token(guarded, authorization):
    stranger = Http(guarded.url)
    headers = {} if authorization is None else {"Authorization": authorization}
    lookups = ("setup", "users", "items", "categories", "history", "activity", "dead-letters")
    answers = [
        stranger.post("/recommend", {}, headers),
        stranger.post("/events/users", {"user_id": "ann", "erase": True}, headers),
        stranger.get("/metrics", headers),
        *(stranger.get(f"/console/{lookup}", headers) for lookup in lookups),
    ]
    assert {answer.error for answer in answers} == {(401, "unauthorized")}
    assert answers[0].headers["WWW-Authenticate"] == "Bearer"


def test_the_token_works_under_any_host_name(guarded):
    assert Http(guarded.url, TOKEN).post("/recommend", {}, {"Host": "serve:6066"}).status == 200


@pytest.mark.parametrize("path", ["/health", "/", "/static/main.js"])
def test_health_and_the_empty_page_need_no_token(guarded, path):
    assert Http(guarded.url).get(path).status == 200


def test_malformed_http_does_not_put_the_token_in_the_log(guarded):
    host, port = Http(guarded.url).address.split(":")
    with socket.create_connection((host, int(port)), timeout=30) as connection:
        connection.sendall(
            f"GET /metrics HTTP/1.1\r\nHost: x\r\nAuthorization : Bearer {TOKEN}\r\n\r\n".encode()
        )
        assert b" 400 " in connection.recv(100)
    assert Http(guarded.url).get("/health").status == 200
    assert TOKEN not in guarded.log


def test_a_worker_without_redis_says_so_and_still_gives_metrics(settings, workers, tmp_path):
    port, store = free_port(), RedisServer(tmp_path)
    workers.start("serve", settings, wait=False, redis=store.url, http_port=port, http_token=TOKEN)
    owner, stranger = (Http(f"http://127.0.0.1:{port}", token) for token in (TOKEN, None))

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def check_outage():
        eventually(lambda: owner.get("/health").status == 503)
        assert owner.get("/health").json["problem"]
        assert stranger.get("/health").json == {"status": "failing"}
        metrics = owner.metrics()
        assert metrics["stream_app_healthy"] == 0
        assert "stream_app_lag_records" not in metrics

    eventually(listening)
    check_outage()
    assert owner.post("/recommend", {}).error == (503, "unavailable")
    assert owner.post("/events/items", {"item_id": 1, "title": "One"}).error == (503, "unavailable")
    assert owner.get("/console/users").error == (503, "unavailable")

    with store:
        eventually(lambda: owner.get("/health").status == 200)
        assert owner.metrics()["stream_app_lag_records"] == 0
        store.send_signal(signal.SIGSTOP)
        try:
            assert "stream_app_lag_records" not in owner.metrics()
        finally:
            store.send_signal(signal.SIGCONT)
