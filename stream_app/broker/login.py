"""TLS and SASL, as the settings ask for them."""

import asyncio
import inspect
import pkgutil
import ssl
from collections.abc import Callable
from typing import Any

from aiokafka.abc import AbstractTokenProvider

from stream_app.broker.failures import NoToken
from stream_app.errors import StreamAppError
from stream_app.settings import Settings

_TOKEN_SECONDS = 10


def login_options(settings: Settings) -> dict[str, Any]:
    """The arguments for each of aiokafka's connections."""
    protocol = "SSL" if settings.kafka_uses_tls else "PLAINTEXT"
    password, provider = settings.kafka_password, settings.kafka_token_provider
    return {
        "security_protocol": f"SASL_{protocol}" if settings.kafka_mechanism else protocol,
        "ssl_context": _tls_context(settings) if settings.kafka_uses_tls else None,
        "sasl_mechanism": settings.kafka_mechanism,
        "sasl_plain_username": settings.kafka_username,
        "sasl_plain_password": None if password is None else password.get_secret_value(),
        "sasl_oauth_token_provider": _Tokens(provider) if provider else None,
    }


def _tls_context(settings: Settings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
        if settings.kafka_cert_file:
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file)
    except OSError as error:
        raise StreamAppError(f"cannot use Kafka's certificate files: {error}") from None
    # Python 3.13 demands extensions that `openssl req -x509` leaves out, and that Kafka's own clients do not
    # ask for. The chain, the dates and the host's name are checked all the same.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


class _Tokens(AbstractTokenProvider):
    def __init__(self, provider: str | Callable[[], Any]) -> None:
        try:
            self._function = pkgutil.resolve_name(provider) if isinstance(provider, str) else provider
        except (ImportError, AttributeError) as error:
            raise StreamAppError(f"cannot import kafka_token_provider: {error}") from None

    async def token(self) -> str:
        try:
            async with asyncio.timeout(_TOKEN_SECONDS):
                # A plain function may wait for the network. An async one only makes its coroutine there.
                token = await asyncio.to_thread(self._function)
                if inspect.isawaitable(token):
                    token = await token
        except Exception as error:
            # Its message stays out, since it may hold a secret.
            raise NoToken(f"raised {type(error).__name__}") from error
        # Signers such as MSK's return the token with its expiry.
        if isinstance(token, tuple) and token:
            token = token[0]
        if not isinstance(token, str) or not token:
            raise NoToken("must return the token as text")
        return token
