"""One serve worker learns the blend's weights, and stores them for all, itself included."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NoReturn

from stream_app.agents.replica import Snapshot
from stream_app.contract.changes import Changes
from stream_app.contract.dating import now
from stream_app.contract.weights import read_weights_file
from stream_app.errors import StreamAppError
from stream_app.learning.budget import Budget
from stream_app.learning.learner import Learner
from stream_app.ranking.context import Context
from stream_app.ranking.settings import LearningSettings
from stream_app.store.connection import Connection
from stream_app.store.weights import offer_weights, store_weights

_INTERVAL = 2.0


class WeightKeeper:
    """Every serve worker has one, which acts while `is_on_duty`. Two that overlap do no harm."""

    def __init__(self, settings: LearningSettings, redis: Connection, is_on_duty: Callable[[], bool]) -> None:
        self._redis, self._is_on_duty, self._budget = redis, is_on_duty, Budget(settings.share)
        self._start = read_weights_file(settings.start_from) if settings.start_from else None
        self._learner: Learner | None = None
        # The last version that the learner went on from or made, and its trials by then.
        self._version = self._trials = 0

    def take_up(self, context: Context) -> None:
        """Start again, from the weights of a newly loaded model."""
        self._context, self._learner, self._to_offer = context, None, self._start

    def parts_of(self, snapshot: Snapshot, changes: Changes, position: int) -> Iterator[Changes]:
        """The changes, in parts between which it studies the next event."""
        learner = self._current_learner() if snapshot.model is self._context.model else None
        # Rows that were read after these events were stored may hold the answers.
        if not learner or position <= snapshot.rows_read_at:
            yield changes
            return
        chance = self._budget.chance(changes.event_count())
        for part, choice in learner.split(changes, lambda: 0 if self._budget.is_spent else chance):
            yield part
            if choice and position > snapshot.rows_read_at:
                with self._budget.spending():
                    snapshot.model.advance(now())
                    learner.study(choice)

    async def run(self) -> NoReturn:
        while True:
            # Other jobs report a Redis that is down.
            with suppress(StreamAppError):
                await self._store()
            await asyncio.sleep(_INTERVAL)

    async def _store(self) -> None:
        if offered := self._to_offer:
            await offer_weights(self._redis, offered)
            self._to_offer = None
        if not (learner := self._current_learner()) or learner.trials == self._trials:
            return
        # Counted before the answer comes, since the log may bring the new version first.
        after, self._version, trials = self._version, self._version + 1, learner.trials
        try:
            is_stored = await store_weights(self._redis, learner.weights(self._version), after)
        except StreamAppError:
            self._version = after
            raise
        if is_stored:
            self._trials = trials
        else:
            self._learner = None

    def _current_learner(self) -> Learner | None:
        """It starts again from any version that is not its own, such as a restored one."""
        held = self._context.model.weights
        if not self._is_on_duty():
            self._learner = None
        elif not self._learner or held.version > self._version:
            self._learner = Learner(self._context)
            self._version, self._trials = held.version, self._learner.trials
        return self._learner
