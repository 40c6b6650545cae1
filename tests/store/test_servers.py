"""Logins, rights, TLS and topologies of Redis, and the cause that each failure names."""

import asyncio
import re
import shlex
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from redis import RedisError

from stream_app import Settings, StreamAppError, Unavailable
from stream_app.agents.presence import Presence
from stream_app.agents.replica import Replica
from stream_app.contract.changes import Changes, Opinions, Trim
from stream_app.contract.messages import InteractionEvent, UserEvent
from stream_app.local.ports import LOOPBACK, free_port
from stream_app.local.redis import RedisServer
from stream_app.model.similarity import Standing
from stream_app.operations.backup import export, restore
from stream_app.recovery.outages import Outages
from stream_app.store.connection import Connection
from stream_app.store.overview import Progress, read_overview
from stream_app.store.rows import store_rows
from stream_app.store.snapshot import scan_changes
from stream_app.store.writing import store_changes
from tests.formats.test_samples import FORMATS, fill_redis
from tests.harness import eventually, no_servers
from tests.redis_setups import Sentinel, Valkey, client_of, cluster, moving_slot
from tests.reference import changes_of

SAMPLE = FORMATS[0] / "export"


def at(url):
    return no_servers().changed(redis=url)


async def use_every_script(settings, folder):
    await restore(settings, SAMPLE)
    async with Connection(settings) as redis:
        replica = Replica(settings, redis, Outages(), keeps_rows=False)
        await replica.load()
        presence = Presence("learn", settings.changed(max_raters=5), redis, Outages(), lambda: 0)
        await presence._check_in()
        erasure = UserEvent("flo", erase=True, timestamp=1_780_000_000)
        view, merge = (
            InteractionEvent("cookie", "dune", "view", 9),
            UserEvent("ann", merge_from="cookie", timestamp=9),
        )
        trim = Changes(Opinions(), trims=[Trim("cookie", [], -1, -1)])
        for changes in (*(changes_of([each], settings.scale) for each in (erasure, view, merge)), trim):
            assert await store_changes(redis, changes, settings.scale)
        progress = Progress((await read_overview(redis)).head, 0, 0, None, 1, [0], 0, 0, 0)
        await store_rows(redis, "together", ([7], [bytes(12)]), [Standing("dune", 5, False)], progress)
        assert (await read_overview(redis)).progress == {0: progress}
        await presence.check_out()
    assert await export(settings, folder) == {
        "ratings": 20,
        "feedback": 0,
        "interactions": 1,
        "items": 8,
        "users": 1,
        "erasures": 2,
    }


async def ping(url):
    async with Connection(at(url)) as redis:
        return await redis.call("PING")


def test_valkey_works(tmp_path):
    with Valkey(tmp_path) as server:
        fill_redis(at(server.url), FORMATS[0])
        asyncio.run(use_every_script(at(server.url), tmp_path / "export"))


