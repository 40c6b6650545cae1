"""Asking the workers' own model for the lists that are measured."""

from collections.abc import Sequence

from stream_app.contract.messages import MAX_DEPTH, Query, Recommendation
from stream_app.errors import StreamAppError
from stream_app.evaluation.dataset import Dataset
from stream_app.ranking.settings import RankingSettings
from stream_app.recommender import Recommender


class Lists:
    """A model that knows the data set's catalogue, and learns whichever ratings it is given.

    One rating outdates hundreds of URPA's rows, so, as in a worker, they lag: until `refresh_predictors`.
    Everything else is exact at every list, unless the rows have been frozen.
    """

    def __init__(
        self, data: Dataset, settings: RankingSettings, algorithms: Sequence[str] | None, n: int
    ) -> None:
        self.recommender = Recommender(settings.model_copy(update={"scale": data.scale}))
        self.offered = self.recommender.ranker.algorithms
        self.algorithms, self.n = list(dict.fromkeys(algorithms or self.offered)), n
        for algorithm in self.algorithms:
            if algorithm not in self.offered:
                raise StreamAppError(
                    f"the algorithm {algorithm!r:.50} is not one of {', '.join(self.offered)}"
                )
        self.recommender.apply(data.catalogue())
        self._is_frozen = False

    def predicts(self, algorithm: str) -> bool:
        return self.offered[algorithm].predicts_with is not None

    def refresh_predictors(self) -> None:
        for algorithm in self.algorithms:
            if measure := self.offered[algorithm].predicts_with:
                self.recommender.refresh_rows(measure)

    def freeze_rows(self) -> None:
        """Bring every row up to date, and keep it so whatever is learned later."""
        self.recommender.refresh_rows()
        self.refresh_predictors()
        self._is_frozen = True

    def rank(self, query: Query) -> list[Recommendation]:
        return self.recommender.rank(query, exact=not (self._is_frozen or self.predicts(query.algorithm)))

    def top(
        self, algorithm: str, user_id: str, last_liked: str | None, exclude: Sequence[str] = ()
    ) -> list[Recommendation]:
        """A user's list. If it needs a seed, that is the last item that they liked, if any."""
        query = Query(user_id=user_id, algorithm=algorithm, n=self.n, exclude=list(exclude))
        if self.offered[algorithm].from_seeds:
            if last_liked is None:
                return []
            query.seed_items = [last_liked]
        return self.rank(query)

    def errors(self, algorithm: str, user_id: str, ratings: dict[str, float]) -> list[float]:
        """The absolute error of each of these ratings that the algorithm can predict."""
        item_ids = list(ratings) if self.predicts(algorithm) else []
        pages = (item_ids[first : first + MAX_DEPTH] for first in range(0, len(item_ids), MAX_DEPTH))
        return [
            abs(item.predicted_rating - ratings[item.item_id])
            for page in pages
            for item in self.rank(
                Query(user_id=user_id, algorithm=algorithm, n=len(page), candidates=[*page])
            )
            if item.predicted_rating is not None
        ]
