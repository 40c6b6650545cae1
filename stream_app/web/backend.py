"""What the routes need of the worker that they run in."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, TypeVar

from stream_app.errors import StreamAppError, Unavailable

if TYPE_CHECKING:
    from stream_app.broker.in_order import Written
    from stream_app.contract.building import ChangeBuilder
    from stream_app.contract.messages import DeadLetter, ErrorReply, Reply, Request
    from stream_app.contract.scale import Scale
    from stream_app.experiments.experiment import Experiment
    from stream_app.experiments.results import Results
    from stream_app.model.model import Model
    from stream_app.operations.status import Status
    from stream_app.plugins import Algorithm
    from stream_app.web.metrics import Metrics

# Well inside Prometheus's scrape timeout of 10 s.
LOOKUP_SECONDS = 2

Result = TypeVar("Result")


class Worker(Protocol):
    @property
    def role(self) -> str:
        """`learn` or `serve`. A serve worker is a `ServeWorker`."""

    @property
    def metrics(self) -> Metrics: ...

    def problem(self) -> str | None:
        """Why the worker is not really working, or None if it is."""

    async def status(self) -> Status: ...


class ServeWorker(Worker, Protocol):
    @property
    def loaded(self) -> bool:
        """Whether there is a model to answer from."""

    @property
    def scale(self) -> Scale: ...

    @property
    def experiment(self) -> Experiment: ...

    @property
    def algorithms(self) -> Mapping[str, Algorithm]: ...

    @property
    def model(self) -> Model:
        """Replaced on a reload, so never to be kept."""

    def checker(self) -> ChangeBuilder:
        """Refuses the events that a learn worker would."""

    async def recommend(self, request: Request) -> Reply | ErrorReply:
        """Check the request, wait for it to be fresh, answer it and count the reply."""

    async def publish(self, topic: str, events: Sequence[Written]) -> None:
        """`topic` is without the namespace. Returns once Kafka has them all, or raises `Unavailable`."""

    async def experiment_results(self, experiment_id: str | None) -> Results: ...

    async def latest_dead_letters(self, limit: int) -> list[DeadLetter]: ...

    async def events_seen(self) -> int:
        """A running total of the records on the input topics."""


async def promptly(lookup: Awaitable[Result]) -> Result | None:
    """The result, or None during an outage: monitoring has to answer then most of all."""
    try:
        return await asyncio.wait_for(lookup, LOOKUP_SECONDS)
    except (StreamAppError, TimeoutError):
        return None


def require_loaded(worker: ServeWorker) -> None:
    if not worker.loaded:
        raise Unavailable(f"the worker is not ready: {worker.problem() or 'it is loading'}")
