"""Creating the namespace's topics."""

from collections import defaultdict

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

HOUR_MS, DAY_MS = 3_600_000, 86_400_000
SHORTEST_SEGMENT_MS = 60_000
TIMESTAMP_TYPE, BROKER_TIME = "message.timestamp.type", "LogAppendTime"


def retention_ms_of(settings: Settings, name: str) -> int:
    longest = round(settings.retention_days * DAY_MS)
    is_short_lived = name in Topics(settings.namespace).short_lived
    return min(longest, round(settings.reply_retention_hours * HOUR_MS)) if is_short_lived else longest


def segment_ms_for(retention_ms: int) -> int:
    """Kafka deletes only whole segments, and its own could keep an erased user's records a week longer."""
    return max(SHORTEST_SEGMENT_MS, retention_ms // 50)


async def create_topics(client: KafkaClient, settings: Settings, names: list[str]) -> None:
    by_retention = defaultdict(list)
    for name in names:
        by_retention[retention_ms_of(settings, name)].append(name)
    for retention_ms, alike in by_retention.items():
        await _create_alike(client, settings, alike, retention_ms)


async def _create_alike(client: KafkaClient, settings: Settings, names: list[str], retention_ms: int) -> None:
    """A setting that the broker refuses is left out, and `topic_checks` then says what that means."""
    topics = Topics(settings.namespace)
    missing = {name: settings.partitions if name in topics.busy else 1 for name in names}
    retention = {"retention.ms": str(retention_ms)}
    segments = {"segment.ms": str(segment_ms_for(retention_ms))}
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
