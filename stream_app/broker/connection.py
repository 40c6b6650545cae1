"""How every connection to Kafka is made, and what its failures mean."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from aiokafka.errors import KafkaError, KafkaTimeoutError
from aiokafka.helpers import create_ssl_context

from stream_app.errors import StreamAppError, Unavailable
from stream_app.settings import Settings

REQUEST_TIMEOUT_MS = 5_000

# aiokafka logs dozens of lines a second during an outage. Ours is reported once, as Unavailable.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)


def connection_options(settings: Settings) -> dict[str, Any]:
    """The arguments that aiokafka's clients, consumers and producers share."""
    options: dict[str, Any] = {
        "bootstrap_servers": [address.strip() for address in settings.kafka.split(",")],
        "client_id": "stream-app",
        "request_timeout_ms": REQUEST_TIMEOUT_MS,
        "security_protocol": "SSL" if _uses_tls(settings) else "PLAINTEXT",
    }
    if _uses_tls(settings):
        try:
            options["ssl_context"] = create_ssl_context(
                cafile=settings.kafka_ca_file,
                certfile=settings.kafka_cert_file,
                keyfile=settings.kafka_key_file,
            )
        except OSError as error:
            raise StreamAppError(f"cannot use Kafka's certificate files: {error}") from None
    if settings.kafka_password is not None:
        options |= {
            "security_protocol": f"SASL_{options['security_protocol']}",
            "sasl_mechanism": settings.kafka_sasl_mechanism,
            "sasl_plain_username": settings.kafka_username,
            "sasl_plain_password": settings.kafka_password.get_secret_value(),
        }
    return options


def _uses_tls(settings: Settings) -> bool:
    if settings.kafka_tls is not None:
        return settings.kafka_tls
    return bool(settings.kafka_ca_file or settings.kafka_cert_file or settings.kafka_username)


@contextmanager
def kafka_errors(settings: Settings) -> Iterator[None]:
    """Raise `Unavailable` for a failure that may pass, and `StreamAppError` for a refusal."""
    try:
        yield
    except StreamAppError:
        raise
    except (KafkaError, OSError) as error:
        if isinstance(error, KafkaError) and not (error.retriable or isinstance(error, KafkaTimeoutError)):
            raise StreamAppError(f"Kafka at {settings.kafka} refused: {error}") from error
        advice = "Start it with `stream-app up`, or set STREAM_APP_KAFKA."
        if _uses_tls(settings) or settings.kafka_username:
            advice = "Check that it runs, and the certificate and login in STREAM_APP_KAFKA_*."
        raise Unavailable(f"Kafka at {settings.kafka} cannot be reached. {advice}", "Kafka") from error
