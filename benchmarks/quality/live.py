"""Replay a log through Kafka into an empty system, and print its live hit rate along the way."""

import argparse
import tempfile
import time
from pathlib import Path

from msgspec.json import encode

from benchmarks.quality.datasets import DEFAULT_FOLDER, EXTRA_KINDS, LOG_FILES, load_public
from benchmarks.speed.data import Data
from benchmarks.speed.load import Records, Sender
from benchmarks.speed.system import System
from stream_app.contract.messages import InteractionEvent
from stream_app.evaluation.dataset import Log
from stream_app.evaluation.timeline import Timeline
from stream_app.local.kafka import KafkaServer

_REPORTS = 10


def records_of(log: Log) -> Records:
    assert log.kinds is not None
    events = map(InteractionEvent, log.user_ids, log.item_ids, log.kinds, log.times.tolist())
    return [(str(event.user_id).encode(), encode(event)) for event in events]


def replay(folder: Path, name: str, rate: float) -> None:
    records = records_of(Timeline(load_public(folder, name)).ratings)
    events, items = LOG_FILES[name]
    data = Data(name, folder / name / events, folder / name / (items or ""))
    with (
        tempfile.TemporaryDirectory() as directory,
        KafkaServer(Path(directory)) as kafka,
        System(kafka, data, is_empty=not items, kinds=EXTRA_KINDS) as system,
        Sender(kafka.address, system.topics.interactions).pacing(records, rate) as schedule,
    ):
        while not schedule.finished:
            time.sleep(len(records) / rate / _REPORTS)
            status = system.status()
            print(
                f"{name}: {schedule.sent:,} sent; rows {status.row_lag:.1f} s behind; "
                f"{status.live_hit_rate}; {status.weights}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality.live", description=__doc__)
    parser.add_argument("log", choices=LOG_FILES)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="the folder of the data sets")
    parser.add_argument("--rate", type=float, default=1000, help="events a second")
    options = parser.parse_args()
    replay(options.data, options.log, options.rate)
