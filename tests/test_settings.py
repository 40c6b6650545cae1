import os
import secrets
import subprocess
import sys

import pytest

from stream_app import Settings, StreamAppError
from stream_app.contract.scale import Scale
from stream_app.local.worker import environment_of


@pytest.fixture
def config(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("STREAM_APP_")]:
        monkeypatch.delenv(name)
    path = tmp_path / "settings.toml"
    path.write_text("")
    monkeypatch.setenv("STREAM_APP_CONFIG", str(path))
    return path


def test_the_environment_overrides_the_file_key_by_key(config, monkeypatch):
    config.write_text('namespace = "shop"\nscale = "-10..10"\n[urpa]\ndamping = 1\nshrinkage = 2\n')
    monkeypatch.setenv("STREAM_APP_URPA__DAMPING", "3")
    settings = Settings.load()
    assert (settings.namespace, settings.scale) == ("shop", Scale(-10, 10))
    assert (settings.urpa.damping, settings.urpa.shrinkage) == (3, 2)


def test_a_scale_that_was_not_named_stays_so(config):
    assert not Settings.load().changed(namespace="other").names_scale
    assert Settings.load(scale="0..5").changed(namespace="other").names_scale


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("namspace = 'a'", "namspace"),
        ("[urpa]\ndampng = 1", "urpa.dampng"),
        ("[popcs]\nalpha = 2", "popcs.alpha"),
        ("scale = '5..1'", "scale"),
        ("scale = 5", "scale"),
        ("namespace = 'a*'", "namespace"),
        ("kafka = 'no-port'", "kafka"),
        ("kafka_username = 'ann'", "kafka_password"),
        ("kafka_token_provider = 'just_a_module'", "module:function"),
        ("kafka_sasl_mechanism = 'OAUTHBEARER'", "kafka_token_provider"),
        (
            "kafka_token_provider = 'a:b'\nkafka_username = 'ann'\nkafka_password = 'x'",
            "without kafka_username",
        ),
        ("= broken", "settings.toml"),
    ],
)
def test_a_bad_setting_is_named(config, text, named):
    config.write_text(text)
    with pytest.raises(StreamAppError, match=named):
        Settings.load()


@pytest.mark.parametrize(
    "url", ["http://:hunter2@host", "redis://:hunter2/x@host", "redis://u:12#hunter2@host"]
)
def test_a_bad_redis_url_is_not_quoted(config, url):
    with pytest.raises(StreamAppError, match="redis") as refusal:
        Settings.load(redis=url)
    assert "hunter2" not in str(refusal.value)


def test_a_token_provider_turns_on_oauthbearer_and_tls_and_reaches_a_child(config, monkeypatch):
    for name, value in environment_of(Settings(kafka_token_provider=secrets.token_hex)).items():
        monkeypatch.setenv(name, value)
    settings = Settings.load()
    assert settings.kafka_token_provider == "secrets:token_hex"
    assert (settings.kafka_mechanism, settings.kafka_uses_tls) == ("OAUTHBEARER", True)


def test_a_client_loads_neither_faust_nor_numba():
    code = "import sys; from stream_app import Client; print({'faust', 'numba', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_tables_reach_a_worker_through_its_environment(monkeypatch):
    scenarios = {"Cheap": {"n": 4, "explain": True, "filter": {"Price": {"lte": 2.5}, "code": "007"}}}
    settings = Settings(kinds={"Share": 0.9}, scenarios=scenarios)
    for name, value in environment_of(settings).items():
        monkeypatch.setenv(name, value)
    assert (Settings.load().kinds, Settings.load().scenarios) == ({"Share": 0.9}, scenarios)
