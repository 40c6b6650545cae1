"""Topics' settings that would lose events, date them by the wrong clock, or keep them for too long."""

import logging
from collections.abc import Collection, Iterator, Mapping

from stream_app.broker.cluster import Cluster
from stream_app.broker.creating import (
    BROKER_TIME,
    DAY_MS,
    HOUR_MS,
    SHORTEST_SEGMENT_MS,
    TIMESTAMP_TYPE,
    retention_ms_of,
    segment_ms_for,
)
from stream_app.broker.failures import kafka_errors
from stream_app.errors import StreamAppError

log = logging.getLogger(__name__)

# None for a topic whose settings Kafka will not show.
Configs = Mapping[str, dict[str, str] | None]

_KEYS = ["cleanup.policy", "min.compaction.lag.ms", TIMESTAMP_TYPE, "retention.ms", "segment.ms"]


async def topic_warnings(cluster: Cluster) -> list[str]:
    """What is amiss in the settings of the namespace's topics. It changes nothing."""
    configs = await _read(cluster, cluster.topics.all)
    return [*filter(None, [_compaction(cluster, configs)]), *_warnings(cluster, configs)]


class TopicKeeper:
    """Looks after the topics of one worker, at its start and while it runs."""

    def __init__(self, cluster: Cluster, names: Collection[str]) -> None:
        self._cluster, self._names = cluster, names
        # Each setting of a topic is changed only once, so as not to fight a tool that changes it back.
        self._tried: set[tuple[str, str, str]] = set()
        self._warned: list[str] = []

    async def check(self) -> None:
        """Raise if a topic would drop records, mend what may be mended, and warn once of the rest."""
        cluster = self._cluster
        configs = await _read(cluster, self._names)
        if refusal := _compaction(cluster, configs):
            raise StreamAppError(refusal)
        for name, key, value in list(_repairs(cluster, configs)):
            if (repair := (name, cluster.layouts[name].topic_id, key)) not in self._tried:
                with kafka_errors(cluster.settings):
                    if await cluster.client.set_config(name, key, value):
                        log.info("Set %s=%s on %s.", key, value, name)
                        configs[name] = (configs[name] or {}) | {key: value}
                self._tried.add(repair)
        warnings = _warnings(cluster, configs)
        for warning in warnings:
            if warning not in self._warned:
                log.warning("%s", warning)
        self._warned = warnings


async def _read(cluster: Cluster, names: Collection[str]) -> dict[str, dict[str, str] | None]:
    with kafka_errors(cluster.settings):
        return await cluster.client.read_config(sorted(names), _KEYS)


def _repairs(cluster: Cluster, configs: Configs) -> Iterator[tuple[str, str, str]]:
    """A topic, a setting, and the value that it should have."""
    for name in _dated_by_senders(cluster, configs):
        yield name, TIMESTAMP_TYPE, BROKER_TIME
    # A shorter retention deletes records, so only the operator's own word changes it.
    if "reply_retention_hours" in cluster.settings.model_fields_set:
        for name in cluster.topics.short_lived:
            wanted = retention_ms_of(cluster.settings, name)
            if (config := configs.get(name)) and config.get("retention.ms") != str(wanted):
                yield name, "retention.ms", str(wanted)
                yield name, "segment.ms", str(segment_ms_for(wanted))


def _compaction(cluster: Cluster, configs: Configs) -> str | None:
    """Compaction keeps only a key's newest record, and no event or request stands for all before it."""
    topics, retention_ms = cluster.topics, round(cluster.settings.retention_days * DAY_MS)
    compacted = [
        name
        for name, config in configs.items()
        if config
        and name in (*topics.inputs, topics.requests)
        and "compact" in config.get("cleanup.policy", "")
        # A catalogue may be kept for ever, if its updates stay whole for as long as ours would.
        and not (name == topics.items and int(config.get("min.compaction.lag.ms", 0)) >= retention_ms)
    ]
    if not compacted:
        return None
    other_way = f", or min.compaction.lag.ms={retention_ms}" if compacted == [topics.items] else ""
    return (
        f"Kafka compacts {_listed(compacted)}, and so drops records that may not have been read. "
        f"Set cleanup.policy=delete{other_way}."
    )


def _warnings(cluster: Cluster, configs: Configs) -> list[str]:
    warnings = []
    if hidden := [name for name, config in configs.items() if config is None]:
        warnings.append(
            f"Kafka does not show this login the settings of {_listed(hidden)}. Grant it DescribeConfigs, "
            f"or see to it that they have cleanup.policy=delete and {TIMESTAMP_TYPE}={BROKER_TIME}."
        )
    if misdated := _dated_by_senders(cluster, configs):
        warnings.append(
            f"Senders' clocks date the records of {_listed(misdated)}, so a wrong clock can defeat an "
            f"erasure, and old requests may not expire. Set {TIMESTAMP_TYPE}={BROKER_TIME}, or grant the "
            "workers AlterConfigs and restart them."
        )
    if hoarding := _kept_as_long_as_events(cluster, configs):
        hours = retention_ms_of(cluster.settings, hoarding[0]) / HOUR_MS
        warnings.append(
            f"Kafka keeps the records of {_listed(hoarding)} as long as events, which fills its disk. Set "
            f"reply_retention_hours ({hours:g} will do), and serve workers with AlterConfigs apply it."
        )
    outstaying = {
        name: days
        for name, config in configs.items()
        if name != cluster.topics.items and (days := _extra_days(config or {}))
    }
    if outstaying:
        warnings.append(
            f"An erased user's records can stay in {_listed(outstaying)} for {max(outstaying.values()):.2g} "
            "days beyond retention.ms, since Kafka deletes only whole segments. Lower segment.ms if you can."
        )
    return warnings


def _kept_as_long_as_events(cluster: Cluster, configs: Configs) -> list[str]:
    """Any other retention is taken to be the operator's choice."""
    settings = cluster.settings
    of_events = retention_ms_of(settings, cluster.topics.ratings)
    return [
        name
        for name in cluster.topics.short_lived
        if (configs.get(name) or {}).get("retention.ms") == str(of_events)
        and retention_ms_of(settings, name) < of_events
    ]


def _extra_days(config: Mapping[str, str]) -> float:
    """How long records can outstay their retention, if that is by much."""
    retention_ms, segment_ms = int(config.get("retention.ms", -1)), int(config.get("segment.ms", 0))
    is_much = retention_ms > 0 and segment_ms > max(SHORTEST_SEGMENT_MS, retention_ms / 10)
    return segment_ms / DAY_MS if is_much else 0


def _dated_by_senders(cluster: Cluster, configs: Configs) -> list[str]:
    return [
        name
        for name, config in configs.items()
        if config and name != cluster.topics.dead_letters and config.get(TIMESTAMP_TYPE) != BROKER_TIME
    ]


def _listed(names: Collection[str]) -> str:
    return ", ".join(sorted(names))
