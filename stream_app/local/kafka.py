"""Apache Kafka as one KRaft node on loopback."""

import json
import secrets
from collections.abc import Mapping
from pathlib import Path

from stream_app.local.ports import LOOPBACK, free_port
from stream_app.local.process import Process
from stream_app.local.programs import kafka_command, run_to_end

_ONE_NODE = {
    "node.id": 1,
    # Relative, since Kafka would split a path at any comma in it.
    "log.dirs": "kafka",
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
}
_TUNING = {
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    # Nobody else is coming: don't wait for more consumers, writes or voters.
    "group.initial.rebalance.delay.ms": 0,
    "group.coordinator.append.linger.ms": 0,
    "controller.quorum.append.linger.ms": 0,
    # After a crash, the node waits for its own earlier session to lapse before it starts.
    "broker.session.timeout.ms": 3000,
    "broker.heartbeat.interval.ms": 500,
    # Few threads, little memory, and nothing written while idle.
    "num.network.threads": 2,
    "num.io.threads": 4,
    "background.threads": 2,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "metadata.max.idle.interval.ms": 0,
}
_JAVA_OPTIONS = (
    "-Xms256m",
    "-Xmx1g",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd HH:mm:ss",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)


class KafkaServer(Process):
    """A broker that keeps its data in `directory`.

    `listeners` adds ports by security protocol, such as `{"SASL_SSL": 9094}`, and `config` adds to or
    overrides the broker's properties. Both are read at each start. Unless `tuned`, it has Kafka's own
    defaults wherever one node can.
    """

    name = "Kafka"
    ready_text = "Kafka Server started"

    def __init__(
        self,
        directory: Path,
        port: int | None = None,
        *,
        listeners: Mapping[str, int] | None = None,
        config: Mapping[str, object] | None = None,
        tuned: bool = True,
    ) -> None:
        super().__init__(directory / "kafka.log")
        self.directory = self.working_directory = directory.absolute()
        self.port = port or free_port()
        self.listeners = dict(listeners or {})
        self.config = dict(config or {})
        self._tuning = _TUNING if tuned else {}
        # Only a new folder takes this.
        self.cluster_id = secrets.token_urlsafe(16)

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    def prepare(self) -> list[str]:
        properties = self.directory / "kafka.properties"
        properties.write_text(
            "".join(f"{key}={_escaped(value)}\n" for key, value in self._properties().items())
        )
        if not (self.directory / "kafka/meta.properties").exists():
            tool = kafka_command("kafka.tools.StorageTool", "-XX:TieredStopAtLevel=1")
            arguments = ["format", f"--cluster-id={self.cluster_id}", f"--config={properties}"]
            run_to_end([*tool, *arguments], "prepare Kafka's folder", cwd=self.directory)
        return [*kafka_command("kafka.Kafka", *_JAVA_OPTIONS), str(properties)]

    @property
    def last_words(self) -> str:
        causes = [line for line in self.log.splitlines() if "Exception" in line and not line.startswith("\t")]
        return causes[-1] if causes else super().last_words

    def _properties(self) -> dict[str, object]:
        ports = {"PLAINTEXT": self.port} | self.listeners
        listeners = ",".join(f"{protocol}://{LOOPBACK}:{port}" for protocol, port in ports.items())
        protocols = ",".join(f"{protocol}:{protocol}" for protocol in ports)
        controller = f"{LOOPBACK}:{free_port()}"
        return {
            **_ONE_NODE,
            **self._tuning,
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": f"{protocols},CONTROLLER:PLAINTEXT",
            "controller.quorum.voters": f"1@{controller}",
            **self.config,
        }


def _escaped(value: object) -> str:
    """A value as Java reads it from a properties file, which JSON's escapes suit."""
    return json.dumps(str(value))[1:-1]
