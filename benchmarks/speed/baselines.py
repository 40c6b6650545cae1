"""Counters and echoes, on stock Faust and on plain aiokafka, which is the limit."""

import re
import secrets
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from benchmarks.speed import baseline_programs
from benchmarks.speed.figures import Cost, Spread
from benchmarks.speed.load import Asker, Records, Sender
from benchmarks.speed.processes import metered, wait_for
from stream_app.local.kafka import KafkaServer
from stream_app.local.ports import LOOPBACK, free_port
from stream_app.local.process import Process
from stream_app.settings import Settings


class Baseline(Process):
    ready_text = "ready"

    def __init__(self, program: str, kafka: KafkaServer, topic: str, argument: object) -> None:
        super().__init__(kafka.directory / f"{program}.log")
        self.name = program
        self.working_directory = kafka.directory
        self._arguments = [program, kafka.address, topic, str(argument)]

    def prepare(self) -> list[str]:
        return [sys.executable, "-P", str(Path(baseline_programs.__file__)), *self._arguments]


@dataclass
class Echo:
    """Has what scenarios use of a `System` to ask it for lists."""

    kafka: KafkaServer
    responders: list[Process]
    asker: Asker

    def metered(self, name: str, count: int) -> AbstractContextManager[Cost]:
        return metered(name, count, {"Kafka": self.kafka, "echo": self.responders[0]})


@contextmanager
def running_echo(kafka: KafkaServer, library: str) -> Iterator[Echo]:
    requests, replies = _new_topic(kafka, Settings().partitions), _new_topic(kafka, 1)
    with (
        Baseline(f"{library.lower()}_echo", kafka, requests, replies) as process,
        closing(Asker(kafka.address, requests, replies)) as asker,
    ):
        asker.ask({})
        yield Echo(kafka, [process], asker)


@contextmanager
def running_http_echo(kafka: KafkaServer) -> Iterator[tuple[Process, str]]:
    """The server and its URL."""
    port = free_port()
    with Baseline("aiohttp_echo", kafka, "", port) as process:
        yield process, f"http://{LOOPBACK}:{port}"


def filled_topic(kafka: KafkaServer, records: Records) -> str:
    topic = _new_topic(kafka, Settings().partitions)
    Sender(kafka.address, topic, bulk=True).publish(records)
    return topic


def counting_rate(kafka: KafkaServer, library: str, topic: str, lap: int, repeats: int) -> Spread:
    """Records a second over each lap, by the counter's own clock. Its start and first lap are left out."""
    with Baseline(f"{library.lower()}_count", kafka, topic, lap) as counter:

        def laps() -> list[tuple[str, str]]:
            counter.check_running()
            found = re.findall(r"lap (\d+) (\S+)\n", counter.log)
            return found[: repeats + 1] if len(found) > repeats else []

        marks = [(int(count), float(clock)) for count, clock in wait_for(laps, f"{library} to count")]
        counter.kill()
    return Spread.of((end[0] - start[0]) / (end[1] - start[1]) for start, end in pairwise(marks))


def _new_topic(kafka: KafkaServer, partitions: int) -> str:
    name = f"baseline{secrets.token_hex(4)}"
    admin = AdminClient({"bootstrap.servers": kafka.address, "log_level": 3})
    admin.create_topics([NewTopic(name, partitions)])[name].result()
    return name
