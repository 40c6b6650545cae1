"""Trying the lists on a sample of choices, learning from each, and deciding which weights should rank."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterator
from random import Random

from msgspec.structs import replace

from stream_app.contract.changes import Changes
from stream_app.contract.messages import Query
from stream_app.contract.weights import LiveHitRate, Mode, Weights
from stream_app.learning.examples import Trial, is_fair, try_lists
from stream_app.learning.sampling import Choice, Sampler
from stream_app.learning.training import Trainer
from stream_app.ranking.context import Context

log = logging.getLogger(__name__)

# With fewer tastes than this in the model, a list says too little to be judged.
_FEWEST_TASTES = 200
# At first every event is tried, then every second one, and so on down to a tenth.
_TRIALS_PER_STEP, _LEAST_CHANCE = 10_000, 0.1
_SHARE_WITH_REPEATS = 0.25
# Of the last so many trials, one user supplies at most so many.
_LAST_TRIALS, _MOST_OF_ONE_USER = 1000, 100
# The lead is in hits. Its cap bounds what is lost when the stream changes, and its toll makes a tie a loss.
_LEAD_TO_START, _GREATEST_LEAD, _TOLL = 8, 20, 0.001
# The live hit rates are means over about so many of the last choices.
_LIVE_CHOICES = 3000


class Learner:
    """It goes on from the model's weights, and judges those. `weights` gives their next version."""

    def __init__(self, context: Context) -> None:
        self._context, start = context, context.model.weights
        self._sampler, self._random = Sampler(context.state), Random(0)
        self._trainer = Trainer(context, start.parameters) if context.settings.learning.enabled else None
        self.trials, self._last = start.examples, start
        is_usable = self._trainer and context.net
        self._leads = dict(start.leads) if is_usable else {}
        self._in_use = set(start.in_use if is_usable else ())
        self._live = replace(start.live_hit_rate or LiveHitRate())
        self._last_users, self._supplied = deque[str](), Counter[str]()
        self._has_failed = False

    def split(self, changes: Changes, most: Callable[[], float]) -> Iterator[tuple[Changes, Choice | None]]:
        """Apply each part, and then `study` its choice. No event's chance to be one is above `most()`."""
        return self._sampler.split(changes, lambda: min(most(), self._chance()))

    def study(self, choice: Choice) -> None:
        state = self._context.state
        with_repeats = self._random.random() < _SHARE_WITH_REPEATS and state.totals.interactions
        mode: Mode = "allow" if with_repeats else "never"
        if state.totals.tastes < _FEWEST_TASTES or self._supplied[choice.user_id] >= _MOST_OF_ONE_USER:
            return
        if not is_fair(state, choice, mode) or not (trial := self._try(choice, mode)):
            return
        self._count(choice.user_id)
        if mode == "never":
            self._measure(trial)
        if self._trainer:
            self._judge(trial, mode)
            if trial.example:
                self._trainer.learn(trial.example)

    def is_ahead_by(self, trials: int) -> bool:
        """Whether it has made so many trials since the last version, or has ruled anew on its use."""
        return self.trials >= self._last.examples + trials or self._in_use != set(self._last.in_use)

    def weights(self, version: int) -> Weights:
        held = self._last
        self._last = Weights(
            version=version,
            examples=self.trials if self._trainer else held.examples,
            parameters=self._trainer.parameters() if self._trainer else held.parameters,
            leads=dict(self._leads),
            in_use=sorted(self._in_use),
            live_hit_rate=replace(self._live) if self._live.choices else None,
        )
        return self._last

    def _chance(self) -> float:
        return max(_LEAST_CHANCE, 1 / (1 + self.trials // _TRIALS_PER_STEP))

    def _try(self, choice: Choice, mode: Mode) -> Trial | None:
        """A plug-in that raises must not keep an event from the model."""
        try:
            return try_lists(self._context, choice, mode)
        except (Exception, SystemExit):
            if not self._has_failed:
                log.exception("A list could not be made, so its event was no example for the blend.")
            self._has_failed = True
            return None

    def _count(self, user_id: str) -> None:
        self.trials += 1
        self._last_users.append(user_id)
        self._supplied[user_id] += 1
        if len(self._last_users) > _LAST_TRIALS:
            self._supplied[oldest := self._last_users.popleft()] -= 1
            if not self._supplied[oldest]:
                del self._supplied[oldest]

    def _measure(self, trial: Trial) -> None:
        live = self._live
        live.choices += 1
        step = 1 / min(live.choices, _LIVE_CHOICES)
        is_learned = self._context.net_for(Query()) is not None
        live.blend += step * ((trial.learned if is_learned else trial.fixed) - live.blend)
        live.fixed += step * (trial.fixed - live.fixed)
        live.trending += step * (trial.trending - live.trending)

    def _judge(self, trial: Trial, mode: Mode) -> None:
        """The learned weights start to rank at a clear lead, and stop once it is gone."""
        lead = self._leads.get(mode, 0) + trial.learned - trial.fixed - _TOLL
        self._leads[mode] = round(min(max(lead, 0), _GREATEST_LEAD), 3)
        if lead >= _LEAD_TO_START:
            self._in_use.add(mode)
        elif lead <= 0:
            self._in_use.discard(mode)
