import os
from unittest.mock import patch

from stream_app.local.worker import environment_of
from stream_app.settings import Settings


def loaded_by_a_child(settings):
    with patch.dict(os.environ, environment_of(settings), clear=True):
        return Settings.load()


def test_every_setting_reaches_a_child():
    every_value = Settings().model_dump() | {"scale": "-10..10", "http_token": "a secret", "http_port": 0}
    settings = Settings(**every_value)
    assert loaded_by_a_child(settings).model_dump() == settings.model_dump()


def test_a_child_inherits_no_other_settings(monkeypatch):
    monkeypatch.setenv("STREAM_APP_SCALE", "1..10")
    monkeypatch.setenv("STREAM_APP_CONFIG", "production.toml")
    loaded = loaded_by_a_child(Settings(namespace="shop"))
    assert (loaded.namespace, loaded.names_scale) == ("shop", False)
