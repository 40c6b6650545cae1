"""What Kafka's failures mean, in words that name the cause."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from aiokafka import errors
from aiokafka.errors import KafkaError

from stream_app.errors import StreamAppError, Unavailable
from stream_app.settings import Settings

# aiokafka calls these final, but they are how it reports a broker that is starting or handing over:
# the first for an answer that it did not expect, the second for an error code that it does not know.
_ALSO_PASSING = (
    KafkaError,
    errors.UnknownError,
    errors.KafkaTimeoutError,
    errors.BrokerNotAvailableError,
    errors.ReplicaNotAvailableError,
)


class NoAnswer(errors.KafkaConnectionError):
    """A broker could not be asked. As a `KafkaError`, it is tried again by aiokafka's own tasks."""

    invalid_metadata = True

    def __str__(self) -> str:
        return self.args[0]


class Rejected(NoAnswer):
    """The certificate, the login or the version is wrong.

    That is final for a first connection. Once one has worked, it is waited out like an outage.
    """


class Closed(NoAnswer):
    retriable = False


class NoToken(Exception):
    """The user's token function failed."""


class TopicMissing(Unavailable):
    def __init__(self, message: str) -> None:
        super().__init__(message, "Kafka")

    @classmethod
    def named(cls, topic: str) -> "TopicMissing":
        return cls(
            f"Kafka has no topic {topic}. A worker creates it: run `stream-app up` or "
            "`stream-app worker learn`, or check STREAM_APP_NAMESPACE."
        )


def denial(right: str, resource: str) -> StreamAppError:
    return StreamAppError(f"Kafka denies this login the right {right} on the {resource}.")


def why_not_connected(error: BaseException, kafka: str, settings: Settings) -> NoAnswer:
    """`kafka` is what to call the broker."""
    while isinstance(error, errors.KafkaConnectionError) and error.__cause__:
        error = error.__cause__
    match error:
        case NoToken():
            return NoAnswer(f"There is no token for {kafka}: kafka_token_provider {error}.")
        case ssl.SSLCertVerificationError():
            return Rejected(
                f"The certificate of {kafka} is not trusted: {error.verify_message.rstrip('.')}. "
                "Check kafka_ca_file, and the names in the certificate."
            )
        case ssl.SSLError() if not isinstance(error, ssl.SSLEOFError):
            reason = (error.reason or str(error)).lower().replace("_", " ")
            return Rejected(f"TLS with {kafka} failed: {reason}. Check kafka_tls and kafka_cert_file.")
        case errors.SaslAuthenticationFailed():
            # The broker's own words stay out, since they may quote a token.
            secret = "the token" if settings.kafka_token_provider else "kafka_username or kafka_password"
            return Rejected(f"{kafka} refused the login: {secret} is wrong, or no longer valid.")
        case errors.UnsupportedSaslMechanismError():
            return Rejected(f"{kafka} takes no {settings.kafka_mechanism} login. Check kafka_sasl_mechanism.")
        case errors.IllegalSaslStateError():
            return Rejected(f"{kafka} takes no login on this port.")
        case errors.IncompatibleBrokerVersion():
            return Rejected(f"{kafka} is too old: stream-app needs Kafka 2.3 or later.")
        case EOFError() | ConnectionResetError() | BrokenPipeError() | ssl.SSLError() | KafkaError():
            # This is all that a broker says to a client that speaks the wrong protocol.
            guess = "uses no TLS, or wants a client certificate" if settings.kafka_uses_tls else "wants TLS"
            guess += "" if settings.kafka_mechanism else " or a login"
            return NoAnswer(f"{kafka} closed the connection. Either it is stopping, or this port {guess}.")
        case OSError():
            advice = "Start it with `stream-app up`, or set STREAM_APP_KAFKA."
            if settings.kafka_uses_tls or settings.kafka_mechanism:
                advice = "Check that it runs, and STREAM_APP_KAFKA."
            return NoAnswer(f"{kafka} cannot be reached. {advice}")
    return NoAnswer(f"{kafka} gave an answer that makes no sense ({type(error).__name__}).")


@contextmanager
def kafka_errors(settings: Settings, right: str = "Read") -> Iterator[None]:
    """Raise `Unavailable` for a failure that may pass, and `StreamAppError` for a refusal.

    `right` is what the work needs on its topics.
    """
    try:
        yield
    except NoAnswer as error:
        raise Unavailable(str(error), "Kafka") from error
    except errors.TopicAuthorizationFailedError as error:
        raise denial(right, f"topic {error.args[0]}") from None
    except errors.GroupAuthorizationFailedError as error:
        raise denial("Read", f"group {error.args[0]}") from None
    except KafkaError as error:
        if error.retriable or type(error) in _ALSO_PASSING:
            raise Unavailable(f"Kafka at {settings.kafka} is not ready: {error}.", "Kafka") from error
        raise StreamAppError(f"Kafka at {settings.kafka} refused: {error}") from error
    except TimeoutError as error:
        raise Unavailable(f"Kafka at {settings.kafka} did not answer in time.", "Kafka") from error
