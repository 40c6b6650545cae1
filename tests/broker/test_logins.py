"""TLS and SASL, right and wrong."""

import asyncio
import logging
import ssl
import time

import pytest
from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion

from stream_app import Client, StreamAppError, Unavailable
from stream_app.broker.cluster import Cluster
from stream_app.broker.publisher import Publisher
from tests.broker.guarded import PASSWORD, short_lived_token, token
from tests.broker.helpers import Admin, create_topics, done, reading


@pytest.fixture
async def topics(unguarded):
    return await create_topics(unguarded)


async def rate(settings, **overrides):
    async with Client(settings, **overrides) as client:
        await client.rate("ann", "dune", 5)


async def test_an_authority_from_plain_openssl_is_trusted_under_strict_defaults(
    guarded, unguarded, topics, monkeypatch
):
    def as_in_python_3_13(*arguments, make=ssl.create_default_context, **options):
        context = make(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    strict = ssl.create_default_context(cafile=guarded.authority)
    with pytest.raises(ssl.SSLCertVerificationError):
        await asyncio.open_connection("127.0.0.1", guarded.listeners["SASL_SSL"], ssl=strict)
    await rate(unguarded, **guarded.login("admin"))


async def test_a_client_certificate(guarded, unguarded, topics):
    await rate(unguarded, **guarded.over_tls("SSL"), kafka_cert_file=guarded.certificate)


async def test_scram(guarded, unguarded, topics):
    credential = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
    admin = Admin(guarded.address).client
    done(admin.alter_user_scram_credentials([UserScramCredentialUpsertion("admin", credential, b"scram")]))
    guarded.allow("nobody", [("Read", "TOPIC", topics.items)])  # Returns once the broker has caught up.
    login = guarded.login("admin") | {"kafka_sasl_mechanism": "SCRAM-SHA-512"}
    await rate(unguarded, **login | {"kafka_password": "scram"})
    with pytest.raises(StreamAppError, match="refused the login"):
        await rate(unguarded, **login)


def _failing():
    raise PermissionError(PASSWORD)


def _mistakes(broker):
    login, sasl_port = broker.login("admin"), broker.listeners["SASL_SSL"]
    return {
        "password": login | {"kafka_password": f"not {PASSWORD}"},
        "mechanism": login | {"kafka_sasl_mechanism": "SCRAM-SHA-256"},
        "authority": login | {"kafka_ca_file": None},
        "host name": login | {"kafka": f"localhost:{sasl_port}"},
        "no client certificate": broker.over_tls("SSL"),
        "no login": broker.over_tls(),
        "no TLS": login | {"kafka_tls": False},
        "TLS to a plain port": {"kafka_tls": True},
        "login to a plain port": login | {"kafka": broker.address, "kafka_tls": False},
        "expired token": broker.over_tls() | {"kafka_token_provider": lambda: token(seconds=-300)},
        "failing function": broker.over_tls() | {"kafka_token_provider": _failing},
        "no token": broker.over_tls() | {"kafka_token_provider": lambda: None},
        "no function": broker.over_tls() | {"kafka_token_provider": "os:no_such_function"},
    }


@pytest.mark.parametrize(
    ("mistake", "cause", "is_final"),
    [
        ("password", "refused the login: kafka_username or kafka_password", True),
        ("mechanism", "takes no SCRAM-SHA-256 login", True),
        ("authority", "certificate .* is not trusted: (unable to get local issuer|self.signed)", True),
        ("host name", "certificate .* is not trusted: Hostname mismatch", True),
        # The broker's alert can be lost when it closes the connection.
        ("no client certificate", "certificate", None),
        ("no login", "wants .*a login", False),
        ("no TLS", "wants TLS", False),
        ("TLS to a plain port", "uses no TLS", False),
        ("login to a plain port", "takes no login on this port", True),
        ("expired token", "refused the login: the token", True),
        ("failing function", "kafka_token_provider raised PermissionError", False),
        ("no token", "kafka_token_provider must return", False),
        ("no function", "cannot import kafka_token_provider", True),
    ],
)
async def test_each_mistake_is_named(guarded, unguarded, mistake, cause, is_final):
    with pytest.raises(StreamAppError, match=cause) as failure:
        await rate(unguarded, **_mistakes(guarded)[mistake])
    assert is_final in (None, not isinstance(failure.value, Unavailable))
    assert "cannot be reached" not in str(failure.value)
    assert PASSWORD not in str(failure.value)


async def test_a_programs_debug_log_holds_no_secret(guarded, unguarded, topics, caplog):
    caplog.set_level(logging.DEBUG)
    secret = token()
    await rate(unguarded, **guarded.login("admin"))
    await rate(unguarded, **guarded.over_tls(), kafka_token_provider=lambda: secret)
    assert "SaslHandShakeRequest" in caplog.text
    assert PASSWORD not in caplog.text
    assert secret[:40] not in caplog.text


async def test_tokens_are_renewed_before_any_request_fails(guarded, unguarded, topics, caplog):
    async def provide():
        return short_lived_token()

    caplog.set_level(logging.WARNING)
    settings = unguarded.changed(**guarded.over_tls(), kafka_token_provider=provide)
    async with Cluster(settings) as cluster, Client(settings) as client:
        count, until = 0, time.monotonic() + 4.5
        while time.monotonic() < until:
            await client.describe_item(count := count + 1, "Dune")
            assert sum((await cluster.end_offsets([topics.items])).values()) == count
            await asyncio.sleep(0.05)
    assert not caplog.text


async def test_a_token_that_goes_bad_later_is_waited_for_and_named(guarded, unguarded, topics):
    lifetime = 1
    settings = unguarded.changed(**guarded.over_tls(), kafka_token_provider=lambda: token(seconds=lifetime))
    async with Cluster(settings) as cluster:
        lifetime = -300
        await asyncio.sleep(1)
        with pytest.raises(Unavailable, match="refused the login"):
            await cluster.refresh()
        lifetime = 60
        await cluster.refresh()


async def test_a_group_is_joined_and_read_with_a_function_that_is_named(guarded, unguarded, topics):
    provider = "tests.broker.guarded:short_lived_token"
    settings = unguarded.changed(**guarded.over_tls(), kafka_token_provider=provider)
    async with reading(settings, topics.items) as read_until, Publisher(unguarded) as publisher:
        for value in (b"first", b"after the tokens expired"):
            await publisher.publish(topics.items, [(None, value)])
            assert await read_until(value) == [value]
            await asyncio.sleep(2.2 * (value == b"first"))
