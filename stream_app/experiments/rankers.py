"""A ranker for each variant that changes ranking settings, all over one model."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from stream_app.contract.messages import Query
from stream_app.errors import StreamAppError
from stream_app.experiments.experiment import Experiment
from stream_app.ranking.ranker import Outcome, Ranker
from stream_app.ranking.settings import RankingSettings
from stream_app.ranking.variants import check_algorithms


class Rankers:
    """`make` gives a ranker over the shared model."""

    def __init__(
        self, experiment: Experiment, settings: RankingSettings, make: Callable[[RankingSettings], Ranker]
    ) -> None:
        self._experiment = experiment
        self.control = make(settings)
        self._own: dict[str, Ranker] = {}
        for name, variant in experiment.variants.items():
            try:
                if variant.settings:
                    self._own[name] = make(variant.settings_over(settings))
                check_algorithms(variant, self._own.get(name, self.control).algorithms)
            except StreamAppError as error:
                cause = str(error).removeprefix("bad setting ")
                raise StreamAppError(f"bad setting experiment.variants.{name}: {cause}") from error
        self.all = [self.control, *self._own.values()]

    def of(self, query: Query) -> Ranker:
        if not self._own:
            return self.control
        return self._own.get(self._experiment.place_of(query.user)[0], self.control)

    def rank_many(self, queries: Sequence[Query]) -> list[Outcome]:
        """Each query's outcome, from the ranker of its user's variant."""
        if not self._own:
            return self.control.rank_many(queries)
        by_ranker = defaultdict(list)
        for index, query in enumerate(queries):
            by_ranker[self.of(query)].append(index)
        outcomes: dict[int, Outcome] = {}
        for ranker, indices in by_ranker.items():
            outcomes.update(zip(indices, ranker.rank_many([queries[each] for each in indices]), strict=True))
        return [outcomes[index] for index in range(len(queries))]
