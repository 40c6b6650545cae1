"""Creating the namespace's topics."""

from aiokafka.errors import (
    InvalidConfigurationError,
    PolicyViolationError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    for_code,
)

from stream_app.broker.adapter import KafkaClient
from stream_app.broker.failures import kafka_errors
from stream_app.broker.topics import Topics
from stream_app.errors import StreamAppError
from stream_app.settings import Settings

DAY_MS = 86_400_000
SHORTEST_SEGMENT_MS = 60_000
TIMESTAMP_TYPE, BROKER_TIME = "message.timestamp.type", "LogAppendTime"


async def create_topics(client: KafkaClient, settings: Settings, names: list[str]) -> None:
    """A setting that the broker refuses is left out, and `topic_checks` then says what that means."""
    topics = Topics(settings.namespace)
    missing = {name: settings.partitions if name in topics.busy else 1 for name in names}
    retention_ms = round(settings.retention_days * DAY_MS)
    retention = {"retention.ms": str(retention_ms)}
    # Kafka deletes only whole segments, and its own could keep an erased user's records a week longer.
    segments = {"segment.ms": str(max(SHORTEST_SEGMENT_MS, retention_ms // 50))}
    dating = {TIMESTAMP_TYPE: BROKER_TIME}
    for config in (retention | dating | segments, retention | dating, retention | segments, retention):
        with kafka_errors(settings, "Create"):
            for name, code, reason in await client.create_topics(missing, settings.replication, config):
                error = for_code(code)
                if not code or error is TopicAlreadyExistsError:
                    del missing[name]
                    continue
                if error.retriable or error is TopicAuthorizationFailedError:
                    raise error(name)
                refusal = StreamAppError(f"Kafka would not create the topic {name}: {reason}")
                if error not in (InvalidConfigurationError, PolicyViolationError):
                    raise refusal
        if not missing:
            return
    raise refusal
