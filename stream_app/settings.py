"""Every setting, from a TOML file and then the environment."""

import os
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, FilePath, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from stream_app.errors import StreamAppError
from stream_app.ranking.overrides import with_overrides
from stream_app.ranking.settings import RankingSettings


class Settings(RankingSettings):
    """`Settings(...)` takes only its arguments; `Settings.load()` also reads the file and the environment."""

    model_config = ConfigDict(hide_input_in_errors=True)

    namespace: str = Field(default="recs", pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$")
    """The start of every topic, Redis key and consumer group."""
    kafka: str = Field(default="127.0.0.1:9092", pattern=r"^[^\s,/@]+:\d{1,5}(, ?[^\s,/@]+:\d{1,5})*$")
    """Kafka's bootstrap servers, as host:port, separated by commas."""
    kafka_tls: bool | None = None
    """Encrypt connections to Kafka. Unless set, it is on whenever a certificate or a login is given."""
    kafka_ca_file: FilePath | None = None
    """The authority that signed the brokers' certificates, if the system does not trust it."""
    kafka_cert_file: FilePath | None = None
    """A client certificate, for mutual TLS."""
    kafka_key_file: FilePath | None = None
    """The client certificate's key, if it is not in the same file."""
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = "PLAIN"
    """How to log in to Kafka."""
    kafka_username: str | None = None
    """The SASL user; setting it turns SASL on."""
    kafka_password: SecretStr | None = None
    """The SASL password."""
    kafka_token_provider: str | Callable[[], Any] | None = None
    """A function that returns a token, or its name as module:function; setting it turns OAUTHBEARER on."""
    partitions: int = Field(default=4, ge=1, le=256)
    """Partitions of the ratings, interactions and request topics when created: the most workers of a kind."""
    replication: int = Field(default=-1, ge=-1)
    """Replicas of a topic when it is created; -1 takes the broker's default."""
    retention_days: float = Field(default=7, gt=0)
    """How long a topic of events or dead letters that a worker creates keeps its records."""
    reply_retention_hours: float = Field(default=6, gt=0)
    """How long requests and replies are kept, within `retention_days`. If set, existing topics get it too."""
    redis: SecretStr = SecretStr("redis://127.0.0.1:6379/0")
    """Redis's URL. It may hold a password; rediss:// is TLS, and redis+sentinel:// lists Sentinels."""
    log_retention: float = Field(default=300, gt=0)
    """Seconds that Redis keeps its log of changes. Keep it well above the time a worker takes to load."""
    freshness_wait: float = Field(default=0.25, ge=0, le=60)
    """Seconds that a reply may wait for earlier events, before it is sent with `fresh: false`."""
    http_host: str = "127.0.0.1"
    """The address that a worker listens on. Any but loopback needs `http_token`."""
    http_port: int | None = Field(default=None, ge=0, le=65535)
    """6066 for serve and 6067 for learn unless set; 0 takes a free port."""
    http_token: SecretStr | None = None
    """The bearer token that HTTP callers must send."""
    http_idle_timeout: float = Field(default=75, gt=0)
    """Seconds after which a silent connection is closed. Keep it above that of any proxy in front."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least important messages that a worker logs."""
    log_format: Literal["text", "json"] = "text"
    """Lines for people, or one JSON object a line."""

    @field_validator("redis")
    @classmethod
    def _is_redis_url(cls, url: SecretStr) -> SecretStr:
        if not re.match(r"(rediss?(\+sentinel)?|unix)://", url.get_secret_value()):
            raise ValueError("must start with redis://, rediss://, redis+sentinel:// or unix://")
        # Left as they are, these would make a piece of the password pass for the host, which errors name.
        login = url.get_secret_value().partition("://")[2].rpartition("@")[0]
        if set(login) & set("/?#[]"):
            raise ValueError("the characters / ? # [ ] in a password must be percent-encoded")
        return url

    @field_validator("kafka_token_provider")
    @classmethod
    def _names_function(cls, provider: object) -> object:
        if isinstance(provider, str) and not re.fullmatch(r"[\w.]+:[\w.]+", provider):
            raise ValueError("must name a function, as module:function")
        return provider

    @model_validator(mode="after")
    def _has_whole_login(self) -> "Settings":
        if (self.kafka_username is None) != (self.kafka_password is None):
            raise ValueError("kafka_username and kafka_password go together")
        if self.kafka_token_provider:
            if self.kafka_username is not None or self.kafka_sasl_mechanism.startswith("SCRAM"):
                raise ValueError("kafka_token_provider logs in with OAUTHBEARER, and without kafka_username")
        elif self.kafka_sasl_mechanism == "OAUTHBEARER":
            raise ValueError("OAUTHBEARER needs kafka_token_provider")
        return self

    @classmethod
    def load(cls, config: Path | str | None = None, **overrides: Any) -> "Settings":
        """Read `config` or the file in STREAM_APP_CONFIG, then the environment, then `overrides`."""
        config = config or os.environ.get("STREAM_APP_CONFIG")
        try:
            in_file = tomllib.loads(Path(config).read_text("utf-8-sig")) if config else {}
        except (OSError, ValueError) as error:
            raise StreamAppError(f"cannot read the settings file {config}: {error}") from None
        return with_overrides(cls(), in_file, EnvSettingsSource(_Environment)(), overrides)

    def changed(self, **overrides: Any) -> "Settings":
        """A copy with these settings replaced."""
        return with_overrides(self, overrides)

    @property
    def kafka_mechanism(self) -> str | None:
        """The SASL mechanism in use, or None without a login."""
        if self.kafka_token_provider:
            return "OAUTHBEARER"
        return None if self.kafka_username is None else self.kafka_sasl_mechanism

    @property
    def kafka_uses_tls(self) -> bool:
        if self.kafka_tls is not None:
            return self.kafka_tls
        return bool(self.kafka_ca_file or self.kafka_cert_file or self.kafka_mechanism)

    @property
    def names_scale(self) -> bool:
        """False if `scale` is only the default, so that the stored one applies."""
        return "scale" in self.model_fields_set


class _Environment(BaseSettings, Settings):
    model_config = SettingsConfigDict(
        env_prefix="STREAM_APP_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        enable_decoding=False,
        defer_build=True,
    )
