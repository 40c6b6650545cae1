"""How every connection to Kafka is made, and what its failures mean."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, errors
from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.errors import KafkaError
from aiokafka.helpers import create_ssl_context

from stream_app.errors import StreamAppError, Unavailable
from stream_app.settings import Settings

REQUEST_TIMEOUT_MS = 5_000

# aiokafka calls these final, but they are how it reports a broker that is starting or handing over:
# the first for an answer that it did not expect, the second for an error code that it does not know.
_ALSO_PASSING = (
    KafkaError,
    errors.UnknownError,
    errors.KafkaTimeoutError,
    errors.BrokerNotAvailableError,
    errors.ReplicaNotAvailableError,
)

# aiokafka logs dozens of lines a second during an outage. Ours is reported once, as Unavailable.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)

_send = AIOKafkaConnection.send


def _send_unless_broken(connection: AIOKafkaConnection, request: Any, expect_response: bool = True) -> Any:
    """In uvloop, a write to a socket just reset is a RuntimeError, which kills aiokafka's tasks."""
    if connection._writer and connection._writer.is_closing():
        connection.close(CloseReason.CONNECTION_BROKEN)
    return _send(connection, request, expect_response)


AIOKafkaConnection.send = _send_unless_broken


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
        if isinstance(error, KafkaError) and not (error.retriable or type(error) in _ALSO_PASSING):
            raise StreamAppError(f"Kafka at {settings.kafka} refused: {error}") from error
        advice = "Start it with `stream-app up`, or set STREAM_APP_KAFKA."
        if _uses_tls(settings) or settings.kafka_username:
            advice = "Check that it runs, and the certificate and login in STREAM_APP_KAFKA_*."
        raise Unavailable(f"Kafka at {settings.kafka} cannot be reached. {advice}", "Kafka") from error


@asynccontextmanager
async def running(settings: Settings, consumer: AIOKafkaConsumer) -> AsyncIterator[AIOKafkaConsumer]:
    try:
        with kafka_errors(settings):
            await consumer.start()
        yield consumer
    finally:
        # `stop` can raise the CancelledError of a fetch that it cancels. That would pass for our own
        # cancellation and end the caller silently, with the client left open.
        await asyncio.gather(consumer.stop(), return_exceptions=True)
        await consumer._client.close()