async def test_the_documented_rights_suffice_and_volatile_eviction_is_no_danger(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/redis.md").read_text()
    grant = shlex.split(re.search(r"^ACL SETUSER .*", manual, re.MULTILINE)[0])
    with (
        RedisServer(tmp_path, config={"maxmemory-policy": "volatile-lru"}) as server,
        client_of(server) as admin,
    ):
        fill_redis(at(server.url), FORMATS[0])
        admin.execute_command(*grant)
        url = server.url.replace("//", "//recs:PASSWORD@")
        await use_every_script(at(url), tmp_path / "limited")
        await use_every_script(at(server.url), tmp_path / "checked")

        for change, named in (("-hsetnx", "hsetnx"), ("-evalsha", "evalsha"), ("resetkeys", "key")):
            admin.execute_command(*grant, change)
            with pytest.raises(StreamAppError, match=f"denied a right.*{named}"):
                await restore(at(url), SAMPLE)


async def test_a_script_touches_only_the_keys_that_it_declares(own_redis, tmp_path):
    fill_redis(at(own_redis.url), FORMATS[0])
    with client_of(own_redis, encoding_errors="replace") as client, client.monitor() as monitor:
        await use_every_script(at(own_redis.url), tmp_path / "export")
        client.echo("the end")
        declared, touched = [], set()
        while (line := monitor.next_command())["command"] != "ECHO the end":
            keys = re.findall(r"(?<!\S)recs:\S+", line["command"])
            if line["client_type"] == "lua":
                assert set(keys) <= set(declared), line
                touched.update(keys)
            elif line["command"].startswith("EVALSHA"):
                declared = keys[: int(line["command"].split()[2])]
    assert {"recs:meta", "recs:{recs}:opinions:flo", "recs:{recs}:rows:together"} <= touched


async def test_a_cluster_works_through_any_node_and_a_moving_slot_hides_nothing(tmp_path):
    async def ratings_scanned():
        return sum([len(changes.opinions.kinds) async for changes in scan_changes(redis)])

    with cluster(tmp_path, "recs") as (first, second):
        settings = at(first.url.replace("//", f"//{no_servers().kafka},"))
        await use_every_script(settings, tmp_path / "export")
        async with Connection(settings) as redis:
            assert await ratings_scanned() == 20
            with moving_slot("recs", second, first), pytest.raises(Unavailable, match="is moving"):
                await ratings_scanned()
            assert await ratings_scanned() == 20


async def test_sentinels_are_tried_in_turn_and_their_refusals_named(tmp_path):
    with (
        RedisServer(tmp_path / "master", config={"requirepass": "p@ss,"}) as master,
        Sentinel(
            tmp_path / "sentinel", master, "requirepass watch", "sentinel auth-pass shop p@ss,"
        ) as sentinel,
    ):
        hosts = f"redis+sentinel://:p%40ss,@{no_servers().kafka},{LOOPBACK}:{sentinel.port}"
        await use_every_script(at(f"{hosts}/shop/3?sentinel_password=watch"), tmp_path / "export")
        with client_of(master, password="p@ss,", db=3) as client:
            assert client.exists("recs:{recs}:meta")
        for rest, cause in (
            ("/shop", "Sentinel at .* refused the login"),
            ("/shed?sentinel_password=watch", "knows no master 'shed'"),
            ("", "name the master"),
        ):
            with pytest.raises(StreamAppError, match=cause):
                await ping(hosts + rest)


async def test_a_plain_openssl_authority_works_and_each_tls_failure_is_named(tmp_path):
    for command in (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=shop -keyout ca.key -out ca.pem",
        f"req -newkey rsa:2048 -nodes -subj /CN=r -addext subjectAltName=IP:{LOOPBACK} -keyout key -out csr",
        "x509 -req -in csr -CA ca.pem -CAkey ca.key -copy_extensions copy -out cert",
    ):
        subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    port, trust = free_port(), f"?ssl_ca_certs={tmp_path}/ca.pem"
    files = {"tls-cert-file": "cert", "tls-key-file": "key", "tls-ca-cert-file": "ca.pem"}
    config = {"tls-port": port} | {name: tmp_path / file for name, file in files.items()}
    login = f"&ssl_certfile={tmp_path}/cert&ssl_keyfile={tmp_path}/key"
    with RedisServer(tmp_path, config=config):
        assert await ping(f"rediss://{LOOPBACK}:{port}{trust}{login}") == b"PONG"
        for url, cause in (
            (f"rediss://{LOOPBACK}:{port}", "not trusted: self.signed certificate"),
            (f"rediss://localhost:{port}{trust}{login}", "not trusted: Hostname mismatch"),
            (f"rediss://{LOOPBACK}:{port}{trust}", "certificate"),
            (f"rediss://{LOOPBACK}:{port}{trust}.absent", "does not exist"),
            (f"redis://{LOOPBACK}:{port}", "expects TLS"),
        ):
            with pytest.raises(StreamAppError, match=cause):
                await ping(url)


async def test_a_busy_redis_is_called_busy(own_redis):
    def loop_for_ever():
        with client_of(own_redis) as client, suppress(RedisError):
            client.eval("while true do end", 0)

    def is_busy():
        try:
            return not admin.ping()
        except RedisError:
            return True

    with client_of(own_redis) as admin:
        admin.config_set("busy-reply-threshold", 20)
        threading.Thread(target=loop_for_ever).start()
        eventually(is_busy)
        with pytest.raises(Unavailable, match="is busy with a script"):
            await ping(own_redis.url)
        admin.script_kill()
        eventually(lambda: not is_busy())
        admin.config_set("maxclients", 1)
        with pytest.raises(Unavailable, match="maxclients"):
            await ping(own_redis.url)


async def test_a_unix_socket_works_and_an_idle_connection_may_be_closed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("r")
    with RedisServer(folder, config={"unixsocket": folder / "s"}) as server, client_of(server) as admin:
        async with Connection(at(f"unix://{folder}/s?db=2")) as redis:
            for _ in range(2):
                assert await redis.call("PING") == b"PONG"
                assert admin.client_kill_filter(skipme=True) == 1
                await asyncio.sleep(0.05)


@pytest.mark.parametrize("url", ["redis://host:port/0", "redis://127.0.0.1:1/0?colour=red"])
async def test_a_bad_url_is_a_bad_setting(url):
    with pytest.raises(StreamAppError, match="bad setting redis"):
        await ping(url.replace("127.0.0.1:1", no_servers().kafka))


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("redis://[::1]:7000/0", "::1:7000"),
        ("redis://u:p%2Fw@a,b:2", "a:6379,b:2"),
        ("redis://", "localhost:6379"),
    ],
)
def test_an_address_never_holds_the_login(url, address):
    assert Connection(Settings(redis=url)).address == address
