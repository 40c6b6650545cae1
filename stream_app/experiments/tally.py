"""A `Recommender`'s counts. For workers, store/scripts/credits.lua keeps the same rules."""

from collections import Counter
from collections.abc import Iterable

from stream_app.contract.list_ids import REMEMBERED, Credit
from stream_app.experiments.counts import Cell, Counts
from stream_app.experiments.experiment import Experiment
from stream_app.experiments.results import Results, results_of
from stream_app.model.users import Users


class Tally:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._conversions: Counts = Counter()
        self._newer: set[str] = set()
        self._older: set[str] = set()

    def credit(self, credits: Iterable[Credit], users: Users) -> None:
        """For events that the model, whose users these are, has just been given."""
        plan = self._experiment.plan
        for each in credits:
            if not plan or each.experiment != plan.id or each.group not in plan.groups:
                continue
            slot = users.slots.get(each.user_id)
            if slot is not None and not users.is_erased(slot, each.time) and self._is_new(each.fingerprint):
                self._conversions[Cell(each.group, each.bucket, each.kind)] += 1

    def _is_new(self, fingerprint: str) -> bool:
        if fingerprint in self._newer or fingerprint in self._older:
            return False
        self._newer.add(fingerprint)
        if len(self._newer) >= REMEMBERED:
            self._newer, self._older = set(), self._newer
        return True

    def results(self) -> Results:
        plan = self._experiment.plan
        return results_of(plan, self._experiment.lists + self._conversions) if plan else Results()
