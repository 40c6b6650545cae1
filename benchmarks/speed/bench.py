"""What the scenarios of one run share. Each part is started when it is first needed."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from benchmarks.speed.baselines import running_echo
from benchmarks.speed.data import Data, generated
from benchmarks.speed.figures import Cost
from benchmarks.speed.processes import paused
from benchmarks.speed.system import System
from stream_app.local.kafka import KafkaServer


@dataclass(eq=False)
class Bench:
    directory: Path
    public_folder: Path
    shape: str
    ratings: int
    repeats: int
    full: bool
    seconds: float | None
    interactions: int = 100_000_000
    _servers: ExitStack = field(default_factory=ExitStack)
    _loaded: System | None = None

    def close(self) -> None:
        self.unload()
        self._servers.close()

    @cached_property
    def kafka(self) -> KafkaServer:
        """With the JVM's paths for large and for small batches compiled."""
        with ExitStack() as started:
            kafka = started.enter_context(KafkaServer(self.directory))
            with running_echo(kafka, "aiokafka") as echo:
                echo.asker.backlog_seconds([{}] * 50_000, paused(echo.responders))
                echo.asker.on_schedule([{}] * 16_000, 2_000)
            self._servers = started.pop_all()
        return kafka

    @cached_property
    def data(self) -> Data:
        return self.sized(1)

    def sized(self, factor: float) -> Data:
        return generated(self.shape, max(int(self.ratings * factor), 5_000))

    def duration(self, short: float, full: float) -> float:
        """How many seconds a timed load lasts."""
        return self.seconds or (full if self.full else short)

    @property
    def long_repeats(self) -> int:
        """For what starts a new system each time."""
        return self.repeats if self.full else min(self.repeats, 2)

    def loaded(self) -> System:
        """A system that holds the data, with every row current. It keeps what scenarios add to it."""
        if not self._loaded:
            self.load()
        assert self._loaded
        self._loaded.settle()
        self._loaded.asker.skip_replies()
        self._loaded.asker.ask({})
        return self._loaded

    def load(self) -> Cost:
        """Import the data into a new system, which becomes the loaded one."""
        self.unload()
        self._loaded = System(self.kafka, self.data).__enter__()
        return self._loaded.import_ratings()

    def unload(self) -> None:
        if self._loaded:
            self._loaded.__exit__()
            self._loaded = None

    def quieten(self) -> None:
        """Let the loaded system finish its rows, so that it takes no time from what is measured next."""
        if self._loaded:
            self._loaded.settle()
