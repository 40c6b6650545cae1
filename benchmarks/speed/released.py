"""The last release, taken from git's history, as a baseline."""

import subprocess
from pathlib import Path

import msgspec
from platformdirs import user_cache_path

from benchmarks.speed.data import Data
from benchmarks.speed.system import System
from stream_app.local.kafka import KafkaServer
from stream_app.operations.status import Status

RELEASE = "f67522e"
# What a status has gained since.
_NEWER = {"unknown_fields": {}, "odd_workers": []} | dict.fromkeys(
    ("interactions", "outdated_events", "erased_events", "waiting_requests", "request_wait"), 0
)


class ReleasedSystem(System):
    def __init__(self, kafka: KafkaServer, data: Data) -> None:
        super().__init__(kafka, data)
        self.variables = {"PYTHONPATH": str(_checked_out())}

    def status(self, *options: str) -> Status:
        return msgspec.convert(_NEWER | self.command("status", *options), Status)

    def settle(self) -> Status:
        return self.status("--wait")


def _checked_out() -> Path:
    """It is kept, so that its loops are compiled once."""
    folder = user_cache_path("stream-app-benchmarks") / RELEASE
    if not folder.is_dir():
        code = subprocess.check_output(
            ["git", "archive", RELEASE, "stream_app"], cwd=Path(__file__).parents[2]
        )
        folder.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", folder], input=code, check=True)
    return folder
