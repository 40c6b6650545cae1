"""The oldest Kafka that will do, and the one before it. Maven fetches both."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from confluent_kafka import Producer

import stream_app.local
from stream_app import BlockingClient, StreamAppError, Unavailable
from stream_app.broker.topics import Topics
from stream_app.local.ports import LOOPBACK, free_port
from stream_app.local.process import Process
from stream_app.local.programs import java
from tests.broker.helpers import Admin

pytestmark = [pytest.mark.soak, pytest.mark.skipif(not shutil.which("mvn"), reason="Maven is not installed")]

# The ZooKeeper that these versions name cannot connect under a recent Java.
_ZOOKEEPER = """<dependency>
<groupId>org.apache.zookeeper</groupId><artifactId>zookeeper</artifactId><version>3.5.9</version>
</dependency></dependencies>"""


class _Server(Process):
    def __init__(self, directory, main_class, ready_text, properties):
        super().__init__(directory / f"{main_class}.log")
        self.name, self.ready_text, self.working_directory = main_class, ready_text, directory
        self._properties = properties

    def prepare(self):
        file = self.working_directory / f"{self.name}.properties"
        file.write_text("".join(f"{key}={value}\n" for key, value in self._properties.items()))
        # Of the two loggers there, only this one prints without being configured.
        return [str(java()), "-cp", "jars/slf4j-simple.jar:jars/*", self.name, str(file)]


@contextmanager
def old_kafka(directory, version):
    pom = Path(stream_app.local.__file__).with_name("pom.xml").read_text()
    (directory / "pom.xml").write_text(pom.replace("_2.13", "_2.12").replace("</dependencies>", _ZOOKEEPER))
    options = ["-B", "-q", f"-Dkafka.version={version}", "-DoutputDirectory=jars", "-Dmdep.stripVersion"]
    subprocess.run(["mvn", *options, "dependency:copy-dependencies"], cwd=directory, check=True)
    port, address = free_port(), f"{LOOPBACK}:{free_port()}"
    keeper = {
        "dataDir": "keeper",
        "clientPort": port,
        "clientPortAddress": LOOPBACK,
        "admin.enableServer": "false",
    }
    broker = {
        "zookeeper.connect": f"{LOOPBACK}:{port}",
        "listeners": f"PLAINTEXT://{address}",
        "log.dirs": "kafka",
        "offsets.topic.replication.factor": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
    }
    with (
        _Server(directory, "org.apache.zookeeper.server.ZooKeeperServerMain", "binding to port", keeper),
        _Server(directory, "kafka.Kafka", "[KafkaServer id=1001] started", broker),
    ):
        yield address


def test_kafka_2_2_is_refused_with_the_least_version(settings, tmp_path):
    with (
        old_kafka(tmp_path, "2.2.2") as address,
        BlockingClient(settings, kafka=address) as client,
        pytest.raises(StreamAppError, match=r"Kafka 2\.3 or later") as refusal,
    ):
        client.rate("ann", "dune", 5)
    assert not isinstance(refusal.value, Unavailable)


def test_kafka_2_3_works_and_its_aborted_records_do_not_count(settings, workers, tmp_path):
    with old_kafka(tmp_path, "2.3.1") as address:
        settings, ratings = settings.changed(kafka=address, replication=1), Topics(settings.namespace).ratings
        Admin(address).create(ratings)
        workers.start_both(settings, freshness_wait=10)
        assert Admin(address).config(ratings)["message.timestamp.type"] == "LogAppendTime"
        producer = Producer({"bootstrap.servers": address, "transactional.id": "shop"})
        producer.init_transactions(60)
        for item, end in (("ubik", producer.abort_transaction), ("dune", producer.commit_transaction)):
            producer.begin_transaction()
            producer.produce(ratings, f'{{"user_id": "ann", "item_id": "{item}", "rating": 5}}')
            producer.flush()
            end()
        with BlockingClient(settings, timeout=30) as client:
            reply = client.recommend(algorithm="popular")
        assert (reply.fresh, [item.item_id for item in reply.items]) == (True, ["dune"])
